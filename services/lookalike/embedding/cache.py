"""Vector caches. A cache that fails only misses."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Protocol

import structlog
from cachetools import TTLCache
from redis import RedisError
from redis.asyncio import Redis

from lookalike import metrics
from lookalike.errors import InvalidInputError

log = structlog.get_logger()

_ENTRY_OVERHEAD = 400  # bytes for the key and the cache's own records


class Cache(Protocol):
    async def get(self, keys: Sequence[str]) -> list[bytes | None]: ...

    async def put(self, entries: Mapping[str, bytes]) -> None: ...


class MemoryCache:
    def __init__(self, max_bytes: int, seconds: int) -> None:
        self._entries: TTLCache[str, bytes] = TTLCache(
            max_bytes, seconds, getsizeof=lambda value: len(value) + _ENTRY_OVERHEAD
        )

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        return [self._entries.get(key) for key in keys]

    async def put(self, entries: Mapping[str, bytes]) -> None:
        for key, value in entries.items():
            if self._entries.getsizeof(value) <= self._entries.maxsize:
                self._entries[key] = value


class RedisCache:
    """After a failure it leaves Redis alone for `rest` seconds, so that few calls wait on it."""

    def __init__(self, url: str, seconds: int, timeout: float, rest: float = 5.0) -> None:
        try:
            self._redis = Redis.from_url(url)
        except ValueError:
            raise InvalidInputError("--redis takes a URL such as redis://HOST:6379/0") from None
        self._seconds = seconds
        self._timeout = timeout
        self._rest = rest
        self._resting_until = 0.0

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        return await self._attempt(lambda: self._redis.mget(keys)) or [None] * len(keys)

    async def put(self, entries: Mapping[str, bytes]) -> None:
        pipeline = self._redis.pipeline(transaction=False)
        for key, value in entries.items():
            pipeline.set(key, value, ex=self._seconds)
        await self._attempt(pipeline.execute)

    async def close(self) -> None:
        await self._redis.aclose()

    async def _attempt(self, command: Callable[[], Awaitable[Any]]) -> Any:
        if time.monotonic() < self._resting_until:
            return None
        try:
            async with asyncio.timeout(self._timeout):
                return await command()
        except (RedisError, OSError) as error:  # a timeout is an OSError
            self._resting_until = time.monotonic() + self._rest
            metrics.cache_failures.inc()
            log.warning("going on without Redis", cause=type(error).__name__, seconds=self._rest)
            return None
