"""The hnswlib graph, which proposes candidates for exact ranking."""

import hnswlib
import numpy as np

from lookalike.search.columns import Rows
from lookalike.search.locks import SharedLock
from lookalike.vectors import Floats

_LINKS = 24
_BUILD_EFFORT = 200
_PROBES = 256  # points whose neighbours set the weights of the axes


class Graph:
    """Holds the first `size` points. Nothing is deleted from it; callers ignore dead points."""

    def __init__(self, sample: Floats) -> None:
        self._weights = _axis_weights(sample)
        self._index = hnswlib.Index("l2", sample.shape[1])
        self._index.init_index(1024, M=_LINKS, ef_construction=_BUILD_EFFORT)
        self._lock = SharedLock()  # hnswlib is not safe to query while it adds or resizes
        self.size = 0

    def extend(self, vectors: Floats) -> None:
        end = self.size + len(vectors)
        with self._lock.writing():
            if end > self._index.get_max_elements():
                self._index.resize_index(end + end // 4)
            self._index.add_items(vectors * self._weights, np.arange(self.size, end), num_threads=1)
            self.size = end

    def candidates(self, query: Floats, count: int) -> tuple[Rows, int] | None:
        """About the `count` nearest points, and the graph's size; None if too few are reached."""
        with self._lock.reading():
            try:
                labels, _ = self._index.knn_query(query * self._weights, count, num_threads=1)
            except RuntimeError:
                return None
            return labels[0].astype(np.int32), self.size


def _axis_weights(sample: Floats) -> Floats:
    """Scales under which L2, all that hnswlib knows, orders neighbours much as L1 does.

    A squared difference, divided by the usual difference between neighbours on its axis, is about
    the absolute difference. That matters when the axes are unequal, as those of PCA are.
    """
    points = sample - sample.mean(axis=0, dtype=np.float64)
    probes = points[:: max(1, len(points) // _PROBES)]
    squared = (points**2).sum(axis=1) - 2 * probes @ points.T  # less each probe's own length
    neighbours = points[np.argsort(squared, axis=1)[:, 1:4]]  # (probes, 3, dimensions)
    usual = np.abs(neighbours - probes[:, None]).mean(axis=(0, 1))
    return (np.maximum(usual / (usual.max() or 1.0), 1e-3) ** -0.5).astype(np.float32)
