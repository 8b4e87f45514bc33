"""Copies of the catalog's images, in files named by their content."""

import io
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import structlog

from lookalike.errors import NotFoundError, UnavailableError
from lookalike.storage import Storage

log = structlog.get_logger()

_WRITERS = 16  # syncs that overlap share one journal commit, which makes each ten times cheaper


class ImageCopies:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._writers = ThreadPoolExecutor(_WRITERS, "copies")

    def put(self, images: Mapping[str, bytes]) -> None:
        """Keep images by hash. When this returns they are whole and durable."""
        if not images:
            return
        with _explained():
            list(self._writers.map(self._write, images, images.values()))
            folders = {"", *(image_hash[:2] for image_hash in images)}
            list(self._writers.map(self._storage.settle, folders))

    def get(self, image_hash: str) -> bytes:
        with _explained():
            try:
                with self._storage.open(_name(image_hash)) as file:
                    return file.read()
            except FileNotFoundError:
                raise NotFoundError(
                    f"the catalog has a vector but no bytes for {image_hash}"
                ) from None

    def remove(self, image_hash: str) -> None:
        with _explained():
            self._storage.remove(_name(image_hash))

    def close(self) -> None:
        self._writers.shutdown()

    def _write(self, image_hash: str, data: bytes) -> None:
        if not self._storage.exists(_name(image_hash)):
            self._storage.put(_name(image_hash), io.BytesIO(data))


def _name(image_hash: str) -> str:
    return f"{image_hash[:2]}/{image_hash}"


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        log.warning("the image store failed", cause=str(error))
        cause = error.strerror or "the server's log has the cause"
        raise UnavailableError(f"the server cannot keep images: {cause}") from error
