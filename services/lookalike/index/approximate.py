"""Approximate L1 search: candidates come by L2 on a PCA projection, and are ranked by exact L1.

hnswlib finds the candidates. Where a filter leaves too few points for its graph to help, their
8-bit PCA codes are scanned instead. The ranking also estimates its misses (see `kernels.rerank`).
If they are more than the catalog's own points have as queries, the search is repeated more widely.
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
_TRIAL_WIDTH = 600  # A search that is this wide stands in for brute force.
_USUAL = 0.95  # the share of the catalog's own queries for which the first search is to do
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
    first_width: int = 0  # candidates that a query of `_TRIAL_COUNT` asks for at first
    first_limit: float = 0.0  # the estimate of misses that the first search may have
    later_limit: float = 0.0  # the same for a query that has proved unusual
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
        self.graph.load()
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
    ) -> tuple[Rows, Floats] | None:
        """The nearest points and their L1 distances, or None if brute force is the cheaper way.

        A step that would cost more than `budget` raises `TooSlowError`.
        """
        projected, size, limit = self.projection(query[None]), len(among.points), self.first_limit
        width = max(self.first_width * (count + 20) // (_TRIAL_COUNT + 20), 2 * count)
        ef = width * len(self) // size  # so that about `width` pass the filter
        is_forced = not self.params.cost
        while width * (1 if is_forced else _CANDIDATE_COST // 3) < size:
            scan_cost, graph_cost = size + width * _CANDIDATE_COST, ef * _EF_COST
            if min(scan_cost, graph_cost) > budget:
                raise TooSlowError
            is_cheaper = graph_cost < scan_cost or (is_forced and 2 * ef < size)
            if not (found := self.graph.nearest(projected, ef) if is_cheaper else None):
                # Beside the scan itself, so many candidates cost little.
                width = max(width, size // (8 * _CANDIDATE_COST))
                found = kernels.scan_codes(projected, width, among.points, among.codes)
            points, distances, passed, misses = kernels.rerank(
                query,
                found[0],
                found[1],
                among.mask,
                vectors,
                count,
                max_distance,
                self.projection.l2_per_l1,
            )
            if misses <= limit:
                return points, distances
            # If few passed the filter, its points lie far from the query.
            ef *= _WIDENING * max(1, width // max(passed, 1))
            width, limit = width * _WIDENING, self.later_limit
        return None

    def _calibrate(self, vectors: Floats) -> None:
        """Widen the first search until the catalog's own points, as queries, miss few enough."""
        everything = self.subset(np.ones(len(self), np.bool_), np.arange(len(self), dtype=np.int32))
        queries = vectors[: len(self) : max(1, len(self) // _TRIAL_QUERIES)].copy()
        ranking = everything.mask, vectors, _TRIAL_COUNT, math.inf, self.projection.l2_per_l1

        def trial(width: int) -> list[tuple[Rows, Floats, int, float]]:
            results = []
            for query, projected in zip(queries, self.projection(queries)[:, None], strict=True):
                found = self.graph.nearest(projected, width)
                found = found or kernels.scan_codes(
                    projected, width, everything.points, everything.codes
                )
                results.append(kernels.rerank(query, found[0], found[1], *ranking))
            return results

        widest, allowed = min(_TRIAL_WIDTH, len(self)), 1 / self.params.candidates
        truths, width, is_enough = trial(widest), _TRIAL_COUNT + 3, False
        while not is_enough and 2 * width < widest:
            width += width // 6
            found = trial(width)
            missed = sum(len({*a[0]} - {*b[0]}) for a, b in zip(truths, found, strict=True))
            # The nearest point of each query is itself, which it cannot miss.
            is_enough = missed <= allowed * len(queries) * (_TRIAL_COUNT - 1)
        self.first_width, self.calibrated_for = width, self.params.candidates
        # In a catalog with too little structure for that, every query counts as unusual.
        self.first_limit = self.later_limit = allowed / 10
        if is_enough:
            estimates = [each[3] for each in found]
            self.later_limit = min(allowed, float(np.mean(estimates)))
            self.first_limit = max(self.later_limit, float(np.quantile(estimates, _USUAL)))
