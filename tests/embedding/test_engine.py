"""Batching, sharing and admission, with a model that runs only when the test lets it."""

import asyncio
import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import REGISTRY
from testbed.servers import wait_until

from lookalike.concurrency import deadline
from lookalike.embedding.cache import MemoryCache
from lookalike.embedding.engine import EmbeddingEngine
from lookalike.embedding.fair_queue import FairQueue
from lookalike.embedding.workers import Workers
from lookalike.errors import OverloadedError
from lookalike.images import EncodedImage
from lookalike.model.manifest import Manifest, Preprocessing

MANIFEST = Manifest(
    id="m", preprocessing=Preprocessing(width=1, height=1), dimensions=1, clusters=1
)


class Rig:
    """A photo is one byte, and its vector is that byte's value."""

    def __init__(self, room=10):
        self.batches, self.busy, self.gate = [], threading.Event(), threading.Event()
        self.workers = Workers(lambda photo: np.frombuffer(photo.data, np.uint8), self.run, 1, 4)
        self.engine = EmbeddingEngine(MANIFEST, self.workers, MemoryCache(10_000, 60), room, 1000)

    def run(self, pixels):
        self.batches.append(pixels[:, 0].tolist())
        self.busy.set()
        self.gate.wait()
        if 255 in pixels:
            raise RuntimeError("the model broke")
        return pixels.astype(np.float32)

    async def call(self, *values, seconds=None):
        async def embed():
            deadline.follow(lambda: seconds)
            vectors = await self.engine.embed([EncodedImage(bytes([value])) for value in values])
            return [int(vector[0]) for vector, _ in vectors]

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
    accepted = [await rig.call(*range(1, 6))]
    with pytest.raises(OverloadedError):  # it would take the room that is kept for queries
        await (await rig.call(*range(6, 11)))
    accepted.append(await rig.call(6, 7, 8, 9))
    assert REGISTRY.get_sample_value("lookalike_queue_images") == 10
    with pytest.raises(OverloadedError):
        await (await rig.call(10))
    rig.gate.set()
    await asyncio.gather(*accepted, rig.first)
    assert REGISTRY.get_sample_value("lookalike_queue_images") == 0
    assert len(await (await rig.call(*range(10, 40)))) == 30


async def test_a_call_that_would_end_too_late_is_refused_but_not_a_query_or_an_import():
    rig = Rig(room=100)
    first = await rig.call(0)
    rig.busy.wait()
    await asyncio.sleep(0.05)  # so a photo is known to take at least this long
    rig.gate.set()
    await first
    await asyncio.to_thread(wait_until, lambda: not rig.workers._runs)
    rig.gate.clear()
    rig.busy.clear()
    accepted = [await rig.call(1)]
    rig.busy.wait()
    accepted += [await rig.call(*range(n, n + 8), seconds=300) for n in (10, 20, 30)]
    with pytest.raises(OverloadedError, match="deadline"):
        await (await rig.call(*range(40, 48), seconds=1))
    accepted.append(await rig.call(50, seconds=1))
    rig.gate.set()
    assert sum(map(len, await asyncio.gather(*accepted))) == 26
    rig.workers.close()


@given(st.lists(st.integers(1, 40), min_size=1, max_size=12))
def test_the_queue_keeps_like_calls_in_order_and_foresees_a_calls_end(sizes):
    queue, order = FairQueue(), []
    for call, size in enumerate(sizes):
        foreseen = queue.turns_for(size)
        queue.add([(size, call)] * size)
    while queue:
        order.append(queue.take())
    assert len(order) == sum(sizes)
    for size in set(sizes):
        like = [item for item in order if item[0] == size]
        assert like == sorted(like)
    end = len(order) - order[::-1].index((sizes[-1], len(sizes) - 1))
    assert foreseen - 5 <= end <= foreseen  # five other queue may have their turn just after it


def test_with_one_run_at_a_time_the_other_threads_decode_two_batches_ahead():
    decoded, batches, gate = [], [], threading.Event()

    def run(pixels):
        batches.append(len(pixels))
        gate.wait()
        return pixels

    workers = Workers(lambda photo: decoded.append(photo) or np.zeros(1), run, 2, 4, runs=1)
    futures = workers.submit([EncodedImage(b"")])
    wait_until(lambda: batches)
    futures += workers.submit([EncodedImage(b"")] * 20)
    wait_until(lambda: len(decoded) >= 9)
    time.sleep(0.05)
    assert (len(decoded), batches) == (9, [1])
    gate.set()
    assert len([future.result() for future in futures]) == 21
    assert batches[:3] == [1, 4, 4]
    workers.close()


def test_a_slow_model_gets_small_batches():
    batches = []

    def run(pixels):
        batches.append(len(pixels))
        until = time.thread_time() + 0.06 * len(pixels)
        while time.thread_time() < until:
            pass
        return pixels

    workers = Workers(lambda _: np.zeros(1), run, 1, 8)
    for count in (1, 3):
        [future.result() for future in workers.submit([EncodedImage(b"")] * count)]
    workers.close()
    assert batches == [1, 1, 1, 1]


async def test_workers_outlive_a_failed_run(rig):
    rig.gate.set()
    with pytest.raises(RuntimeError):
        await (await rig.call(255))
    assert await (await rig.call(1)) == [1]


async def test_lookups_stages_and_batches_are_counted():
    def counts():
        return np.array(
            [
                REGISTRY.get_sample_value(f"lookalike_{name}", labels)
                for name, labels in [
                    ("cache_lookups_total", {"result": "hit"}),
                    ("cache_lookups_total", {"result": "miss"}),
                    ("stage_seconds_count", {"stage": "cache"}),
                    ("stage_seconds_count", {"stage": "decode"}),
                    ("stage_seconds_count", {"stage": "model"}),
                    ("batch_images_sum", {}),
                ]
            ]
        )

    rig, before = Rig(), counts()
    rig.gate.set()
    for values in ((1, 2, 3), (1, 2, 4)):
        await (await rig.call(*values))
    rig.workers.close()
    assert (counts() - before).tolist() == [2, 4, 2, 4, 2, 4]


async def test_the_memory_cache_is_bounded():
    cache, keys = MemoryCache(15_000, 60), [str(n) for n in range(100)]
    await cache.put(dict.fromkeys(keys, bytes(1100)) | {"huge": bytes(20_000)})
    assert await cache.get([*keys, "huge"]) == [None] * 90 + [bytes(1100)] * 10 + [None]
