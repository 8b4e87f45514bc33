"""A write that is held up never undoes one that was made after its caller gave up."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
import pytest
from testbed.products import product
from testbed.servers import serving
from testbed.tiny_model import make_model
from tests.fixtures import in_postgresql

from lookalike import AsyncClient, Client, errors
from lookalike.catalog import write_call
from lookalike.client import clients, requests
from lookalike.collection.collection import Collection
from lookalike.v1.catalog_pb2_grpc import CatalogServiceStub
from lookalike.v1.model_pb2_grpc import ModelServiceStub


def price(client):
    return client.get("coat").product.attributes["price"]


def sent_at(seconds):
    return [("lookalike-time", str(seconds))]


@in_postgresql
def test_a_write_that_timed_out_is_dropped(two_replicas):
    proxy, slow, other = two_replicas
    other.upsert([product("coat", 1, price=5)])
    writes = [lambda c: c.upsert([product("coat", 1, price=10)]), lambda c: c.delete(["coat"])]
    for number, write in enumerate(writes):
        proxy.pause_at(b"UPDATE state")
        with Client(slow.target, timeout=0.5) as hasty, pytest.raises(errors.DeadlineError):
            write(hasty)
        other.upsert([product("coat", 1, price=20 + number)])
        proxy.resume()
        slow.delete(["nothing"])  # which waits for its turn behind the late write
        assert price(other) == 20 + number


@pytest.fixture
def shop(database, tiny_model, tmp_path):
    url = database if isinstance(database, str) else None
    with serving(model=tiny_model.path, home=tmp_path, database=url) as client:
        yield client


def test_a_request_that_arrives_late_is_refused(shop, tiny_model, tmp_path):
    """The network may deliver a request whose caller has left, without the news that it has."""
    catalog, models = CatalogServiceStub(shop.channels[0]), ModelServiceStub(shop.channels[0])
    other = make_model(tmp_path / "other", seed=1)
    shop.publish_model(sorted(other.path.iterdir()))
    shop.upsert([product("coat", 1, price=20)])
    earlier = sent_at(time.time() - 0.01)
    # None of these changes anything, and yet each is a later word than the held-up requests.
    shop.upsert([product("coat", 1, price=20)])
    shop.delete(["hat"])
    shop.activate_model(tiny_model.id)
    for call, request in [
        (catalog.UpsertProducts, requests.upsert([product("coat", 1, price=10)])),
        (catalog.UpsertProducts, requests.upsert([product("hat", 2)])),
        (catalog.DeleteProducts, requests.delete(["coat"])),
        (models.ActivateModel, requests.activate_model(other.id)),
    ]:
        with pytest.raises(grpc.RpcError) as raised:
            call(request, metadata=earlier)
        assert raised.value.code() == grpc.StatusCode.ABORTED
    catalog.UpsertProducts(requests.upsert([product("scarf", 3)]), metadata=earlier)
    assert [p.id for p in shop.products()] == ["coat", "scarf"] and price(shop) == 20
    assert not shop.models().HasField("rollout")
    with pytest.raises(grpc.RpcError, match="seconds since 1970"):
        catalog.DeleteProducts(requests.delete(["coat"]), metadata=sent_at("nan"))


def test_a_caller_that_gives_no_time_is_protected_from_its_arrival(shop, monkeypatch):
    entered, release, embed = threading.Event(), threading.Event(), Collection.embed_images

    async def held_once(*arguments, **options):
        if not entered.is_set():
            entered.set()
            await asyncio.to_thread(release.wait, 60)
        return await embed(*arguments, **options)

    monkeypatch.setattr(Collection, "embed_images", held_once)
    monkeypatch.setattr(write_call, "_CONCURRENT_SECONDS", 0)
    with grpc.insecure_channel(shop.target) as channel:
        request = requests.upsert([product("coat", 1, price=10)])
        first = CatalogServiceStub(channel).UpsertProducts.future(request)
        assert entered.wait(60)
        time.sleep(0.01)  # SQLite's clock counts milliseconds
        shop.upsert([product("coat", 1, price=20)])
        release.set()
        assert first.code() == grpc.StatusCode.UNAVAILABLE
    assert price(shop) == 20


async def test_what_is_read_just_after_a_freeze_dates_from_its_start(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(write_call, "time", SimpleNamespace(time=lambda: now[0]))
    clock, dates = write_call.ArrivalClock(), []
    for now[0] in (100, 130, 131.5, 133):
        clock.begin_write(None)
        dates.append(write_call.current_write.get().sent_at)
    write_call.current_write.set(None)
    assert dates == [101, 100, 100, 134]


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
@pytest.mark.parametrize("error", [-86400, -60, 60])
async def test_a_wrong_clock_stops_no_write(shop, monkeypatch, error):
    wrong = SimpleNamespace(time=lambda: time.time() + error, monotonic=time.monotonic)
    monkeypatch.setattr(clients, "time", wrong)
    async with AsyncClient(shop.target) as awaited:
        for number in range(2):
            shop.upsert([product("coat", 1, price=number)])
            await awaited.upsert([product("coat", 1, price=10 + number)])
            assert price(shop) == 10 + number


def test_callers_that_write_one_product_together_all_succeed(shop):
    shop.upsert([product("coat", 1)])

    def mark(number):
        shop.upsert([product("coat", **{f"by{number}": True})], merge=True)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(mark, range(24)))
    assert len(shop.get("coat").product.attributes) == 24
