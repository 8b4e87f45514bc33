"""An LRU cache of filters' bitmaps, which are updated incrementally after writes."""

import threading
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from lookalike.index.approximate import TooSlowError
from lookalike.index.attributes import AttributeIndex
from lookalike.index.columns import Mask
from lookalike.index.filters import Filter
from lookalike.index.kernels.rows import mark_points
from lookalike.index.points import INLINE_POINTS, PointTable, Selection
from lookalike.index.products import ProductTable

_CACHE_BYTES = 48 * 2**20
_PATCHED_EDITS = 512  # After more edits, evaluating a filter again is cheaper than patching it.
_EMPTY = np.empty(0, np.bool_)


class FilterResult(NamedTuple):
    """What passes a filter. It may still hold dead rows, but never lacks a live one."""

    products: Mask  # by row
    points: Selection
    made_at: int  # a value of `FilterCache.edits`
    patched_at: int
    attributes_version: int  # A filter can change its meaning when the catalog gains an attribute.


class FilterCache:
    """A row's attributes never change, so a result is patched by testing only the new rows."""

    def __init__(self, products: ProductTable, points: PointTable, values: AttributeIndex) -> None:
        self._products, self._points, self._attributes = products, points, values
        self.edits = 0  # The index raises it with every change.
        self._unfiltered: FilterResult | None = None
        self._cache: LRUCache[str, tuple[FilterResult, int]]
        self._cache = LRUCache(_CACHE_BYTES, lambda entry: entry[1])
        self._lock = threading.Lock()

    def evaluate(self, test: Filter | None, *, inline: bool = False) -> FilterResult:
        if test is None:
            self._unfiltered = self._updated(self._unfiltered, None, inline)
            return self._unfiltered
        key = repr(test)  # The filters themselves compare equal where one has 1 and the other True.
        with self._lock:
            known = self._cache.get(key, (None,))[0]
        if (result := self._updated(known, test, inline)) is not known:
            size = 1024 + len(key) + result.products.nbytes + result.points.nbytes
            if size <= _CACHE_BYTES:
                with self._lock:
                    self._cache[key] = result, size
        return result

    def _updated(self, old: FilterResult | None, test: Filter | None, inline: bool) -> FilterResult:
        edits, version = self.edits, self._attributes.version
        if old and old.patched_at == edits:
            return old
        if old and old.attributes_version == version and edits - old.made_at <= _PATCHED_EDITS:
            rows, points = self._extended(test, old.products, old.points.mask)
            return old._replace(products=rows, points=old.points.extended(points), patched_at=edits)
        if inline and len(self._points) > INLINE_POINTS:
            raise TooSlowError
        rows, points = self._extended(test, _EMPTY, _EMPTY)
        return FilterResult(rows, self._points.select(points), edits, edits, version)

    def _extended(self, test: Filter | None, rows: Mask, points: Mask) -> tuple[Mask, Mask]:
        """The masks of the live rows that pass and of their points, extended to the last row."""
        products, first = self._products, len(rows)
        new = products.live.values[first:]
        rows = np.concatenate([rows, new & self._attributes.matching(test, first) if test else new])
        points = np.concatenate([points, np.zeros(len(self._points) - len(points), np.bool_)])
        mark_points(points, first, rows, products.image_rows.values, products.image_points.values)
        return rows, points
