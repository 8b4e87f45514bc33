"""The collection: one catalog under one model, with its store, its index and its write path."""

import asyncio
import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from pathlib import Path

from lookalike.catalog.database import Database
from lookalike.catalog.image_store import ImageStore
from lookalike.catalog.junk_listing import JunkTotals, ListedImage, list_images, totals
from lookalike.catalog.store import CatalogStore
from lookalike.collection.inputs import ImageInput, ProductInput, require_hash
from lookalike.collection.peers import Peer
from lookalike.collection.replica import IndexReplica
from lookalike.concurrency.thread_pool import ComputePool
from lookalike.errors import ImageError, LookalikeError, NotFoundError
from lookalike.images import EncodedImage, thumbnail, to_jpeg
from lookalike.index.approximate import SearchParams
from lookalike.index.index import Index, IndexData
from lookalike.index.snapshots import Snapshots
from lookalike.inspection import inspect_image
from lookalike.limits import Limits, require_at_most
from lookalike.model.centroids import Centroids
from lookalike.model.folder import Model
from lookalike.model.registry import ModelRegistry
from lookalike.records.junk import PictureKind, Rulings
from lookalike.records.products import (
    ImageVector,
    Merge,
    Outcome,
    Product,
    StoredImage,
    require_name,
)
from lookalike.records.vectors import Floats
from lookalike.storage.object_store import ObjectStore
from lookalike.telemetry.metrics import StageTimer, new_centroid_distance

LARGEST_THUMBNAIL = 2048  # pixels a side
_FRAMING = 16  # the most bytes that a request needs around each image
_DRIFT_SAMPLE = 256
InputOrError = ProductInput | LookalikeError  # A product may fail as its message is converted.
_EMBED, _ASSIGN = StageTimer("embed"), StageTimer("assign")
_IMAGE_WRITE, _STORE_WRITE = StageTimer("image_write"), StageTimer("store_write")


@dataclass(frozen=True)
class Resources:
    """What the collections of one process share, whichever model each of them has."""

    database: Database
    images: ImageStore
    registry: ModelRegistry
    embedding: Peer
    clustering: Peer
    limits: Limits
    search_params: SearchParams
    search_pool: ComputePool
    thumbnail_pool: Executor
    snapshot_folder: Path
    shared_snapshots: ObjectStore | None
    poll_seconds: float


@dataclass
class WriteResult:
    """What became of one product of an upsert."""

    outcome: Outcome | LookalikeError
    skipped_images: dict[int, LookalikeError] = field(default_factory=dict)  # by position


class Collection:
    """Once the store has moved to another model, its methods raise `SupersededError`."""

    def __init__(self, model: Model, resources: Resources) -> None:
        self.model_id, self.manifest = model.id, model.manifest
        self.centroids = Centroids(model.clusters())
        self.limits, self.search_pool = resources.limits, resources.search_pool
        self.store = CatalogStore(resources.database, model.id, self.limits)
        self.images = resources.images
        self.replica = IndexReplica(
            self.store,
            IndexData.empty(self.manifest.dimensions, self.manifest.clusters),
            resources.search_params,
            Snapshots(resources.snapshot_folder, model.id, resources.shared_snapshots),
            resources.poll_seconds,
        )
        self._resources = resources
        self._read, self._write = resources.database.readers.run, resources.database.writers.run

    @property
    def index(self) -> Index:
        """A rebuild replaces it, so do not keep it from one call to the next."""
        return self.replica.index

    async def upsert(
        self, products: Sequence[InputOrError], merge: Merge | None
    ) -> tuple[list[WriteResult], int]:
        """Validate, embed and store products. Returns their results and the last change number."""
        checked = await asyncio.to_thread(lambda: [self._checked(p, merge) for p in products])
        valid = [item for item in checked if isinstance(item, ProductInput)]
        new = await self._new_images(valid)
        embedded, errors = await self.embed_images(new, self.model_id, inspect=True)
        results, pending = [], []
        for item in checked:
            if isinstance(item, LookalikeError):
                results.append(WriteResult(item))
                continue
            skipped = {n: errors[i.hash] for n, i in enumerate(item.images) if i.hash in errors}
            # A product that has no usable image fails with the error of its first one.
            results.append(WriteResult(next(iter(skipped.values()), Outcome.UNCHANGED), skipped))
            kept = tuple(StoredImage(i.hash, i.source) for i in item.images if i.hash not in errors)
            if kept or not skipped:
                pending.append((results[-1], replace(item.product, images=kept)))
        data = {i.hash: i.data for p in valid for i in p.images if i.data and i.hash not in errors}
        if data:  # Images go first, so that no product is ever stored without them.
            with _IMAGE_WRITE():
                await self.images.put(data)
        with _STORE_WRITE():
            batch = [product for _, product in pending]
            outcomes, change = await self._write(self.store.write, batch, embedded, merge=merge)
        for vector, cluster, _, kind in embedded.values():
            if kind == PictureKind.PHOTO:
                new_centroid_distance.observe(self.centroids.distance(vector, cluster))
        for (result, _), outcome in zip(pending, outcomes, strict=True):
            result.outcome = outcome
        return results, change

    async def delete(self, ids: Sequence[str]) -> tuple[list[str], int]:
        """Returns the ids that existed, and the last change number."""
        self._require_ids(ids)
        return await self._write(self.store.delete, ids)

    async def overrule(self, rulings: Rulings) -> tuple[None, int]:
        """Store a shop's rulings on junk. Returns the last change number."""
        return None, await self._write(self.store.overrule, rulings)

    async def junk(self, after_hash: str, size: int, kept: bool) -> tuple[list[ListedImage], bool]:
        """The next images that are set aside, or are kept by a ruling, and if there are more."""
        size = min(size, self.limits.max_batch_size)
        images = await self._read(list_images, self.store.database, after_hash, size + 1, kept)
        return images[:size], len(images) > size

    async def junk_totals(self) -> JunkTotals:
        return await self._read(totals, self.store.database)

    async def get(self, ids: Sequence[str]) -> list[Product]:
        """The products that exist, in the order of `ids`."""
        self._require_ids(ids)
        found = await self._read(self.store.get, ids)
        return [found[key] for key in ids if key in found]

    async def page(self, after_id: str, size: int) -> tuple[list[Product], bool]:
        """The next products in order of id, and whether there are more."""
        size = min(size, self.limits.max_batch_size)
        products = await self._read(self.store.page, after_id, size + 1)
        return products[:size], len(products) > size

    async def details(
        self, hashes: Mapping[str, str], with_sources: bool
    ) -> list[tuple[str, str, str]]:
        return await self._read(self.store.details, hashes, with_sources)

    async def image(self, image_hash: str, thumbnail_size: int = 0) -> bytes:
        def shrink() -> bytes:
            data = self.images.get(image_hash)
            return to_jpeg(thumbnail(data, thumbnail_size, self.limits.images), 85)

        require_hash(image_hash)
        require_at_most(thumbnail_size, LARGEST_THUMBNAIL, "pixels in a thumbnail's side")
        if not await self._read(self.store.is_used, image_hash):
            raise NotFoundError(f"no product has the image {image_hash}")
        if thumbnail_size:
            return await asyncio.wrap_future(self._resources.thumbnail_pool.submit(shrink))
        return await self.images.readers.run(self.images.get, image_hash)

    async def embed_query(self, image: EncodedImage) -> Floats:
        with _EMBED():
            (result,) = await self._resources.embedding.embed([image], self.model_id)
        if isinstance(result, LookalikeError):
            raise result
        return result.vector

    async def inspect(self, data: bytes) -> PictureKind:
        """What an image shows, when embedding it does not tell. One that cannot be read passes."""
        try:
            job = self._resources.thumbnail_pool.submit(inspect_image, data, self.limits.images)
            return await asyncio.wrap_future(job)
        except ImageError:
            return PictureKind.PHOTO

    async def cluster_of(self, vector: Floats) -> int:
        return (await self._resources.clustering.assign([vector], self.model_id))[0]

    async def embed_images(
        self, images: Sequence[ImageInput], model_id: str, *, inspect: bool = False
    ) -> tuple[dict[str, ImageVector], dict[str, LookalikeError]]:
        """Returns, by hash, each image's vector and cluster, and the errors of the others."""
        embedded: dict[str, ImageVector] = {}
        errors: dict[str, LookalikeError] = {}
        for batch in self._batches(images):
            vectors: dict[str, Floats] = {i.hash: i.vector for i in batch if i.vector is not None}
            supplied, kinds = set(vectors), {}
            raw = {i.hash: EncodedImage(i.data, inspect=inspect) for i in batch if i.vector is None}
            if raw:
                with _EMBED():
                    results = await self._resources.embedding.embed([*raw.values()], model_id)
                for image_hash, result in zip(raw, results, strict=True):
                    if isinstance(result, LookalikeError):
                        errors[image_hash] = result
                    else:
                        vectors[image_hash], kinds[image_hash] = result
            for image in batch if inspect else ():
                # This takes one thread, so that an import cannot hold up the thumbnails.
                if image.data and image.hash in vectors and not kinds.get(image.hash):
                    kinds[image.hash] = await self.inspect(image.data)
            with _ASSIGN():
                clusters = await self._resources.clustering.assign([*vectors.values()], model_id)
            for (image_hash, vector), cluster in zip(vectors.items(), clusters, strict=True):
                kind = kinds.get(image_hash) or PictureKind.PHOTO
                embedded[image_hash] = ImageVector(vector, cluster, image_hash in supplied, kind)
        return embedded, errors

    def centroid_distance(self) -> float:
        """The mean distance from a product to its cluster's centroid, estimated from a sample."""
        hits, vectors = self.index.sample(_DRIFT_SAMPLE, 0)
        distances = list(
            map(self.centroids.distance, vectors, (hit.cluster for hit in hits), strict=True)
        )
        return sum(distances) / len(distances) if distances else math.nan

    def _checked(self, item: InputOrError, merge: Merge | None) -> InputOrError:
        try:
            if isinstance(item, ProductInput):
                item.require_valid(self.limits, self.manifest, merge=merge is not None)
                for image in item.images:
                    _ = image.hash  # It is cached now, being too slow for the event loop.
        except LookalikeError as error:
            return error
        return item

    def _require_ids(self, ids: Sequence[str]) -> None:
        require_at_most(len(ids), self.limits.max_batch_size, "ids in the batch")
        for key in ids:
            require_name(key)

    async def _new_images(self, products: Sequence[ProductInput]) -> list[ImageInput]:
        """The images that come with a vector, and those that the model has not embedded yet."""
        sent = {i.hash: i for product in products for i in product.images if not i.is_reference}
        if not sent:
            return []
        # Without the claim, garbage collection could take a stored image while others embed.
        if released := await self._read(self.store.released, sent.keys()):
            await self._write(self.store.claim, released)
        computed = await self._read(self.store.computed, sent.keys())
        return [i for i in sent.values() if i.vector is not None or i.hash not in computed]

    def _batches(self, images: Sequence[ImageInput]) -> Iterator[list[ImageInput]]:
        """Each batch fits one request to another service."""
        batch: list[ImageInput] = []
        size = 0
        for image in images:
            size += len(image.data) + _FRAMING
            is_full = len(batch) == self.limits.max_batch_size
            if batch and (is_full or size > self.limits.max_message_bytes):
                yield batch
                batch, size = [], len(image.data) + _FRAMING
            batch.append(image)
        if batch:
            yield batch
