"""`CatalogService` through a real server."""

import hashlib
import io
import shutil
import time
from contextlib import closing

import numpy as np
import pytest
from PIL import Image
from testbed.products import ids, product
from testbed.servers import serving, wait_until
from testbed.tiny_model import DIMENSIONS, make_model, photo, png

from lookalike.catalog.database import open_database
from lookalike.catalog.garbage_collection import delete_unused_images
from lookalike.catalog.image_store import ImageStore
from lookalike.embedding.engine import EmbeddingEngine
from lookalike.errors import InvalidInputError, ModelMismatchError, NotFoundError
from lookalike.storage.object_store import Folder
from lookalike.v1 import catalog_pb2 as pb
from lookalike.v1.common_pb2 import Vector


@pytest.fixture
def embedded(monkeypatch):
    """The photos that reach the embedding service, cached there or not."""
    photos, embed = [], EmbeddingEngine.embed
    monkeypatch.setattr(EmbeddingEngine, "embed", lambda e, ps: photos.extend(ps) or embed(e, ps))
    return photos


def outcomes(response):
    return [pb.UpsertOutcome.Name(r.outcome).split("_")[-1] for r in response.results]


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def test_upserts_are_idempotent_and_a_new_price_embeds_nothing(shop, embedded):
    assert outcomes(shop.upsert([product("a", 1, price=5), product("b", 1)])) == ["CREATED"] * 2
    assert outcomes(shop.upsert([product("a", 1, price=5)])) == ["UNCHANGED"]
    assert outcomes(shop.upsert([product("a", 1, price=6)])) == ["UPDATED"]
    by_hash = pb.Product(id="a", images=[{"hash": sha256(photo(1))}], attributes={"price": 7})
    assert outcomes(shop.upsert([by_hash])) == ["UPDATED"]
    assert ids(shop.recommend("b", where="price=7")) == ["a"]
    assert ids(shop.recommend("b", where="price<7")) == []
    assert len(embedded) == 1


def test_merging_changes_only_what_it_names(shop):
    shop.upsert([product("a", 1, 2, group="g", price=5, sale=True, colour="Red")])
    response = shop.upsert([product("a", price=6, sale=None), product("b", price=1)], merge=True)
    assert outcomes(response) == ["UPDATED", "FAILED"]
    assert response.results[1].error.reason == "NOT_FOUND"
    stored = shop.get("a").product
    assert dict(stored.attributes) == {"price": 6, "colour": "Red"}
    assert (len(stored.images), stored.group_id) == (2, "g")


def test_a_merge_may_create_a_product_clear_its_group_and_change_its_annotations(shop):
    first = product("a", 1, group="g")
    first.annotations.update({"erp": "1", "pim": "2"})
    written = shop.upsert([first, product("b")], merge=True, allow_missing=True)
    assert outcomes(written) == ["CREATED", "FAILED"]
    patch = pb.Product(id="a", annotations={"erp": "", "wms": "3"})
    assert outcomes(shop.upsert([patch, patch], merge=True, replace_group=True)) == [
        "UPDATED",
        "UNCHANGED",
    ]
    stored = shop.get("a").product
    assert (dict(stored.annotations), stored.group_id) == ({"pim": "2", "wms": "3"}, "")
    large = [pb.Product(id="a", annotations={key: "x" * 40_000}) for key in "xy"]
    assert "bytes of annotations" in shop.upsert(large, merge=True).results[1].error.message


def test_each_bad_product_fails_alone_with_its_cause(shop):
    bad = {
        "id is empty": product("", 1),
        "NUL": product("a\0", 1),
        "bytes in a product id": product("é" * 300, 1),
        "at least one image": product("x"),
        "images of a product": product("x", *range(33)),
        "not a JPEG": pb.Product(id="x", images=[{"data": b"text"}]),
        "image is empty": pb.Product(id="x", images=[{}]),
        "lower-case hex": pb.Product(id="x", images=[{"hash": "../secret"}]),
        "send its bytes": pb.Product(id="x", images=[{"hash": "0" * 64}]),
        "for model 'old'": pb.Product(id="x", images=[{"vector": {"model_id": "old"}}]),
        "'size' is not text": product("x", 1, size={"eu": 40}),
        "finite": product("x", 1, price=float("inf")),
        "bytes of attributes": product("x", 1, text="x" * 70_000),
    }
    *failed, good = shop.upsert([*bad.values(), product("good", 1)]).results
    for cause, result in zip(bad, failed, strict=True):
        assert result.outcome == pb.UPSERT_OUTCOME_FAILED and cause in result.error.message
    assert good.outcome == pb.UPSERT_OUTCOME_CREATED
    assert [p.id for p in shop.products()] == ["good"]
    with pytest.raises(InvalidInputError, match="the limit is 256"):
        shop.upsert([product("x")] * 257)


def test_a_corrupt_image_fails_only_itself(shop):
    images = [{"data": photo(1)[:50]}, {"data": photo(2), "source": "b.png"}]
    (result,) = shop.upsert([pb.Product(id="a", images=images)]).results
    assert result.outcome == pb.UPSERT_OUTCOME_CREATED
    assert {n: error.reason for n, error in result.skipped_images.items()} == {0: "BAD_IMAGE"}
    stored = shop.get("a").product
    assert [(i.hash, i.source) for i in stored.images] == [(sha256(photo(2)), "b.png")]


def test_ready_vectors_embed_nothing(shop, tiny_model, embedded):
    def ready(key, value, data=b""):
        vector = Vector(values=[value] * DIMENSIONS, model_id=tiny_model.id)
        return pb.Product(id=key, images=[pb.ProductImage(vector=vector, data=data)])

    shop.upsert([ready("a", 0), ready("b", 2), ready("c", 0.5, photo(1))])
    near, far = shop.recommend("a").results
    assert (near.distance, far.distance, embedded) == (DIMENSIONS / 2, DIMENSIONS * 2, [])
    assert shop.image(near.image_hash).data == photo(1)
    with pytest.raises(NotFoundError, match="no bytes"):
        shop.image(far.image_hash)


def test_listing_reading_and_deleting(shop):
    keys = [f"{n:03}" for n in range(300)]
    for batch in (keys[150:], keys[:150]):
        shop.upsert(product(key, 1) for key in batch)
    assert [p.id for p in shop.products()] == keys
    assert [p.id for p in shop.batch_get(["007", "nope", "001"]).products] == ["007", "001"]
    assert shop.delete(["007", "nope"]).deleted_ids == ["007"]
    assert "007" not in ids(shop.recommend("001", page_size=1000))
    with pytest.raises(NotFoundError):
        shop.get("007")
    with pytest.raises(InvalidInputError, match="page token"):
        shop.list_products(page_token="made up")


def test_images_are_served_while_a_product_has_them_and_then_removed(tiny_model, tmp_path):
    data = png(np.full((200, 100, 3), (200, 30, 30), np.uint8))
    with serving(model=tiny_model.path, home=tmp_path) as shop:
        shop.upsert([pb.Product(id="a", images=[{"data": data}]), product("b", 1)])
        thumbnail = Image.open(io.BytesIO(shop.image(sha256(data), thumbnail_size=50).data))
        assert (thumbnail.format, thumbnail.size) == ("JPEG", (25, 50))
        assert thumbnail.getpixel((10, 10)) == pytest.approx((200, 30, 30), abs=4)
        with pytest.raises(InvalidInputError, match="SHA-256"):
            shop.image("../catalog.sqlite")
        shop.delete(["a"])
        with pytest.raises(NotFoundError):
            shop.image(sha256(data))
    with serving(model=tiny_model.path, home=tmp_path, keep_unused_seconds=0):
        wait_until(lambda: [f.name for f in tmp_path.glob("images/*/*")] == [sha256(photo(1))])


def test_a_restart_loses_nothing_and_embeds_nothing(tiny_model, tmp_path, database, embedded):
    settings = {"home": tmp_path, "database": database if isinstance(database, str) else None}
    products = [product(f"p{n}", n, price=n) for n in range(20)]
    with serving(model=tiny_model.path, **settings) as shop:
        shop.upsert(products)
        shop.delete(["p3"])
        before = shop.recommend("p1", where="price<15", return_attributes=True)
    with serving(model=tiny_model.path, **settings) as shop:
        assert shop.recommend("p1", where="price<15", return_attributes=True) == before
        shop.upsert(products)
    assert len(embedded) == 20
    other = make_model(tmp_path / "other", seed=1)
    with serving(model=other.path, **settings) as shop:  # the store's own model is published
        shop.delete(["p3"])
        assert shop.recommend("p1", where="price<15", return_attributes=True) == before
        assert shop.embed([photo(1)]).model_id == shop.info().model_id == tiny_model.id
    shutil.rmtree(tmp_path / "models")
    with (
        pytest.raises(ModelMismatchError, match=tiny_model.id),
        serving(model=other.path, **settings),
    ):
        pass


def test_an_old_image_that_is_sent_again_is_not_swept_while_others_embed(
    shop, tmp_path, monkeypatch
):
    def embed_during_a_sweep(engine, photos):
        with closing(open_database(tmp_path / "home" / "catalog.sqlite")) as database:
            delete_unused_images(
                database, time.time(), ImageStore(Folder(tmp_path / "home" / "images"))
            )
        return embed(engine, photos)

    shop.upsert([product("a", 1)])
    shop.delete(["a"])
    embed = EmbeddingEngine.embed
    monkeypatch.setattr(EmbeddingEngine, "embed", embed_during_a_sweep)
    assert shop.upsert([product("a", 1, 2)]).results[0].outcome == pb.UPSERT_OUTCOME_CREATED


def test_a_replica_sees_the_writes_of_another(shop, tiny_model, tmp_path):
    with serving(model=tiny_model.path, home=tmp_path / "home") as other:
        shop.upsert([product("a", 1), product("b", 2)])
        wait_until(lambda: other.info().products == 2)
        assert other.recommend("a") == shop.recommend("a")
