"""The search core: gets a query's vector and cluster, then its page, then the page's attributes."""

import asyncio
import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from lookalike.catalog.records import Attributes
from lookalike.catalog.store import Store
from lookalike.errors import LookalikeError
from lookalike.model.manifest import Cluster, Manifest
from lookalike.peers import Assigns, Embeds, Photo
from lookalike.search.columns import key_of
from lookalike.search.query import Examples, Hit, Query
from lookalike.search.ranking import find_page, vector_of
from lookalike.search.replica import Replica
from lookalike.tokens import make_token, read_token
from lookalike.vectors import Floats

_T = TypeVar("_T")
_KEY = np.dtype("<i8")
_DUPLICATE_SHARE = 0.12  # of the typical distance between two clusters


class Page(NamedTuple):
    hits: list[Hit]
    attributes: dict[str, Attributes]  # by product id, if they were asked for
    next_token: str


@dataclass(frozen=True)
class Recommender:
    manifest: Manifest
    replica: Replica
    store: Store
    embedding: Embeds
    clustering: Assigns
    searchers: Executor
    max_depth: int
    duplicate_distance: float  # for requests that name none

    async def recommend(self, query: Query) -> Page:
        shown = b""
        if query.page_token:
            shown = read_token(
                query.page_token, self._digest(query), self.max_depth * _KEY.itemsize
            )
        keys = np.frombuffer(shown, _KEY, len(shown) // _KEY.itemsize)
        room = self.max_depth - len(keys)
        subject = query.subject
        if isinstance(subject, Photo):
            (result,) = await self.embedding.embed([subject], self.manifest.id)
            if isinstance(result, LookalikeError):
                raise result
            subject = result
        cluster = await self._cluster_of(subject) if query.rules.same_cluster else None
        size = min(query.page_size, room)
        hits, more = await self._run(
            find_page, self.replica.index, subject, query.rules, size, keys, cluster
        )
        token = ""
        if more and len(hits) < room:
            shown += np.array([key_of(hit.product_id) for hit in hits], _KEY).tobytes()
            token = make_token(shown, self._digest(query))
        attributes = {}
        if query.return_attributes:
            ids = [hit.product_id for hit in hits]
            attributes = await asyncio.to_thread(self.store.attributes, ids)
        return Page(hits, attributes, token)

    async def describe(self) -> tuple[int, int, dict[str, Any]]:
        """How many products there are, the graph's backlog, and each attribute's kinds."""
        index = self.replica.index

        def read() -> tuple[int, int, dict[str, Any]]:
            with index.lock.reading():
                return len(index), index.points.backlog, index.attributes.kinds()

        return await self._run(read)

    async def _cluster_of(self, subject: Examples | Floats) -> int | None:
        """None for one product, whose cluster the index knows even with clustering down."""
        if isinstance(subject, Examples):
            if len(subject.positive) == 1 and not subject.negative:
                return None
            subject = await self._run(vector_of, self.replica.index, subject)
        return (await self.clustering.assign([subject], self.manifest.id))[0]

    def _digest(self, query: Query) -> bytes:
        """All that must stay the same from one page to the next."""
        subject: object = query.subject
        if isinstance(query.subject, Photo):
            subject = hashlib.sha256(query.subject.data).digest(), query.subject.crop
        elif isinstance(query.subject, np.ndarray):
            subject = query.subject.tobytes()
        return repr((self.manifest.id, subject, query.rules)).encode()

    def _run(self, function: Callable[..., _T], *arguments: object) -> asyncio.Future[_T]:
        return asyncio.get_running_loop().run_in_executor(self.searchers, function, *arguments)


def default_duplicate_distance(clusters: Sequence[Cluster]) -> float:
    """Models differ in scale, so it comes from the model; then every replica also agrees."""
    centroids = np.array([cluster.centroid for cluster in clusters])
    gaps = [np.abs(centroids[:n] - centroid).sum(axis=1) for n, centroid in enumerate(centroids)]
    pairs = np.concatenate(gaps)
    return float(np.float32(_DUPLICATE_SHARE * np.median(pairs))) if len(pairs) else 0.0
