"""Finding candidates among cells of short codes. `lookalike.search.cells` gives the reasoning."""

import heapq

import numba
import numpy as np
from numpy.typing import NDArray

from lookalike.search.columns import Rows
from lookalike.search.kernels.compiler import SHORT, compiled, prefetch, squared_gap
from lookalike.vectors import Floats

Codes = NDArray[np.int8]
UNFILED = -1
_FARTHEST = 5000.0  # of a query's code on any axis; squared distances then fit 32 bits
_FIRST_CELLS = 16  # visited before it is known how many others are worth sorting


@compiled("f4[:, ::1](f4[:, ::1], f4[::1], f4[:, ::1])", fastmath=True, nogil=True)
def project(vectors: Floats, mean: Floats, axes: Floats) -> Floats:
    """`(vectors - mean) @ axes.T`, without waking the threads of BLAS, which then spin."""
    shorts, centred = np.empty((len(vectors), SHORT), np.float32), np.empty_like(mean)
    for row in range(len(vectors)):
        for j in range(len(mean)):
            centred[j] = vectors[row, j] - mean[j]
        for i in range(SHORT):
            total = np.float32(0)
            for j in range(len(mean)):
                total += axes[i, j] * centred[j]
            shorts[row, i] = total
    return shorts


@compiled("UniTuple(i4[::1], 3)(i4[::1], i4[::1], i4[::1], i8)", nogil=True)
def by_cell(points: Rows, cell_of: Rows, slot_of: Rows, cells: int) -> tuple[Rows, Rows, Rows]:
    """Where each cell starts and ends in a list of the points' slots; that list; the unfiled."""
    starts = np.zeros(cells + 2, np.int32)
    for point in points:
        if cell_of[point] != UNFILED:
            starts[cell_of[point] + 2] += 1
    for cell in range(2, len(starts)):
        starts[cell] += starts[cell - 1]
    slots, unfiled = np.empty(starts[-1], np.int32), np.empty(len(points) - starts[-1], np.int32)
    count = 0
    for point in points:
        cell = cell_of[point]
        if cell == UNFILED:
            unfiled[count] = point
            count += 1
        else:
            slots[starts[cell + 1]] = slot_of[point]
            starts[cell + 1] += 1
    return starts[:-1], slots, unfiled


@numba.njit(forceinline=True)
def _keep_smallest(heap: list, value: np.float32, count: int) -> np.float32:
    """Offer a value to a heap of negatives. Returns the `count`th smallest, once there is one."""
    if len(heap) < count:
        heapq.heappush(heap, -value)
    else:
        heapq.heapreplace(heap, -value)
    return -heap[0] if len(heap) == count else np.float32(np.inf)


@compiled("f4[::1](i2[::1], i4[::1], i1[:, ::1], f4[::1], f4)", fastmath={"afn", "nsz"})
def _bounds(
    code: NDArray[np.int16], cells: Rows, centres: Codes, radii: Floats, reach: float
) -> Floats:
    """For each cell, the least squared distance that its points are expected to have."""
    bounds, spans = np.empty(len(cells), np.float32), np.empty(len(cells), np.float32)
    for i in range(len(cells)):
        cell = np.uint32(cells[i])
        bounds[i], spans[i] = squared_gap(centres, cell, code), radii[cell]
    for i in range(len(cells)):
        bounds[i] += spans[i] * (spans[i] - reach * max(np.sqrt(bounds[i]), spans[i]))
    return bounds


@compiled(
    "Tuple((i4[::1], i8))(f4[::1], i8, i4[::1], i4[::1], i4[::1], i4[::1],"
    " i1[:, ::1], f4[::1], i1[:, ::1], i4[::1], f4, f4)",
    nogil=True,
)
def candidates(
    short: Floats,
    count: int,
    cells: Rows,
    starts: Rows,
    slots: Rows,
    loose: Rows,
    centres: Codes,
    radii: Floats,
    codes: Codes,
    members: Rows,
    reach: float,
    margin: float,
) -> tuple[Rows, int]:
    """The points that may be among the `count` nearest, then `loose`; and the cells visited."""
    code = np.rint(np.minimum(np.maximum(short, -_FARTHEST), _FARTHEST)).astype(np.int16)
    bounds = _bounds(code, cells, centres, radii, reach)
    heap, ceiling = [np.float32(0) for _ in range(0)], np.float32(np.inf)
    for bound in bounds:
        if bound < ceiling:
            ceiling = _keep_smallest(heap, bound, max(count, _FIRST_CELLS))

    found = [(np.float32(0), np.int32(0)) for _ in range(0)]  # distance less margin, and slot
    floor, last, visited = np.float32(-np.inf), np.float32(np.inf), 0  # `last` of the `count`
    heap.clear()
    for _ in range(2):  # the first cells; then those that they leave any hope for
        due = np.array([i for i in range(len(cells)) if floor < bounds[i] <= ceiling], np.int64)
        due = due[np.argsort(bounds[due])]
        for turn in range(len(due)):
            if bounds[due[turn]] > last:
                break
            prefetch(slots, 4 * starts[cells[due[min(turn + 3, len(due) - 1)]]])
            following = cells[due[min(turn + 1, len(due) - 1)]]
            for slot in slots[starts[following] : starts[following + 1]]:
                prefetch(codes, SHORT * slot)
            cell = cells[due[turn]]
            slack = margin * radii[cell]
            limit = (np.sqrt(last) + slack) ** 2 + np.float32(1)
            for slot in slots[starts[cell] : starts[cell + 1]]:
                gap = np.float32(squared_gap(codes, slot, code))
                if gap <= limit:
                    found.append((np.sqrt(gap) - slack, slot))
                    if gap < last:
                        last = _keep_smallest(heap, gap, count)
            visited += 1
        floor, ceiling = ceiling, last
    radius = np.sqrt(last)
    points = np.array([members[slot] for near, slot in found if near <= radius], np.int32)
    return np.concatenate((points, loose)), visited
