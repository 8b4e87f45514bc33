"""The index as a replica of the store, which follows its change numbers by polling."""

import asyncio
import threading
import time
from concurrent.futures import Future
from copy import deepcopy
from functools import partial

import structlog

from lookalike.catalog.store import CatalogStore
from lookalike.collection.index_builder import DivergedError, IndexBuilder
from lookalike.concurrency.background import start_thread
from lookalike.errors import UnavailableError
from lookalike.index.approximate import SearchParams
from lookalike.index.index import Index, IndexData
from lookalike.index.snapshots import Snapshots

log = structlog.get_logger()

_REST_FACTOR = 3  # After a rebuild it rests this many times as long, to leave an import the CPU.
# A successor that is built amid a burst of writes slows it, and is outdated at once. So compaction
# and snapshots wait for a quiet moment, though not for ever. Training does not wait.
_QUIET_SECONDS, _PATIENCE_SECONDS = 1, 60
_BURST = 200  # changes since the last look


class _StoppedError(Exception):
    pass


def _check_cancelled(stopping: threading.Event) -> None:
    if stopping.is_set():
        raise _StoppedError


class IndexReplica:
    """One thread makes every change to the index. Another builds its successors."""

    def __init__(
        self,
        store: CatalogStore,
        empty: IndexData,
        params: SearchParams,
        snapshots: Snapshots,
        poll_seconds: float,
    ) -> None:
        self._stopping = threading.Event()
        # A method would make a cycle, and a retired index would stay in memory.
        check_cancelled = partial(_check_cancelled, self._stopping)
        self._builder = IndexBuilder(store, empty, params, snapshots, check_cancelled)
        self._poll_seconds = poll_seconds
        self.index = Index(deepcopy(empty), params)
        self.is_ready = False  # whether the index has ever caught up, and is of this store
        self.is_trained = False  # whether it has ever had the graph that its size needs
        self.current_at = time.monotonic()  # when it last had every write
        self._successor: Index | None = None
        self._waiting: list[tuple[int, Future[bool]]] = []
        self._waiting_lock = threading.Lock()
        self._wake = threading.Event()
        self._store_answers = True
        self._has_failed = False
        self._threads: list[threading.Thread] = []

    async def start(self) -> None:
        """Returns once the index has every write. Until it is trained, queries scan it."""
        self._threads = [
            start_thread("index", self._follow),
            start_thread("rebuild", self._rebuild),
        ]
        await self.wait_for(0)

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()
        for thread in self._threads:
            thread.join()
        self._release_waiters()

    def is_running(self) -> bool:
        return not (self._has_failed or self._stopping.is_set())

    def reaches_store(self) -> bool:
        return self.is_running() and self._store_answers

    async def wait_for(self, change: int) -> bool:
        """Return True once searches see this change, or False if the replica is stopped first."""
        future: Future[bool] = Future()
        with self._waiting_lock:
            self._waiting.append((change, future))
        self._wake.set()
        self._release_waiters()
        return await asyncio.wrap_future(future)

    def catch_up(self) -> None:
        if not self.is_ready:
            self.index, self._successor = self._builder.first(), None
            self.current_at, self.is_ready = time.monotonic(), True
        if (successor := self._successor) is not None:
            while self._builder.advance(successor):
                pass
            self.index, self._successor, self.is_trained = successor, None, True
            log.info("rebuilt the index", products=len(successor))
        asked_at = time.monotonic()
        while self._builder.advance(self.index):
            self._release_waiters()
            asked_at = time.monotonic()
        self.current_at = asked_at
        self.is_trained |= not self.index.points.backlog
        self._release_waiters()

    def rebuild_if_due(self) -> None:
        """Build a successor if one is due. `catch_up` then swaps it in."""
        if self.is_ready and self._successor is None and self._builder.is_due(self.index):
            self._successor = self._builder.successor(self.index)
            self._wake.set()

    def _release_waiters(self) -> None:
        with self._waiting_lock:
            waiting, self._waiting = self._waiting, []
            for change, future in waiting:
                is_seen = self.is_ready and change <= self.index.data.change
                if self.is_running() and not (is_seen or future.cancelled()):
                    self._waiting.append((change, future))
                elif not future.set_running_or_notify_cancel():
                    pass
                elif is_seen or self._stopping.is_set():
                    future.set_result(is_seen)
                else:
                    failure = UnavailableError("this replica no longer follows the store")
                    future.set_exception(failure)

    def _follow(self) -> None:
        while not self._stopping.is_set():
            self._wake.clear()
            try:
                self.catch_up()
                self._store_answers = True
            except UnavailableError:  # It is logged, and searches go on from memory.
                self._store_answers = False
            except DivergedError:
                log.warning("the store has lost writes, as in a restore; loading it again")
                self.is_ready = False
                continue
            except _StoppedError:
                return
            except Exception:  # This fails `liveness` if the index is the active model's.
                self._has_failed = True
                self._release_waiters()
                log.exception("the index no longer follows the store")
                return
            self._wake.wait(self._poll_seconds)

    def _rebuild(self) -> None:
        rest, change, checked_at = self._poll_seconds, 0, time.monotonic()
        while not (self._stopping.wait(rest) or self._has_failed):
            started, earlier, change = time.monotonic(), change, self.index.data.change
            is_busy = change - earlier >= _BURST and not self.index.points.backlog
            if is_busy and started < checked_at + _PATIENCE_SECONDS:
                rest = max(self._poll_seconds, _QUIET_SECONDS)
                continue
            checked_at = started
            try:
                self.rebuild_if_due()
            except UnavailableError, DivergedError, _StoppedError:
                pass  # The other thread meets these too, and handles them.
            except Exception:
                log.exception("cannot rebuild the index")
                started -= 20  # This backs off for a minute.
            rest = max(self._poll_seconds, _REST_FACTOR * (time.monotonic() - started))
