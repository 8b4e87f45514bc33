"""Which key may make which call."""

import hmac
from collections.abc import Iterable
from pathlib import Path

from lookalike.client.keys import KeyFile
from lookalike.errors import PermissionDeniedError, UnauthenticatedError

# Any call that is not listed needs a write key, so a new one is closed until it is opened here.
READS = frozenset(
    {
        *("Recommend", "BatchRecommend", "SampleProducts", "GetInfo"),
        *("GetProduct", "BatchGetProducts", "ListProducts", "GetImage"),
        *("ListJunk", "GetJunkSummary"),
        *("Embed", "EmbedStream", "Assign", "ListClusters", "ListModels"),
    }
)


class Access:
    """With neither file, everyone may do everything."""

    def __init__(self, read_keys: Path | None, write_keys: Path | None) -> None:
        self._readers = KeyFile(read_keys) if read_keys else None
        self._writers = KeyFile(write_keys) if write_keys else None

    def require(self, method: str, metadata: Iterable[tuple[str, str | bytes]]) -> None:
        if not (self._readers or self._writers):
            return
        scheme, _, key = str(dict(metadata).get("authorization", "")).partition(" ")
        if scheme.lower() != "bearer" or not key.isascii():
            key = ""
        may_write, may_read = _holds(self._writers, key), _holds(self._readers, key)
        if not (may_write or may_read):
            raise UnauthenticatedError(
                ("the key is not known here" if key else "this server needs a key")
                + "; set LOOKALIKE_KEY, or send the metadata `authorization: Bearer KEY`"
            )
        if not (may_write or method in READS):
            raise PermissionDeniedError(f"{method} needs a write key, and this one only reads")


def _holds(file: KeyFile | None, key: str) -> bool:
    """Every key is compared in full, so the time taken reveals nothing about any of them."""
    found = False
    for known in file.keys if file else ():
        found |= hmac.compare_digest(known, key)
    return found
