"""Putting the embedding core together from settings."""

from contextlib import AsyncExitStack

import numpy as np

from lookalike.embedding.cache import Cache, MemoryCache, RedisCache
from lookalike.embedding.engine import EmbeddingEngine
from lookalike.embedding.workers import Workers
from lookalike.images import prepare
from lookalike.model.folder import Model
from lookalike.model.runtime import Embedder
from lookalike.settings import Settings


def start_embedding(model: Model, settings: Settings, stack: AsyncExitStack) -> EmbeddingEngine:
    """A ready engine, which stops when `stack` closes."""
    cache: Cache = MemoryCache(settings.cache_bytes, settings.cache_seconds)
    if settings.redis:
        cache = redis = RedisCache(settings.redis, settings.cache_seconds, settings.redis_timeout)
        stack.push_async_callback(redis.close)
    preprocessing, limits = model.manifest.preprocessing, settings.images
    # Each worker runs its batch on its own thread, which beats sharing a batch between threads.
    embedder = Embedder(model, settings.device, threads=1)
    embedder(np.zeros((1, preprocessing.height, preprocessing.width, 3), np.uint8))  # warms it
    workers = Workers(
        lambda photo: prepare(photo.data, preprocessing, crop=photo.crop, limits=limits),
        embedder,
        # A thread that waits for the GPU would otherwise leave its core idle.
        settings.threads + (settings.device == "cuda"),
        settings.model_batch,
    )
    stack.callback(workers.close)
    return EmbeddingEngine(
        model.manifest, workers, cache, settings.queue_images, settings.queue_bytes
    )
