"""Scores, which say how a distance compares with those of the catalog's own best matches.

Each product of a sample has a distance to its nearest neighbour in the sample, to its second
nearest, and so on, its own variants aside. The k-th gets the weight `1 / k**2`. A distance's score
is the cube root of the share of all that weight which lies farther away, at any model's scale.
Equal weights would not do: a model that crowds a few products together would then score every other
product's best matches low.

The sample is the products with the lowest keys. So scores depend only on what the catalog holds
now, and not on the order of its writes or on when a replica started.
"""

import threading

import numpy as np

from lookalike.index.approximate import TooSlowError
from lookalike.index.attributes import AttributeColumn
from lookalike.index.columns import Doubles, Rows
from lookalike.index.kernels import scores as kernels
from lookalike.index.kernels.rows import positions
from lookalike.index.points import PointTable
from lookalike.index.products import ProductTable
from lookalike.records.vectors import Floats

_SAMPLE = 1024
_MEASURED = np.array([0.999, 0.995, 0.99, *np.linspace(0.975, 0, 40)])  # the knots' scores
_FIRST_WEIGHT = 2**30  # Weights are whole numbers, so their sum is the same in any order.
_NO_ROWS = np.empty(0, np.int32)


class ScoreScale:
    """The scores of one state of the catalog, as a line through some (distance, score) knots."""

    def __init__(self, distances: Doubles, scores: Doubles, sample: Rows) -> None:
        self.knots = distances, scores
        self._sample = sample
        self._sorted: dict[int, tuple[AttributeColumn, Doubles]] = {}  # It keeps each id in use.

    def scores(self, distances: Floats) -> Floats:
        return kernels.scores_of(distances, *self.knots)

    def max_distance(self, min_score: float) -> float:
        """The greatest distance that has at least this score."""
        return kernels.max_distance(min_score, *self.knots)

    def sorted_values(self, column: AttributeColumn) -> Doubles:
        """The sample's values of an attribute, which stand for the whole catalog's."""
        if id(column) not in self._sorted:
            self._sorted[id(column)] = column, np.sort(column.at(self._sample)[1])
        return self._sorted[id(column)][1]


class Calibration:
    """It follows the index's tables, and measures only the pairs that a write has changed."""

    def __init__(self, products: ProductTable, points: PointTable) -> None:
        self._products, self._points = products, points
        self._mutex = threading.Lock()
        self._rows = self._members = _NO_ROWS  # the sample, and its distinct points
        self._groups = np.empty(0, np.int64)  # by member
        self._gaps = np.zeros((0, 0), np.float32)  # the distances between the members
        self._scale = ScoreScale(*self._knots(), self._rows)
        self._edits = self._seen_rows = 0  # when the scale was last found to be current

    def scale(self, edits: int, *, inline: bool = False) -> ScoreScale:
        """Call it under the index's lock. `edits` is a number that rises with every change."""
        if edits == self._edits and self._seen_rows == len(self._products.live):
            return self._scale
        if not self._mutex.acquire(blocking=not inline):
            raise TooSlowError
        try:
            if self._is_outdated():
                if inline:
                    raise TooSlowError
                knots = self._knots() if self._resample() else self._scale.knots
                self._scale = ScoreScale(*knots, self._rows)
            self._edits, self._seen_rows = edits, len(self._products.live)
            return self._scale
        finally:
            self._mutex.release()

    def _is_outdated(self) -> bool:
        keys, live = self._products.by_id.keys.values, self._products.live.values
        new = keys[self._seen_rows :]
        if len(new) and (len(self._rows) < _SAMPLE or new.min() <= keys[self._rows].max()):
            return True
        return not live[self._rows].all()

    def _resample(self) -> bool:
        """Returns whether the sample's photos have changed."""
        products = self._products
        keys, live = products.by_id.keys.values, products.live.values
        # Keys are spread evenly, so this limit nearly always leaves twice the sample.
        limit = min(2**64 * 2 * _SAMPLE // max(int(np.count_nonzero(live)), 1), 2**64 - 1) - 2**63
        if len(rows := positions(live & (keys <= limit))) < _SAMPLE:
            rows = positions(live)
        self._rows = rows = rows[np.argsort(keys[rows])[:_SAMPLE]]
        rows = products.with_photo(rows)
        points = products.image_points.values[products.first_images.values[rows]]
        members, first = np.unique(points, return_index=True)
        groups = products.group_keys.values[rows[first]]
        if np.array_equal(members, self._members) and np.array_equal(groups, self._groups):
            return False
        places = np.where(np.isin(members, self._members), self._members.searchsorted(members), -1)
        self._gaps = kernels.pairwise(self._points.vectors.values[members], places, self._gaps)
        self._members, self._groups = members, groups
        return True

    def _knots(self) -> tuple[Doubles, Doubles]:
        if len(np.unique(self._groups)) > 1:
            gaps = np.where(self._groups[:, None] == self._groups, np.float32(np.inf), self._gaps)
            weights = kernels.histogram(np.sort(gaps), _FIRST_WEIGHT).cumsum()
            nearer = weights[-1] * (1 - _MEASURED**3)
            is_resolved = nearer >= _FIRST_WEIGHT / 2
            scores = _MEASURED[is_resolved]
            distances = kernels.bin_ends(weights.searchsorted(nearer[is_resolved]))
        else:  # One article has no match, so the length of a vector must serve.
            vectors = self._points.vectors.values[self._members]
            length = np.abs(vectors).sum(axis=1, dtype=np.float64).max(initial=0)
            scores, distances = np.zeros(1), np.array([length or 1.0])
        # Where a small catalog gives several knots the same distance, the middle one stays.
        distances, first, ties = np.unique(distances, return_index=True, return_counts=True)
        scores = scores[first + ties // 2]
        if scores[-1]:
            distances, scores = np.append(distances, 2 * distances[-1]), np.append(scores, 0.0)
        return np.append(0.0, distances), np.append(1.0, scores)
