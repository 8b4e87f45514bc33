"""What a collection needs of the embedding and clustering services, wherever they run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from lookalike.errors import LookalikeError
from lookalike.images import EncodedImage
from lookalike.model.engine_cache import EngineCache
from lookalike.records.vectors import Embedding, Floats

Embeddings = list[Embedding | LookalikeError]  # for each image, or what is wrong with that image


class Peer(Protocol):
    """The embedding service answers `embed`, and the clustering service answers `assign`."""

    async def embed(self, images: Sequence[EncodedImage], model_id: str) -> Embeddings: ...

    async def assign(self, vectors: Sequence[Floats], model_id: str) -> list[int]: ...


@dataclass
class LocalPeer:
    """A service in this process. `transport.remote_peers` has the one that is called over gRPC."""

    engines: EngineCache[Any]

    async def embed(self, images: Sequence[EncodedImage], model_id: str) -> Embeddings:
        async with self.engines.use(model_id) as engine:
            return await engine.embed(images)

    async def assign(self, vectors: Sequence[Floats], model_id: str) -> list[int]:
        async with self.engines.use(model_id) as engine:
            return await engine.assign(vectors)
