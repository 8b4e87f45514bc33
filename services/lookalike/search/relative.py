"""Tests that are relative to the viewed product, turned into tests of plain values."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lookalike.errors import InvalidInputError
from lookalike.index import filters as f
from lookalike.index.attributes import AttributeIndex, closed_range
from lookalike.index.calibration import ScoreScale
from lookalike.index.columns import Doubles, Rows
from lookalike.index.filters import ColumnKind, Filter
from lookalike.index.values import depth_of

NOTHING = f.AnyOf(())
_QUANTILES = 8
_CACHED_ROWS = 100_000  # In a larger catalog, the broad bands would not all fit in the cache.
_LEAST_PASSING = 0.05  # If fewer candidates would pass, the true band is evaluated after all.


class FilterPlan(NamedTuple):
    """A filter as two tests that must both hold."""

    indexed: Filter | None  # The search is among the products that pass it.
    residual: Filter | None = None  # Only the search's candidates are put to it.
    passing: float = 1.0  # the share of them that are expected to pass


def is_relative(test: Filter | None) -> bool:
    if isinstance(test, f.AllOf | f.AnyOf):
        return any(map(is_relative, test.filters))
    return (
        is_relative(test.filter) if isinstance(test, f.Not) else isinstance(test, f.Same | f.Band)
    )


def resolve(test: Filter, attributes: AttributeIndex, viewed: Sequence[int]) -> Filter:
    """The same test without relative parts. `viewed` are the rows of the query's products."""
    match test:
        case f.Same() | f.Band() if not viewed:
            raise InvalidInputError(
                f"a test of {test.attribute[:100]!r} that is relative to the viewed product needs "
                "a query by product, and not by a photo or a vector"
            )
        case f.Same():
            return _same(test, attributes, np.array(viewed, np.int32))
        case f.Band():
            return _band(test, attributes, np.array(viewed, np.int32))
        case f.AllOf(parts) | f.AnyOf(parts):
            return type(test)(tuple(resolve(part, attributes, viewed) for part in parts))
        case f.Not(part):
            return f.Not(resolve(part, attributes, viewed))
    return test


def plan(
    test: Filter | None, attributes: AttributeIndex, viewed: Sequence[int], scale: ScoreScale
) -> FilterPlan:
    """Resolve a filter for a search.

    Each product has a price band of its own, and to evaluate that over the whole catalog would
    cost far more than the search. So a band is widened to one that many products share, which is
    in the filter cache, and only the candidates are tested against the true one.
    """
    if not is_relative(test):
        return FilterPlan(test)
    loose, residual, passing = [], [], 1.0
    for part in f.conjuncts(test):
        exact = resolve(part, attributes, viewed)
        if isinstance(part, f.Band) and isinstance(exact, f.Compare):
            usual = scale.sorted_values(attributes.column(exact.attribute, "number"))
            wider, share = _widened(exact, usual, len(attributes.clusters))
            if passing * share >= _LEAST_PASSING:
                loose += wider
                residual.append(exact)
                passing *= share
                continue
        loose.append(exact)
    return FilterPlan(f.conjunction(*loose), f.conjunction(*residual), passing)


def _same(test: f.Same, attributes: AttributeIndex, rows: Rows) -> Filter:
    values: set[tuple[ColumnKind, float]] = set()
    for kind, column in attributes.own_columns(test.attribute):
        numbers = column.at(rows)[1].tolist()
        if kind == "text" and test.depth:
            numbers = [n for n in numbers if depth_of(n) <= test.depth]
            if ancestors := attributes.columns_of(test.attribute).get("ancestor"):
                numbers += [n for n in ancestors.at(rows)[1].tolist() if depth_of(n) == test.depth]
        values.update([(kind, number) for number in numbers])
    return f.Among(test.attribute, tuple(sorted(values))) if values else f.Lacks(test.attribute)


def _band(test: f.Band, attributes: AttributeIndex, rows: Rows) -> Filter:
    """Of several numbers, those below count from the least, and those above from the greatest."""
    if not (numbers := attributes.column(test.attribute, "number").at(rows)[1].tolist()):
        return NOTHING
    bounds = []
    for sign, percent in test.bounds:
        is_below = percent < 0 if percent else sign in ("<", ">=")
        bound = min(numbers) if is_below else max(numbers)
        if percent:  # Rounding keeps 1.21 within 10% of 1.10.
            bound = float(f"{bound + abs(bound) * percent / 100:.13g}")
        bounds.append((sign, bound))
    return f.Compare(test.attribute, tuple(bounds))


def _widened(test: f.Compare, usual: Doubles, rows: int) -> tuple[list[Filter], float]:
    """A band whose ends are quantiles of the `usual` values, unless it would hold them all.

    It also returns the share of that band's products that are expected to pass `test`.
    """
    (low, high), size = closed_range(test.bounds), len(usual)
    first, end = int(usual.searchsorted(low)), int(usual.searchsorted(high, "right"))
    if end <= first:
        return [], 0.0
    step = math.ceil(size / _QUANTILES)
    if rows > _CACHED_ROWS and end - first >= size / _QUANTILES:
        step = size
    start, stop = first // step * step, min(math.ceil(end / step) * step, size)
    bounds = [(">", usual.item(start - 1))] if start else []
    bounds += [("<", usual.item(stop))] if stop < size else []
    wider: list[Filter] = [f.Compare(test.attribute, tuple(bounds))] if bounds else []
    return wider, (end - first) / (stop - start)
