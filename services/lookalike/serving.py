"""Assembling a process: one service or all three, from the same cores."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import structlog

from lookalike import traces
from lookalike.client import AsyncClient, Credentials
from lookalike.errors import InvalidInputError, LookalikeError
from lookalike.model.engines import Engines
from lookalike.model.folder import Model, open_model
from lookalike.model.library import Library
from lookalike.peers import Assigns, Embeds, Photo
from lookalike.rpc.remote import RemotePeer
from lookalike.rpc.server import LIVENESS, Server
from lookalike.settings import Role, Settings
from lookalike.storage import open_storage
from lookalike.v1 import catalog_pb2_grpc, clustering_pb2_grpc, embedding_pb2_grpc, search_pb2_grpc
from lookalike.vectors import Floats

log = structlog.get_logger()


@asynccontextmanager
async def running(settings: Settings, role: Role | None = None) -> AsyncIterator[str]:
    """Serve while the block runs, then drain. Yields HOST:PORT once calls can be answered."""
    if role == "search" and not (settings.embedding_target and settings.clustering_target):
        raise InvalidInputError("the search role needs --embedding-target and --clustering-target")
    server = Server(settings)
    async with server.probes(), AsyncExitStack() as stack:
        model = await asyncio.to_thread(open_model, settings.model_path)
        storage = open_storage(settings.models or settings.home / "models")
        library = Library(storage, settings.scratch_path / "models", [model])
        process = _Process(settings, server, stack, library, model.id)
        if role == "embedding":
            await process.add_embedding()
        elif role == "clustering":
            await process.add_clustering()
        else:
            await process.add_search(model)
        target = await server.start()
        stack.push_async_callback(server.drain)
        log.info("serving", target=target, role=role or "all", model=model.id)
        yield target


@dataclass
class _LocalPeer:
    """The embedding or the clustering service as search sees it in its own process."""

    engines: Engines[Any]

    async def embed(self, photos: Sequence[Photo], model_id: str) -> list[Floats | LookalikeError]:
        return await self.engines.run(model_id, lambda engine: engine.embed(photos))

    async def assign(self, vectors: Sequence[Floats], model_id: str) -> list[int]:
        return await self.engines.run(model_id, lambda engine: engine.assign(vectors))


@dataclass
class _Process:
    """Each role imports only its own libraries, which keeps its replicas small and quick."""

    settings: Settings
    server: Server
    stack: AsyncExitStack
    library: Library
    model_id: str

    async def add_embedding(self) -> Embeds:
        from lookalike.embedding.assembly import start_embedding
        from lookalike.embedding.servicer import EmbeddingServicer

        engines = await self._engines(lambda m, stack: start_embedding(m, self.settings, stack))
        servicer = EmbeddingServicer(engines, self.settings)
        self._offer(embedding_pb2_grpc, "EmbeddingService", servicer)
        return _LocalPeer(engines)

    async def add_clustering(self) -> Assigns:
        from lookalike.clustering.engine import ClusteringEngine
        from lookalike.clustering.servicer import ClusteringServicer

        engines = await self._engines(lambda m, _: ClusteringEngine(m, self.settings.device))
        servicer = ClusteringServicer(engines, self.settings)
        self._offer(clustering_pb2_grpc, "ClusteringService", servicer)
        return _LocalPeer(engines)

    async def add_search(self, model: Model) -> None:
        from lookalike.catalog.servicer import CatalogServicer
        from lookalike.search.assembly import start_search
        from lookalike.search.servicer import SearchServicer

        settings = self.settings
        embedding = await self._remote("embedding") or await self.add_embedding()
        clustering = await self._remote("clustering") or await self.add_clustering()
        recommender, catalog, replica = start_search(
            model, settings, self.stack, embedding, clustering
        )
        # Searches outlive the store, from memory, so its loss does not take the replica out of use.
        self.server.report("", replica.is_running)
        self.server.report(LIVENESS, replica.is_running)
        search = SearchServicer(recommender, settings)
        self._offer(search_pb2_grpc, "SearchService", search, replica.is_running)
        catalog_servicer = CatalogServicer(catalog, model.manifest, settings)
        self._offer(catalog_pb2_grpc, "CatalogService", catalog_servicer, replica.reaches_store)

    def _offer(
        self, module: Any, name: str, servicer: object, is_ready: Callable[[], bool] = lambda: True
    ) -> None:
        getattr(module, f"add_{name}Servicer_to_server")(servicer, self.server.guard)
        self.server.report(f"lookalike.v1.{name}", is_ready)

    async def _engines(self, start: Callable[[Model, AsyncExitStack], Any]) -> Engines[Any]:
        engines = Engines(self.library, start, self.model_id)
        self.stack.push_async_callback(engines.close)
        await engines.make_default(self.model_id)
        self.stack.callback(asyncio.create_task(engines.tend(False)).cancel)
        return engines

    async def _remote(self, role: Role) -> RemotePeer | None:
        settings = self.settings
        if not (target := getattr(settings, f"{role}_target")):
            return None
        connect = partial(AsyncClient, timeout=settings.call_seconds, metadata=traces.headers)
        connections = settings.peer_connections if role == "embedding" else 1
        client = connect(target, credentials=own_credentials(settings), connections=connections)
        return RemotePeer(role, await self.stack.enter_async_context(client))


def own_credentials(settings: Settings) -> Credentials:
    """What a server shows when it calls another. It only ever needs to read."""
    key_file = settings.key_file or settings.read_keys or settings.write_keys
    if not settings.tls_ca:
        return Credentials(key_file=key_file)
    return Credentials(None, key_file, settings.tls_ca, settings.tls_cert, settings.tls_key)
