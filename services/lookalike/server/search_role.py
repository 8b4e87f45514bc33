"""Wiring the search role: the store, its collections, their background work, and three services."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack

import structlog

from lookalike.catalog.database import Database, open_database
from lookalike.catalog.image_store import ImageStore
from lookalike.catalog.rollout_store import RolloutStore
from lookalike.collection.collection import Resources
from lookalike.collection.freshness import Freshness
from lookalike.collection.junk_backfill import inspect_old_images
from lookalike.collection.maintenance import collect_garbage, probe_writes
from lookalike.collection.manager import CollectionManager
from lookalike.collection.peers import Peer
from lookalike.collection.rollout import RolloutCoordinator
from lookalike.concurrency.background import start_task
from lookalike.concurrency.thread_pool import ComputePool
from lookalike.errors import InvalidInputError, ModelMismatchError
from lookalike.index.approximate import SearchParams
from lookalike.model.registry import ModelRegistry
from lookalike.server.settings import Settings
from lookalike.storage.object_store import open_object_store
from lookalike.transport.catalog_service import CatalogServicer
from lookalike.transport.health import LIVENESS
from lookalike.transport.model_service import ModelServicer
from lookalike.transport.search_service import SearchServicer
from lookalike.transport.server import Server
from lookalike.v1.catalog_pb2_grpc import add_CatalogServiceServicer_to_server
from lookalike.v1.model_pb2_grpc import add_ModelServiceServicer_to_server
from lookalike.v1.search_pb2_grpc import add_SearchServiceServicer_to_server

log = structlog.get_logger()


def open_store(settings: Settings, registry: ModelRegistry, first_id: str) -> Database:
    """The store, with an active model that can be loaded. `first_id` is for a new store."""
    if not settings.database:
        try:
            settings.home.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InvalidInputError(
                f"cannot use {settings.home} as --home: {error.strerror}"
            ) from error
    database = open_database(settings.database or settings.home / "catalog.sqlite")
    try:
        active = RolloutStore(database).adopt(first_id)
        if active != first_id and not registry.has(active):
            raise ModelMismatchError(
                f"this catalog was built with model {active}, not {first_id}; serve it with that "
                "model, and then move to the other with `lookalike models activate`"
            )
        if not registry.has(active):
            registry.publish(registry.get(active))  # A rollback will need it.
    except BaseException:
        database.close()
        raise
    if active != first_id:
        log.info("the catalog's active model takes the place of --model", model=active)
    return database


async def add_search(
    server: Server,
    settings: Settings,
    stack: AsyncExitStack,
    database: Database,
    registry: ModelRegistry,
    embedding: Peer,
    clustering: Peer,
) -> str:
    """Load the catalog and serve it until `stack` closes. Returns the active model's id."""
    images = ImageStore(open_object_store(settings.image_store or settings.home / "images"))
    stack.callback(images.close)
    resources = Resources(
        database,
        images,
        registry,
        embedding,
        clustering,
        limits=settings,
        search_params=SearchParams(settings.graph_candidates, settings.graph_cost),
        search_pool=stack.enter_context(ComputePool(settings.threads, "search")),
        thumbnail_pool=stack.enter_context(ThreadPoolExecutor(settings.threads, "thumbnails")),
        snapshot_folder=settings.scratch_path / "snapshots",
        shared_snapshots=open_object_store(settings.snapshots) if settings.snapshots else None,
        poll_seconds=settings.poll_seconds,
    )
    freshness = Freshness(images.storage if settings.database else None, settings.poll_seconds)
    manager = CollectionManager(resources, freshness)
    stack.push_async_callback(manager.close)
    await manager.start()
    log.info("loaded the catalog", products=len(manager.active.index))
    for name, work in {
        "active model": manager.follow_active_model(),
        "freshness": freshness.watch(manager.store_reached_at),
        "rollouts": RolloutCoordinator(manager).run(),
        "garbage collection": collect_garbage(resources, settings.keep_unused_seconds),
        "inspection": inspect_old_images(manager),
        "database probe": probe_writes(database),
        "image store probe": probe_writes(images),
    }.items():
        stack.callback(start_task(name, work).cancel)

    def can_upsert() -> bool:
        return manager.can_write() and images.is_writable()

    search = SearchServicer(manager, settings, settings.answer_cache_bytes)
    catalog = CatalogServicer(manager, settings)
    models = ModelServicer(manager, settings.scratch_path, settings.max_model_bytes)
    server.add_service(add_SearchServiceServicer_to_server, search, manager.is_ready)
    server.add_service(add_CatalogServiceServicer_to_server, catalog, can_upsert)
    server.add_service(add_ModelServiceServicer_to_server, models, manager.can_write)
    server.health.checks[""] = manager.is_ready
    server.health.checks[LIVENESS] = lambda: manager.active.replica.is_running()
    return manager.active.model_id
