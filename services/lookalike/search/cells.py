"""Cells: small groups of neighbouring points, so that a query reads few of a large catalog's.

Every point has a short code: its first principal components, a byte each. A query visits cells in
order of the least distance that their points are expected to have. Points whose codes are near
enough become candidates, to be ranked by exact L1. Two measured numbers say how far to go:

    visit a cell if     D**2 + r**2 - reach * max(D, r) * r <= K**2
    keep a point if     d - margin * r <= K

where D is the query's distance to the cell's centre, r the cell's radius, d the distance to the
point, and K that to the last of the wanted points so far. `fitting` measures both on the catalog.

Where cells are many, an hnswlib graph finds the nearest, and links lead from those to the others.
"""

from typing import NamedTuple

import hnswlib
import numpy as np

from lookalike.search.columns import Columns, Rows
from lookalike.search.kernels import cells as kernels
from lookalike.search.kernels.compiler import SHORT
from lookalike.vectors import Floats

NEIGHBOURS = 10  # for which reach and margin are measured; no query asks cells for fewer
_MISSES = 0.4  # of `Tuning.candidates` true neighbours, lost to each of the two rules
LINKS = 24
_ENTRIES = 12  # cells that the graph finds, from which links lead to the rest
_CELLS_FOR_GRAPH = 5000  # with fewer, it is as quick to consider every one
_NO_LINKS = np.empty((0, LINKS), np.int32)
_ROUNDING = 0.001  # so that a neighbour that needs exactly the measured amount is found


class Tuning(NamedTuple):
    """See the settings `graph_candidates` and `graph_cost`."""

    candidates: int
    cost: float


class Listing(NamedTuple):
    """Some points' slots, cell by cell."""

    cells: Rows  # those that have any
    starts: Rows  # by cell, and one more
    slots: Rows


class Graph:
    """An hnswlib graph of the cells' centres. It never changes, so it needs no lock."""

    def __init__(self, centres: Floats) -> None:
        self._index = hnswlib.Index("l2", SHORT)
        self._index.init_index(len(centres), M=16, ef_construction=64)
        self._index.add_items(centres, num_threads=1)
        self._index.set_ef(12)

    def nearest(self, shorts: Floats, count: int) -> Rows:
        """About the `count` nearest cells, for each row."""
        return self._index.knn_query(shorts, count, num_threads=1)[0].astype(np.int32)


class Cells:
    def __init__(self, columns: Columns, dimensions: int, tuning: Tuning) -> None:
        self._facts = columns.facts
        self.mean = columns.named("cells.mean", np.float32)
        self.weights = columns.named("cells.weights", np.float32)  # in units of the codes
        self.axes = columns.named("cells.axes", np.float32, dimensions)  # times the weights
        # Evenly spaced quantiles of what a true neighbour needs in order to be found:
        self.reaches = columns.named("cells.reaches", np.float32)
        self.margins = columns.named("cells.margins", np.float32)
        # By cell:
        self.centres = columns.named("cells.centres", np.int8, SHORT)
        self.links = columns.named("cells.links", np.int32, LINKS)  # to the nearest others
        self.radii = columns.named("cells.radii", np.float32, edited=True)
        self.sizes = columns.named("cells.sizes", np.int32, edited=True)
        # By slot. When cells are fitted, the slots of each lie together; later ones follow.
        self.codes = columns.named("cells.codes", np.int8, SHORT)
        self.members = columns.named("cells.members", np.int32)
        # By point:
        self.cell_of = columns.named("cells.cell_of", np.int32)
        self.slot_of = columns.named("cells.slot_of", np.int32)
        self.graph = Graph(self.centres.values.astype(np.float32)) if len(self) else None
        self.tune(tuning)

    def __len__(self) -> int:
        return len(self.centres)

    def tune(self, tuning: Tuning) -> None:
        self.tuning = tuning
        if len(self.reaches):
            found = 1 - _MISSES / tuning.candidates
            self._reach = float(np.quantile(self.reaches.values, found)) + _ROUNDING
            self._margin = max(0.0, float(np.quantile(self.margins.values, found))) + _ROUNDING

    def shorten(self, vectors: Floats) -> tuple[Floats, Floats]:
        """The vectors' codes before rounding, and the squared length that those leave out."""
        shorts = kernels.project(vectors, self.mean.values, self.axes.values)
        weighted = (vectors - self.mean.values) * self.weights.values
        lengths = np.einsum("ij,ij->i", weighted, weighted, dtype=np.float64)
        return shorts, lengths - np.square(shorts, dtype=np.float64).sum(axis=1)

    def file(self, vectors: Floats) -> None:
        """Put the next points into their cells.

        One that is unlike all from which the cells were fitted stays unfiled, since their codes
        and their reach would not serve it. Every query then measures it.
        """
        if not (self.graph and len(vectors)):
            return
        shorts, left_out = self.shorten(vectors)
        cells = self.graph.nearest(shorts.clip(-128, 128), 1)[:, 0]
        gaps = np.square(shorts - self.centres.values[cells], dtype=np.float64).sum(axis=1)
        fits = (np.abs(shorts).max(axis=1) <= 127) & (gaps + left_out <= self._facts["misfit"])
        radii, sizes = self.radii.values, self.sizes.values
        for cell, gap in zip(cells[fits].tolist(), gaps[fits].tolist(), strict=True):
            sizes[cell] += 1
            radii[cell] = (radii[cell] ** 2 + (gap - radii[cell] ** 2) / sizes[cell]) ** 0.5
        self.members.extend(len(self.cell_of) + np.flatnonzero(fits))
        self.slot_of.extend(len(self.codes) + np.cumsum(fits) - 1)
        self.cell_of.extend(np.where(fits, cells, kernels.UNFILED))
        self.codes.extend(np.rint(shorts[fits]))

    def listing(self, points: Rows) -> tuple[Listing, Rows]:
        """The points that are filed, and those that are not."""
        places = self.cell_of.values, self.slot_of.values
        starts, slots, unfiled = kernels.by_cell(points, *places, len(self))
        return Listing(np.flatnonzero(np.diff(starts)).astype(np.int32), starts, slots), unfiled

    def candidates(self, query: Floats, count: int, listing: Listing, loose: Rows) -> Rows:
        """The listed points that may be among the `count` nearest, and all of `loose`."""
        short = kernels.project(query[None], self.mean.values, self.axes.values)[0]
        count, limits = max(count, NEIGHBOURS), (self._reach, self._margin)
        if self.graph and len(listing.cells) > _CELLS_FOR_GRAPH:
            near = Listing(self.graph.nearest(short, _ENTRIES)[0], listing.starts, listing.slots)
            points, is_whole = self.search(short, count, near, loose, *limits, self.links.values)
            if is_whole:  # or the listed points lie far from the query
                return points
        return self.search(short, count, listing, loose, *limits)[0]

    def search(
        self,
        short: Floats,
        count: int,
        listing: Listing,
        loose: Rows,
        reach: float,
        margin: float,
        links: Rows = _NO_LINKS,
    ) -> tuple[Rows, bool]:
        """See `kernels.candidates`."""
        contents = self.centres.values, self.radii.values, self.codes.values, self.members.values
        return kernels.candidates(short, count, *listing, loose, links, *contents, reach, margin)
