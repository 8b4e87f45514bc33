"""What a run has downloaded, kept on disk so that each URL is fetched once."""

import sqlite3
import threading
import weakref
from contextlib import suppress
from itertools import count

from lookalike.errors import DownloadError

MAX_CACHE_BYTES = 2**30


class DownloadCache:
    """The least recently used downloads give way. It is safe for many threads.

    Its database has no name, so it disappears however the process ends.
    """

    def __init__(self, max_bytes: int = MAX_CACHE_BYTES) -> None:
        self._room = max_bytes
        self._clock = count()
        self._lock = threading.Lock()
        self._database = sqlite3.connect("", check_same_thread=False, isolation_level=None)
        weakref.finalize(self, self._database.close)
        self._database.executescript(
            """
            PRAGMA journal_mode = OFF;
            CREATE TABLE outcomes (url TEXT PRIMARY KEY, outcome);
            CREATE TABLE uses (url TEXT PRIMARY KEY, used INTEGER UNIQUE, size INTEGER);
            """
        )

    def get(self, url: str) -> bytes | None:
        """None if the URL is not known. If its download failed, that error is raised again."""
        row = None
        with self._lock, suppress(sqlite3.DatabaseError):
            run = self._database.execute
            if row := run("SELECT outcome FROM outcomes WHERE url = ?", (url,)).fetchone():
                run("UPDATE uses SET used = ? WHERE url = ?", (next(self._clock), url))
        if row and isinstance(row[0], str):
            raise DownloadError(row[0])
        return row[0] if row else None

    def put(self, url: str, outcome: bytes | str) -> None:
        """Keep a file's bytes, or why there are none. On a full disk, nothing is kept."""
        size = len(url) + len(outcome)
        with self._lock, suppress(sqlite3.DatabaseError):
            run = self._database.execute
            run("INSERT INTO uses VALUES (?, ?, ?)", (url, next(self._clock), size))
            self._room -= size
            run("INSERT INTO outcomes VALUES (?, ?)", (url, outcome))
            while self._room < 0:
                oldest, size = run("SELECT url, size FROM uses ORDER BY used LIMIT 1").fetchone()
                run("DELETE FROM uses WHERE url = ?", (oldest,))
                run("DELETE FROM outcomes WHERE url = ?", (oldest,))
                self._room += size
