"""A catalog's vectors and clusters."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import batched

import numpy as np
from numpy.typing import NDArray

from lookalike.concurrency.cores import usable_cores
from lookalike.embedding.workers import start_workers
from lookalike.errors import CatalogError
from lookalike.feeds import Photo
from lookalike.images import EncodedImage, prepare
from lookalike.model.folder import Model
from lookalike.model.runtime import Embedder, load_clustering
from lookalike.model.sessions import Device, Run
from lookalike.terminal.progress import progress
from lookalike.tools.offline.catalog import Catalog

_PART = 64  # photos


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
        self._device = device
        self._assign = load_clustering(model, device)

    @cached_property
    def embedder(self) -> Run:
        """For pixels that are at hand; each batch is shared between the cores."""
        return Embedder(self.model, self._device, usable_cores())

    def prepare(self, data: bytes) -> NDArray[np.uint8]:
        return prepare(data, self.model.manifest.preprocessing)

    def embed(self, catalog: Catalog, photos: list[Photo]) -> Embedded:
        parts = list(self.stream(catalog, photos, len(photos)))
        return Embedded(
            [photo for part in parts for photo in part.photos],
            np.concatenate([part.vectors for part in parts]),
            np.concatenate([part.clusters for part in parts]),
        )

    def stream(self, catalog: Catalog, photos: Iterable[Photo], total: int) -> Iterator[Embedded]:
        """Part after part, in order, through the same workers as a server's."""
        embedder, is_empty = Embedder(self.model, self._device), True
        with (
            closing(start_workers(embedder, usable_cores())) as workers,
            progress("Embedding", total) as advance,
        ):
            ahead = 4 * embedder.batch_size * usable_cores()
            done = catalog.through(photos, lambda d: workers.submit([EncodedImage(d)])[0], ahead)
            for part in batched(done, _PART, strict=False):
                vectors = np.stack([embedding.vector for _, embedding in part])
                yield Embedded([p for p, _ in part], vectors, self._assign(vectors).argmax(1))
                advance(len(part))
                is_empty = False
        if is_empty:
            raise CatalogError(f"{catalog.path} has no photo that can be read")
