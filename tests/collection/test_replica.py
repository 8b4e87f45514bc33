import gc
import math
import shutil
import sqlite3
import threading
import weakref
from contextlib import closing
from dataclasses import is_dataclass

import numpy as np
import pytest
from testbed.disks import small_disk
from testbed.servers import wait_until

from lookalike.catalog.database import open_database
from lookalike.catalog.garbage_collection import prune_history
from lookalike.catalog.rollout_store import RolloutStore
from lookalike.catalog.store import CatalogStore
from lookalike.collection.replica import IndexReplica
from lookalike.concurrency.read_write_lock import ReadWriteLock
from lookalike.errors import UnavailableError
from lookalike.index.approximate import SearchParams
from lookalike.index.columns import Column
from lookalike.index.index import Index, IndexData
from lookalike.index.snapshots import Snapshots
from lookalike.limits import Limits
from lookalike.records.products import ImageVector, Product, StoredImage
from lookalike.search.query import Rules
from lookalike.search.ranking import find_page
from lookalike.storage.object_store import Folder


@pytest.fixture
def store(tmp_path):
    database = open_database(tmp_path / "catalog.sqlite")
    yield CatalogStore(database, RolloutStore(database).adopt("m"), Limits())
    database.close()


def replica_of(store, folder, shared=None):
    empty, snapshots = IndexData.empty(8, 1), Snapshots(folder, "m", shared)
    return IndexReplica(store, empty, SearchParams(160, 0), snapshots, 0.01)


def settled(replica):
    """Without its threads: caught up, and with any successor in use."""
    for step in (replica.catch_up, replica.rebuild_if_due, replica.catch_up):
        step()
    return replica


def replace_all(store, round_, count=500):
    vectors = np.random.default_rng(round_).normal(size=(count, 8)).astype(np.float32)
    hashes = [f"{round_ * 10_000 + n:064x}" for n in range(count)]
    products = [Product(str(n), (StoredImage(h),)) for n, h in enumerate(hashes)]
    embedded = {h: ImageVector(vector, 0) for h, vector in zip(hashes, vectors, strict=True)}
    return vectors, store.write(products, embedded)[1]


def has(replica, vectors):
    nearest = [find_page(replica.index, vector, Rules(), 1)[0][0] for vector in vectors]
    return [(hit.product_id, hit.distance) for hit in nearest] == [
        (str(n), 0) for n in range(len(vectors))
    ]


def columns_of(table):
    for value in vars(table).values():
        if isinstance(value, Column):
            yield value
        elif is_dataclass(value):
            yield from columns_of(value)


def copy_database(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


@pytest.fixture
def replayed(store, monkeypatch):
    """The changes that replicas have read from the store."""
    seen, changes = [], store.changes

    def watched(*arguments):
        seen.extend(found := changes(*arguments))
        return found

    monkeypatch.setattr(store, "changes", watched)
    return seen


async def test_memory_stays_bounded_under_churn_and_answers_stay_right(store, tmp_path):
    await (replica := replica_of(store, tmp_path / "s")).start()
    for round_ in range(10):
        vectors, change = replace_all(store, round_)
        assert await replica.wait_for(change)
        assert has(replica, vectors[:20])
    wait_until(lambda: replica.index.dead_rows <= 1000 and not replica.index.points.backlog)
    replica.stop()
    assert len(replica.index) == 500
    assert len(replica.index.points) <= 1500
    assert not await replica.wait_for(change + 1)


async def test_an_outage_of_the_store_is_reported_and_outlived(store, tmp_path, monkeypatch):
    await (replica := replica_of(store, tmp_path / "s")).start()

    def unreachable(*_):
        raise UnavailableError

    with monkeypatch.context() as outage:
        outage.setattr(store, "changes", unreachable)
        wait_until(lambda: not replica.reaches_store())
        replace_all(store, 0)
        assert replica.is_running() and replica.is_ready
    wait_until(lambda: len(replica.index) == 500 and replica.reaches_store())
    replica.stop()


@pytest.mark.parametrize("folder", ["same", "new"])
def test_a_start_replays_only_what_followed_the_snapshot(store, tmp_path, replayed, folder):
    vectors, shared = replace_all(store, 0, 1200)[0], Folder(tmp_path / "shared")
    first = settled(replica_of(store, tmp_path / "same", shared))
    vectors[:5] = replace_all(store, 1, 5)[0]
    first.catch_up()  # what it changes in the mapped file must stay its own
    replayed.clear()
    (second := replica_of(store, tmp_path / folder, shared)).catch_up()
    assert len(replayed) == 5 and len(second.index.points.approximate) > 0
    # The graph is loaded before any query, and keeps the `ef` that lets each query choose its own.
    graph = Index(
        second._builder.snapshots.load(lambda _: True), SearchParams(160, 0)
    ).points.approximate.graph
    assert graph.index.element_count > 0 and graph.index.ef == 1
    assert has(first, vectors) and has(second, vectors)


def test_processes_that_share_a_folder_take_each_others_snapshots(store, tmp_path, monkeypatch):
    vectors = replace_all(store, 0, 1200)[0]
    one, other = replica_of(store, tmp_path / "s"), replica_of(store, tmp_path / "s")
    other.catch_up()
    settled(one)
    monkeypatch.delattr("lookalike.index.approximate.ApproximateIndex.extend")
    assert len(settled(other).index.points.approximate) > 0 and has(other, vectors)


@pytest.mark.parametrize("damage", ["emptied", "truncated", "one bit"])
def test_a_damaged_snapshot_is_rebuilt_from_the_store(store, tmp_path, replayed, damage):
    vectors = replace_all(store, 0, 1200)[0]
    settled(replica_of(store, tmp_path / "s"))
    (file,) = (tmp_path / "s").glob("m-*")
    data = file.read_bytes()
    file.unlink()
    flipped = bytes([data[0] ^ 1]) + data[1:]
    file.write_bytes({"emptied": b"", "truncated": data[:-5000], "one bit": flipped}[damage])
    replayed.clear()
    assert has(settled(replica_of(store, tmp_path / "s")), vectors)
    assert len(replayed) == 1200
    assert [file.read_bytes() for file in (tmp_path / "s").glob("m-*")] == [data]


def test_a_replaced_index_is_freed_without_the_collector(store, tmp_path, request):
    gc.disable()
    request.addfinalizer(gc.enable)
    vectors = replace_all(store, 0, 1200)[0]
    replica = settled(replica_of(store, tmp_path / "s"))
    assert has(replica, vectors)
    old = [weakref.ref(column.values) for column in columns_of(replica.index.data)]
    replace_all(store, 1, 1200)
    replica.catch_up()
    old += [weakref.ref(column.values) for column in columns_of(replica.index.data)]
    settled(replica)
    assert len(old) > 40 and not [values for values in old if values() is not None]


def test_without_room_for_snapshots_the_index_is_still_trained(store, tmp_path):
    vectors = replace_all(store, 0, 1200)[0]
    (tmp_path / "file").touch()
    replica = settled(replica_of(store, tmp_path / "file" / "s"))
    vectors[:5] = replace_all(store, 1, 5)[0]
    assert len(settled(replica).index.points.approximate) > 0 and has(replica, vectors)


def test_a_disk_that_fills_amid_a_snapshot_costs_only_the_snapshot(store, tmp_path):
    vectors = replace_all(store, 0, 1200)[0]
    with small_disk(tmp_path / "s", 1) as disk:
        replica = settled(replica_of(store, disk))
        assert [file.name for file in disk.iterdir()] == ["lock"]
    assert len(replica.index.points.approximate) > 0 and has(replica, vectors)


async def test_a_restored_store_outdates_replicas_and_snapshots(store, tmp_path):
    replace_all(store, 0, 10)
    copy_database(tmp_path / "catalog.sqlite", tmp_path / "backup")
    replace_all(store, 1, 1200)
    running = settled(replica_of(store, tmp_path / "s"))
    shutil.copytree(tmp_path / "s", tmp_path / "kept")
    copy_database(tmp_path / "backup", tmp_path / "catalog.sqlite")
    vectors, _ = replace_all(store, 2, 1200)  # under the very change numbers that were lost
    await running.start()
    wait_until(lambda: running.is_ready and has(running, vectors[:3]))
    running.stop()
    assert has(running, vectors) and has(settled(replica_of(store, tmp_path / "kept")), vectors)


def test_pruning_the_history_during_a_cold_load_is_no_restore(store, tmp_path, monkeypatch):
    for round_ in range(4):
        vectors = replace_all(store, round_, 1000 - 300 * round_)[0]
    batches, changes = [], store.changes

    def pruned_meanwhile(after, size):
        if batches:
            prune_history(store.database, math.inf)
        batches.append(after)
        return changes(after, size)

    monkeypatch.setattr(store, "changes", pruned_meanwhile)
    (replica := replica_of(store, tmp_path / "s")).catch_up()
    assert len(replica.index) == 1000 and has(replica, vectors) and batches.count(0) == 1


def test_an_index_forgets_an_attribute_when_the_store_does(store, tmp_path):
    store = CatalogStore(store.database, "m", Limits(max_attribute_names=1))
    replica = replica_of(store, tmp_path / "s")
    embedded = {"0" * 64: ImageVector(np.zeros(8, np.float32), 0)}
    for name in "abc":
        store.write([Product("x", (StoredImage("0" * 64),), attributes={name: 1.0})], embedded)
        replica.catch_up()
    assert list(replica.index.attributes.kinds()) == ["b", "c"]


def test_a_busy_writer_neither_overlaps_nor_starves_readers():
    lock, pair, seen = ReadWriteLock(), [0, 0], []

    def read():
        for _ in range(50):
            with lock:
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
