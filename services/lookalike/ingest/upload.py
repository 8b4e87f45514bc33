"""Sending products in batches, several at a time, so that the server is never idle."""

import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import tenacity

from lookalike.client import Client
from lookalike.client.retries import GIVE_UP, with_retries
from lookalike.client.status import from_message
from lookalike.errors import TRANSIENT
from lookalike.ingest.changes import Upsert
from lookalike.v1.catalog_pb2 import UpsertResult
from lookalike.v1.search_pb2 import Limits

# Enough for the server to embed one batch while it stores another, yet little to lose or repeat.
_BATCH_IMAGES = 64
_BATCH_BYTES = 8 * 2**20
_FRAMING = 16  # bytes of a request, at most, around a product


def upload(
    client: Client, writes: Iterable[Upsert], limits: Limits, parallel: int
) -> Generator[tuple[Upsert, UpsertResult]]:
    """Each product with its result, once it is durable and searchable."""
    abandoned = threading.Event()
    retrying = with_retries.copy(stop=GIVE_UP | tenacity.stop_when_event_set(abandoned))
    in_flight: deque[Future[list[tuple[Upsert, UpsertResult]]]] = deque()
    with ThreadPoolExecutor(parallel, "upload") as pool:
        try:
            for batch in _batches(writes, limits):
                in_flight.append(pool.submit(retrying, _send, client, batch))
                while in_flight and (len(in_flight) > parallel or in_flight[0].done()):
                    yield from in_flight.popleft().result()
            while in_flight:
                yield from in_flight.popleft().result()
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)


def _send(client: Client, batch: Sequence[Upsert]) -> list[tuple[Upsert, UpsertResult]]:
    patches = [write.message for write in batch]
    results = client.upsert(patches, merge=True, allow_missing=True, replace_group=True).results
    for result in results:
        if result.HasField("error") and isinstance(error := from_message(result.error), TRANSIENT):
            raise error
    return list(zip(batch, results, strict=True))


def _batches(writes: Iterable[Upsert], limits: Limits) -> Iterator[list[Upsert]]:
    most_images = min(_BATCH_IMAGES, limits.batch_size)
    most_bytes = min(_BATCH_BYTES, limits.message_bytes)
    batch: list[Upsert] = []
    images = size = 0
    for write in writes:
        own_images = sum(not image.hash for image in write.message.images)
        own_size = write.message.ByteSize() + _FRAMING
        is_full = images + own_images > most_images or size + own_size > most_bytes
        if batch and (is_full or len(batch) == limits.batch_size):
            yield batch
            batch, images, size = [], 0, 0
        batch.append(write)
        images += own_images
        size += own_size
    if batch:
        yield batch
