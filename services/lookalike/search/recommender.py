"""Answering one query: its vector and cluster, then its page, then the page's details."""

import hashlib
from typing import NamedTuple

import numpy as np

from lookalike.collection.collection import Collection
from lookalike.images import EncodedImage
from lookalike.index.approximate import TooSlowError
from lookalike.index.products import Hit
from lookalike.records.vectors import Floats
from lookalike.search.details import Stored, read_details
from lookalike.search.empty_pages import explain
from lookalike.search.paging import PageCursor
from lookalike.search.query import Examples, Query
from lookalike.search.ranking import find_page
from lookalike.search.response_budget import ResponseBudget
from lookalike.search.subject import vector_of
from lookalike.telemetry.metrics import StageTimer

_SEARCH, _ATTRIBUTES = StageTimer("search"), StageTimer("attributes")


class Page(NamedTuple):
    hits: list[Hit]
    stored: Stored | None  # if the query asks for details
    next_token: str
    empty_reason: str


async def recommend(
    collection: Collection, query: Query, budget: ResponseBudget | None = None
) -> Page:
    digest, max_depth, subject = _digest(query), collection.limits.max_depth, query.subject
    shown = PageCursor.from_token(query.page_token, digest, max_depth)
    if isinstance(subject, EncodedImage):
        subject = await collection.embed_query(subject)
    cluster = await _cluster_of(collection, subject) if query.rules.same_cluster else None
    room = max_depth - len(shown.products)
    search = subject, query.rules, min(query.page_size, room), shown.products, cluster, shown.groups
    with _SEARCH():
        try:  # Most queries take less time than handing them to a thread would.
            hits, more = find_page(collection.index, *search, inline=True)
        except TooSlowError:
            hits, more = await collection.search_pool.run(find_page, collection.index, *search)
    token, reason, stored = "", "", None
    if more and len(hits) < room:
        token = shown.token_after(hits, digest, with_groups=not query.rules.all_variants)
    if not hits and shown.products:
        reason = "the earlier pages have shown every product that matches"
    elif not hits:
        run = collection.search_pool.run
        reason = await run(explain, collection.index, subject, query.rules, cluster)
    if query.details:
        with _ATTRIBUTES():
            stored = await read_details(collection, hits, query.details, budget)
    return Page(hits, stored, token, reason)


async def _cluster_of(collection: Collection, subject: Examples | Floats) -> int | None:
    """None for one product or group, whose clusters the index knows even with clustering down."""
    if isinstance(subject, Examples):
        if len(subject.positive) == 1 and not subject.negative:
            return None
        subject = await collection.search_pool.run(vector_of, collection.index, subject)
    return await collection.cluster_of(subject)


def _digest(query: Query) -> bytes:
    """All that must stay the same from one page to the next. The model may change in between."""
    subject: object = query.subject
    if isinstance(query.subject, EncodedImage):
        subject = hashlib.sha256(query.subject.data).digest(), query.subject.crop
    elif isinstance(query.subject, np.ndarray):
        subject = query.subject.tobytes()
    # The default distance for duplicates is the model's, so only whether to hide them counts.
    rules = query.rules
    if rules.duplicate_distance is not None:
        rules = rules._replace(duplicate_distance=0.0)
    return repr((subject, *rules)).encode()
