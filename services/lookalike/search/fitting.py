"""Fitting cells to a catalog's points, and measuring how far a query must look among them."""

from collections.abc import Callable, Iterator

import numpy as np

from lookalike.search.cells import LINKS, NEIGHBOURS, Cells, Graph
from lookalike.search.columns import Rows
from lookalike.search.kernels.cells import UNFILED
from lookalike.search.kernels.compiler import SHORT
from lookalike.search.points import Points
from lookalike.vectors import Floats

_CELL_POINTS = 48
_SAMPLE = 8192  # points from which the axes are found
_ROUNDS = 4  # of k-means, on half of the points
_PROBES = 512  # points that stand in for queries; no centre is drawn towards them
_FAR_AXES = 4
_CHUNK = 16384
_EVERY_CELL = 1e6  # as a reach
_NONE = np.empty(0, np.int32)


def fit_cells(points: Points, go_on: Callable[[], None]) -> None:
    """Replace the points' cells. Not safe beside queries. `go_on` raises to abandon the work."""
    cells, vectors = points.cells, points.vectors
    order = np.random.default_rng(0).permutation(len(vectors)).astype(np.int32)
    _choose_axes(cells, vectors[order[:_SAMPLE]])
    shorts, left_out = np.empty((len(vectors), SHORT), np.float32), np.empty(len(vectors))
    for part in _chunks(len(vectors), go_on):
        shorts[part], left_out[part] = cells.shorten(vectors[part])
    # The codes span all points but the wildest, which would leave the others too few steps.
    widths = np.maximum(shorts.max(axis=1), -shorts.min(axis=1))
    width = min(widths.max(), 3 * np.quantile(widths, 0.999, method="higher")) or 1.0
    scale = np.float32(120 / width)
    for column in (cells.weights, cells.axes):
        column.replace(column.values * scale)
    shorts *= scale
    order = order[widths[order] <= width]
    probes, others = np.split(order, [min(_PROBES, len(order) // 10)])

    centres = shorts[others[: len(others) // _CELL_POINTS + 1]]
    teachers = shorts[others[: len(others) // 2 + 1]]
    for _ in range(_ROUNDS):
        centres = _means(teachers, _assign(teachers, centres, go_on))[0]
    del teachers
    cell_of = _assign(shorts, centres, go_on)
    means, used = _means(shorts[others], cell_of[others])
    centres[used] = means
    centres = np.rint(centres)

    gaps = np.empty(len(vectors))
    for part in _chunks(len(vectors), go_on):
        gaps[part] = np.square(shorts[part] - centres[cell_of[part]]).sum(axis=1)
    sizes = np.bincount(cell_of[order], minlength=len(centres)) + 1
    # One typical point is added to each cell, so that a cell of one has a radius too.
    spreads = np.bincount(cell_of[order], gaps[order], len(centres)) + max(np.median(gaps), SHORT)
    members = np.sort(order)
    members = members[np.argsort(cell_of[members], kind="stable")]
    slot_of = np.full(len(vectors), UNFILED)
    slot_of[members] = np.arange(len(members))

    cells.centres.replace(centres)
    cells.sizes.replace(sizes)
    cells.radii.replace(np.sqrt(spreads / np.maximum(sizes - 1, 1)))
    cells.codes.replace(np.rint(shorts.clip(-127, 127, shorts), shorts).astype(np.int8)[members])
    cells.members.replace(members)
    cells.slot_of.replace(slot_of)
    cells.cell_of.replace(np.where(slot_of == UNFILED, UNFILED, cell_of))
    cells.graph = Graph(centres)
    cells.links.replace(_links(cells.graph, centres))
    misfit = 2 * float(np.quantile((gaps + left_out * float(scale) ** 2)[order], 0.999))
    points.facts.update(fitted=len(vectors), unfiled=len(vectors) - len(order), misfit=misfit)
    _measure(points, probes, go_on)


def _choose_axes(cells: Cells, sample: Floats) -> None:
    mean = sample.mean(axis=0, dtype=np.float64)
    weights = _axis_weights(sample - mean)
    weighted = (sample - mean) * weights
    principal = np.linalg.eigh(weighted.T @ weighted)[1].T[::-1][:SHORT]
    cells.mean.replace(mean)
    cells.weights.replace(weights)
    cells.axes.replace(np.pad(principal * weights, ((0, SHORT - len(principal)), (0, 0))))


def _axis_weights(points: Floats) -> Floats:
    """Scales under which L2 orders neighbours much as L1 does.

    A squared difference, divided by the usual difference between neighbours on its axis, is about
    the absolute difference. That matters when the axes are unequal, as those of PCA are.
    """
    probes = points[:_PROBES]
    squared = (points**2).sum(axis=1) - 2 * probes @ points.T  # less each probe's own length
    neighbours = points[np.argsort(squared, axis=1)[:, 1:4]]  # (probes, 3, dimensions)
    usual = np.abs(neighbours - probes[:, None]).mean(axis=(0, 1))
    return np.maximum(usual / (usual.max() or 1.0), 1e-3) ** -0.5


def _assign(shorts: Floats, centres: Floats, go_on: Callable[[], None]) -> Rows:
    graph = Graph(centres)
    return np.concatenate([graph.nearest(shorts[p], 1)[:, 0] for p in _chunks(len(shorts), go_on)])


def _links(graph: Graph, centres: Floats) -> Rows:
    """Each cell's nearest others. With few cells there is no use for links, and they lead home."""
    if len(centres) < 10 * LINKS:
        return np.repeat(np.arange(len(centres), dtype=np.int32)[:, None], LINKS, axis=1)
    return graph.nearest(centres, LINKS + 1)[:, 1:]


def _means(shorts: Floats, cell_of: Rows) -> tuple[Floats, Rows]:
    """The centre of each cell that has a point, and which cells those are."""
    order = np.argsort(cell_of)
    used, starts, counts = np.unique(cell_of[order], return_index=True, return_counts=True)
    ends = starts + counts
    means = [shorts[order[start:end]].mean(axis=0) for start, end in zip(starts, ends, strict=True)]
    return np.array(means, np.float32), used


def _measure(points: Points, probes: Rows, go_on: Callable[[], None]) -> None:
    """Record the reach and the margin that true neighbours need, at the worse of two trials.

    In the first, probes search the whole catalog. In the second they search its far side along a
    principal axis, as a query does whose filter, or whose photo, is unlike it.
    """
    cells = points.cells
    members, codes = cells.members.values, cells.codes.values
    near = _needs(points, probes, np.sort(members), go_on)
    far = []
    for axis, some in enumerate(np.array_split(probes, _FAR_AXES)):
        edge = np.quantile(codes[:, axis], 0.75)
        outside = some[codes[cells.slot_of.values[some], axis] <= edge]
        far.append(_needs(points, outside, np.sort(members[codes[:, axis] >= edge]), go_on))
    shares = np.linspace(0, 1, 4001)
    worse = np.maximum(*(np.quantile(needs, shares, axis=1) for needs in (near, np.hstack(far))))
    cells.reaches.replace(worse[:, 0])
    cells.margins.replace(worse[:, 1])
    cells.tune(cells.tuning)


def _needs(points: Points, probes: Rows, among: Rows, go_on: Callable[[], None]) -> Floats:
    """The reach and the margin, (2, neighbours), that would just find each probe's neighbours."""
    cells, needs = points.cells, [np.zeros((2, 1), np.float32)]
    listing, _ = cells.listing(among)
    for probe, true in zip(probes, _true_neighbours(points, probes, among, go_on), strict=True):
        short = cells.shorten(points.vectors[[probe]])[0][0]
        near, _ = cells.search(short, NEIGHBOURS + 1, listing, _NONE, _EVERY_CELL, 0.0)
        homes = cells.cell_of.values[true := true[true != probe]]
        last, own, centre = (
            np.linalg.norm(codes - np.rint(short), axis=1)
            for codes in (
                cells.codes.values[cells.slot_of.values[near]],
                cells.codes.values[cells.slot_of.values[true]],
                cells.centres.values[homes],
            )
        )
        radius = cells.radii.values[homes]
        reach = (centre**2 + radius**2 - last.max() ** 2) / (np.maximum(centre, radius) * radius)
        needs.append(np.stack([reach, (own - last.max()) / radius]))
        go_on()
    return np.hstack(needs)


def _true_neighbours(
    points: Points, probes: Rows, among: Rows, go_on: Callable[[], None]
) -> list[Rows]:
    """Chunk by chunk for all probes, so that each vector is read from memory once."""
    best = [_NONE] * len(probes)
    for part in _chunks(len(among), go_on, 4096):
        for n, query in enumerate(points.vectors[probes]):
            best[n] = points.scan(query, np.concatenate([best[n], among[part]]), NEIGHBOURS + 1)[0]
    return best


def _chunks(count: int, go_on: Callable[[], None], size: int = _CHUNK) -> Iterator[slice]:
    for start in range(0, count, size):
        go_on()
        yield slice(start, min(start + size, count))
