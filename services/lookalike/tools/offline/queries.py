"""The table of `--queries`: photos, each of which names the product that it shows."""

import hashlib
import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from lookalike.errors import CatalogError
from lookalike.feeds import Photo, Skipped, read_photos
from lookalike.feeds.options import ColumnType
from lookalike.terminal.escaping import printable
from lookalike.tools.offline.catalog import Catalog

_PRODUCT = "product"


@dataclass(frozen=True)
class QueryTable:
    source: Catalog
    photos: list[Photo]  # `product_id` is that of the product shown, not the row's own id

    def decoded[T](self, decode: Callable[[bytes], T]) -> Iterator[tuple[Photo, T]]:
        """The photos that can be read, of which there must be one."""
        is_empty = True
        for batch in self.source.decoded(self.photos, decode):
            is_empty = False
            yield from batch
        if is_empty:
            raise CatalogError(f"{self.source.path} has no photo that can be read")

    def of_products(self, is_known: Callable[[str], bool]) -> QueryTable:
        """Without the rows whose product is unknown, which are reported as skipped."""
        known = []
        for photo in self.photos:
            if is_known(photo.product_id):
                known.append(photo)
            else:
                self.source.skipped.add_photo(photo, "the catalog has no such product")
        if not known:
            raise CatalogError(
                printable(
                    f"{self.source.path} names no product of the catalog; "
                    f"its first is {self.photos[0].product_id[:100]!r}"
                )
            )
        return replace(self, photos=known)

    def at_most(self, count: int) -> QueryTable:
        """A fixed sample that does not depend on the order of the rows."""
        if len(self.photos) > count:
            note = f"{count:,} of the {len(self.photos):,} queries are used"
            self.source.skipped.note("queries", note)

        def sample_key(photo: Photo) -> bytes:
            return hashlib.sha256(ascii((photo.product_id, photo.source)).encode()).digest()

        return replace(self, photos=heapq.nsmallest(count, self.photos, key=sample_key))


def read_queries(source: Catalog) -> QueryTable:
    """The file is read like a catalog's table, so it may have any of their formats."""
    untyped = read_photos(source.path, Skipped(), source.options)
    if not any(_PRODUCT in photo.attributes for photo in untyped):
        raise CatalogError(
            f"{source.path}: a table of queries needs rows with the columns id, image and product"
        )
    # As a number, the id 1.50 would become 1.5.
    options = replace(source.options, kinds={_PRODUCT: ColumnType.TEXT})
    photos = []
    for photo in read_photos(source.path, source.skipped, options):
        if product_id := photo.attributes.get(_PRODUCT):
            photos.append(replace(photo, product_id=str(product_id)))
        else:
            source.skipped.add_photo(photo, "the row names no product")
    if conflict := source.skipped.notes.get(f"rows differ in {_PRODUCT}"):
        where = conflict.partition("counts ")[2]
        raise CatalogError(
            printable(f"{source.path}: rows that share an id name different products {where}")
        )
    return QueryTable(source, photos)
