"""Options for reading a catalog. They are checked as they are made, before any file is opened."""

import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Self

from lookalike.errors import InvalidInputError
from lookalike.feeds.cells import column_name
from lookalike.records.locations import FeedUrl, locate_catalog


class ColumnType(StrEnum):
    TEXT = "text"
    NUMBER = "number"
    BOOLEAN = "boolean"
    LIST = "list"


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


@dataclass(frozen=True)
class ColumnMapping:
    """The headers that `--column` names for each role. All names are normalised."""

    id: str = ""
    group: str = ""
    images: tuple[str, ...] = ()
    attributes: tuple[tuple[str, str], ...] = ()  # an attribute's name, and its header

    @cached_property
    def headers(self) -> frozenset[str]:
        """All but the id's."""
        return frozenset({self.group, *self.images, *dict(self.attributes).values()} - {""})

    @classmethod
    def parse(cls, texts: Iterable[str]) -> Self:
        """Each text is `ROLE=HEADER`."""
        roles: dict[str, str] = {}
        images = []
        for text in texts:
            role, _, header = map(column_name, text.partition("="))
            if not (role and header):
                raise InvalidInputError(
                    f"--column takes ROLE=HEADER, such as id=Artikelnummer, not {text!r}; "
                    "a role is id, image, group_id or an attribute's name"
                )
            if role == "image":
                images.append(header)
            elif roles.setdefault(role, header) != header:
                raise InvalidInputError(f"--column names two headers for {role}; give one")
        id_header, group = roles.pop("id", ""), roles.pop("group_id", "")
        return cls(id_header, group, tuple(dict.fromkeys(images)), tuple(roles.items()))


@dataclass(frozen=True)
class FeedOptions:
    encoding: str = "utf-8"
    decimal: DecimalMark | None = None  # It decides how to read numbers such as 1,234.
    kinds: Mapping[str, ColumnType] = field(default_factory=dict)  # These override inference.
    mapping: ColumnMapping = field(default_factory=ColumnMapping)
    image_base: Path | FeedUrl | None = None  # It completes the names of images.
    sheet: str | None = None  # of a workbook
    include_hidden: bool = False  # whether to read the products that a shop's export hides
    dropped: frozenset[str] = frozenset()  # attributes to leave out
    attributes_only: bool = False  # whether to pass over images and groups, as for a stock file
    expected_kinds: Mapping[str, ColumnType] = field(default_factory=dict)  # as on the server

    def __post_init__(self) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError, ValueError:
            raise InvalidInputError(
                f"there is no encoding named {self.encoding!r}; "
                "give one such as utf-8, cp1252 or utf-16"
            ) from None
        if isinstance(base := self.image_base, Path) and not base.is_dir():
            raise InvalidInputError(f"--image-base takes an http(s) URL or a folder, not {base}")

    @classmethod
    def parse(
        cls,
        encoding: str = "utf-8",
        decimal: str | None = None,
        types: Iterable[str] = (),
        columns: Iterable[str] = (),
        image_base: str | None = None,
        sheet: str | None = None,
        include_hidden: bool = False,
    ) -> Self:
        """From the command line, where a type is `COLUMN=TYPE` and a column is `ROLE=HEADER`."""
        marks = {None: None, ".": DecimalMark.POINT, ",": DecimalMark.COMMA}
        marks |= {mark.value: mark for mark in DecimalMark}
        if decimal not in marks:
            raise InvalidInputError(f"--decimal takes point or comma, not {decimal!r}")
        kinds = {}
        for text in types:
            name, _, kind = text.rpartition("=")
            if not name or kind not in list(ColumnType):
                choices = "|".join(ColumnType)
                raise InvalidInputError(f"--type takes COLUMN={choices}, not {text!r}")
            kinds[name] = ColumnType(kind)
        base = locate_catalog(image_base) if image_base else None
        mapping = ColumnMapping.parse(columns)
        return cls(encoding, marks[decimal], kinds, mapping, base, sheet, include_hidden)
