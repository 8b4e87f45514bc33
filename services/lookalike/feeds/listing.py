"""A catalog that has been read to its end, and the products that its rows make."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from lookalike.feeds.column_types import ColumnTypes
from lookalike.feeds.records import FeedProduct, Photo, Row, Value
from lookalike.feeds.skipped import Skipped
from lookalike.feeds.spool import Spool

MAX_ROWS_PER_PRODUCT = 1000


@dataclass(frozen=True)
class FeedColumns:
    """What a catalog speaks for. An import leaves everything else about a product alone."""

    declared: frozenset[str] = frozenset()  # The header has these, so an empty cell means no value.
    possible: frozenset[str] = frozenset()  # Those and all others that its products may have.
    has_groups: bool = False


@dataclass(frozen=True)
class Listing:
    _spool: Spool[Row]
    _groups: Spool[None]  # by group id
    _hidden: Spool[None]  # by product id
    _types: ColumnTypes
    _skipped: Skipped
    _is_shop: bool
    _needs_images: bool
    columns: FeedColumns

    def __len__(self) -> int:
        """How many ids are listed, including those whose product is not usable."""
        return self._spool.count_keys()

    def __contains__(self, product_id: str) -> bool:
        return product_id in self._spool

    def ids(self) -> Iterator[str]:
        """Each listed id once, in the order of its first row."""
        return self._spool.distinct_keys()

    def hidden_ids(self) -> Iterator[str]:
        """The products that a shop's export has but shoppers cannot find. They are not listed."""
        return (key for key in self._hidden.distinct_keys() if key not in self)

    def products(self, ids: Iterable[str] | None = None) -> Iterator[FeedProduct]:
        """The usable products among those listed ids, or among all."""
        return filter(None, map(self._product, self.ids() if ids is None else ids))

    def photos(self) -> Iterator[Photo]:
        product_of = lru_cache(maxsize=256)(self._product)
        for product_id, place in self._spool.entries():
            if product := product_of(product_id):
                yield from (photo for photo in product.photos if photo.place == place)

    def _product(self, product_id: str) -> FeedProduct | None:
        """Merge the rows of one id: all of their images, and each column's first value."""
        rows = self._spool.items(product_id, MAX_ROWS_PER_PRODUCT + 1)
        place = rows[0].place
        if self._is_shop:
            for row in rows[1:]:
                cause = f"{place} has this id too, and only that one is imported"
                self._skipped.add_product(row.place, product_id, cause)
            del rows[1:]
        if len(rows) > MAX_ROWS_PER_PRODUCT:
            cause = f"more than {MAX_ROWS_PER_PRODUCT:,} rows share this id"
            self._skipped.add_product(place, product_id, cause)
            return None
        group_id = next((row.group_id for row in rows if row.group_id), "")
        if not group_id and self.columns.has_groups and product_id in self._groups:
            group_id = product_id  # It is the parent that its variants name.
        attributes: dict[str, Value] = {}
        photos: dict[str, Photo] = {}
        for row in rows:
            for name, value in self._types.convert(row).items():
                if attributes.setdefault(name, value) != value:
                    self._skipped.note(
                        f"rows differ in {name}",
                        f"where rows that share an id differ in {name}, the first counts "
                        f"({product_id}, {row.place})",
                    )
            for source in row.sources:
                photos.setdefault(
                    source, Photo(product_id, source, attributes, row.place, group_id)
                )
        if not photos and self._needs_images:
            self._skipped.add_product(place, product_id, "the product has no image")
            return None
        nulls = tuple(name for row in rows for name in row.nulls)
        return FeedProduct(product_id, group_id, attributes, tuple(photos.values()), place, nulls)
