"""Reading a catalog that a test has just written."""

from pathlib import Path
from typing import NamedTuple

from lookalike.feeds import FeedOptions, FeedProduct, Skipped, open_catalog


class Reading(NamedTuple):
    products: dict[str, FeedProduct]
    skipped: Skipped

    def column(self, name: str) -> list:
        return [product.attributes.get(name) for product in self.products.values()]

    def images(self, product_id: str) -> list[str]:
        return [photo.source.rpartition("/")[2] for photo in self.products[product_id].photos]

    def content(self) -> list[tuple]:
        """All that should not depend on how the file was saved."""
        return [(i, p.group_id, p.attributes, self.images(i)) for i, p in self.products.items()]

    @property
    def notes(self) -> str:
        return "\n".join(self.skipped.notes.values())


def read(path: Path, content: str | bytes | None = None, **options) -> Reading:
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    skipped = Skipped()
    with open_catalog(path, skipped, FeedOptions.parse(**options)) as listing:
        return Reading({product.id: product for product in listing.products()}, skipped)
