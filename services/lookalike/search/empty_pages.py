"""Why a query has no result, in words for the person who wrote its rules."""

import math

import numpy as np

from lookalike.index import filters as f
from lookalike.index.filters import Filter
from lookalike.index.index import Index
from lookalike.records.vectors import Floats
from lookalike.search.query import Examples, Rules
from lookalike.search.relative import NOTHING
from lookalike.search.state import Search

_LONGEST = 300  # characters of a test
_LISTED = 10


def explain(index: Index, subject: Examples | Floats, rules: Rules, cluster: int | None) -> str:
    with index.lock:
        search = Search(index, subject, rules, cluster)
        reason = _reason(search, rules.filter)
        if rules.fallback and (second := _reason(search, rules.fallback)) != reason:
            return f"{reason}; with the fallback filter, {second}"
        return reason


def _reason(search: Search, test: Filter | None) -> str:
    """The first rule that leaves nothing, if they are applied one after another."""
    index, rules = search.index, search.rules
    if not len(index):
        return "the catalog is empty"
    tests = f.conjuncts(f.conjunction(search.scope, test))
    left, conflict = index.products.live.values, None
    for number, part in enumerate(tests, 1):
        if (resolved := search.resolve(part)) is NOTHING and isinstance(part, f.Band):
            return f"the viewed product has no {part.attribute}, which {_words(part)} needs"
        if not (mask := index.attributes.matching(resolved, 0) & index.products.live.values).any():
            return f"no product matches {_words(part)}"
        if not (left := left & mask).any():
            conflict = conflict or f.AllOf(tuple(tests[:number]))
    if conflict:
        return f"no product matches {_words(conflict)}, though each test has matches"
    whole = f.conjunction(*tests)
    products = f"every product that matches {_words(whole)}" if whole else "every product"
    limit, search.max_distance = search.max_distance, math.inf
    try:
        distances = search.nearest(whole and search.resolve(whole), 1)[1]
    finally:
        search.max_distance = limit
    if not len(distances):
        return f"{products} is the query's own, a variant of it, or excluded, or has no photo"
    if distances[0] > rules.max_distance:
        return f"{products} is beyond max_distance; the nearest is at {distances[0]:.4g}"
    if distances[0] > limit:
        best = np.floor(search.scale.scores(distances)[0] * 1000) / 1000
        return f"{products} is below min_score; the best has {best:.3f}"
    if rules.duplicate_distance is not None:
        return f"{products} is a duplicate of the query's own photos, or is too far away"
    return "the catalog changed during the query"


def _words(test: Filter) -> str:
    text = _as_text(test)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."


def _as_text(test: Filter) -> str:
    match test:
        case f.Where(name, operator, value):
            return f"{name}{operator}{value}"
        case f.Not(f.Where(name, "=", value)):
            return f"{name}!={value}"
        case f.OneOf(name, values):
            listed = ", ".join(map(_value, values[:_LISTED])) + ", ..." * (len(values) > _LISTED)
            return f"{name}={listed}" if len(values) == 1 else f"{name} in ({listed})"
        case f.Compare(name, bounds):
            return " AND ".join(f"{name}{sign}{_value(bound)}" for sign, bound in bounds)
        case f.InClusters(numbers):
            return _as_text(f.OneOf("cluster", tuple(map(float, numbers))))
        case f.Same(name, depth):
            return f"same({name}, {depth})" if depth else f"same({name})"
        case f.Band(name, (("<", 0),)):
            return f"cheaper({name})"
        case f.Band(name, ((">=", low), ("<=", high))):
            return f"within({name}, {f'{low:g}%, ' * (low != -high)}{high:g}%)"
        case f.Band(name, bounds):
            return " AND ".join(f"{name}{sign}its own{percent:+g}%" for sign, percent in bounds)
        case f.Not(part):
            return f"NOT ({_as_text(part)})"
        case f.AllOf(parts) | f.AnyOf(parts) if parts:
            texts = [f"({_as_text(p)})" if isinstance(p, f.AnyOf) else _as_text(p) for p in parts]
            return (" AND " if isinstance(test, f.AllOf) else " OR ").join(texts)
    return "an empty all_of" if isinstance(test, f.AllOf) else "an empty any_of"


def _value(value: str | float | bool) -> str:
    if isinstance(value, str):
        return value[:_LONGEST]
    return str(value).lower() if isinstance(value, bool) else f"{value:.15g}"
