"""Grouping a file's rows by key on disk, so that memory does not grow with the file."""

import pickle
import sqlite3
from collections.abc import Iterator
from typing import Self

from lookalike.errors import CatalogError


class Spool[T]:
    """Items in the order they were added, in a nameless temporary database."""

    def __init__(self) -> None:
        # A generator that holds a spool may be resumed by any thread, though by one at a time.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(
            """
            PRAGMA journal_mode = OFF;
            PRAGMA cache_size = -32000;
            CREATE TABLE spool (key TEXT, place TEXT, item BLOB);
            CREATE INDEX by_key ON spool (key);
            """
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._database.close()
        if isinstance(error, sqlite3.OperationalError):
            raise CatalogError(f"no room to sort its rows ({error}); set TMPDIR") from error

    def add(self, key: str, place: str, item: T) -> None:
        self._database.execute(
            "INSERT INTO spool VALUES (?, ?, ?)", (key, place, pickle.dumps(item))
        )

    def __iter__(self) -> Iterator[T]:
        rows = self._database.execute("SELECT item FROM spool ORDER BY rowid")
        return (pickle.loads(item) for (item,) in rows)

    def __contains__(self, key: str) -> bool:
        query = "SELECT 1 FROM spool WHERE key = ? LIMIT 1"
        return self._database.execute(query, (key,)).fetchone() is not None

    def first(self, key: str) -> T | None:
        return next(iter(self.items(key, 1)), None)

    def groups(self, limit: int) -> Iterator[tuple[str, list[T]]]:
        """Each key with up to `limit` of its items."""
        return ((key, self.items(key, limit)) for key in self.distinct_keys())

    def entries(self) -> Iterator[tuple[str, str]]:
        """Each item's key and place."""
        return self._database.execute("SELECT key, place FROM spool ORDER BY rowid")

    def distinct_keys(self) -> Iterator[str]:
        query = "SELECT key FROM spool GROUP BY key ORDER BY min(rowid)"
        return (key for (key,) in self._database.execute(query))

    def count_keys(self) -> int:
        return self._database.execute("SELECT count(DISTINCT key) FROM spool").fetchone()[0]

    def items(self, key: str, limit: int = -1) -> list[T]:
        query = "SELECT item FROM spool WHERE key = ? ORDER BY rowid LIMIT ?"
        return [pickle.loads(item) for (item,) in self._database.execute(query, (key, limit))]
