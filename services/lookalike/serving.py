"""Assembling a process: one service or all three, from the same cores."""

import asyncio
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import structlog

from lookalike.client import AsyncClient
from lookalike.errors import InvalidInputError
from lookalike.logs import configure_logs
from lookalike.model.folder import Model, open_model
from lookalike.peers import Assigns, Embeds
from lookalike.rpc.remote import RemotePeer
from lookalike.rpc.server import Server
from lookalike.settings import Role, Settings
from lookalike.v1 import catalog_pb2_grpc, clustering_pb2_grpc, embedding_pb2_grpc, search_pb2_grpc

log = structlog.get_logger()


@asynccontextmanager
async def running(settings: Settings, role: Role | None = None) -> AsyncIterator[str]:
    """Serve while the block runs, then drain. Yields HOST:PORT once calls can be answered."""
    targets = settings.embedding_target, settings.clustering_target
    if role == "search" and not all(targets):
        raise InvalidInputError("the search role needs --embedding-target and --clustering-target")
    model = open_model(settings.model_path)
    server = Server(settings)
    async with AsyncExitStack() as stack:

        async def remote(name: Role, target: str) -> RemotePeer:
            client = AsyncClient(target, timeout=settings.call_seconds)
            return RemotePeer(name, await stack.enter_async_context(client), model.id)

        if role == "embedding":
            _add_embedding(server, model, settings, stack)
        elif role == "clustering":
            _add_clustering(server, model, settings)
        else:
            embedding = (
                await remote("embedding", targets[0])
                if targets[0]
                else _add_embedding(server, model, settings, stack)
            )
            clustering = (
                await remote("clustering", targets[1])
                if targets[1]
                else _add_clustering(server, model, settings)
            )
            _add_search(server, model, settings, stack, embedding, clustering)
        target = await server.start()
        stack.push_async_callback(server.drain)
        log.info("serving", target=target, role=role or "all", model=model.id)
        yield target


def prepare_process(settings: Settings) -> None:
    """Settings of the interpreter that only a server's own process should change."""
    configure_logs(settings.log_level)
    # A query regains the interpreter lock several times, each after this long if a rebuild is on.
    sys.setswitchinterval(0.0005)


def stop_signal() -> asyncio.Event:
    """An event that SIGTERM and Ctrl-C set, in place of ending the process."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


# Each role imports only its own libraries, which keeps its replicas small and quick to start.


def _add_embedding(
    server: Server, model: Model, settings: Settings, stack: AsyncExitStack
) -> Embeds:
    from lookalike.embedding.assembly import start_embedding
    from lookalike.embedding.servicer import EmbeddingServicer

    engine = start_embedding(model, settings, stack)
    servicer = EmbeddingServicer(engine, settings)
    embedding_pb2_grpc.add_EmbeddingServiceServicer_to_server(servicer, server.grpc)
    server.report("lookalike.v1.EmbeddingService")
    return engine


def _add_clustering(server: Server, model: Model, settings: Settings) -> Assigns:
    from lookalike.clustering.engine import ClusteringEngine
    from lookalike.clustering.servicer import ClusteringServicer

    engine = ClusteringEngine(model, settings.device)
    servicer = ClusteringServicer(engine, settings)
    clustering_pb2_grpc.add_ClusteringServiceServicer_to_server(servicer, server.grpc)
    server.report("lookalike.v1.ClusteringService")
    return engine


def _add_search(
    server: Server,
    model: Model,
    settings: Settings,
    stack: AsyncExitStack,
    embedding: Embeds,
    clustering: Assigns,
) -> None:
    from lookalike.catalog.servicer import CatalogServicer
    from lookalike.search.assembly import start_search
    from lookalike.search.servicer import SearchServicer

    recommender, catalog, replica = start_search(model, settings, stack, embedding, clustering)
    search_servicer = SearchServicer(recommender, settings)
    search_pb2_grpc.add_SearchServiceServicer_to_server(search_servicer, server.grpc)
    catalog_servicer = CatalogServicer(catalog, model.manifest, settings)
    catalog_pb2_grpc.add_CatalogServiceServicer_to_server(catalog_servicer, server.grpc)
    # Searches outlive the store, from memory, so its loss does not take the replica out of use.
    server.report("", replica.is_running)
    server.report("lookalike.v1.SearchService", replica.is_running)
    server.report("lookalike.v1.CatalogService", replica.reaches_store)
