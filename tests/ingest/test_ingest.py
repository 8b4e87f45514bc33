import csv
import hashlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from testbed.servers import free_port, serving
from testbed.tiny_model import DIMENSIONS, photo
from tests.feeds.shops import MAGENTO, MERCHANT, SHOPIFY_HEADERS, SHOPIFY_ROWS, WOOCOMMERCE

from lookalike import Client
from lookalike.cli import main
from lookalike.errors import CatalogError, LookalikeError, OverloadedError, UnavailableError
from lookalike.feeds import DownloadPolicy, Skipped
from lookalike.ingest import IngestOptions, Shard, Summary, ingest_catalog
from lookalike.model.known_vectors import KnownVectors

LOOPBACK = DownloadPolicy(allow_private=True, backoff=0)


class Watched(Client):
    """A real client that counts the images it sends, and first raises the `faults` it is given."""

    def __init__(self, target, faults=()):
        super().__init__(target)
        self.faults = iter(faults)
        self.images_sent = 0

    def upsert(self, products, **options):
        if fault := next(self.faults, None):
            raise fault
        self.images_sent += sum(bool(image.data) for p in products for image in p.images)
        return super().upsert(products, **options)


def ingest(shop, catalog, faults=(), **options) -> tuple[Summary, int, Skipped]:
    skipped = Skipped()
    with Watched(shop.target, faults) as client:
        done = ingest_catalog(
            client, catalog, skipped, IngestOptions(downloads=LOOPBACK, **options)
        )
    return done, client.images_sent, skipped


def command(shop, *arguments) -> int:
    with pytest.raises(SystemExit) as exit:
        main(["ingest", *map(str, arguments), "--target", shop.target])
    return exit.value.code


def hashes(shop, product_id):
    return [image.hash for image in shop.get(product_id).product.images]


def hash_of(*seeds):
    return [hashlib.sha256(photo(seed)).hexdigest() for seed in seeds]


def numbered(count):
    return [f"p{number},{number}.png,{number}" for number in range(count)]


def test_products_are_searchable_on_return_and_a_second_run_sends_nothing(shop, sample_catalog):
    assert ingest(shop, sample_catalog)[:2] == (Summary(listed=96, created=96), 96)
    found = shop.recommend("hat-096", where="type=Hat", page_size=50).results
    assert len(found) == 11
    assert ingest(shop, sample_catalog, faults=[AssertionError()])[0] == Summary(96, unchanged=96)
    assert str(sample_catalog.parent) not in str(shop.get("hat-096"))


def test_only_changes_are_sent(shop, table, tmp_path):
    ingest(shop, table(*numbered(4)))
    before = (tmp_path / "1.png").stat()
    shutil.copy(tmp_path / "9.png", tmp_path / "1.png")
    os.utime(tmp_path / "1.png", ns=(before.st_atime_ns, before.st_mtime_ns))
    rows = ["p0,0.png,99", "p1,1.png,1", "p2,8.png,2", "p2,2.png,", "p3,3.png,3"]
    assert ingest(shop, table(*rows))[:2] == (Summary(4, updated=3, unchanged=1), 2)
    assert shop.get("p0").product.attributes["price"] == 99
    assert hashes(shop, "p1") + hashes(shop, "p2") == hash_of(9, 8, 2)


def test_an_interrupted_import_resumes(shop, sample_catalog):
    with pytest.raises(LookalikeError, match="interrupted"):
        ingest(shop, sample_catalog, [None, LookalikeError("interrupted")], parallel=1)
    assert ingest(shop, sample_catalog)[:2] == (Summary(96, created=32, unchanged=64), 32)


def test_a_busy_or_restarting_server_is_waited_for(shop, table):
    faults = [OverloadedError(), UnavailableError()]
    assert ingest(shop, table(*numbered(3)), faults)[0] == Summary(3, created=3)


def test_batches_keep_within_the_servers_limits(tiny_model, tmp_path, table):
    limits = {"max_batch_size": 3, "max_product_images": 2, "max_attribute_bytes": 100}
    limits["max_message_bytes"] = 2 * max(len(photo(seed)) for seed in range(10)) + 3000
    with serving(model=tiny_model.path, home=tmp_path / "home", **limits) as shop:
        rows = [*numbered(10), "p0,1.png,", "p0,2.png,", "long,3.png," + "x" * 200]
        done, _, skipped = ingest(shop, table(*rows))
        assert done == Summary(11, created=11)
        assert hashes(shop, "p0") == hash_of(0, 1)
    assert any("at most 2 images" in problem.cause for problem in skipped)


def test_bad_rows_and_images_go_to_the_report_and_the_rest_is_imported(
    shop, table, tmp_path, capsys
):
    (tmp_path / "cut.png").write_bytes(photo(0)[:50])
    rows = ["a,0.png,1", "=b,cut.png,1", "c,gone.png,1", ",1.png,1", "e,cut.png,1", "e,2.png,"]
    assert command(shop, table(*rows), "--report", tmp_path / "bad.csv") == 0
    assert [product.id for product in shop.products()] == ["a", "e"]
    assert "2 new, 0 updated, 0 unchanged, 2 failed" in capsys.readouterr().err
    _, *report = csv.reader((tmp_path / "bad.csv").read_text().splitlines())
    expected = [("'=b", "corrupt"), ("c", "No such file"), ("", "no id"), ("e", "corrupt")]
    for line, (row, (product_id, cause)) in enumerate(
        zip(sorted(report), expected, strict=True), 3
    ):
        assert row[:2] == [f"line {line}", product_id] and cause in row[2]


def test_the_command_fails_if_nothing_is_imported_and_spares_the_catalog(shop, table):
    catalog = table("a,gone.png,1")
    assert command(shop, catalog) == 1
    assert command(shop, catalog, "--report", catalog) == 1
    assert catalog.read_text().startswith("id,image")


@pytest.mark.parametrize(
    ("rows", "refusal", "left"),
    [
        (numbered(8), "", 8),
        ([*numbered(9), "p9,gone.png,1"], "", 10),
        (numbered(7), "3 of the 10 products, which is more than a fifth", 10),
        ([f"new{number},0.png,1" for number in range(50)], "10 of the 10", 60),
        ([*numbered(9), "p9,9.png,1,5"], "rows that were not read", 10),
    ],
)
def test_sync_removes_what_is_unlisted_unless_in_doubt(shop, table, capsys, rows, refusal, left):
    ingest(shop, table(*numbered(10)))
    assert command(shop, table(*rows), "--sync") == bool(refusal)
    assert refusal in capsys.readouterr().err
    assert shop.info().products == left


def test_sync_can_be_forced_and_an_empty_catalog_is_otherwise_refused(shop, table):
    ingest(shop, table(*numbered(5)))
    with pytest.raises(CatalogError, match="lists no products"):
        ingest(shop, table(), sync=True)
    assert ingest(shop, table(*numbered(1)), sync=True, force=True)[0].removed == 4
    assert shop.info().products == 1


def in_shards(shop, catalog, count, **options) -> list[Summary]:
    with ThreadPoolExecutor(count) as pool:
        runs = [Shard(index, count) for index in range(count)]
        return list(pool.map(lambda s: ingest(shop, catalog, shard=s, **options)[0], runs))


def test_a_products_shard_never_changes():
    # SHA-256 of "abc" begins ba7816bf8f01cfea.
    assert [n for n in range(1000) if "abc" in Shard(n, 1000)] == [0xBA7816BF8F01CFEA % 1000]


def test_shards_together_import_each_product_once(shop, sample_catalog):
    parts = in_shards(shop, sample_catalog, 3)
    assert all(part.created == part.listed > 20 for part in parts)
    assert sum(part.created for part in parts) == 96
    assert ingest(shop, sample_catalog)[0] == Summary(96, unchanged=96)


def test_a_shard_syncs_only_its_own_products(shop, table):
    rows = {f"p{n}": f"p{n},0.png,1" for n in range(100)}
    ingest(shop, table(*rows.values()))
    gone = {f"p{n}" for n in range(8)}
    catalog = table(*(row for key, row in rows.items() if key not in gone))
    assert command(shop, catalog, "--sync", "--shard", "1/2") == 0
    removed = rows.keys() - {product.id for product in shop.products()}
    assert set() < removed == {key for key in gone if key in Shard(1, 2)} < gone
    in_shards(shop, catalog, 2, sync=True)
    assert {product.id for product in shop.products()} == rows.keys() - gone


def test_a_wrong_feed_that_other_shards_have_imported_does_not_fool_the_last(shop, table):
    ingest(shop, table(*numbered(10)))
    wrong = table(*(f"new{n},0.png,1" for n in range(100)))
    for index in range(2):
        done = ingest(shop, wrong, sync=True, shard=Shard(index, 2))[0]
        assert "more than a fifth" in done.sync_refusal
    assert shop.info().products == 110


def test_an_empty_shard_is_no_error_and_a_wrong_one_is(shop, table, capsys):
    catalog = table(*numbered(1))
    assert [command(shop, catalog, "--sync", "--shard", f"{n}/3") for n in range(3)] == [0, 0, 0]
    for shard in ("3/3", "0/0", "1", "-1/2", "a/b"):
        assert command(shop, catalog, "--shard", shard) == 1
        assert "0/4" in capsys.readouterr().err


def test_a_server_that_has_yet_to_start_is_waited_for_only_if_asked(tiny_model, tmp_path, table):
    port, catalog = free_port(), table(*numbered(2))
    with Client(f"127.0.0.1:{port}") as early, ThreadPoolExecutor(1) as pool:
        patient = pool.submit(ingest, early, catalog, wait=200)
        with pytest.raises(UnavailableError):
            ingest(early, catalog)
        with serving(model=tiny_model.path, home=tmp_path / "home", port=port):
            assert patient.result()[0] == Summary(2, created=2)


@pytest.fixture
def photos_online(image_host):
    paths = ["/a.jpg", "/b.jpg", "/c.jpg", "/d.jpg", "/e.jpg"]
    image_host.answers = {path: photo(seed) for seed, path in enumerate(paths)}
    image_host.answers["/w_9,h_9/b.jpg"] = photo(1)
    return image_host


@pytest.mark.parametrize("name", MERCHANT)
def test_a_merchant_feed_is_imported_from_its_image_host(shop, photos_online, tmp_path, name):
    (tmp_path / name).write_text(MERCHANT[name].format(photos_online.url))
    assert command(shop, tmp_path / name) == 1 and not photos_online.requests
    assert command(shop, tmp_path / name, "--allow-private") == 0
    stored = [(p.id, p.group_id, hashes(shop, p.id)) for p in shop.products()]
    assert stored == [
        ("01", "coat", hash_of(0, 1, 2)),
        ("02", "coat", hash_of(0)),
        ("03", "", hash_of(3)),
    ]
    assert [r.product_id for r in shop.recommend("03", where="size=40").results] == ["02"]
    assert ingest(shop, tmp_path / name)[0] == Summary(3, unchanged=3)
    assert len(photos_online.requests) == 4


def test_a_shopify_export_is_imported_from_its_image_host(shop, photos_online, tmp_path):
    (tmp_path / "s.csv").write_text(SHOPIFY_HEADERS[0] + SHOPIFY_ROWS.format(photos_online.url))
    assert ingest(shop, tmp_path / "s.csv")[0] == Summary(3, created=3)
    assert hashes(shop, "coat/Blue/40") == hash_of(1, 2, 3)
    assert [result.product_id for result in shop.recommend("coat").results] == ["hat"]
    assert ingest(shop, tmp_path / "s.csv")[0] == Summary(3, unchanged=3)


@pytest.mark.parametrize(
    ("export", "ids"),
    [(WOOCOMMERCE, ("31", "32", "40")), (MAGENTO, ("K", "K-R", "S-1"))],
    ids=["w", "m"],
)
def test_an_exports_parent_is_a_query_for_its_variants(shop, photos_online, tmp_path, export, ids):
    (file := tmp_path / "export.csv").write_text(export.format(photos_online.url))
    assert command(shop, file, "--allow-private", "--image-base", photos_online.url) == 0
    parent, red, scarf = ids
    assert [result.product_id for result in shop.recommend(parent).results] == [scarf]
    assert [r.product_id for r in shop.recommend(scarf, where="in_stock=true").results] == [red]
    assert sorted(photos_online.requests) == ["/a.jpg", "/b.jpg", "/c.jpg", "/d.jpg"]


def test_refetch_sees_a_new_picture_and_an_outage_loses_none(shop, photos_online, table):
    a, b = (f"p,{photos_online.url}/{name}.jpg?key=secret," for name in "ab")
    photos_online.answers = {"/a.jpg?key=secret": photo(0), "/b.jpg?key=secret": photo(1)}
    ingest(shop, table(a + "1", b))
    assert "secret" not in str(shop.get("p"))
    photos_online.answers = {"/b.jpg?key=secret": photo(7)}
    ingest(shop, table(a + "1", b), refetch=True)
    assert hashes(shop, "p") == hash_of(0, 7)
    _, _, skipped = ingest(shop, table(f"p,{photos_online.url}/moved.jpg,2"))
    assert "404" in next(iter(skipped)).cause
    assert hashes(shop, "p") == hash_of(0, 7)
    assert shop.get("p").product.attributes["price"] == 2


def test_vectors_from_training_are_stored_in_place_of_new_ones(shop, table, tmp_path, capsys):
    known = dict.fromkeys(hash_of(0, 1), np.full(DIMENSIONS, 7, np.float32))
    KnownVectors("0123456789abcdef", known).save(file := tmp_path / "vectors.npz")
    assert command(shop, table(*numbered(3)), "--vectors", file) == 0
    assert "not of the server's model" in capsys.readouterr().err
    assert shop.recommend("p0").results[0].distance > 0

    shop.delete(["p0", "p1"])
    KnownVectors(shop.info().model_id, known).save(file)
    assert command(shop, table(*numbered(4)), "--vectors", file) == 0
    distances = {result.product_id: result.distance for result in shop.recommend("p0").results}
    assert distances["p1"] == 0 and min(distances["p2"], distances["p3"]) > 0

    KnownVectors(shop.info().model_id).save(file)
    assert command(shop, table(*numbered(5)), "--vectors", file) == 0
    assert command(shop, table(*numbered(5)), "--vectors", tmp_path / "0.png") == 1
    assert "not a file from `train --vectors`" in capsys.readouterr().err


def test_a_history_removes_only_what_the_catalog_listed_before(shop, table, tmp_path):
    history = tmp_path / "history.json"
    ingest(shop, table("other,9.png,1"))
    ingest(shop, table(*numbered(3)), history=history)
    done, _, skipped = ingest(shop, table(*numbered(1), "p1,1.png,1,too,long"), history=history)
    assert done.removed == 0 and "rows that were not read" in skipped.notes["history"]
    assert ingest(shop, table(*numbered(1)), history=history)[0].removed == 2
    assert {product.id for product in shop.products()} == {"other", "p0"}


def test_a_history_spares_a_product_that_another_source_has_taken_over(shop, table, tmp_path):
    history = tmp_path / "history.json"
    ingest(shop, table(*numbered(3)), history=history)
    ingest(shop, table("p1,9.png,1"))
    assert ingest(shop, table(*numbered(1)), history=history)[0].removed == 1
    assert {product.id for product in shop.products()} == {"p0", "p1"}


def test_a_history_empties_no_shop_for_a_catalog_that_is_cut_short(shop, table, tmp_path, capsys):
    history, rows = f"--history={tmp_path}/history.json", [f"p{n},0.png,1" for n in range(30)]
    assert command(shop, table(*rows), history) == command(shop, table(*rows[:5]), history) == 0
    assert "25 of the 30 products, which is more than a fifth" in capsys.readouterr().err
    assert shop.info().products == 30
    assert command(shop, table(*rows[:5]), history, "--force") == 0
    assert shop.info().products == 5
