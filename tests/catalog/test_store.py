"""The store, on SQLite and on PostgreSQL."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from tests.serving.servers import free_port

from lookalike.catalog.database import open_database
from lookalike.catalog.records import Embedded, Outcome, Product, StoredImage
from lookalike.catalog.schema import metadata
from lookalike.catalog.store import Store
from lookalike.errors import InvalidInputError, ModelMismatchError, NotFoundError, UnavailableError
from lookalike.limits import Limits

EMBEDDED = {name: Embedded(np.full(2, n, np.float32), n) for n, name in enumerate("abc")}


def item(key, images="a", **attributes):
    return Product(key, tuple(map(StoredImage, images)), attributes=attributes)


@pytest.fixture
def engine(database):
    engine = open_database(database)
    yield engine
    engine.dispose()


@pytest.fixture
def store(engine):
    return Store(engine, "model", Limits(max_attribute_names=3))


def test_migrations_make_the_declared_schema(engine):
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_store_of_a_newer_release_is_refused(engine, database):
    with engine.begin() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = 'later'"))
    with pytest.raises(InvalidInputError, match="newer release"):
        open_database(database)


def test_products_come_back_as_written(store):
    images = (StoredImage("c", "https://shop.example/c.jpg"), StoredImage("a"))
    values = {"title": "'); DROP TABLE products; --\0 é", "sizes": ["S", 1.5, True]}
    store.write([Product("007", images, "g", values)], EMBEDDED)
    assert store.get(["007", "7"]) == {"007": Product("007", images, "g", values, 2)}
    (change,) = store.changes(0, 10)
    assert np.array(change.vectors).tolist() == [[2, 2], [0, 0]]


def test_only_real_changes_get_numbers(store):
    assert store.write([item("x", n=1.0)], EMBEDDED) == ([Outcome.CREATED], 1)
    assert store.write([item("x", n=1.0)], {}) == ([Outcome.UNCHANGED], 1)
    assert store.write([item("x", n=True)], {}) == ([Outcome.UPDATED], 2)
    assert store.delete(["x", "never"]) == (["x"], 3)
    assert store.delete(["x"]) == ([], 3)
    assert [(c.number, c.product.id, c.vectors) for c in store.changes(0, 10)] == [(3, "x", [])]
    assert store.write([item("x")], {}) == ([Outcome.CREATED], 4)


def test_a_bad_product_fails_alone(store):
    batch = [item("x", "z"), item("y", a=1.0, b=1.0, c=1.0, d=1.0), item("z", a=1.0)]
    (unknown, wide, good), _ = store.write(batch, EMBEDDED)
    assert isinstance(unknown, NotFoundError) and "attribute names" in str(wide)
    assert good is Outcome.CREATED
    assert store.attribute_kinds() == {("a", "number")}


def test_pages_skip_the_deleted(store):
    store.write([item(key, "ab") for key in "edcba"], EMBEDDED)
    store.delete(["b"])
    assert [p.id for p in store.page("", 2)] == ["a", "c"]
    assert [p.id for p in store.page("c", 5)] == ["d", "e"]


def test_another_model_is_refused_once_anything_is_written(engine, store):
    other = Store(engine, "other", Limits())
    with pytest.raises(ModelMismatchError):
        store.write([item("x")], EMBEDDED)
    other.write([item("x")], EMBEDDED)
    with pytest.raises(ModelMismatchError, match="built with model other, not model"):
        Store(engine, "model", Limits())


def test_sweeping_forgets_only_images_that_are_unused_and_old(store):
    store.write([item("x", "ab"), item("y", "bc")], EMBEDDED)
    store.delete(["x"])
    removed = []
    store.sweep(0, removed.append)
    assert store.held(list("abc")) == {"a", "b", "c"}
    store.sweep(math.inf, removed.append)
    assert removed == ["a"]
    assert store.held(list("abc")) == {"b", "c"}


def test_a_follower_misses_none_of_many_writers(engine, store):
    def write(writer):
        own = Store(engine, "model", Limits())
        for n in range(15):
            own.write([item(f"{writer}-{n}-{m}") for m in range(2)], {"a": EMBEDDED["a"]})

    seen = []
    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, writer) for writer in range(4)]
        while True:
            finished = all(writer.done() for writer in writers)
            seen += [change.number for change in store.changes(seen[-1] if seen else 0, 1000)]
            if finished:
                break
    assert [writer.exception() for writer in writers] == [None] * 4
    assert seen == list(range(1, 121))


def test_unusable_databases_are_explained_without_their_passwords(tmp_path):
    pytest.importorskip("psycopg")
    (tmp_path / "damaged").write_bytes(b"not a database" * 100)
    for location, error in [
        (tmp_path / "damaged", UnavailableError),
        (f"postgresql://shop:secret@127.0.0.1:{free_port()}/shop", UnavailableError),
        ("mysql://shop:secret@127.0.0.1/shop", InvalidInputError),
    ]:
        with pytest.raises(error) as raised:
            open_database(location)
        assert "secret" not in str(raised.value)
