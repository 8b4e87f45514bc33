"""The distinct vectors of the catalog, and the exact ranking of any of them."""

import math
import zlib
from collections.abc import Sequence

import numpy as np

from lookalike.search.cells import Cells, Tuning
from lookalike.search.columns import Columns, Rows
from lookalike.search.kernels import distances
from lookalike.search.kernels.compiler import BLOCK
from lookalike.search.lookup import ABSENT, Lookup
from lookalike.vectors import Floats

_SAMPLE = 4096  # points from which the codes' range is set
_CODE_RANGE = 2.5  # standard deviations of the widest axis, each way
_CODED_POINTS = 2**17  # a larger catalog is seldom scanned, and its memory matters more
_GROWTH = 1.5  # of the points, after which cells are fitted again
_FEWEST_FOR_CELLS = 100


class Points:
    """Identical vectors are one point, so a thousand copies of a photo cannot clog a cell."""

    def __init__(self, columns: Columns, dimensions: int, tuning: Tuning) -> None:
        self.facts = columns.facts
        for name in ("step", "calibrated", "fitted", "unfiled"):
            self.facts.setdefault(name, 0)
        self._vectors = columns.named("vectors", np.float32, dimensions)
        self._by_content = Lookup(columns, "points")
        self._codes = columns.named("codes", np.uint8, dimensions + -dimensions % BLOCK)
        self._errors = columns.named("code_errors", np.float32)
        self._low = columns.named("code_lows", np.float64)
        self.cells = Cells(columns, dimensions, tuning)
        if not len(self._low):
            self._low.replace(np.zeros(dimensions))
            self.facts["step"] = 1.0

    def __len__(self) -> int:
        return len(self._vectors)

    @property
    def vectors(self) -> Floats:
        return self._vectors.values

    @property
    def backlog(self) -> int:
        """If cells are due to be fitted, the points that have come since they last were."""
        tuning, fitted = self.cells.tuning, self.facts["fitted"]
        if len(self) <= max(tuning.candidates * tuning.cost, _FEWEST_FOR_CELLS):
            return 0  # a scan is as quick
        strangers = len(self) - len(self.cells.members) - self.facts["unfiled"]
        is_due = len(self) > _GROWTH * fitted or strangers > 256 + fitted // 2000
        return len(self) - fitted if is_due else 0

    def add(self, vectors: Sequence[Floats]) -> list[int]:
        """The point of each vector. Not safe beside queries."""
        start, points = len(self), [self._point_of(vector) for vector in vectors]
        if len(self) > 4 * self.facts["calibrated"] and self.facts["calibrated"] < 16 * _SAMPLE:
            self._calibrate()
        uncoded = self.vectors[len(self._codes) : _CODED_POINTS]
        codes, errors = distances.encode(uncoded, self._low.values, self.facts["step"])
        self._codes.extend(codes)
        self._errors.extend(errors)
        self.cells.file(self.vectors[start:])
        return points

    def scan(
        self, query: Floats, points: Rows, count: int, farthest: float = math.inf
    ) -> tuple[Rows, Floats]:
        """The nearest of these points, with L1 distances; fewer only if no more are in range."""
        codes = self._codes.values, self._errors.values, self._low.values, self.facts["step"]
        return distances.scan(query, points, count, farthest, self._vectors.values, *codes)

    def _point_of(self, vector: Floats) -> int:
        data = vector.tobytes()
        key = zlib.crc32(data)
        point = self._by_content.find(key, lambda point: self.vectors[point].tobytes() == data)
        if point != ABSENT:
            return point
        self._by_content.add(key, lambda _: False)
        self._vectors.extend(vector[None])
        return len(self) - 1

    def _calibrate(self) -> None:
        """Fit the codes to the data, and discard the old ones. A poor fit costs only speed."""
        sample = self.vectors[:: max(1, len(self) // _SAMPLE)].astype(np.float64)
        step = float(sample.std(axis=0).max()) * _CODE_RANGE / 127.5 or 1.0
        self._low.replace(sample.mean(axis=0) - 127.5 * step)
        self.facts.update(step=step, calibrated=len(self))
        for column in (self._codes, self._errors):
            column.replace(column.values[:0].copy())
