"""Batching, sharing and admission, with a model that runs only when the test lets it."""

import asyncio
import threading

import numpy as np
import pytest

from lookalike.embedding.cache import MemoryCache
from lookalike.embedding.engine import EmbeddingEngine
from lookalike.embedding.workers import Workers
from lookalike.errors import OverloadedError
from lookalike.model.manifest import Manifest, Preprocessing
from lookalike.peers import Photo

MANIFEST = Manifest(
    id="m", preprocessing=Preprocessing(width=1, height=1), dimensions=1, clusters=1
)


class Rig:
    """A photo is one byte, and its vector is that byte's value."""

    def __init__(self):
        self.batches, self.busy, self.gate = [], threading.Event(), threading.Event()
        self.workers = Workers(lambda photo: np.frombuffer(photo.data, np.uint8), self.run, 1, 4)
        self.engine = EmbeddingEngine(MANIFEST, self.workers, MemoryCache(10_000, 60), 10, 1000)

    def run(self, pixels):
        self.batches.append(pixels[:, 0].tolist())
        self.busy.set()
        self.gate.wait()
        if 255 in pixels:
            raise RuntimeError("the model broke")
        return pixels.astype(np.float32)

    async def call(self, *values):
        async def embed():
            vectors = await self.engine.embed([Photo(bytes([value])) for value in values])
            return [int(vector[0]) for vector in vectors]

        task = asyncio.create_task(embed())
        await asyncio.sleep(0)
        return task


@pytest.fixture
async def rig():
    """Its one worker is already held up on photo 0."""
    rig = Rig()
    rig.first = await rig.call(0)
    rig.busy.wait()
    yield rig
    rig.gate.set()
    await asyncio.wait([rig.first])
    rig.workers.close()


async def test_waiting_callers_share_batches_and_take_turns(rig):
    calls = [await rig.call(1, 2, 3, 4, 5), await rig.call(6)]
    rig.gate.set()
    assert await asyncio.gather(*calls) == [[1, 2, 3, 4, 5], [6]]
    assert rig.batches == [[0], [1, 6, 2, 3], [4, 5]]


async def test_identical_photos_are_computed_once(rig):
    calls = [await rig.call(0, 1, 1), await rig.call(1, 0)]
    rig.gate.set()
    assert await asyncio.gather(*calls) == [[0, 1, 1], [1, 0]]
    assert await (await rig.call(1)) == [1]
    assert rig.batches == [[0], [1]]


async def test_a_cancelled_caller_is_skipped_and_breaks_nobody_else(rig):
    leaving, staying = await rig.call(1, 2), await rig.call(0, 2, 3)
    leaving.cancel()
    rig.first.cancel()
    await asyncio.wait([leaving, rig.first])
    rig.gate.set()
    assert await staying == [0, 2, 3]
    assert sorted(value for batch in rig.batches for value in batch) == [0, 2, 3]


async def test_a_full_queue_refuses_at_once_and_recovers(rig):
    accepted = await rig.call(*range(1, 10))
    with pytest.raises(OverloadedError):
        await (await rig.call(10))
    rig.gate.set()
    await asyncio.gather(accepted, rig.first)
    assert len(await (await rig.call(*range(10, 40)))) == 30


async def test_workers_outlive_a_failed_run(rig):
    rig.gate.set()
    with pytest.raises(RuntimeError):
        await (await rig.call(255))
    assert await (await rig.call(1)) == [1]


async def test_the_memory_cache_is_bounded():
    cache, keys = MemoryCache(15_000, 60), [str(n) for n in range(100)]
    await cache.put(dict.fromkeys(keys, bytes(1100)) | {"huge": bytes(20_000)})
    assert await cache.get([*keys, "huge"]) == [None] * 90 + [bytes(1100)] * 10 + [None]
