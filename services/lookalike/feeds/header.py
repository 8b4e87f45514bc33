"""A table's header: recognising it, explaining what it lacks, and naming the cells below it."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from lookalike.errors import CatalogError
from lookalike.feeds.cells import MAX_COLUMNS, as_text, column_name, put
from lookalike.feeds.dialects import MERCHANT, dialect_of
from lookalike.feeds.dialects.plain import find_roles
from lookalike.feeds.options import FeedOptions
from lookalike.feeds.records import Cell, RawRecord
from lookalike.feeds.skipped import Skipped

HEADER_WITHIN = 50  # lines
# Words from which to suggest a column for a role, in several languages.
_LIKE_ID = re.compile(r"sku|(^|_)id$|nummer|num[bée]r|nr$|_no$|code|c[oó]digo|r[eé]f|ean|^art|item")
_LIKE_IMAGE = re.compile(r"bild|photo|foto|picture|im(m?a)?g|afbeelding|thumb")


class Header:
    """A reader tries lines with `fits`, and hands the first that does to `accept`."""

    def __init__(self, options: FeedOptions, skipped: Skipped) -> None:
        self.names: list[str] = []  # It stays empty for a format without a header.
        self._options = options
        self._skipped = skipped

    def fits(self, names: Collection[str]) -> bool:
        return not self._missing_roles(names)

    def refusal(self, names: Collection[str]) -> CatalogError:
        """Why a table with these columns cannot be read, and the options that would help."""
        names = list(filter(None, names))
        found = ", ".join(name[:40] for name in names[:30]) or "nothing"
        mapping = self._options.mapping
        if absent := [h for h in (mapping.id, *mapping.images) if h and h not in names]:
            return CatalogError(f"--column names {absent[0]}, but the table has {found}")
        missing = self._missing_roles(names)
        guesses = {
            role: next((name for name in names if pattern.search(name)), "HEADER")
            for role, pattern in (("id", _LIKE_ID), ("image", _LIKE_IMAGE))
        }
        advice = " ".join(f"--column {role}={guesses[role]}" for role in missing)
        if "image" in missing:
            advice += ", and add --image-base URL if the images are bare names"
            advice += ". For a file of ids and attributes alone, use `ingest --merge`"
        needed = "the column id" if self._options.attributes_only else "the columns id and image"
        return CatalogError(
            f"a table needs {needed}, but this one has {found}"
            + (f". Name them with {advice}" if names else "")
        )

    def accept(self, names: list[str]) -> None:
        if len(names) > MAX_COLUMNS:
            raise CatalogError(f"it has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}")
        mapping, dialect = self._options.mapping, dialect_of(names)
        roles = find_roles(tuple(names), mapping)
        for name, count in Counter(filter(None, names)).items():
            may_repeat = name in roles.images or name in mapping.images
            may_repeat |= dialect is MERCHANT and name not in (roles.id, roles.group)
            may_repeat |= name.startswith("meta_")  # WooCommerce may have `_key` beside `key`.
            if count > 1 and not may_repeat:
                raise CatalogError(
                    f"{count} columns are named {name}; rename or remove all but one"
                )
        self.names = names

    def is_repeated_by(self, values: Sequence[Cell]) -> bool:
        """Files that were joined have a header at each seam."""
        if len(values) != len(self.names) or column_name(as_text(values[-1])) != self.names[-1]:
            return False
        return [column_name(as_text(value)) for value in values] == self.names

    def record(self, place: str, values: Sequence[Cell]) -> RawRecord:
        """Empty cells are empty text, and the last ones may be left off."""
        cells: dict[str, Cell] = {}
        for name, value in zip(self.names, values, strict=False):
            if value != "":
                put(cells, name, value)
        if cells.pop("", None) or any(value != "" for value in values[len(self.names) :]):
            self._skipped.note("unnamed column", f"a column without a name is left out ({place})")
        return RawRecord(place, cells)

    def _missing_roles(self, names: Collection[str]) -> list[str]:
        options, mapping = self._options, self._options.mapping
        layout = dialect_of(names).layout(names, options)
        has_id = mapping.id in names if mapping.id else layout.has_id
        has_images = set(mapping.images) <= set(names) if mapping.images else layout.has_images
        found = {"id": has_id, "image": has_images or options.attributes_only}
        return [role for role, is_there in found.items() if not is_there]
