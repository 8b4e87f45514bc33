"""Junk through a real server: queries, the calls that list and overrule it, and the commands."""

import csv
import json
from contextlib import ExitStack

import pytest
from testbed.products import ids
from testbed.servers import serving, wait_until
from testbed.tiny_model import DIMENSIONS, make_model, photo
from tests.junk.pictures import chart, hash_of, item, placeholder, swatch

from lookalike import errors
from lookalike.cli import main
from lookalike.client.junk import junk_images, reason_name
from lookalike.v1 import catalog_pb2 as pb
from lookalike.v1 import embedding_pb2


def stock(client):
    client.upsert(
        [
            item("chart-first", chart(), photo(1), swatch("navy")),
            item("twin", photo(1)),
            item("swatch-later", photo(2), swatch("red")),
            item("none", placeholder()),
            item("none-either", placeholder(), chart()),
        ]
    )


def reasons(client):
    return {image.hash: reason_name(image.reason) for image in junk_images(client)}


def run(client, capsys, *words):
    with pytest.raises(SystemExit) as ended:
        main([*map(str, words), "--target", client.target])
    return ended.value.code, *capsys.readouterr()


def test_junk_decides_no_result_as_query_or_as_match(shop):
    stock(shop)
    assert ids(shop.recommend("chart-first")) == ["twin", "swatch-later"]
    best = shop.recommend("twin").results[0]
    assert (best.product_id, best.distance, best.image_index) == ("chart-first", 0, 1)
    assert best.cluster == shop.get("twin").product.cluster
    found = shop.recommend(image=swatch("red")).results
    assert {result.image_hash for result in found} == {hash_of(photo(1)), hash_of(photo(2))}
    with pytest.raises(errors.NoPhotoError, match="'none' has no photo"):
        shop.recommend("none")
    assert shop.recommend(like=["none", "twin"], unlike=["none-either"]) == shop.recommend("twin")
    assert {p.image_hash for p in shop.sample().products} == {r.image_hash for r in found}
    junk = [image.junk for image in shop.get("chart-first").product.images]
    assert junk == [pb.JUNK_REASON_CHART, 0, pb.JUNK_REASON_SWATCH]


def test_a_photo_is_set_aside_while_unrelated_products_share_it(shop):
    for n in range(4):
        assert not reasons(shop)
        shop.upsert([item(f"p{n}", photo(0), photo(n + 1), group=f"g{n}")])
    assert reasons(shop) == {hash_of(photo(0)): "shared"}
    assert {result.image_index for result in shop.recommend("p0").results} == {1}
    shop.upsert([item("p3", group="g2")], merge=True)
    assert [result.distance for result in shop.recommend("p0").results] == [0, 0]


def test_a_fabric_shop_sells_swatches_unless_it_says_otherwise(shop):
    colours = ["red", "darkred", "navy"]
    shop.upsert(
        [*(item(name, swatch(name), chart()) for name in colours), item("x", placeholder())]
    )
    assert ids(shop.recommend("red")) == ["darkred", "navy"]
    assert sorted(reasons(shop).values()) == ["chart", "placeholder"]
    shop.overrule_junk("swatch", keep=False)
    assert shop.junk_summary().products_without_photo == 4


def test_verdicts_and_rulings_outlast_a_rollout_and_a_restart(tiny_model, tmp_path):
    other = make_model(tmp_path / "other", seed=1)
    with serving(model=tiny_model.path, home=tmp_path / "home") as shop:
        shop.overrule_junk([hash_of(photo(2))], keep=False)  # before the image has come
        stock(shop)
        shop.overrule_junk([hash_of(placeholder())], keep=True)
        before = reasons(shop)
        assert sorted(before.values()) == ["chart", "ruling", "swatch", "swatch"]
        shop.publish_model(sorted(other.path.iterdir()))
        shop.activate_model(other.id, force=True)
        wait_until(lambda: shop.info().model_id == other.id)
        answer = shop.recommend("none")
        assert sorted(ids(answer)) == ["chart-first", "none-either", "twin"]
    with serving(home=tmp_path / "home") as shop:
        assert (reasons(shop), shop.recommend("none")) == (before, answer)


def test_images_are_inspected_by_another_service_or_beside_a_ready_vector(tiny_model, tmp_path):
    settings = {"model": tiny_model.path, "home": tmp_path}
    with ExitStack() as stack:
        peer = stack.enter_context(serving(**settings | {"home": tmp_path / "peer"}))
        targets = {"embedding_target": peer.target, "clustering_target": peer.target}
        shop = stack.enter_context(serving("search", **settings, **targets))
        ready = item("ready", placeholder(), photo(1), b"not an image")
        for image in ready.images:
            image.vector.values.extend([0.5] * DIMENSIONS)
            image.vector.model_id = tiny_model.id
        shop.upsert([ready, item("sent", chart(), photo(2))])
        assert sorted(reasons(shop).values()) == ["chart", "placeholder"]
        for _ in ("computed", "cached"):
            kinds = [r.kind for r in peer.embed([swatch("red"), photo(1)], inspect=True).results]
            assert kinds == [embedding_pb2.PICTURE_KIND_SWATCH, embedding_pb2.PICTURE_KIND_PHOTO]
        assert not peer.embed([swatch("red")]).results[0].kind


def test_the_list_is_paged_and_bad_rulings_change_nothing(shop):
    stock(shop)
    first = shop.list_junk(3)
    rest = shop.list_junk(3, first.next_page_token)
    assert [i.hash for i in (*first.images, *rest.images)] == sorted(before := reasons(shop))
    assert len(before) == 4 and not rest.next_page_token
    with pytest.raises(errors.InvalidInputError, match="SHA-256"):
        shop.overrule_junk(["chart", "charts"], keep=True)
    assert reasons(shop) == before


def test_the_commands_list_and_overrule(shop, tmp_path, capsys):
    stock(shop)
    (file := tmp_path / "none.jpg").write_bytes(placeholder())
    _, out, summary = run(shop, capsys, "junk", "list")
    assert f"{hash_of(chart())}  chart        -  chart-first, none-either\n" in out
    assert "2 like a swatch, 1 like a size chart, 1 like a placeholder" in summary
    assert run(shop, capsys, "junk", "products")[1].split() == ["none", "none-either"]
    status, _, error = run(shop, capsys, "recommend", "--id", "none")
    assert status == 1 and "has no photo" in error
    run(shop, capsys, "export", "--out", tmp_path / "all.csv")
    rows = list(csv.DictReader((tmp_path / "all.csv").read_text().splitlines()))
    (row,) = (row for row in rows if row["product_id"] == "none")
    assert not row["rank"] and "has no photo" in row["empty_reason"]

    run(shop, capsys, "junk", "keep", file, "swatch")
    assert reasons(shop) == {hash_of(chart()): "chart"}
    kept = json.loads(run(shop, capsys, "junk", "list", "--kept", "--json")[1])["images"]
    assert [image["productIds"] for image in kept] == [["none", "none-either"]]
    run(shop, capsys, "junk", "set-aside", hash_of(photo(1)))
    assert run(shop, capsys, "junk", "products")[1] == "twin\n"
    run(shop, capsys, "junk", "reset", file, "swatch", hash_of(photo(1)))
    assert run(shop, capsys, "junk", "list")[1] == out
    status, _, error = run(shop, capsys, "junk", "keep", "swatches")
    assert status == 1 and "'swatches' names no image" in error


def test_ingest_says_what_it_set_aside_and_can_be_overruled(shop, tmp_path, capsys):
    files = {"chart.png": chart(), "none.jpg": placeholder(), "coat.png": photo(1)}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    (table := tmp_path / "shop.csv").write_text("id,image\na,chart.png\na,coat.png\nb,none.jpg\n")
    status, _, said = run(shop, capsys, "ingest", table, "--report", report := tmp_path / "r.csv")
    assert status == 0 and "1 like a size chart, 1 like a placeholder" in said
    assert "Products with no other image: 1" in said
    assert list(csv.reader(report.read_text().splitlines()))[1:] == [
        ["chart.png", "a", "set aside as junk (chart)"],
        ["none.jpg", "b", "set aside as junk (placeholder); the product has no photo"],
    ]
    run(shop, capsys, "ingest", table, "--keep=placeholder", "--set-aside", tmp_path / "coat.png")
    run(shop, capsys, "ingest", table)
    assert reasons(shop) == {hash_of(chart()): "chart", hash_of(photo(1)): "ruling"}
