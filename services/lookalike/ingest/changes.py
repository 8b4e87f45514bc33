"""Diffing a catalog against the server, so that only what changed is read, downloaded or sent.

The server is the only record of earlier runs: each stored image's `source` says which file or URL
it came from, and which version of the file.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from lookalike.client import Client
from lookalike.client.retries import with_retries
from lookalike.feeds import FeedProduct, Photo, Skipped
from lookalike.ingest.differences import describe, differs
from lookalike.ingest.ownership import Ownership
from lookalike.model.known_vectors import KnownVectors
from lookalike.v1 import catalog_pb2
from lookalike.v1.common_pb2 import Vector
from lookalike.v1.search_pb2 import Limits

_NAME_CHARACTERS = 200
_URL_CHARACTERS = 2000  # Results give the URL back. Even at four bytes each, so many fit a source.
_IMAGE_OVERHEAD = 1024  # bytes of a request, at most, for an image besides its data


@dataclass(frozen=True)
class Upsert:
    """A product ready to be sent."""

    message: catalog_pb2.Product
    photos: list[Photo]  # one for each of the message's images
    place: str
    is_new: bool
    is_visible: bool  # whether it changes more than the annotations


@dataclass(frozen=True)
class ProductDiff:
    """How a listed product compares with the stored one."""

    product: FeedProduct
    stored: catalog_pb2.Product | None
    patch: catalog_pb2.Product  # without images
    sources: list[tuple[Photo, str]]  # each photo with its `source`; empty if the images stay
    needed: list[Photo]  # those whose bytes the server lacks

    def complete(
        self, contents: list[bytes | None], room: int, known: KnownVectors, skipped: Skipped
    ) -> Upsert | None:
        """Add the needed photos' bytes, up to `room`. None if the product would have no image.

        What the server holds stands in for photos that failed, so that an image host's outage
        neither takes photos away nor holds back a new price.
        """
        stored, message, place = self.stored, self.patch, self.product.place
        is_visible = not stored or differs(stored, message)
        if not self.sources:
            return Upsert(message, [], place, False, is_visible)
        stored_images = stored.images if stored else []
        held = {_origin(image.source): image for image in stored_images}
        fetched = dict(zip((photo.source for photo in self.needed), contents, strict=True))
        room -= message.ByteSize() + _IMAGE_OVERHEAD * len(self.sources)
        photos = []
        for photo, source in self.sources:
            if (data := fetched.get(photo.source)) and len(data) > room:
                skipped.add_photo(photo, "the product's images exceed one request; run again")
                data = None
            if data:
                room -= len(data)
                image = message.images.add(data=data, source=source)
                if (vector := known.of(data)) is not None and room >= 2 * vector.nbytes:
                    room -= vector.nbytes
                    image.vector.CopyFrom(Vector(values=vector.tolist(), model_id=known.model_id))
            elif old := held.get(_origin(source)):
                message.images.append(old)
            else:
                continue
            photos.append(photo)
        if not photos:
            message.images.extend(stored_images)
            photos = [self.sources[0][0]] * len(stored_images)
        is_visible = is_visible or message.images != stored_images
        return Upsert(message, photos, place, not stored, is_visible) if photos else None

    def has_new_annotations(self) -> bool:
        old = self.stored.annotations if self.stored else {}
        return any(old.get(key, "") != text for key, text in self.patch.annotations.items())

    def describe(self) -> list[str]:
        """What would change in the stored product, as far as that is known without the images."""
        stored = self.stored or catalog_pb2.Product()
        differences = describe(stored, self.patch)
        old, new = [image.source for image in stored.images], [tag for _, tag in self.sources]
        if self.needed or (new and new != old):
            differences.append(f"images: {len(old)} -> {len(new)}, {len(self.needed)} to read")
        return differences


def find_changes(
    client: Client,
    products: Iterable[FeedProduct],
    ownership: Ownership,
    limits: Limits,
    skipped: Skipped,
    refetch: bool,
) -> Iterator[ProductDiff]:
    remaining = (_within_limits(product, limits, skipped) for product in products)
    while batch := list(islice(remaining, min(limits.batch_size, 256))):
        found = with_retries(client.batch_get, [product.id for product in batch]).products
        by_id = {product.id: product for product in found}
        for product in batch:
            stored = by_id.get(product.id)
            if not stored and ownership.is_merge:
                skipped.add_product(product.place, product.id, "the server has no such product")
                continue
            photos = product.photos if ownership.owns_photos(stored) else ()
            held = {image.source for image in stored.images} if stored and not refetch else set()
            sources = [(photo, _source_tag(photo)) for photo in photos]
            needed = [photo for photo, source in sources if source not in held]
            yield ProductDiff(product, stored, ownership.patch(product, stored), sources, needed)


def _within_limits(product: FeedProduct, limits: Limits, skipped: Skipped) -> FeedProduct:
    """A long description or gallery is cut, where the server would refuse the whole product."""
    for photo in product.photos[limits.product_images :]:
        skipped.add_photo(photo, f"a product has at most {limits.product_images} images")
    is_small = len(json.dumps(product.attributes)) <= limits.attribute_bytes
    if is_small and len(product.photos) <= limits.product_images:
        return product
    attributes = dict(product.attributes)
    while attributes and len(json.dumps(attributes)) > limits.attribute_bytes:
        longest = max(attributes, key=lambda name: len(json.dumps(attributes[name])))
        del attributes[longest]
        skipped.note(
            f"size of {longest}",
            f"{longest} is left out where a product's attributes would exceed "
            f"{limits.attribute_bytes:,} bytes, first for {product.id} ({product.place})",
        )
    return replace(product, attributes=attributes, photos=product.photos[: limits.product_images])


def origin_mark(photo: Photo) -> str:
    """The part of a stored image's `source` that says which file or URL it came from."""
    return f"#{_digest(photo.source)}#"


def _source_tag(photo: Photo) -> str:
    """`name#origin#version`. Callers can read it, so full paths and URLs are only digested."""
    if photo.is_remote:
        return f"{photo.public_source[:_URL_CHARACTERS]}{origin_mark(photo)}"
    path = Path(photo.source)
    try:
        status = path.stat()
        # Copying tools restore a file's modification time, but cannot restore its change time.
        version = _digest(f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")
    except OSError, UnicodeError:
        version = "missing"
    return f"{path.name[:_NAME_CHARACTERS]}{origin_mark(photo)}{version}"


def _origin(source: str) -> str:
    return source.rpartition("#")[0]


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogateescape"), digest_size=8).hexdigest()
