"""From a vector and the shop's rules to one page of products.

A page is the best of what earlier pages did not show. So no product can come twice, whatever the
graph misses, whichever replica answers, and however the catalog changes in between.
"""

from collections.abc import Sequence

import numpy as np

from lookalike.search import kernels
from lookalike.search.columns import Keys, key_of
from lookalike.search.filters import AllOf, InClusters
from lookalike.search.index import Eligible, Index
from lookalike.search.query import Examples, Hit, Rules
from lookalike.vectors import Floats

REPULSION = 0.5  # how far a query moves from its negatives, as a share of its distance from them
DIVERSITY_POOL = 40  # candidates beyond twice the page, among which diversity chooses
LARGEST_POOL = 10_000  # once this many candidates are nearly all duplicates, the list ends


def vector_of(index: Index, examples: Examples) -> Floats:
    def mean(ids: Sequence[str]) -> Floats:
        firsts = [index.vectors_of(index.row_of(key))[0] for key in ids]
        return firsts[0] if len(firsts) == 1 else np.mean(firsts, axis=0)

    with index.lock.reading():
        positive = mean(examples.positive)
        if not examples.negative:
            return positive
        return positive + np.float32(REPULSION) * (positive - mean(examples.negative))


def find_page(
    index: Index,
    subject: Examples | Floats,
    rules: Rules,
    size: int,
    shown: Keys,
    cluster: int | None = None,
) -> tuple[list[Hit], bool]:
    """The next `size` products after those whose keys are `shown`, and whether there are more.

    `cluster` is the query's own, which `same_cluster` needs unless the query is by one product.
    """
    examples = subject if isinstance(subject, Examples) else Examples(())
    vector = vector_of(index, subject) if isinstance(subject, Examples) else np.array(subject)
    with index.lock.reading():
        own = [index.row_of(key) for key in (*examples.positive, *examples.negative)]
        shown_rows = index.rows_with(shown).tolist() if len(shown) else []
        banned = [*shown.tolist(), *index.product_keys.values[own], *map(key_of, rules.exclude_ids)]
        grouped = [*([] if rules.include_own_group else own)]
        grouped += [] if rules.all_variants else shown_rows
        banned += index.group_keys.values[grouped].tolist()
        test = rules.filter
        if rules.same_cluster:
            number = int(index.attributes.clusters.values[own[0]]) if cluster is None else cluster
            test = AllOf((InClusters((number,)), test)) if test else InClusters((number,))
        eligible = Eligible(
            *index.passing(test),
            banned=np.array(list(set(banned)), np.int64),
            one_per_group=not rules.all_variants,
            farthest=rules.max_distance,
        )
        # One more than the page tells whether there is another page.
        if rules.diversity or rules.duplicate_distance is not None:
            hits = _varied(index, vector, rules, size + 1, eligible, own, shown_rows)
        else:
            hits = index.hits(*index.nearest(vector, size + 1, eligible, exact=rules.exact))
    return hits[:size], len(hits) > size


def _varied(
    index: Index,
    vector: Floats,
    rules: Rules,
    count: int,
    eligible: Eligible,
    own_rows: list[int],
    shown_rows: list[int],
) -> list[Hit]:
    """Products chosen with regard to each other: for diversity, or to hide duplicates."""
    none = np.empty((0, len(vector)), np.float32)
    own = np.vstack([none, *map(index.vectors_of, own_rows)])
    shown = np.vstack([none, *(_nearest_of(index.vectors_of(row), vector) for row in shown_rows)])
    duplicate = -1.0 if rules.duplicate_distance is None else rules.duplicate_distance
    pool = 2 * count + (DIVERSITY_POOL if rules.diversity else 0)
    while True:
        images, distances = index.nearest(vector, pool, eligible, exact=rules.exact)
        vectors = index.vectors_at(images)
        picked = kernels.pick(vectors, distances, shown, own, count, rules.diversity, duplicate)
        if len(picked) == count or len(images) < pool or pool >= LARGEST_POOL:
            return index.hits(images[picked], distances[picked])
        pool = min(4 * pool, LARGEST_POOL)


def _nearest_of(vectors: Floats, query: Floats) -> Floats:
    return min(vectors, key=lambda vector: kernels.l1(vector, query))
