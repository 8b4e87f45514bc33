"""Approximate L1 search: candidates come by L2 on a PCA projection, and are ranked by exact L1.

hnswlib finds the candidates. Where a filter leaves too few points for its graph to help, their
8-bit PCA codes are scanned instead. The ranking then judges whether it has seen enough candidates
(see `kernels.rerank`), and if not, the search is repeated more widely.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lookalike.index.columns import Column, Mask, Rows, column
from lookalike.index.graph import CancelCheck, HnswGraph
from lookalike.index.kernels import candidates as kernels
from lookalike.index.kernels.compiler import PCA_SIZE
from lookalike.index.projection import Projection
from lookalike.records.vectors import Floats

_GROWTH = 1.5  # The PCA is fitted again, and the graph rebuilt, after growing by this factor.
_WIDENING = 3
_TRIAL_QUERIES, _TRIAL_COUNT = 300, 13  # A page of ten asks for about so many points.
_TRIAL_WIDTH = 300  # A search that is this wide stands in for brute force.
_FIRST_TRY = 0.8  # the share of those queries for which the first search is to be wide enough
# What work costs, counted in PCA codes that could be scanned in the same time:
_EF_COST = 170  # one more of hnswlib's `ef`
_CANDIDATE_COST = 40  # choosing and ranking one candidate of a scan
_COPIED_CODES = 2**17  # A filter with up to so many points keeps their codes side by side.


class SearchParams(NamedTuple):
    """The settings `graph_candidates` and `graph_cost`."""

    candidates: int
    cost: float


class Subset(NamedTuple):
    """The indexed points that pass a filter."""

    mask: Mask  # by point
    points: Rows
    codes: kernels.Codes  # Those of `points`, or, if it is longer, those of all points.


class TooSlowError(Exception):
    """A query that runs on the event loop would take too long, and must move to a thread."""


@dataclass
class ApproximateIndex:
    """It holds the first `len()` points, and none until `extend` has been called."""

    projection: Projection = field(default_factory=Projection)
    codes: Column = column(np.int8, PCA_SIZE)
    graph: HnswGraph = field(default_factory=lambda: HnswGraph.empty(PCA_SIZE))
    fitted_to: int = 0  # points
    # What `_calibrate` found, and for which `SearchParams.candidates`:
    miss_rate: float = 0.0  # the rate that `kernels.rerank` must aim at
    first_width: int = 0  # how many candidates a query of `_TRIAL_COUNT` asks for at first
    calibrated_for: int = 0

    def __len__(self) -> int:
        return len(self.codes)

    def extend(self, vectors: Floats, check_cancelled: CancelCheck) -> None:
        """Index those of all `vectors` that it lacks. No query may run meanwhile."""
        if len(vectors) > _GROWTH * self.fitted_to:
            self.projection, self.fitted_to = Projection.fit(vectors), len(vectors)
            self.graph = HnswGraph.empty(PCA_SIZE)
            self.codes.replace(self.codes.values[:0].copy())
        projected = self.projection(vectors[len(self) :])
        self.graph = self.graph.extended(projected, check_cancelled)
        self.codes.extend(np.rint(projected, out=projected))
        self._calibrate(vectors)

    def configure(self, params: SearchParams, vectors: Floats) -> None:
        self.params = params
        if len(self) and params.candidates != self.calibrated_for:
            self._calibrate(vectors)

    def subset(self, mask: Mask, points: Rows) -> Subset:
        """`mask` is by point, and `points` are the indexed ones that it has set."""
        codes = self.codes.values
        is_copied = len(points) <= _COPIED_CODES and len(points) < len(codes)
        return Subset(mask, points, codes[points] if is_copied else codes[:])

    def search(
        self,
        query: Floats,
        count: int,
        max_distance: float,
        among: Subset,
        vectors: Floats,
        budget: float = math.inf,
    ) -> tuple[Rows, Floats, int] | None:
        """The nearest points, their L1 distances, and how many candidates that took.

        None says that brute force is the cheaper way. A step that costs over `budget` raises.
        """
        projected, size = self.projection(query[None]), len(among.points)
        ranking = (
            count,
            max_distance,
            self.projection.l2_per_l1,
            count * self.miss_rate,
        )
        width = max(self.first_width * (count + 20) // (_TRIAL_COUNT + 20), 2 * count + 8)
        ef = width * len(self) // max(size, 1)  # so that about `width` pass the filter
        while width * _CANDIDATE_COST < 3 * size or (not self.params.cost and width < size):
            scan_cost, graph_cost = size + width * _CANDIDATE_COST, ef * _EF_COST
            if min(scan_cost, graph_cost) > budget:
                raise TooSlowError
            is_cheaper = graph_cost < scan_cost or (not self.params.cost and 2 * ef < size)
            found = self.graph.nearest(projected, ef) if is_cheaper else None
            labels, gaps = found or kernels.scan_codes(projected, width, among.points, among.codes)
            points, distances, used, is_enough = kernels.rerank(
                query, labels, gaps, among.mask, vectors, *ranking
            )
            if is_enough:
                return points, distances, used
            # If few passed the filter, its points lie far from the query.
            ef = ef * _WIDENING * width // max(used, 1) if 2 * used < width else ef * _WIDENING
            width *= _WIDENING
        return None

    def _calibrate(self, vectors: Floats) -> None:
        """Aim lower until the catalog's own points, as queries, miss no more than is allowed."""
        everything = self.subset(np.ones(len(self), np.bool_), np.arange(len(self), dtype=np.int32))
        queries = vectors[: len(self) : max(1, len(self) // _TRIAL_QUERIES)]

        def trial(miss_rate: float) -> list[tuple[Rows, Floats, int] | None]:
            self.miss_rate = miss_rate
            return [self.search(q, _TRIAL_COUNT, math.inf, everything, vectors) for q in queries]

        allowed, self.first_width = 1 / self.params.candidates, _TRIAL_WIDTH
        truths = trial(min(allowed, 0.01) / 1000)
        self.first_width = 0
        for halvings in range(10):
            found = trial(allowed / 2**halvings)
            needs = [each[2] if each else len(self) for each in found]
            self.first_width = int(np.quantile(needs, _FIRST_TRY))
            pairs = zip(found, truths, strict=True)
            missed = sum(len({*true[0]} - {*got[0]}) for got, true in pairs if got and true)
            # The nearest point of each query is itself, which it cannot miss.
            if missed <= allowed * len(queries) * (_TRIAL_COUNT - 1):
                break
        self.calibrated_for = self.params.candidates
