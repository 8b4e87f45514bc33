"""Dynamic batching: threads that decode photos and run the model on them in batches."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future

import numpy as np
from numpy.typing import NDArray

from lookalike.concurrency.background import start_thread
from lookalike.embedding.fair_queue import FairQueue
from lookalike.images import EncodedImage, prepare
from lookalike.inspection import inspect_image
from lookalike.limits import DEFAULT_LIMITS, ImageLimits
from lookalike.model.runtime import Embedder
from lookalike.records.junk import PictureKind
from lookalike.records.vectors import Embedding, Floats
from lookalike.telemetry import metrics

Pixels = NDArray[np.uint8]
Decoded = tuple[Pixels, PictureKind | None]

_LONGEST_RUN = 0.1  # CPU seconds. Larger batches gain nothing, and hold queries up.
_WINDOW = 128  # photos, roughly, that a moving average covers
_DECODE, _MODEL = metrics.StageTimer("decode"), metrics.StageTimer("model")


class _MovingAverage:
    """The recent cost of one photo, in seconds."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._photos = 0

    def record(self, seconds: float, photos: int = 1) -> None:
        self._photos = min(self._photos + photos, max(_WINDOW, photos))
        self.seconds += (seconds - photos * self.seconds) / self._photos


class Workers:
    """Every thread does whichever is due, decoding or the model, so no core waits for the other.

    A batch runs once it is full or nothing is left to decode; no timer holds a lone photo back.
    At most `runs` batches run at once. Meanwhile the other threads decode, up to two batches ahead.
    """

    def __init__(
        self,
        prepare: Callable[[EncodedImage], Pixels],
        run_model: Callable[[Pixels], Floats],
        threads: int,
        batch_size: int,
        runs: int | None = None,
        limits: ImageLimits = DEFAULT_LIMITS,
    ) -> None:
        self._limits = limits
        self._prepare = prepare
        self._run_model = run_model
        self._batch_size = batch_size
        self._most_runs, self._runs = runs or threads, 0
        self._waiting: FairQueue[tuple[EncodedImage, Future[Embedding]]] = FairQueue()
        self._decoded: list[tuple[Decoded, Future[Embedding]]] = []
        self._begun = 0  # photos that have left the queue, and have no result yet
        self._decoding, self._running, self._running_on_core = (
            _MovingAverage(),
            _MovingAverage(),
            _MovingAverage(),
        )
        self._changed = threading.Condition()
        self._closed = False
        self._threads = [start_thread("embed", self._work) for _ in range(threads)]

    def submit(self, photos: Sequence[EncodedImage]) -> list[Future[Embedding]]:
        """Queue one caller's photos. A future that is cancelled before its turn is skipped."""
        futures: list[Future[Embedding]] = [Future() for _ in photos]
        with self._changed:
            self._waiting.add(list(zip(photos, futures, strict=True)))
            self._changed.notify(len(photos))
        return futures

    def expected_wait(self, count: int) -> float:
        """Seconds until `count` photos would be done; 0 if no call like theirs is waiting.

        Since the first of a queue is never refused, an estimate that is too high gets corrected.
        """
        with self._changed:
            if not self._waiting.ahead_of(count):
                return 0.0
            each = max(
                (self._decoding.seconds + self._running.seconds) / len(self._threads),
                self._running.seconds / self._most_runs,
            )
            return each * (self._begun + self._waiting.turns_for(count))

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        while self._step():
            pass

    def _step(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._batch_due() or self._may_decode())
            if self._closed:
                return False
            if batch := self._decoded[: self._batch_due()]:
                del self._decoded[: len(batch)]
                self._runs += 1
                self._changed.notify(len(batch))  # There is room to decode again.
            else:
                photo, future = self._waiting.take()
                if not future.set_running_or_notify_cancel():
                    return True
                self._begun += 1
        if batch:
            self._embed(batch)
        else:
            self._decode(photo, future)
        return True

    def _batch_due(self) -> int:
        """How many of the decoded photos should go through the model now."""
        full = self._batch_size
        if self._running_on_core.seconds * full > _LONGEST_RUN:
            full = max(1, int(_LONGEST_RUN / self._running_on_core.seconds))
        if self._runs == self._most_runs or (self._waiting and len(self._decoded) < full):
            return 0
        return min(full, len(self._decoded))

    def _may_decode(self) -> bool:
        return bool(self._waiting) and len(self._decoded) < 2 * self._batch_size

    def _decode(self, photo: EncodedImage, future: Future[Embedding]) -> None:
        started = time.perf_counter()
        try:
            with _DECODE():
                pixels = self._prepare(photo)
                kind = inspect_image(photo.data, self._limits, pixels) if photo.inspect else None
        except Exception as error:
            with self._changed:
                self._begun -= 1
            future.set_exception(error)
        else:
            with self._changed:
                self._decoded.append(((pixels, kind), future))
                self._decoding.record(time.perf_counter() - started)

    def _embed(self, batch: list[tuple[Decoded, Future[Embedding]]]) -> None:
        started, started_on_core = time.perf_counter(), time.thread_time()
        metrics.batch_images.observe(len(batch))
        try:
            with _MODEL():
                vectors = self._run_model(np.stack([pixels for (pixels, _), _ in batch]))
        except Exception as error:
            for _, future in batch:
                future.set_exception(error)
        else:
            for vector, ((_, kind), future) in zip(vectors, batch, strict=True):
                future.set_result(Embedding(vector, kind))
        with self._changed:
            self._runs -= 1
            self._begun -= len(batch)
            self._running.record(time.perf_counter() - started, len(batch))
            self._running_on_core.record(time.thread_time() - started_on_core, len(batch))


def start_workers(embedder: Embedder, cores: int, limits: ImageLimits = DEFAULT_LIMITS) -> Workers:
    """The embedder should have one thread: a batch on each core beats one shared between them."""
    size = embedder.preprocessing
    embedder(np.zeros((1, size.height, size.width, 3), np.uint8))  # This warms it up.

    def decode(photo: EncodedImage) -> Pixels:
        return prepare(photo.data, size, crop=photo.crop, limits=limits)

    if embedder.device == "cuda":  # It gets one more thread, since one idles on the GPU.
        return Workers(decode, embedder, cores + 1, embedder.batch_size, runs=1, limits=limits)
    return Workers(decode, embedder, cores, embedder.batch_size, limits=limits)
