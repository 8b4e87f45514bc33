"""An LRU cache of whole answers, since product pages ask the same questions all day."""

from collections.abc import Hashable

from cachetools import LRUCache

from lookalike.telemetry import metrics

_OVERHEAD = 300  # bytes that Python needs for an entry, beside its content
_HITS, _MISSES = (metrics.answer_lookups.labels(result) for result in ("hit", "miss"))


class AnswerCache:
    """Encoded responses by encoded request, all of one version of the index. It is not locked."""

    def __init__(self, max_bytes: int) -> None:
        self._answers: LRUCache[bytes, tuple[bytes, int]] = LRUCache(max_bytes, lambda e: e[1])
        self._version: Hashable = None

    def get(self, request: bytes, version: Hashable) -> bytes | None:
        if version != self._version:
            self._answers.clear()
            self._version = version
        entry = self._answers.get(request)
        (_HITS if entry else _MISSES).inc()
        return entry[0] if entry else None

    def put(self, request: bytes, version: Hashable, response: bytes) -> None:
        """`version` is the one that `get` was given before the answer was worked out."""
        size = _OVERHEAD + len(request) + len(response)
        if version == self._version and 100 * size <= self._answers.maxsize:
            self._answers[request] = response, size
