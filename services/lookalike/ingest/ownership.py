"""Which part of a product belongs to which feed, so that an import touches only its own.

Each import records the attributes that it set in one of the product's annotations. A storefront's
catalog uses the key `ingest:PREFIX`, and a file of attributes alone uses `merge:PREFIX:NAME`.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from functools import lru_cache

from lookalike.feeds import FeedColumns, FeedProduct
from lookalike.v1.catalog_pb2 import Product

_MAIN = "ingest:"  # the key of the catalog without a prefix
_LABEL = "columns:"  # An annotation with no text would be removed.
_NOTHING = Product()


class Ownership:
    """One feed's claims. Its methods give patches, which are to be merged on the server."""

    def __init__(
        self, columns: FeedColumns, prefix: str, dropped: Collection[str], merged_file: str | None
    ) -> None:
        """`merged_file` is the name of a file of attributes alone, and None for a catalog."""
        self.is_merge = merged_file is not None
        self.vanished: Counter[str] = Counter()  # products that keep each column which is gone
        self._prefix = prefix
        self._has_groups = columns.has_groups
        self._dropped = {prefix + name for name in dropped}
        self._declared = {prefix + name for name in columns.declared} | self._dropped
        self._possible = {prefix + name for name in columns.possible} | self._dropped
        self._merges = f"merge:{prefix}:"
        self._key = _MAIN + prefix
        if merged_file is not None:  # A nightly file often has the date in its name.
            self._key = self._merges + re.sub(r"[\W\d_]+", "", merged_file.partition(".")[0])[:40]

    def owns_photos(self, stored: Product | None) -> bool:
        """The photos and the group follow one catalog: the main one, or else the first prefix."""
        if self.is_merge or stored is None or self._key == _MAIN:
            return not self.is_merge
        return self._key <= min(_catalogs(stored.annotations), default=_MAIN)

    def patch(self, product: FeedProduct, stored: Product | None) -> Product:
        """All that the feed says about a listed product, except its images."""
        old, prefix = stored or _NOTHING, self._prefix
        notes = dict(old.annotations)
        given = {prefix + name: value for name, value in product.attributes.items()}
        recorded = _names(notes.pop(self._key, ""))
        if not (recorded or self.is_merge):  # An earlier release may have imported it.
            recorded = frozenset(self._possible)
        elsewhere = _claimed(notes, "")
        absent = set(old.attributes.fields).difference(given)
        cleared = self._declared.union(prefix + name for name in product.nulls) & absent
        left_behind = (recorded & absent) - elsewhere - cleared
        cleared |= left_behind & self._possible
        self.vanished.update(vanished := left_behind - self._possible)

        owns_group = self._has_groups and self.owns_photos(stored)
        patch = Product(id=product.id, group_id=product.group_id if owns_group else old.group_id)
        patch.attributes.update(given | dict.fromkeys(cleared))
        own = frozenset(given.keys() | vanished)
        if not self.is_merge:
            patch.annotations[self._key] = _text(own)
            if stored and self._key != _MAIN and not _catalogs(old.annotations):
                patch.annotations[_MAIN] = (
                    _LABEL  # Whoever made the product counts as the main one.
                )
        elif self._key in old.annotations or own - _claimed(notes, self._merges):
            # Files with ever new names and the same columns add no annotations.
            patch.annotations[self._key] = _text(own) if own else ""
        return patch

    def has_listed(self, stored: Product) -> bool:
        """Whether an earlier run of this feed listed the product."""
        notes = stored.annotations
        if self.is_merge:
            return bool(self._merged_into(stored))
        return self._key in notes or (self._key == _MAIN and not _catalogs(notes))

    def withdrawal(self, stored: Product) -> Product | None:
        """The patch for a product that has left this feed, or None if no other catalog lists it."""
        notes = {key: text for key, text in stored.annotations.items() if key != self._key}
        if self.is_merge:
            names = self._merged_into(stored)
        elif _catalogs(notes):
            names = _names(stored.annotations[self._key]) - _claimed(notes, _MAIN)
        else:
            return None
        patch = Product(id=stored.id, group_id=stored.group_id, annotations={self._key: ""})
        patch.attributes.update(dict.fromkeys(names))
        return patch

    def _merged_into(self, stored: Product) -> frozenset[str]:
        """The file's attributes that the product has, also from a run under another file name."""
        names = _claimed(stored.annotations, self._merges) & self._possible
        names |= _names(stored.annotations.get(self._key, ""))
        return names.intersection(stored.attributes.fields)


def _catalogs(annotations: Mapping[str, str]) -> list[str]:
    return [key for key in annotations if key.startswith(_MAIN)]


def _claimed(annotations: Mapping[str, str], start: str) -> frozenset[str]:
    """The attributes of the feeds whose keys begin so."""
    texts = (text for key, text in annotations.items() if key.startswith(start))
    return frozenset().union(*map(_names, texts))


@lru_cache(maxsize=1024)
def _names(text: str) -> frozenset[str]:
    return frozenset(text.split()[1:] if text.startswith(_LABEL) else ())


@lru_cache(maxsize=1024)
def _text(names: frozenset[str]) -> str:
    return " ".join([_LABEL, *sorted(names)])
