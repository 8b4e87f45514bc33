"""A catalog's photos and their vectors, without a server."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from lookalike.cores import usable_cores
from lookalike.errors import CatalogError, ImageError
from lookalike.feeds import FeedOptions, Photo, Skipped, fetch_photos, read_photos
from lookalike.images import prepare
from lookalike.model.folder import Model
from lookalike.model.manifest import CLUSTERING
from lookalike.model.runtime import Device, Embedder, Graph
from lookalike.progress import progress

T = TypeVar("T")
_BATCH = 16


@dataclass(frozen=True)
class Catalog:
    """A folder, table or feed, how to read it, and what had to be skipped."""

    path: Path
    encoding: str = "utf-8"
    allow_private: bool = False
    skipped: Skipped = field(default_factory=Skipped)

    def photos(self) -> Iterator[Photo]:
        return read_photos(self.path, self.skipped, FeedOptions(self.encoding))

    def decoded(
        self, photos: Iterable[Photo], decode: Callable[[bytes], T]
    ) -> Iterator[list[tuple[Photo, T]]]:
        """The photos in order and in batches, decoded on every core. Bad ones are skipped."""
        files = fetch_photos(photos, self.skipped, allow_private=self.allow_private)
        with ThreadPoolExecutor(usable_cores()) as pool:
            while jobs := [(p, pool.submit(decode, data)) for p, data in islice(files, _BATCH)]:
                batch = []
                for photo, job in jobs:
                    try:
                        batch.append((photo, job.result()))
                    except ImageError as error:
                        self.skipped.add_photo(photo, str(error))
                if batch:
                    yield batch


@dataclass(frozen=True)
class Embedded:
    """A row for each photo that could be read."""

    photos: list[Photo]
    vectors: NDArray[np.float32]
    clusters: NDArray[np.int64]


class OfflineModel:
    """A model's graphs, loaded to work through a catalog with every core."""

    def __init__(self, model: Model, device: Device = "cpu") -> None:
        self.model = model
        self.embedder = Embedder(model, device, usable_cores())
        self._assign = Graph(model.path / CLUSTERING, device, usable_cores())

    def prepare(self, data: bytes) -> NDArray[np.uint8]:
        return prepare(data, self.model.manifest.preprocessing)

    def embed(self, catalog: Catalog, photos: list[Photo]) -> Embedded:
        read: list[Photo] = []
        vectors = np.empty((len(photos), self.model.manifest.dimensions), np.float32)
        clusters = np.empty(len(photos), np.int64)
        with progress("Embedding", len(photos)) as advance:
            for batch in catalog.decoded(photos, self.prepare):
                rows = slice(len(read), len(read) + len(batch))
                vectors[rows] = self.embedder(np.stack([pixels for _, pixels in batch]))
                clusters[rows] = self._assign(vectors[rows]).argmax(1)
                read += [photo for photo, _ in batch]
                advance(len(batch))
        if not read:
            raise CatalogError(f"{catalog.path} has no photo that can be read")
        return Embedded(read, vectors[: len(read)], clusters[: len(read)])
