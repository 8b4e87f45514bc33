"""Threads that decode photos and run the model on them in batches."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future

import numpy as np
from numpy.typing import NDArray

from lookalike.peers import Photo
from lookalike.vectors import Floats

Pixels = NDArray[np.uint8]


class Workers:
    """Every thread does whichever is due, decoding or the model, so no core waits for the other.

    A batch runs once it is full or nothing is left to decode; no timer holds a lone photo back.
    Callers take turns, a photo each, so a shopper's query does not wait behind an import.
    """

    def __init__(
        self,
        prepare: Callable[[Photo], Pixels],
        run_model: Callable[[Pixels], Floats],
        threads: int,
        batch_size: int,
    ) -> None:
        self._prepare = prepare
        self._run_model = run_model
        self._batch_size = batch_size
        self._callers: deque[deque[tuple[Photo, Future[Floats]]]] = deque()
        self._decoded: list[tuple[Pixels, Future[Floats]]] = []
        self._changed = threading.Condition()
        self._closed = False
        self._threads = [
            threading.Thread(target=self._work, name="embed", daemon=True) for _ in range(threads)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, photos: Sequence[Photo]) -> list[Future[Floats]]:
        """Queue one caller's photos. A future that is cancelled before its turn is skipped."""
        futures: list[Future[Floats]] = [Future() for _ in photos]
        if photos:
            with self._changed:
                self._callers.append(deque(zip(photos, futures, strict=True)))
                self._changed.notify(len(photos))
        return futures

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
            self._changed.wait_for(lambda: self._callers or self._decoded or self._closed)
            if self._closed:
                return False
            batch = []
            if len(self._decoded) >= self._batch_size or not self._callers:
                batch = self._decoded[: self._batch_size]
                del self._decoded[: self._batch_size]
            else:
                photo, future = self._callers[0].popleft()
                if self._callers[0]:
                    self._callers.rotate(-1)
                else:
                    self._callers.popleft()
        if batch:
            self._embed(batch)
        elif future.set_running_or_notify_cancel():
            self._decode(photo, future)
        return True

    def _decode(self, photo: Photo, future: Future[Floats]) -> None:
        try:
            pixels = self._prepare(photo)
        except Exception as error:
            future.set_exception(error)
        else:
            with self._changed:
                self._decoded.append((pixels, future))

    def _embed(self, batch: list[tuple[Pixels, Future[Floats]]]) -> None:
        try:
            vectors = self._run_model(np.stack([pixels for pixels, _ in batch]))
        except Exception as error:
            for _, future in batch:
                future.set_exception(error)
        else:
            for vector, (_, future) in zip(vectors, batch, strict=True):
                future.set_result(vector)
