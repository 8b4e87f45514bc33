"""From a query's subject and the shop's rules to one page of products.

A page is the best of what earlier pages did not show. So no product can come twice, whatever the
index misses, whichever replica answers, and however the catalog changes in between.
"""

from collections.abc import Sequence

import numpy as np

from lookalike.index.approximate import TooSlowError
from lookalike.index.filters import Filter, conjunction
from lookalike.index.index import Index
from lookalike.index.products import Hit
from lookalike.records.vectors import Floats
from lookalike.search.pins import place_pins, take_pins
from lookalike.search.query import Examples, Rules
from lookalike.search.relative import plan
from lookalike.search.reranking import is_reordered, is_reranked, rerank
from lookalike.search.state import Search

# An approximate search that is wider finds other candidates, which would reorder a reordered list.
# So its first ten, and one to tell whether more follow, always come from a search of their own.
_HEAD = 11
_INLINE_RERANKED = 60  # results, those of earlier pages included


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
    is_long = len(shown) + size > _INLINE_RERANKED and is_reranked(rules)
    if inline and (is_long or index.lock.is_writing):
        raise TooSlowError
    with index.lock:
        search = Search(index, subject, rules, cluster, inline)
        pins = place_pins(search) if rules.pins else []
        if shown:
            search.resume(shown, shown_groups)
        pinned = take_pins(search, pins, len(shown)) if pins else []
        count = size + 1  # One more than the page tells whether there is another page.
        if shown or not is_reordered(rules):
            hits = _next(search, count)
        elif len(hits := _next(search, _HEAD)) == _HEAD < count:
            hits += _next(search, count - _HEAD)
    for place, hit in pinned:
        hits.insert(place, hit)
    return hits[:size], len(hits) > size


def _next(search: Search, count: int) -> list[Hit]:
    """The next results that pass the filter, and after the last of them those of the fallback."""
    hits, fallback = _passing(search, search.rules.filter, count), search.rules.fallback
    if fallback and len(hits) < count:
        looser = _passing(search, fallback, count - len(hits))
        hits += [hit._replace(is_fallback=True) for hit in looser]
    elif fallback:  # A mistake in it must not lie hidden until the day that it is needed.
        search.index.attributes.matching(search.resolve(fallback), np.empty(0, np.int32))
    return hits


def _passing(search: Search, test: Filter | None, count: int) -> list[Hit]:
    if search.scope:
        test = conjunction(search.scope, test)
    tests = plan(test, search.index.attributes, search.origin.viewed, search.scale)
    if tests.residual or is_reranked(search.rules):
        return search.hits(rerank(search, tests, count))
    return search.hits(search.take(*search.nearest(tests.indexed, count)))
