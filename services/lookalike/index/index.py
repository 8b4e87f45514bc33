"""The catalog in memory: products have images, and each image has a point, a distinct vector."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from lookalike.concurrency.read_write_lock import ReadWriteLock
from lookalike.index.approximate import SearchParams
from lookalike.index.attributes import AttributeIndex
from lookalike.index.calibration import Calibration, ScoreScale
from lookalike.index.columns import Column, Keys, Rows, key_of
from lookalike.index.filter_cache import FilterCache, FilterResult
from lookalike.index.hash_table import ABSENT
from lookalike.index.kernels import rows as kernels
from lookalike.index.points import PointTable
from lookalike.index.products import Hit, ProductTable
from lookalike.records.products import AttributeKind, Change
from lookalike.records.vectors import Floats


class Constraints(NamedTuple):
    """Which products a search may return, and how it may run."""

    matches: FilterResult
    excluded: Keys = np.empty(0, np.int64)  # keys of products and of groups
    one_per_group: bool = False
    max_distance: float = math.inf
    exact: bool = False
    inline: bool = False  # On the event loop, a long search raises `TooSlowError` instead.
    with_variants: bool = False  # Groups are counted, but their farther products come too.


@dataclass
class IndexData:
    """All that an index holds, and so all that a snapshot must hold."""

    points: PointTable
    attributes: AttributeIndex
    cluster_sizes: Column  # live products, by cluster
    products: ProductTable = field(default_factory=ProductTable)
    change: int = 0  # the number of the last change that was applied
    write_id: str = ""  # of the write that made that change, or of a later one

    @classmethod
    def empty(cls, dimensions: int, clusters: int) -> Self:
        sizes = Column(np.zeros(clusters, np.int64), clusters, mutable=True)
        return cls(PointTable.empty(dimensions), AttributeIndex(clusters), sizes)


class Index:
    """One thread applies changes. Any other reads, and holds `lock` while it does."""

    def __init__(self, data: IndexData, params: SearchParams) -> None:
        self.data = data
        self.products, self.points, self.attributes = data.products, data.points, data.attributes
        self.points.configure(params)
        self.filters = FilterCache(self.products, self.points, self.attributes)
        self._calibration = Calibration(self.products, self.points)
        self.lock = ReadWriteLock()
        self._identity = object()

    def __len__(self) -> int:
        return int(self.data.cluster_sizes.values.sum())

    @property
    def version(self) -> Hashable:
        """It differs after any change and from any other index's, and keeps no index in memory."""
        return self._identity, self.filters.edits

    @property
    def dead_rows(self) -> int:
        return len(self.products.live) - len(self)

    def apply(
        self, changes: Sequence[Change], kinds: Iterable[tuple[str, AttributeKind]], write_id: str
    ) -> None:
        """Apply changes to distinct products. `kinds` are the attributes that the store knows."""
        sizes, written = self.data.cluster_sizes.values, [c.product for c in changes if c.vectors]
        with self.lock.writing():
            self.attributes.declare(kinds)
            for change in changes:
                if (row := self.products.find(change.product.id)) != ABSENT:
                    self.products.live.values[row] = False
                    sizes[self.attributes.clusters.values[row]] -= 1
            photos = [c.vectors[n] for c in changes if c.vectors for n in c.product.photo_positions]
            self.products.append(written, self.points.add(photos))
            self.attributes.extend(written)
            np.add.at(sizes, [product.cluster for product in written], 1)
            self.filters.edits += len(changes)
            self.data.change, self.data.write_id = changes[-1].number, write_id

    def forget_attributes_except(self, names: set[str]) -> None:
        if spare := self.attributes.columns.keys() - names:
            with self.lock.writing():
                self.attributes.forget(spare)
                self.filters.edits += 1

    def score_scale(self, *, inline: bool = False) -> ScoreScale:
        return self._calibration.scale(self.filters.edits, inline=inline)

    def first_vector(self, row: int) -> Floats:
        """The vector of a product's main photo. It must have one: see `ProductTable.has_photo`."""
        image = self.products.first_images.values.item(row)
        return self.points.vectors.values[self.products.image_points.values.item(image)]

    def vectors_of(self, row: int) -> Floats:
        """A product's vectors, (images, dimensions)."""
        return self.vectors_at(self.products.images_of(row))

    def vectors_at(self, images: Rows) -> Floats:
        return self.points.vectors.values[self.products.image_points.values[images]]

    def nearest(self, query: Floats, count: int, allowed: Constraints) -> tuple[Rows, Floats]:
        """The nearest image of each of the `count` nearest products, and its L1 distance."""
        products, wanted = self.products, count + count // 8 + len(allowed.excluded) + 1
        while True:  # Several points may belong to one product, so more of them may be needed.
            points, distances = self.points.nearest(
                query,
                wanted,
                allowed.matches.points,
                allowed.max_distance,
                allowed.exact,
                allowed.inline,
            )
            if is_partial := len(points) == wanted:
                # Points that tie with the last may have been left out, so none of the tie counts.
                points = points[: distances.searchsorted(distances[-1])]
            images, distances, found = kernels.best_images(
                points,
                distances,
                count,
                products.latest_image.values,
                products.earlier_image.values,
                products.image_rows.values,
                products.live.values,
                allowed.matches.products,
                products.by_id.keys.values,
                products.group_keys.values,
                allowed.excluded,
                allowed.one_per_group,
                allowed.with_variants,
            )
            if found == count or not is_partial:
                return images, distances
            wanted *= 3

    def hits(
        self, images: Rows, distances: Floats | None = None, scores: Floats | None = None
    ) -> list[Hit]:
        products = self.products
        text, numbers = kernels.describe(
            images,
            products.image_rows.values,
            products.image_hashes.values,
            products.names.values,
            products.name_starts.values,
            products.image_positions.values,
            self.attributes.clusters.values,
            products.by_id.keys.values,
        )
        words = text.tobytes().decode().split("\0")
        lengths = [0.0] * len(images) if distances is None else distances.tolist()
        columns = *numbers.tolist(), [0.0] * len(images) if scores is None else scores.tolist()
        return list(map(Hit, words[::3], words[1::3], words[2::3], lengths, *columns, strict=False))

    # Unlike those above, the public methods below take the lock themselves.

    def search(self, query: Floats, count: int) -> list[Hit]:
        """The nearest products, with no rule applied."""
        with self.lock:
            everything = Constraints(self.filters.evaluate(None))
            return self.hits(*self.nearest(np.array(query), count, everything))

    def sample(self, size: int, seed: int) -> tuple[list[Hit], Floats]:
        """Random products and their first vectors. Every replica picks the same ones."""
        with self.lock:
            rows = self.products.with_photo(kernels.positions(self.products.live.values))
            keys = self.products.by_id.keys
            if size < len(rows):
                shuffled = keys.values[rows] * (key_of(str(seed)) | 1)
                rows = rows[np.argpartition(shuffled, size)[:size]]
            images = self.products.first_images.values[rows[np.argsort(keys.values[rows])]]
            return self.hits(images), self.vectors_at(images)

    def describe(self) -> tuple[list[int], int, dict[str, list[AttributeKind]]]:
        """The size of each cluster, `PointTable.backlog`, and the kinds of each attribute."""
        with self.lock:
            sizes = self.data.cluster_sizes.values.tolist()
            return sizes, self.points.backlog, self.attributes.kinds()

    def distinct_images(self, product_id: str) -> tuple[list[str], Floats]:
        """The hashes and the vectors of a product's different images."""
        with self.lock:
            images = self.products.images_of(self.products.row_of(product_id))
            by_hash = dict(zip((hit.image_hash for hit in self.hits(images)), images, strict=True))
            return list(by_hash), self.vectors_at(np.array(list(by_hash.values()), np.int32))

    def ids_with_several_images(self) -> Iterator[str]:
        products = self.products
        with self.lock:
            counts = np.diff(products.first_images.values)
            rows = np.flatnonzero(products.live.values & (counts > 1))
        for row in rows.tolist():
            with self.lock:
                product_id = products.id_of(row)
            yield product_id
