"""Finding candidates among cells of short codes. `lookalike.search.cells` gives the reasoning."""

import numpy as np
from numpy.typing import NDArray

from lookalike.search.columns import Mask, Rows
from lookalike.search.kernels.compiler import SHORT, compiled, fetch, prefetch, squared_gap
from lookalike.search.kernels.distances import keep_smallest
from lookalike.vectors import Floats

Codes = NDArray[np.int8]
Code = NDArray[np.int16]  # a query's
UNFILED = -1
_FARTHEST = 5000.0  # of a query's code on any axis; squared distances then fit 32 bits
_FIRST_CELLS = 12
_LINK_COST = 20  # cells whose bounds are computed in the time that one's links are followed
_AHEAD = 128  # codes on their way from memory while one is measured
_FAST = {"afn", "nsz"}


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


@compiled("f4[::1](i2[::1], i4[::1], i1[:, ::1], f4[::1], f4)", fastmath=_FAST)
def _bounds(code: Code, cells: Rows, centres: Codes, radii: Floats, reach: float) -> Floats:
    """For each cell, the least squared distance that its points are expected to have."""
    bounds, spans = np.empty(len(cells), np.float32), np.empty(len(cells), np.float32)
    fetch(centres, cells[:_AHEAD])
    for i in range(len(cells)):
        prefetch(centres, SHORT * cells[min(i + _AHEAD, len(cells) - 1)])
        cell = np.uint32(cells[i])
        bounds[i], spans[i] = squared_gap(centres, cell, code), radii[cell]
    for i in range(len(cells)):
        bounds[i] += spans[i] * (spans[i] - reach * max(np.sqrt(bounds[i]), spans[i]))
    return bounds


@compiled("i4[::1](i4[::1], i4[:, ::1], b1[::1])")
def _beyond(cells: Rows, links: Rows, seen: Mask) -> Rows:
    """The neighbours of these cells that have not been seen, as they now have."""
    found, count = np.empty(len(cells) * links.shape[1] + 1, np.int32), 0
    fetch(links, cells)
    for cell in cells:
        for link in range(links.shape[1]):
            other = np.uint32(links[np.uint32(cell), link])
            found[count] = other
            count += not seen[other]
            seen[other] = True
    return found[:count]


@compiled("i4[::1](i4[::1], i4[::1], i4[::1], i1[:, ::1])")
def _slots_of(cells: Rows, starts: Rows, slots: Rows, codes: Codes) -> Rows:
    """The cells' slots in one list, so that their codes can be fetched at an even pace."""
    count = 0
    for cell in cells:
        count += starts[cell + 1] - starts[cell]
        for byte in range(4 * starts[cell], 4 * starts[cell + 1] + 60, 64):
            prefetch(slots, byte)
    listed, end = np.zeros(count + _AHEAD, np.int32), 0
    for cell in cells:
        for i in range(np.uint32(starts[cell]), np.uint32(starts[cell + 1])):
            listed[np.uint32(end)] = slots[i]
            end += 1
    fetch(codes, listed[:_AHEAD])
    return listed


@compiled(
    "Tuple((i4[::1], b1))(f4[::1], i8, i4[::1], i4[::1], i4[::1], i4[::1], i4[:, ::1],"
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
    links: Rows,
    centres: Codes,
    radii: Floats,
    codes: Codes,
    members: Rows,
    reach: float,
    margin: float,
) -> tuple[Rows, bool]:
    """The points that may be among the `count` nearest, then `loose`; and whether that is all.

    It considers `cells`, and if there are `links`, the neighbours of each cell that it visits. It
    gives up following them once that has cost about as much as considering every cell would.
    """
    code = np.rint(np.minimum(np.maximum(short, -_FARTHEST), _FARTHEST)).astype(np.int16)
    bounds, seen = _bounds(code, cells, centres, radii, reach), np.zeros(len(links), np.bool_)
    if len(links):
        seen[cells] = True
    found = [(np.float32(0), np.int32(0)) for _ in range(0)]  # distance less margin, and slot
    heap, last = [np.float32(0) for _ in range(0)], np.float32(np.inf)  # the last of the `count`
    turn, visited = _FIRST_CELLS, 0
    while len(cells):
        # A few cells at a time, the most hopeful first: what they hold rules others out.
        ceiling, least = np.float32(np.inf), [np.float32(0) for _ in range(0)]
        for bound in bounds:
            if bound < ceiling:
                ceiling = keep_smallest(least, bound, turn)
        due = cells[bounds <= ceiling]
        listed, place = _slots_of(due, starts, slots, codes), 0
        for cell in due:
            slack = margin * radii[cell]
            limit, end = (np.sqrt(last) + slack) ** 2 + 1, place + starts[cell + 1] - starts[cell]
            for i in range(np.uint32(place), np.uint32(end)):
                prefetch(codes, SHORT * listed[i + _AHEAD])
                gap = np.float32(squared_gap(codes, listed[i], code))
                if gap <= limit:
                    found.append((np.sqrt(gap) - slack, listed[i]))
                    prefetch(members, 4 * listed[i])
                    if gap < last:
                        last = keep_smallest(heap, gap, count)
                        limit = (np.sqrt(last) + slack) ** 2 + 1
            place = end
        hopeful = (bounds > ceiling) & (bounds <= last)
        cells, bounds = cells[hopeful], bounds[hopeful]
        visited += len(due)
        turn = _FIRST_CELLS + visited
        if len(links):
            if visited * _LINK_COST > len(links):
                return loose, False
            more = _beyond(due, links, seen)
            more_bounds = _bounds(code, more, centres, radii, reach)
            cells = np.concatenate((cells, more[more_bounds <= last]))
            bounds = np.concatenate((bounds, more_bounds[more_bounds <= last]))
    radius = np.sqrt(last)
    points = np.array([members[slot] for near, slot in found if near <= radius], np.int32)
    return np.concatenate((points, loose)), len(heap) == count or not len(links)
