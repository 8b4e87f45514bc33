"""Inspecting the images that an earlier release stored, while the server goes on serving."""

import asyncio

import structlog

from lookalike.catalog.junk_listing import uninspected
from lookalike.collection.collection import Collection
from lookalike.collection.manager import CollectionManager
from lookalike.errors import LookalikeError, NotFoundError
from lookalike.records.junk import PictureKind

log = structlog.get_logger()

_BATCH = 256
_RETRY_SECONDS = 5


async def inspect_old_images(collections: CollectionManager) -> None:
    """It takes one thread, and ends when none is left. Several replicas only repeat each other."""
    while True:
        try:
            if not await collections.run(_inspect_batch):
                return
        except LookalikeError as error:
            log.warning("cannot inspect stored images", cause=str(error))
            await asyncio.sleep(_RETRY_SECONDS)


async def _inspect_batch(collection: Collection) -> bool:
    images, database = collection.images, collection.store.database
    kinds = {}
    for image_hash in await database.readers.run(uninspected, database, _BATCH):
        try:
            data = await images.readers.run(images.get, image_hash)
            kinds[image_hash] = await collection.inspect(data)
        except NotFoundError:  # It was given as a vector, or its copy is damaged.
            kinds[image_hash] = PictureKind.PHOTO
    if kinds:
        await database.writers.run(collection.store.record_kinds, kinds)
    return bool(kinds)
