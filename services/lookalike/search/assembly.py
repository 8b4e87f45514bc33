"""Putting the search and catalog cores together from settings."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack

import structlog

from lookalike.catalog.copies import ImageCopies
from lookalike.catalog.core import Catalog
from lookalike.catalog.database import open_database
from lookalike.catalog.store import Store
from lookalike.errors import InvalidInputError, LookalikeError
from lookalike.model.folder import Model
from lookalike.peers import Assigns, Embeds
from lookalike.search.index import Index
from lookalike.search.points import Tuning
from lookalike.search.recommender import Recommender, default_duplicate_distance
from lookalike.search.replica import Replica
from lookalike.settings import Settings

log = structlog.get_logger()

_SWEEP_SECONDS = 600


def start_search(
    model: Model, settings: Settings, stack: AsyncExitStack, embedding: Embeds, clustering: Assigns
) -> tuple[Recommender, Catalog, Replica]:
    """Cores with the catalog loaded, which stop when `stack` closes."""
    try:
        settings.home.mkdir(parents=True, exist_ok=True)
        copies = ImageCopies(settings.home / "images")
    except OSError as error:
        raise InvalidInputError(
            f"cannot use {settings.home} as --home: {error.strerror}"
        ) from error
    stack.callback(copies.close)
    engine = open_database(settings.database or settings.home / "catalog.sqlite")
    stack.callback(engine.dispose)
    store = Store(engine, model.id, settings)

    manifest, tuning = model.manifest, Tuning(settings.graph_candidates, settings.graph_cost)
    replica = Replica(
        store, lambda: Index(manifest.dimensions, manifest.clusters, tuning), settings.poll_seconds
    )
    replica.start()
    stack.callback(replica.stop)
    log.info("loaded the catalog", products=len(replica.index))
    stack.callback(asyncio.create_task(_sweep(store, copies, settings.keep_unused_seconds)).cancel)

    searchers = stack.enter_context(ThreadPoolExecutor(settings.threads, "search"))
    decoders = stack.enter_context(ThreadPoolExecutor(settings.threads, "thumbnails"))
    recommender = Recommender(
        manifest,
        replica,
        store,
        embedding,
        clustering,
        searchers,
        settings.max_depth,
        default_duplicate_distance(model.clusters()),
    )
    catalog = Catalog(store, copies, embedding, clustering, settings, replica.reached, decoders)
    return recommender, catalog, replica


async def _sweep(store: Store, copies: ImageCopies, keep_seconds: float) -> None:
    """Remove unused images, at the start and from time to time."""
    while True:
        try:
            while await asyncio.to_thread(store.sweep, time.time() - keep_seconds, copies.remove):
                pass
        except (LookalikeError, OSError) as error:
            log.warning("cannot remove unused images", cause=str(error))
        await asyncio.sleep(_SWEEP_SECONDS)
