"""The index's table of products and their images.

Rows are append-only. A change adds a new row and leaves a tombstone on the old one, and a replica
compacts the whole index when too many rows are dead.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lookalike.errors import NotFoundError
from lookalike.index.columns import Column, Rows, column, key_of, key_of_group
from lookalike.index.hash_table import ABSENT, HashTable
from lookalike.index.kernels.rows import live_chain
from lookalike.records.products import Product


class Hit(NamedTuple):
    """A product that a search found, with its nearest image."""

    product_id: str
    group_id: str
    image_hash: str
    distance: float
    image_index: int
    cluster: int
    key: int  # the hash of the product's id, which page tokens hold
    score: float = 0.0
    is_pinned: bool = False
    is_fallback: bool = False  # whether it passes only the query's fallback filter


@dataclass
class ProductTable:
    # By row. `name_starts` and `first_images` have one more entry, which ends the last row.
    by_id: HashTable = field(default_factory=HashTable)
    by_group: HashTable = field(default_factory=HashTable)  # It finds a group's latest row.
    earlier_variant: Column = column(np.int32)  # A group's rows form a linked list, back to -1.
    live: Column = column(np.bool_, mutable=True)
    names: Column = column(np.uint8)  # each row's id and group id, both ended by a NUL
    name_starts: Column = column(np.int64)
    first_images: Column = column(np.int32)
    # By image. Junk is left out, so a product may have none.
    image_positions: Column = column(np.int32)  # among all of its product's images
    image_rows: Column = column(np.int32)
    image_points: Column = column(np.int32)
    image_hashes: Column = column(np.uint8, 32)
    # The images that share a point form a linked list, from the latest back to -1.
    earlier_image: Column = column(np.int32)  # by image
    latest_image: Column = column(np.int32, mutable=True)  # by point

    def __post_init__(self) -> None:
        for starts in (self.name_starts, self.first_images):
            starts.extend([] if len(starts) else [0])

    @property
    def group_keys(self) -> Column:
        """By row. A product that has no group has its own key here."""
        return self.by_group.keys

    def find(self, product_id: str) -> int:
        """The product's live row, or ABSENT."""
        row = self.by_id.find(key_of(product_id), lambda row: self.id_of(row) == product_id)
        return row if row != ABSENT and self.live.values.item(row) else ABSENT

    def row_of(self, product_id: str) -> int:
        if (row := self.find(product_id)) == ABSENT:
            raise NotFoundError(f"there is no product {product_id[:200]!r}")
        return row

    def variants_of(self, group_id: str) -> list[int]:
        """The group's live rows, in order of key, which is the same on every replica."""
        latest = self.by_group.find(key_of_group(group_id), lambda _: True)
        rows = live_chain(latest, self.earlier_variant.values, self.live.values)
        return sorted(rows.tolist(), key=self.by_id.keys.values.item)

    def rows_with(self, keys: Iterable[int]) -> list[int]:
        """The live rows of the products with these keys."""
        rows = (self.by_id.find(key, self.live.values.item) for key in keys)
        return [row for row in rows if row != ABSENT]

    def id_of(self, row: int) -> str:
        start, end = self.name_starts.values.item(row), self.name_starts.values.item(row + 1)
        return self.names.values[start:end].tobytes().partition(b"\0")[0].decode()

    def has_photo(self, row: int) -> bool:
        return self.first_images.values.item(row) < self.first_images.values.item(row + 1)

    def with_photo(self, rows: Rows) -> Rows:
        return rows[self.first_images.values[rows] < self.first_images.values[rows + 1]]

    def images_of(self, row: int) -> Rows:
        return np.arange(*self.first_images.values[row : row + 2], dtype=np.int32)

    def append(self, products: Sequence[Product], points: Sequence[int]) -> None:
        """Add a row for each product. `points` has the point of each of their photos in turn."""
        first_row, first_image = len(self.live), len(self.image_rows)
        names = [f"{p.id}\0{p.group_id}\0".encode() for p in products]
        self.name_starts.extend(len(self.names) + np.cumsum([len(name) for name in names]))
        self.names.extend(np.frombuffer(b"".join(names), np.uint8))
        earlier_variants = []
        for product in products:
            key = key_of(product.id)
            self.by_id.add(key, lambda row, own=product.id: self.id_of(row) == own)  # type: ignore[misc]
            group_key = key_of_group(product.group_id) if product.group_id else key
            earlier_variants.append(self.by_group.add(group_key, lambda _: True))
        self.earlier_variant.extend(earlier_variants)
        self.live.extend([True] * len(products))

        positions = [product.photo_positions for product in products]
        counts = list(map(len, positions))
        self.image_positions.extend([position for own in positions for position in own])
        self.first_images.extend(first_image + np.cumsum(counts))
        self.image_rows.extend(np.repeat(np.arange(first_row, len(self.live)), counts))
        photos = (p.images[n] for p, own in zip(products, positions, strict=True) for n in own)
        hashes = bytes.fromhex("".join(image.hash for image in photos))
        self.image_hashes.extend(np.frombuffer(hashes, np.uint8).reshape(-1, 32))
        self.image_points.extend(points)

        self.latest_image.extend([-1] * (max(points, default=-1) + 1 - len(self.latest_image)))
        latest, earlier = self.latest_image.values, []
        for image, point in enumerate(points, first_image):
            earlier.append(latest.item(point))
            latest[point] = image
        self.earlier_image.extend(earlier)
