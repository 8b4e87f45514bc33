"""From a vector and the shop's rules to one page of products.

A page is the best of what earlier pages did not show. So no product can come twice, whatever the
index misses, whichever replica answers, and however the catalog changes in between.
"""

from collections.abc import Sequence

import numpy as np

from lookalike.index.columns import key_of, key_of_group
from lookalike.index.filter_cache import TooSlowError
from lookalike.index.filters import AllOf, InClusters
from lookalike.index.index import Constraints, Index
from lookalike.index.kernels import distances as kernels
from lookalike.index.products import Hit
from lookalike.records.vectors import Floats
from lookalike.search.query import Examples, Rules
from lookalike.search.subject import locate

DIVERSITY_POOL = 40  # Diversity chooses among twice the page and this many more candidates.
LARGEST_POOL = 10_000  # The list ends once this many candidates are nearly all duplicates.


def find_page(
    index: Index,
    subject: Examples | Floats,
    rules: Rules,
    size: int,
    shown: Sequence[int] = (),
    cluster: int | None = None,
    shown_groups: Sequence[int] = (),
    inline: bool = False,
) -> tuple[list[Hit], bool]:
    """The next `size` products after those whose keys are `shown`, and whether there are more.

    `cluster` is the query's own, which `same_cluster` needs unless the query is by one product.
    `shown_groups` are the keys of the groups that those products had when they were shown.
    With `inline`, it raises `TooSlowError` rather than block or take over about a millisecond.
    """
    needs_reranking = rules.diversity or rules.duplicate_distance is not None
    if inline and (needs_reranking or index.lock.is_writing):
        raise TooSlowError
    with index.lock:
        vector, viewed, own, named = locate(index, subject, inline)
        shown_rows = index.products.rows_with(shown) if shown else []
        grouped = [] if rules.include_own_group else own
        grouped = grouped if rules.all_variants else grouped + shown_rows
        excluded = {
            *shown,
            *shown_groups,
            *map(key_of, rules.exclude_ids),
            *map(key_of_group, rules.exclude_ids),
            *map(index.products.by_id.keys.values.item, named),
            *map(index.products.group_keys.values.item, grouped),
        }
        test = rules.filter
        if rules.same_cluster:
            clusters = index.attributes.clusters.values[viewed] if cluster is None else [cluster]
            scope = InClusters(tuple(sorted(set(map(int, clusters)))))
            test = AllOf((scope, test)) if test else scope
        allowed = Constraints(
            index.filters.evaluate(test, inline=inline),
            np.array(list(excluded), np.int64),
            not rules.all_variants,
            rules.max_distance,
            rules.exact,
            inline,
        )
        # One more than the page tells whether there is another page.
        if needs_reranking:
            hits = _reranked(index, vector, rules, size + 1, allowed, own, shown_rows)
        else:
            hits = index.hits(*index.nearest(vector, size + 1, allowed))
    return hits[:size], len(hits) > size


def _reranked(
    index: Index,
    vector: Floats,
    rules: Rules,
    count: int,
    allowed: Constraints,
    own_rows: list[int],
    shown_rows: list[int],
) -> list[Hit]:
    """Rerank a larger pool by maximal marginal relevance, and drop near-duplicates if asked."""
    none = np.empty((0, len(vector)), np.float32)
    own = np.vstack([none, *map(index.vectors_of, own_rows)])
    shown = np.vstack([none, *(_nearest_of(index.vectors_of(row), vector) for row in shown_rows)])
    radius = -1.0 if rules.duplicate_distance is None else rules.duplicate_distance
    pool = 2 * count + (DIVERSITY_POOL if rules.diversity else 0)
    while True:
        images, distances = index.nearest(vector, pool, allowed)
        vectors = index.vectors_at(images)
        picked = kernels.diversify(vectors, distances, shown, own, count, rules.diversity, radius)
        if len(picked) == count or len(images) < pool or pool >= LARGEST_POOL:
            return index.hits(images[picked], distances[picked])
        pool = min(4 * pool, LARGEST_POOL)


def _nearest_of(vectors: Floats, query: Floats) -> Floats:
    return min(vectors, key=lambda vector: kernels.l1(vector, query))
