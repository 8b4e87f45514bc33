"""The hnswlib graph, which proposes candidates for exact ranking."""

import hnswlib
import numpy as np

from lookalike.search.columns import Rows
from lookalike.search.locks import SharedLock
from lookalike.vectors import Floats

_LINKS = 16
_BUILD_EFFORT = 128


class Graph:
    """Holds the first `size` points. Nothing is deleted from it; callers ignore dead points."""

    def __init__(self, sample: Floats) -> None:
        # hnswlib knows only L2. Dividing each axis by the root of its spread makes squared
        # differences weigh as L1 weighs them, which matters when the axes differ, as PCA's do.
        spread = sample.std(axis=0, dtype=np.float64)
        spread = np.maximum(spread / (spread.max() or 1.0), 1e-4)
        self._weights = (spread**-0.5).astype(np.float32)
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
