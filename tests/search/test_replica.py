import threading

import numpy as np
from tests.serving.servers import wait_until

from lookalike.catalog.database import open_database
from lookalike.catalog.records import Embedded, Product, StoredImage
from lookalike.catalog.store import Store
from lookalike.errors import UnavailableError
from lookalike.limits import Limits
from lookalike.search.index import Index
from lookalike.search.locks import SharedLock
from lookalike.search.points import Tuning
from lookalike.search.query import Rules
from lookalike.search.ranking import find_page
from lookalike.search.replica import Replica


def follow(tmp_path):
    store = Store(open_database(tmp_path / "catalog.sqlite"), "m", Limits())
    replica = Replica(store, lambda: Index(8, 1, Tuning(32, 0)), 0.01)
    replica.start()
    return store, replica


def replace_all(store, round_, count=500):
    vectors = np.random.default_rng(round_).normal(size=(count, 8)).astype(np.float32)
    hashes = [f"{round_ * count + n:064x}" for n in range(count)]
    products = [Product(str(n), (StoredImage(h),)) for n, h in enumerate(hashes)]
    embedded = {h: Embedded(vector, 0) for h, vector in zip(hashes, vectors, strict=True)}
    return vectors, store.write(products, embedded)[1]


async def test_memory_stays_bounded_under_churn_and_answers_stay_right(tmp_path):
    store, replica = follow(tmp_path)
    for round_ in range(10):
        vectors, change = replace_all(store, round_)
        await replica.reached(change)
        hits, _ = find_page(replica.index, vectors[7], Rules(), 1, np.empty(0, np.int64))
        assert (hits[0].product_id, hits[0].distance) == ("7", 0)
    wait_until(lambda: replica.index.dead_rows <= 1000 and not replica.index.points.backlog)
    replica.stop()
    assert len(replica.index) == 500
    assert len(replica.index.points) <= 1500


def test_an_outage_of_the_store_is_reported_and_outlived(tmp_path, monkeypatch):
    store, replica = follow(tmp_path)

    def unreachable(*_):
        raise UnavailableError

    with monkeypatch.context() as outage:
        outage.setattr(store, "changes", unreachable)
        wait_until(lambda: not replica.reaches_store())
        replace_all(store, 0)
        assert replica.is_running()
    wait_until(lambda: len(replica.index) == 500 and replica.reaches_store())
    replica.stop()


def test_a_busy_writer_neither_overlaps_nor_starves_readers():
    lock, pair, seen = SharedLock(), [0, 0], []

    def read():
        for _ in range(50):
            with lock.reading():
                seen.append(pair[0] - pair[1])

    readers = [threading.Thread(target=read) for _ in range(3)]
    with lock.writing():
        for reader in readers:
            reader.start()
    while any(reader.is_alive() for reader in readers):
        with lock.writing():
            pair[0] += 1
            threading.Event().wait(0.0001)
            pair[1] += 1
    assert seen == [0] * 150
