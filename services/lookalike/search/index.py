"""The catalog in memory: products have images, and each image lies at a point.

Rows are only ever added. A change adds a new row and marks the old one dead, and a replica
replaces the whole index when too many are dead.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from lookalike.catalog.records import Change, Kind
from lookalike.errors import NotFoundError
from lookalike.search import kernels
from lookalike.search.attributes import AttributeIndex
from lookalike.search.columns import Column, Keys, Mask, Rows, key_of
from lookalike.search.filters import Filter
from lookalike.search.locks import SharedLock
from lookalike.search.points import Points, Tuning
from lookalike.search.query import Hit
from lookalike.vectors import Floats


class Eligible(NamedTuple):
    """What a query may return."""

    products: Mask  # by row
    points: Mask  # those with an image of such a product
    banned: Keys  # keys of products and of groups, left out even so
    one_per_group: bool
    farthest: float


class Index:
    """One thread applies changes. Any other reads, and holds `lock.reading()` while it does."""

    def __init__(self, dimensions: int, clusters: int, tuning: Tuning) -> None:
        self.lock = SharedLock()
        self.change = 0  # the last one applied
        self.points = Points(dimensions, tuning)
        self.attributes = AttributeIndex(clusters)
        self._rows: dict[str, int] = {}
        # By row:
        self._ids: list[str] = []
        self._group_ids: list[str] = []
        self._live = Column(np.bool_)
        self.product_keys = Column(np.int64)
        self.group_keys = Column(np.int64)  # the product's own key if it has no group
        self._first_images = Column(np.int32)  # with one more entry, to end the last row's images
        self._first_images.extend([0])
        # By image:
        self._image_rows = Column(np.int32)
        self._image_points = Column(np.int32)
        self._image_hashes = Column(np.uint8, 32)
        self._earlier_image = Column(np.int32)  # at the same point, or -1
        # By point:
        self._latest_image = Column(np.int32)
        self._live_images = Column(np.int32)
        self._live_points = Column(np.bool_)

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def dead_rows(self) -> int:
        return len(self._ids) - len(self._rows)

    def apply(self, changes: Sequence[Change], kinds: Iterable[tuple[str, Kind]]) -> None:
        """Take in changes to distinct products, and the store's list of attributes."""
        with self.lock.writing():
            self.attributes.declare(kinds)
            self._add([change for change in changes if change.vectors], self._remove(changes))
            self.change = changes[-1].number

    def row_of(self, product_id: str) -> int:
        if product_id not in self._rows:
            raise NotFoundError(f"there is no product {product_id[:200]!r}")
        return self._rows[product_id]

    def rows_with(self, keys: Keys) -> Rows:
        """The live rows of these products."""
        found = kernels.among(self.product_keys.values, keys.astype(np.int64))
        return kernels.positions(found & self._live.values, 0)

    def sample(self, size: int, seed: int) -> tuple[list[Hit], Floats]:
        """Products and their first vectors. The choice goes by key, alike on every replica."""
        rows = kernels.positions(self._live.values, 0)
        if size < len(rows):
            lots = self.product_keys.values[rows] * (key_of(str(seed)) | 1)
            rows = rows[np.argpartition(lots, size)[:size]]
        images = self._first_images.values[rows[np.argsort(self.product_keys.values[rows])]]
        return self.hits(images, np.zeros(len(images), np.float32)), self.vectors_at(images)

    def cluster_sizes(self, clusters: int) -> list[int]:
        live = self.attributes.clusters.values[self._live.values]
        return np.bincount(live, minlength=clusters).tolist()

    def vectors_of(self, row: int) -> Floats:
        """A product's vectors, (images, dimensions)."""
        return self.points.vectors[self._image_points.values[self._images_of(row)]]

    def vectors_at(self, images: Rows) -> Floats:
        return self.points.vectors[self._image_points.values[images]]

    def passing(self, test: Filter | None) -> tuple[Mask, Mask]:
        """The live products that pass, and the points of their images."""
        if test is None:
            return self._live.values, self._live_points.values
        products = self.attributes.matching(test) & self._live.values
        images = self._image_rows.values, self._image_points.values
        return products, kernels.points_of(products, *images, len(self.points))

    def nearest(
        self, query: Floats, count: int, eligible: Eligible, *, exact: bool
    ) -> tuple[Rows, Floats]:
        """The best images of the `count` nearest products, or of all if there are fewer."""
        reach = count + count // 4 + len(eligible.banned) + 2
        while True:
            points, distances = self.points.nearest(
                query, reach, eligible.points, eligible.farthest, exact=exact
            )
            if is_partial := len(points) == reach:
                # Points that tie with the last may have been left out, so none of the tie counts.
                points = points[: distances.searchsorted(distances[-1])]
            images, distances = self._best_images(points, distances, eligible)
            if len(images) >= count or not is_partial:
                return images[:count], distances[:count]
            reach *= 4

    def hits(self, images: Rows, distances: Floats) -> list[Hit]:
        rows = self._image_rows.values[images]
        hashes = self._image_hashes.values[images].tobytes().hex()
        return [
            Hit(self._ids[row], distance, n, hashes[64 * i : 64 * i + 64], self._group_ids[row], c)
            for i, (row, distance, n, c) in enumerate(
                zip(
                    rows.tolist(),
                    distances.tolist(),
                    (images - self._first_images.values[rows]).tolist(),
                    self.attributes.clusters.values[rows].tolist(),
                    strict=True,
                )
            )
        ]

    def _best_images(
        self, points: Rows, distances: Floats, eligible: Eligible
    ) -> tuple[Rows, Floats]:
        """One image for each product or group. Ties fall by key, alike on every replica."""
        product_keys, group_keys = self.product_keys.values, self.group_keys.values
        images, distances = kernels.images_at(
            points,
            distances,
            self._latest_image.values,
            self._earlier_image.values,
            self._image_rows.values,
            eligible.products,
            product_keys,
            group_keys,
            eligible.banned,
        )
        rows = self._image_rows.values[images]
        order = np.lexsort((images, product_keys[rows], distances))
        units = (group_keys if eligible.one_per_group else product_keys)[rows[order]]
        firsts = order[np.sort(np.unique(units, return_index=True)[1])]
        return images[firsts], distances[firsts]

    def _images_of(self, row: int) -> slice:
        return slice(*self._first_images.values[row : row + 2])

    def _remove(self, changes: Sequence[Change]) -> list[int]:
        """Returns the points that lose an image."""
        points = []
        for change in changes:
            if (row := self._rows.pop(change.product.id, None)) is not None:
                self._live.values[row] = False
                points += self._image_points.values[self._images_of(row)].tolist()
        return points

    def _add(self, changes: Sequence[Change], vacated: list[int]) -> None:
        products = [change.product for change in changes]
        first_row, first_image = len(self._ids), len(self._image_rows)
        self._rows.update((p.id, row) for row, p in enumerate(products, first_row))
        self._ids += [p.id for p in products]
        self._group_ids += [p.group_id for p in products]
        self._live.extend([True] * len(products))
        self.product_keys.extend([key_of(p.id) for p in products])
        # No id holds a NUL, so a group's key is never a product's.
        self.group_keys.extend(
            [key_of("\0" + p.group_id if p.group_id else p.id) for p in products]
        )
        self.attributes.extend(products)

        counts = [len(p.images) for p in products]
        self._first_images.extend(first_image + np.cumsum(counts))
        self._image_rows.extend(np.repeat(np.arange(first_row, len(self._ids)), counts))
        hashes = bytes.fromhex("".join(image.hash for p in products for image in p.images))
        self._image_hashes.extend(np.frombuffer(hashes, np.uint8).reshape(-1, 32))
        points = self.points.add([vector for change in changes for vector in change.vectors])
        self._image_points.extend(points)

        new_points = len(self.points) - len(self._latest_image)
        self._latest_image.extend([-1] * new_points)
        self._live_images.extend([0] * new_points)
        self._live_points.extend([False] * new_points)
        latest, earlier = self._latest_image.values, []
        for image, point in enumerate(points, first_image):
            earlier.append(latest[point])
            latest[point] = image
        self._earlier_image.extend(earlier)
        np.add.at(self._live_images.values, points, 1)
        np.subtract.at(self._live_images.values, vacated, 1)
        touched = points + vacated
        self._live_points.values[touched] = self._live_images.values[touched] > 0
