"""The distinct vectors of the catalog, and the choice of how to find the nearest."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lookalike.search import kernels
from lookalike.search.columns import Column, Mask, Rows
from lookalike.search.graph import Graph
from lookalike.vectors import Floats

_SAMPLE = 4096  # points from which the codes' range and the graph's weights are set
_CODE_RANGE = 2.5  # standard deviations of the widest axis, each way
_LINK_BATCH = 8  # points added to the graph while queries wait


class Tuning(NamedTuple):
    """See the settings `graph_candidates` and `graph_cost`."""

    candidates: int
    cost: float


class Points:
    """Identical vectors are one point, so a thousand copies of a photo cannot clog the graph."""

    def __init__(self, dimensions: int, tuning: Tuning) -> None:
        self.tuning = tuning
        self._vectors = Column(np.float32, dimensions)
        self._by_hash: dict[int, int] = {}
        self._graph: Graph | None = None
        self._codes = Column(np.uint8, dimensions)
        self._errors = Column(np.float32)
        self._low, self._step, self._calibrated_at = np.zeros(dimensions), 1.0, 0

    def __len__(self) -> int:
        return len(self._vectors)

    @property
    def vectors(self) -> Floats:
        return self._vectors.values

    @property
    def backlog(self) -> int:
        """How many points the graph has yet to take in; none while a scan is always quicker."""
        if len(self) <= self.tuning.candidates * max(self.tuning.cost, 1):
            return 0
        return len(self) - (self._graph.size if self._graph else 0)

    def add(self, vectors: Sequence[Floats]) -> list[int]:
        """The point of each vector. Not safe beside `nearest`."""
        start, points = len(self), []
        new: list[Floats] = []
        for vector in vectors:
            data = vector.tobytes()
            point = self._by_hash.get(hash(data), -1)
            if (
                point < 0
                or data != (self.vectors[point] if point < start else new[point - start]).tobytes()
            ):
                point = self._by_hash[hash(data)] = start + len(new)
                new.append(vector)
            points.append(point)
        self._vectors.extend(new)
        if len(self) > 4 * self._calibrated_at and self._calibrated_at < 16 * _SAMPLE:
            self._calibrate()
        codes, errors = kernels.encode(self.vectors[len(self._codes) :], self._low, self._step)
        self._codes.extend(codes)
        self._errors.extend(errors)
        return points

    def link(self) -> None:
        """Take a few points of the backlog into the graph. Safe beside `nearest`."""
        self._graph = graph = self._graph or Graph(self._sample())
        graph.extend(self.vectors[graph.size : graph.size + _LINK_BATCH])

    def nearest(
        self, query: Floats, count: int, allowed: Mask, farthest: float, *, exact: bool
    ) -> tuple[Rows, Floats]:
        """The nearest allowed points, with L1 distances; fewer only if no more are in range."""
        candidates = None if exact else self._from_graph(query, count, allowed)
        if candidates is None:
            candidates = kernels.positions(allowed, 0)
        codes = self._codes.values, self._errors.values, self._low, self._step
        return kernels.scan(query, candidates, count, farthest, self.vectors, *codes)

    def _from_graph(self, query: Floats, count: int, allowed: Mask) -> Rows | None:
        """Enough allowed points to rank, or None if scanning them all costs less.

        hnswlib's own filter is a Python call for each candidate. So we ask for more, by the share
        that is allowed, and for more again if the allowed ones lie away from the query.
        """
        if not (graph := self._graph) or not (linked := np.count_nonzero(allowed[: graph.size])):
            return None
        wanted = max(self.tuning.candidates, 3 * count)
        fetch = math.ceil(wanted * graph.size / linked)
        while fetch * max(self.tuning.cost, 1) < linked:
            if not (found := graph.candidates(query, fetch)):
                break
            points, size = found
            points = points[allowed[points]]
            if 3 * len(points) >= 2 * wanted:
                return np.concatenate([points, kernels.positions(allowed, size)])
            fetch *= 4
        return None

    def _calibrate(self) -> None:
        """Fit the codes to the data, and discard the old ones. A poor fit costs only speed."""
        sample = self._sample().astype(np.float64)
        self._step = float(sample.std(axis=0).max()) * _CODE_RANGE / 127.5 or 1.0
        self._low = sample.mean(axis=0) - 127.5 * self._step
        self._codes, self._errors = Column(np.uint8, sample.shape[1]), Column(np.float32)
        self._calibrated_at = len(self)

    def _sample(self) -> Floats:
        return self.vectors[:: max(1, len(self) // _SAMPLE)]
