"""The rules that judge a candidate by more than its distance: boosts, caps, diversity, duplicates.

Each result is chosen among the nearest `WINDOW` groups that are still eligible, given the results
before it. The list is therefore the same however it is cut into pages.
"""

import math
from collections import Counter

import numpy as np

from lookalike.index import filters as f
from lookalike.index.attributes import AttributeIndex
from lookalike.index.columns import Doubles, Keys, Rows
from lookalike.index.filters import Filter
from lookalike.index.kernels.rows import best_ranks
from lookalike.index.kernels.scores import lifted
from lookalike.index.kernels.selection import select
from lookalike.records.vectors import Floats
from lookalike.search.query import Cap, Rules
from lookalike.search.relative import FilterPlan
from lookalike.search.state import Found, Search

WINDOW = 30
MAX_LIFT = 0.2  # All boosts together move a product's score by at most this much.
LARGEST_POOL = 10_000  # The list ends once this many candidates are all duplicates.
_LOOSE_ROUNDS = 2  # After these, the filter takes in all that is known, though it is not cached.
_GROWTH = 3
_USUALLY_KEPT = 0.8  # the share of candidates that are neither capped nor duplicates
_SALT = 0x9E3779B97F4A7C1  # Its multiples keep the values of different columns apart.
_NO_ROWS, _NO_KEYS = np.empty(0, np.int32), np.empty(0, np.int64)


def is_reordered(rules: Rules) -> bool:
    """Whether results may come in another order than that of their distances."""
    return bool(rules.diversity or rules.boosts)


def is_reranked(rules: Rules) -> bool:
    return bool(is_reordered(rules) or rules.caps or rules.duplicate_distance is not None)


def rerank(search: Search, tests: FilterPlan, count: int) -> Found:
    """The next `count` results that pass the tests."""
    rules, found, rounds = search.rules, [], 0
    test, residual, passing = tests
    if rules.caps or rules.duplicate_distance is not None:
        passing *= _USUALLY_KEPT
    window = WINDOW if is_reordered(rules) else 1
    needed = count + window - (window == 1)
    # With one and a half standard deviations to spare, the first pool is nearly always enough.
    pool = math.ceil((needed + 1.5 * math.sqrt(needed * (1 - passing))) / passing)
    pool = min(pool, LARGEST_POOL)
    while True:
        narrowed = test
        if rounds >= _LOOSE_ROUNDS:
            narrowed = f.conjunction(test, residual, *_below_caps(search))
        images, distances = search.nearest(narrowed, pool, with_variants=True)
        limit = pool + 1 if pool == LARGEST_POOL else pool
        picked, is_whole = _choose(search, images, distances, residual, window, count, limit)
        found.append(search.take(images[picked], distances[picked]))
        count -= len(picked)
        is_exhausted = pool < LARGEST_POOL or (rounds >= _LOOSE_ROUNDS and not len(picked))
        if not count or (is_whole and is_exhausted):
            return Found.joined(found)
        pool, rounds = min(_GROWTH * pool, LARGEST_POOL), rounds + 1


def _choose(
    search: Search,
    images: Rows,
    distances: Floats,
    residual: Filter | None,
    window: int,
    count: int,
    pool: int,
) -> tuple[Rows, bool]:
    """Places among `images`, and whether the pool held every product that is left."""
    index, rules, products = search.index, search.rules, search.index.products
    if taken := len(earlier := search.taken_images()):
        images = np.concatenate([earlier, images])
        distances = np.concatenate([np.zeros(taken, np.float32), distances])
    rows, duplicate = products.image_rows.values[images], rules.duplicate_distance
    own_images = [] if duplicate is None else map(products.images_of, search.origin.own)
    own_points = [products.image_points.values[each] for each in own_images]
    picked, is_whole = select(
        index.points.vectors.values,
        products.image_points.values[images],
        (products.by_id.keys if rules.all_variants else products.group_keys).values[rows],
        _costs(search, rows, distances),
        index.attributes.matching(residual, rows) if residual else np.ones(len(rows), np.bool_),
        taken,
        *_capped_values(index.attributes, rules.caps, rows),
        np.concatenate(own_points) if own_points else _NO_ROWS,
        rules.diversity,
        -1.0 if duplicate is None else duplicate,
        window,
        count,
        pool,
    )
    return picked - taken if taken else picked, is_whole


def _costs(search: Search, rows: Rows, distances: Floats) -> Doubles:
    """The distances that the products would have if their scores were as the boosts make them."""
    if not search.rules.boosts:
        return distances.astype(np.float64)
    attributes, weights = search.index.attributes, np.zeros(len(rows))
    for by, weight in search.rules.boosts:
        if isinstance(by, str):
            is_date = attributes.columns_of(by).keys() & {"date", "number"} == {"date"}
            column = attributes.column(by, "date" if is_date else "number")
            strengths = best_ranks(len(rows), *column.at(rows), search.scale.sorted_values(column))
            weights += weight * strengths
        else:
            weights += weight * attributes.matching(search.resolve(by), rows)
    lifts = MAX_LIFT * np.minimum(np.maximum(weights, -1.0), 1.0)
    return lifted(distances, lifts, *search.scale.knots)


def _capped_values(
    attributes: AttributeIndex, caps: tuple[Cap, ...], rows: Rows
) -> tuple[Rows, Keys, Rows]:
    """For each capped value of these rows: its row's place, a key for the value, and its limit."""
    parts: list[tuple[Rows, Keys, Rows]] = []
    for name, limit in caps:
        for _, column in attributes.own_columns(name):
            owners, numbers = column.at(rows)
            keys = numbers.view(np.int64) ^ (len(parts) * _SALT % 2**62)
            parts.append((owners, keys, np.full(len(owners), limit, np.int32)))
    if len(parts) <= 1:
        return parts[0] if parts else (_NO_ROWS, _NO_KEYS, _NO_ROWS)
    owners, keys, limits = map(np.concatenate, zip(*parts, strict=True))
    return owners, keys, limits


def _below_caps(search: Search) -> list[Filter]:
    """Tests that leave out the products with a value whose cap is reached."""
    rows, tests = search.index.products.image_rows.values[search.taken_images()], []
    for name, limit in search.rules.caps:
        counts = Counter(
            (kind, number)
            for kind, column in search.index.attributes.own_columns(name)
            for number in column.at(rows)[1].tolist()
        )
        if full := sorted(value for value, count in counts.items() if count >= limit):
            tests.append(f.Among(name, tuple(full), with_descendants=False))
    return [*map(f.Not, tests)]
