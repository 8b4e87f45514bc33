"""The catalog's distinct vectors, called points, and L1 search among any of them.

For brute force, an 8-bit scalar quantizer gives a lower bound on each distance, which rules most
points out.
"""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from lookalike.index.approximate import ApproximateIndex, SearchParams, Subset, TooSlowError
from lookalike.index.columns import Column, Mask, Rows, column
from lookalike.index.graph import CancelCheck
from lookalike.index.hash_table import ABSENT, HashTable
from lookalike.index.kernels import distances
from lookalike.index.kernels.compiler import BLOCK
from lookalike.index.kernels.rows import positions
from lookalike.records.vectors import Floats

_SAMPLE = 4096  # points that the quantizer is trained on
_CODE_RANGE = 2.5  # standard deviations of the widest axis, to either side of the mean
_CODED_POINTS = 2**17  # A larger catalog is seldom scanned, and its memory matters more.
_FEWEST_FOR_GRAPH = 100
_UNINDEXED = 500  # Every query scans the points that the graph lacks: up to these, and 0.5% more.
_FEW_POINTS = 1024  # Brute force over so few is as fast as any other way.
INLINE_POINTS = 50_000  # So many can be scanned or filtered in well under a millisecond.
_INLINE_COUNT = 500  # So many can be ranked in that time.
_INLINE_COST = 5 * INLINE_POINTS  # the same time, as `ApproximateIndex` counts it


class Selection(NamedTuple):
    """Some of the points, divided by how they are searched."""

    mask: Mask
    indexed: Subset | None  # approximately
    scanned: Rows  # by brute force

    @property
    def nbytes(self) -> int:
        """Codes that are shared with the index are not counted."""
        arrays = [self.mask, self.scanned]
        if subset := self.indexed:
            arrays += subset[: 3 if subset.codes.flags.owndata else 2]
        return sum(array.nbytes for array in arrays)

    def extended(self, mask: Mask) -> Selection:
        """With the further points that a longer mask has."""
        added = mask.copy()
        added[: len(self.mask)] ^= self.mask
        return Selection(mask, self.indexed, np.concatenate([self.scanned, positions(added)]))


@dataclass
class PointTable:
    """Identical vectors are one point, so a thousand copies of a photo cannot flood a search."""

    vectors: Column
    codes: Column  # scalar-quantized, for the first `_CODED_POINTS`
    code_lows: Column  # the value of code 0 on each axis
    code_step: float = 1.0
    code_errors: Column = column(np.float32)  # each point's L1 quantization error, in steps
    quantizer_trained_on: int = 0  # points
    by_content: HashTable = field(default_factory=HashTable)
    approximate: ApproximateIndex = field(default_factory=ApproximateIndex)

    @classmethod
    def empty(cls, dimensions: int) -> Self:
        vectors = Column(np.empty((0, dimensions), np.float32))
        codes = Column(np.empty((0, dimensions + -dimensions % BLOCK), np.uint8))
        return cls(vectors, codes, Column(np.zeros(dimensions), dimensions))

    def __len__(self) -> int:
        return len(self.vectors)

    @property
    def backlog(self) -> int:
        """The points that the graph lacks; 0 unless they are due to be added to it."""
        params, indexed = self.approximate.params, len(self.approximate)
        if len(self) <= max(params.candidates * params.cost, _FEWEST_FOR_GRAPH):
            return 0  # Brute force is as fast.
        is_due = not indexed or len(self) - indexed > _UNINDEXED + indexed // 200
        return len(self) - indexed if is_due else 0

    def configure(self, params: SearchParams) -> None:
        self.approximate.configure(params, self.vectors.values)

    def index_backlog(self, check_cancelled: CancelCheck = lambda: None) -> None:
        """Add the backlog to the graph. No query may run meanwhile."""
        if self.backlog:
            self.approximate.extend(self.vectors.values, check_cancelled)

    def add(self, vectors: Sequence[Floats]) -> list[int]:
        """Returns the point of each vector. No query may run meanwhile."""
        points = [self._point_of(vector) for vector in vectors]
        if len(self) > 4 * self.quantizer_trained_on and self.quantizer_trained_on < 16 * _SAMPLE:
            self._train_quantizer()
        uncoded = self.vectors.values[len(self.codes) : _CODED_POINTS]
        codes, errors = distances.encode(uncoded, self.code_lows.values, self.code_step)
        self.codes.extend(codes)
        self.code_errors.extend(errors)
        return points

    def select(self, mask: Mask) -> Selection:
        points = positions(mask)
        indexed, rest = np.split(points, [points.searchsorted(len(self.approximate))])
        if len(indexed) <= (_FEW_POINTS if self.approximate.params.cost else 0):
            return Selection(mask, None, points)
        return Selection(mask, self.approximate.subset(mask, indexed), rest)

    def nearest(
        self,
        query: Floats,
        count: int,
        among: Selection,
        max_distance: float = math.inf,
        exact: bool = False,
        inline: bool = False,
    ) -> tuple[Rows, Floats]:
        """Like `scan`, but approximate unless `exact`. With `inline`, a long search raises."""
        mask, indexed, scanned = among
        if inline and (count > _INLINE_COUNT or len(scanned) > INLINE_POINTS):
            raise TooSlowError
        if indexed:
            vectors, budget = self.vectors.values, _INLINE_COST if inline else math.inf
            search = query, count, max_distance, indexed, vectors, budget
            if not exact and (found := self.approximate.search(*search)):
                if not len(scanned):
                    return found
                scanned = np.concatenate([found[0], scanned])
            elif inline and len(self) > INLINE_POINTS:
                raise TooSlowError
            else:
                scanned = positions(mask)
        return self.scan(query, scanned, count, max_distance)

    def scan(
        self, query: Floats, points: Rows, count: int, max_distance: float = math.inf
    ) -> tuple[Rows, Floats]:
        """The nearest of these points, with L1 distances; fewer only if no more are in range."""
        codes = self.codes.values, self.code_errors.values, self.code_lows.values, self.code_step
        return distances.scan(query, points, count, max_distance, self.vectors.values, *codes)

    def _point_of(self, vector: Floats) -> int:
        data, known = vector.tobytes(), self.vectors.values
        key = zlib.crc32(data)
        point = self.by_content.find(key, lambda point: known[point].tobytes() == data)
        if point != ABSENT:
            return point
        self.by_content.add(key, lambda _: False)
        self.vectors.extend(vector[None])
        return len(self) - 1

    def _train_quantizer(self) -> None:
        """Fit its range to the data, and discard the old codes. A poor fit costs only speed."""
        sample = self.vectors.values[:: max(1, len(self) // _SAMPLE)].astype(np.float64)
        self.code_step = float(sample.std(axis=0).max()) * _CODE_RANGE / 127.5 or 1.0
        self.code_lows.replace(sample.mean(axis=0) - 127.5 * self.code_step)
        self.quantizer_trained_on = len(self)
        for stale in (self.codes, self.code_errors):
            stale.replace(stale.values[:0].copy())
