"""Embedding with one model: the cache, request coalescing, and admission to the queue."""

import asyncio
import hashlib
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from lookalike.concurrency import deadline
from lookalike.embedding.cache import Cache
from lookalike.embedding.workers import Workers
from lookalike.errors import ImageError, LookalikeError, OverloadedError
from lookalike.images import EncodedImage
from lookalike.model.manifest import Manifest
from lookalike.records.junk import PictureKind
from lookalike.records.vectors import Embedding, from_bytes, to_bytes
from lookalike.telemetry import metrics

_HASH_IN_THREAD_BYTES = 256 * 1024  # Below this, moving to a thread costs more than hashing.
_QUERY_IMAGES = 4  # A call with more images counts as bulk work.
_BULK_SHARE = 7 / 8  # Bulk work may fill this much of the queue; the rest is kept for queries.
_DEADLINE_SHARE = 0.7  # A call may be expected to take this much of its time, since estimates err.

_CACHE = metrics.StageTimer("cache")
_HITS, _MISSES = metrics.cache_lookups.labels("hit"), metrics.cache_lookups.labels("miss")


@dataclass
class _InFlight:
    """A photo that is being embedded, and how many calls want it."""

    future: asyncio.Future[Embedding]
    size: int
    callers: int = 0


class EmbeddingEngine:
    def __init__(
        self,
        manifest: Manifest,
        workers: Workers,
        cache: Cache,
        queue_images: int,
        queue_bytes: int,
    ) -> None:
        self.manifest = manifest
        self._workers = workers
        self._cache = cache
        self._queue_images = queue_images
        self._queue_bytes = queue_bytes
        self._in_flight: dict[str, _InFlight] = {}
        self._in_flight_bytes = 0

    async def embed(self, photos: Sequence[EncodedImage]) -> list[Embedding | LookalikeError]:
        """Each photo's vector, or what is wrong with that photo."""
        if not photos:
            return []
        if sum(len(photo.data) for photo in photos) < _HASH_IN_THREAD_BYTES:
            keys = self._keys(photos)
        else:
            keys = await asyncio.to_thread(self._keys, photos)
        with _CACHE():
            found = await self._cache.get(keys)
        results: dict[str, Embedding | LookalikeError] = {}
        missing = {}
        for key, photo, cached in zip(keys, photos, found, strict=True):
            if embedding := self._from_entry(cached, photo):
                results[key] = embedding
            else:
                missing[key] = photo
        hits = sum(key in results for key in keys)
        _HITS.inc(hits)
        _MISSES.inc(len(keys) - hits)
        if missing:
            results |= await self._compute(missing)
        return [results[key] for key in keys]

    def _keys(self, photos: Sequence[EncodedImage]) -> list[str]:
        return [
            f"lookalike:{self.manifest.id}:{hashlib.sha256(photo.data).hexdigest()}"
            + (":{},{},{},{}".format(*astuple(photo.crop)) if photo.crop else "")
            + (":inspected" if photo.inspect else "")
            for photo in photos
        ]

    def _from_entry(self, cached: bytes | None, photo: EncodedImage) -> Embedding | None:
        """An entry is a vector, and then the name of the image's kind if it was inspected."""
        if not isinstance(cached, bytes) or len(cached) < (size := 4 * self.manifest.dimensions):
            return None
        vector, kind = from_bytes(cached[:size]), cached[size:].decode(errors="replace")
        if not np.isfinite(vector).all() or (kind not in PictureKind if photo.inspect else kind):
            return None
        return Embedding(vector, PictureKind(kind) if kind else None)

    async def _compute(
        self, photos: dict[str, EncodedImage]
    ) -> dict[str, Embedding | LookalikeError]:
        self._submit({key: photo for key, photo in photos.items() if key not in self._in_flight})
        flights = {key: self._in_flight[key] for key in photos}
        for flight in flights.values():
            flight.callers += 1
        try:
            # Unlike `gather`, `wait` leaves the futures to other callers if this one is cancelled.
            await asyncio.wait([flight.future for flight in flights.values()])
            results = {key: _outcome(flight.future) for key, flight in flights.items()}
            await self._cache.put(
                {key: _to_entry(v) for key, v in results.items() if isinstance(v, Embedding)}
            )
            return results
        finally:
            for key, flight in flights.items():
                flight.callers -= 1
                if not flight.callers:
                    flight.future.cancel()
                    self._in_flight_bytes -= self._in_flight.pop(key).size
                    metrics.queue_images.dec()

    def _submit(self, photos: dict[str, EncodedImage]) -> None:
        size = sum(len(photo.data) for photo in photos.values())
        # An idle engine takes any batch; otherwise one larger than the queue would always fail.
        if photos and self._in_flight:
            self._require_capacity(len(photos), size)
        futures = self._workers.submit(list(photos.values()))
        for (key, photo), future in zip(photos.items(), futures, strict=True):
            self._in_flight[key] = _InFlight(asyncio.wrap_future(future), len(photo.data))
        self._in_flight_bytes += size
        metrics.queue_images.inc(len(photos))

    def _require_capacity(self, count: int, size: int) -> None:
        share = 1 if count <= _QUERY_IMAGES else _BULK_SHARE
        if (
            len(self._in_flight) + count > share * self._queue_images
            or self._in_flight_bytes + size > share * self._queue_bytes
        ):
            raise OverloadedError("too many images are waiting to be embedded; try again shortly")
        # Work that ends after its caller has left would only make the next caller late too.
        wait = self._workers.expected_wait(count)
        if wait > _DEADLINE_SHARE * deadline.seconds_left():
            raise OverloadedError(
                f"the images would take about {wait:.2g} s behind those that are waiting, which is "
                "too near the call's deadline; try again shortly, or allow more time"
            )


def _to_entry(embedding: Embedding) -> bytes:
    return to_bytes(embedding.vector) + (embedding.kind or "").encode()


def _outcome(future: asyncio.Future[Embedding]) -> Embedding | LookalikeError:
    if isinstance(error := future.exception(), ImageError):
        # A fresh one, since the traceback of the first would keep the decoder's memory alive.
        return ImageError(str(error))
    if not np.isfinite((embedding := future.result()).vector).all():
        return ImageError("the model gives no finite vector for this image")
    return embedding
