"""Keeping an index in step with the store, compact, and with a complete graph."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

import structlog

from lookalike.catalog.store import Store
from lookalike.errors import UnavailableError
from lookalike.search.index import Index

log = structlog.get_logger()

_BATCH = 256  # changes applied while queries wait
_SLICE_SECONDS = 0.02  # of background work, between looks at whether a writer is waiting
_TOLERATED_DEAD_ROWS = 1000  # or half the live ones, if that is more


class Replica:
    """One thread makes every change to the index: the store's writes first, then upkeep."""

    def __init__(self, store: Store, new_index: Callable[[], Index], poll_seconds: float) -> None:
        self._store = store
        self._new_index = new_index
        self._poll_seconds = poll_seconds
        self.index = new_index()
        self._successor: Index | None = None  # a compact index, while it is being built
        self._waiting: list[tuple[int, Future[None]]] = []
        self._waiting_lock = threading.Lock()
        self._wake = threading.Event()
        self._stopping = False
        self._store_answers = True
        self._thread = threading.Thread(target=self._run, name="replica", daemon=True)

    def start(self) -> None:
        """Load the catalog, then follow it. Until the graph is built, queries scan."""
        self.catch_up()
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()
        self._thread.join()

    def is_running(self) -> bool:
        return self._thread.is_alive()

    def reaches_store(self) -> bool:
        return self.is_running() and self._store_answers

    async def reached(self, change: int) -> None:
        """Return once searches see this change."""
        future: Future[None] = Future()
        with self._waiting_lock:
            if self.index.change >= change:
                return
            if not self.is_running():
                raise UnavailableError("the write is stored, but this replica no longer follows")
            self._waiting.append((change, future))
        self._wake.set()
        await asyncio.wrap_future(future)

    def catch_up(self) -> None:
        while self._advance(self.index) and not self._stopping:
            self._release_waiters()
        self._release_waiters()

    def tidy(self) -> bool:
        """Do a moment's compaction or graph building. Returns whether there may be more."""
        index = self.index
        if self._successor is None and index.dead_rows > max(_TOLERATED_DEAD_ROWS, len(index) / 2):
            self._successor = self._new_index()
        if self._successor is None:
            _link(index)
            return index.points.backlog > 0
        # Queries keep the old index until the new one is as fresh and as fast.
        if self._advance(self._successor):
            return True
        _link(self._successor)
        if not self._successor.points.backlog:
            self.index, self._successor = self._successor, None
            log.info("compacted the index", products=len(self.index), freed=index.dead_rows)
        return True

    def _advance(self, index: Index) -> bool:
        """Apply one batch of changes. Returns whether more may be waiting."""
        if changes := self._store.changes(index.change, _BATCH):
            index.apply(changes, self._store.attribute_kinds())
        return len(changes) == _BATCH

    def _release_waiters(self) -> None:
        with self._waiting_lock:
            waiting, self._waiting = self._waiting, []
            for change, future in waiting:
                if change > self.index.change and not future.cancelled():
                    self._waiting.append((change, future))
                elif future.set_running_or_notify_cancel():
                    future.set_result(None)

    def _run(self) -> None:
        while not self._stopping:
            self._wake.clear()
            try:
                self.catch_up()
                busy, self._store_answers = self.tidy(), True
            except UnavailableError:  # already logged; searches go on from memory
                busy = self._store_answers = False
            except Exception:
                log.exception("the index no longer follows the store; restart this replica")
                return
            if not (busy or self._stopping):
                self._wake.wait(self._poll_seconds)


def _link(index: Index) -> None:
    until = time.monotonic() + _SLICE_SECONDS
    while index.points.backlog and time.monotonic() < until:
        index.points.link()
