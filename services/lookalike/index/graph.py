"""The hnswlib graph of the points' PCA projections.

A graph never changes once it is built, since hnswlib cannot add beside a query. More points go
into a copy.
"""

from collections.abc import Callable
from typing import Any, Self

import hnswlib
import numpy as np
from numpy.typing import NDArray
from pydantic_core import core_schema

from lookalike.concurrency.cores import usable_cores
from lookalike.index.columns import Rows
from lookalike.records.vectors import Floats

CancelCheck = Callable[[], None]  # It raises once the work is no longer wanted.
_LINKS, _BUILD_EF = 16, 100  # hnswlib's M and ef_construction
_CHUNK = 4096  # points that are inserted between two checks for cancellation
_SCATTERED = 16  # One point in so many is inserted first, in no order, to make the long links.
_LEAF = 64  # points


class HnswGraph:
    """Its labels are the points from 0 up, with no gap."""

    def __init__(self, source: hnswlib.Index | dict[str, Any]) -> None:
        """From a snapshot it has only hnswlib's pickled state, until `load` is called."""
        self.index: Any = source

    @classmethod
    def empty(cls, dimensions: int) -> Self:
        index = hnswlib.Index("l2", dimensions)
        index.init_index(1, _LINKS, _BUILD_EF)
        index.set_ef(1)  # `ef` is shared by all threads. hnswlib raises it to each query's k.
        return cls(index)

    def load(self) -> None:
        """Copy a snapshot's graph into hnswlib's own memory, which no query should wait for."""
        if isinstance(self.index, dict):
            self.index = hnswlib.Index(self.index)

    def extended(self, projected: Floats, check_cancelled: CancelCheck) -> HnswGraph:
        """A copy that also has these points, which get the next labels."""
        first = self.index.element_count
        index = hnswlib.Index(_state(self.index) | {"max_elements": first + len(projected)})
        threads = max(1, usable_cores() // 2)  # The other cores go on serving.
        order = _insertion_order(projected, check_cancelled)
        for rows in np.split(order, range(_CHUNK, len(order), _CHUNK)):
            check_cancelled()
            index.add_items(projected[rows], first + rows, threads)
        return HnswGraph(index)

    def nearest(self, projected: Floats, ef: int) -> tuple[NDArray[np.uint64], Floats] | None:
        """`ef` labels and their squared distances, each (1, ef), unless too few can be reached."""
        try:
            return self.index.knn_query(projected, ef, 1)
        except RuntimeError:
            return None

    def __deepcopy__(self, _: object) -> Self:
        return self

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        """In JSON it is hnswlib's pickled state, whose arrays the context stores; see snapshots."""

        def dump(graph: HnswGraph, info: Any) -> dict[str, Any]:
            state = _state(graph.index).items()
            return {k: info.context(v) if isinstance(v, np.ndarray) else v for k, v in state}

        def restore(saved: dict[str, Any], info: Any) -> HnswGraph:
            state = {k: info.context(v) if isinstance(v, list) else v for k, v in saved.items()}
            return cls(state)

        dumping = core_schema.plain_serializer_function_ser_schema(dump, info_arg=True)
        return core_schema.with_info_plain_validator_function(restore, serialization=dumping)


def _state(index: hnswlib.Index) -> dict[str, Any]:
    return index.__getstate__()[0]


def _insertion_order(projected: Floats, check_cancelled: CancelCheck) -> Rows:
    """hnswlib stores points as they come. In the order of a k-d tree, neighbours share pages."""
    shuffled = np.random.default_rng(0).permutation(len(projected)).astype(np.int32)
    first, rest = np.split(shuffled, [len(shuffled) // _SCATTERED])
    order, unsplit = [first], [rest]
    while unsplit:
        if len(rows := unsplit.pop()) <= _LEAF:
            order.append(rows)
            continue
        check_cancelled()
        axis = projected[rows[:: len(rows) // _LEAF]].var(axis=0).argmax()
        unsplit += np.array_split(rows[np.argsort(projected[rows, axis])], 2)
    return np.concatenate(order)
