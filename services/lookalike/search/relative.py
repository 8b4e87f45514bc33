"""Tests that are relative to the viewed product, turned into tests of plain values."""

import math
from collections.abc import Sequence

import numpy as np

from lookalike.errors import InvalidInputError
from lookalike.index import filters as f
from lookalike.index.attributes import AttributeIndex, closed_range
from lookalike.index.columns import Rows
from lookalike.index.filters import ColumnKind, Filter
from lookalike.index.values import depth_of

NOTHING = f.AnyOf(())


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


def resolve_loosely(
    test: Filter | None, attributes: AttributeIndex, viewed: Sequence[int]
) -> tuple[Filter | None, Filter | None]:
    """A looser filter that many products share, and the test that its matches must still pass.

    Each product has a price band of its own, and to evaluate that over the whole catalog would
    cost far more than the search. A band with rounded ends is in the filter cache.
    """
    if not is_relative(test):
        return test, None
    loose, residual = [], []
    for part in f.conjuncts(test):
        loose.append(exact := resolve(part, attributes, viewed))
        if isinstance(part, f.Band) and isinstance(exact, f.Compare):
            loose[-1] = _rounded_outwards(exact)
            residual.append(exact)
    return f.conjunction(*loose), f.conjunction(*residual)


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


def _rounded_outwards(test: f.Compare) -> f.Compare:
    """Both ends move to multiples of a power of two that is at most the band's width."""
    low, high = closed_range(test.bounds)
    width = min(high - low, abs(low) / 2 or math.inf, abs(high) / 2 or math.inf)
    if not 1e-9 < width < math.inf:
        return test
    step = math.ldexp(0.5, math.frexp(width)[1])
    low, high = (end - end % step if math.isfinite(end) else end for end in (low, high))
    return f.Compare(test.attribute, ((">=", low), ("<=", high + step)))
