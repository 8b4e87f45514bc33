"""Copies of the catalog's images, in files named by their content."""

import uuid
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import structlog

from lookalike.disk import sync
from lookalike.errors import NotFoundError, UnavailableError

log = structlog.get_logger()

_WRITERS = 16  # syncs that overlap share one journal commit, which makes each ten times cheaper


class ImageCopies:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writers = ThreadPoolExecutor(_WRITERS, "copies")
        folder.mkdir(exist_ok=True)
        sync(folder.parent)

    def put(self, images: Mapping[str, bytes]) -> None:
        """Keep images by hash. When this returns they are whole and durable."""
        if not images:
            return
        try:
            folders = set(self._writers.map(self._write, images, images.values()))
            list(self._writers.map(sync, [*folders, self._folder]))
        except OSError as error:
            log.warning("cannot keep an image", cause=str(error))
            raise UnavailableError(f"the server cannot keep images: {error.strerror}") from error

    def get(self, image_hash: str) -> bytes:
        try:
            return self._path(image_hash).read_bytes()
        except FileNotFoundError:
            raise NotFoundError(f"the catalog has a vector but no bytes for {image_hash}") from None

    def remove(self, image_hash: str) -> None:
        self._path(image_hash).unlink(missing_ok=True)

    def close(self) -> None:
        self._writers.shutdown()

    def _path(self, image_hash: str) -> Path:
        return self._folder / image_hash[:2] / image_hash

    def _write(self, image_hash: str, data: bytes) -> Path:
        path = self._path(image_hash)
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            try:
                draft.write_bytes(data)
                sync(draft)
                draft.replace(path)
            except OSError:
                draft.unlink(missing_ok=True)
                raise
        return path.parent
