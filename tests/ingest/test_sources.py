"""Several feeds and the API write to the same products."""

import pytest
from google.protobuf.json_format import MessageToDict
from testbed.products import ids, product
from testbed.tiny_model import photo
from tests.feeds.shops import WOOCOMMERCE

from lookalike.cli import main
from lookalike.v1.catalog_pb2 import Product


@pytest.fixture
def ingest(shop, capsys):
    """Runs the command, and returns all that it printed."""

    def run(*arguments, status=0):
        with pytest.raises(SystemExit, match=f"^{status}$"):
            main(["ingest", *map(str, arguments), "--target", shop.target])
        return "".join(capsys.readouterr())

    return run


def attributes(shop):
    return {product.id: MessageToDict(product.attributes) for product in shop.products()}


def test_a_feed_sets_and_clears_only_its_own_columns(shop, table, ingest):
    header = "id,image,price,badge"
    ingest(table("a,0.png,5,new", "b,1.png,6,new", header=header))
    shop.upsert([Product(id="a", group_id="g", attributes={"sales": 7})], merge=True)
    printed = ingest(table("a,0.png,4,", "b,1.png,6,", header=header), "--sync")
    assert attributes(shop) == {"a": {"price": 4, "sales": 7}, "b": {"price": 6}}
    assert shop.get("a").product.group_id == "g" and "Note" not in printed
    ingest(table("a,0.png,", header="id,image,group_id"))
    assert shop.get("a").product.group_id == ""


def test_a_write_that_arrives_during_an_import_is_kept(shop, table, ingest, image_host):
    def answer(handler):
        shop.upsert([product("a", 9, sales=7)])
        handler.reply(200, photo(0))

    image_host.answers = {"/a.png": answer}
    ingest(table(f"a,{image_host.url}/a.png,5"), "--allow-private")
    assert attributes(shop) == {"a": {"price": 5, "sales": 7}}


@pytest.mark.parametrize("merge", [(), ("--merge",)])
def test_a_vanished_column_is_reported_until_it_is_dropped(shop, table, ingest, merge):
    shop.upsert([product("a", 9, sales=7)])
    ingest(table("a,0.png,5,SS27", header="id,image,price,season", name="0108.csv"), *merge)
    for _ in range(2):
        printed = ingest(table("a,0.png,5", name="0109.csv"), *merge)
        assert "season has vanished" in printed and "sales" not in printed
    assert attributes(shop) == {"a": {"price": 5, "sales": 7, "season": "SS27"}}
    assert "vanished" not in ingest(table("a,0.png,5", name="0110.csv"), "--drop=season", *merge)
    assert attributes(shop) == {"a": {"price": 5, "sales": 7}}


def test_a_column_that_a_stock_file_has_taken_over_has_not_vanished(table, ingest):
    ingest(table("a,0.png,5,3", header="id,image,price,stock"))
    ingest(table("a,2", header="sku,stock", name="stock.csv"), "--merge")
    assert "vanished" not in ingest(table("a,0.png,5"))


def test_a_sale_that_ends_in_a_merchant_feed_is_cleared(shop, table, ingest):
    item = "<item><id>a</id><image_link>0.png</image_link><price>9 EUR</price>{}</item>"
    ingest(table(header=item.format("<sale_price>5 EUR</sale_price>"), name="f.xml"))
    assert "vanished" not in ingest(table(header=item.format(""), name="f.xml"))
    assert attributes(shop) == {"a": {"price": 9, "currency": "EUR"}}


@pytest.mark.parametrize("columns", ["image", "image_link", "images,type,visibility_in_catalog"])
def test_costs_that_an_earlier_release_imported_are_removed(shop, table, ingest, columns):
    shop.upsert([product("a", 9, cost_of_goods_sold=3, sales=7)])
    ingest(table("a,3,0.png", header=f"id,cost_of_goods_sold,{columns}"))
    assert attributes(shop) == {"a": {"sales": 7}}


def test_a_stock_file_changes_only_attributes_of_existing_products(shop, table, ingest):
    ingest(table("a,0.png,g,yes,M", "b,1.png,g,yes,S", header="id,image,group_id,in_stock,size"))
    before = shop.get("a").product
    stock = table("a,0,38,0", "b,1,,4", "c,1,40,1", header="sku,in_stock,size,qty", name="s.csv")
    assert "--merge" in ingest(stock, status=1)
    printed = ingest(stock, "--merge")
    assert "c: the server has no such product" in printed and "2 updated" in printed
    assert attributes(shop) == {
        "a": {"in_stock": False, "size": "38", "qty": 0},
        "b": {"in_stock": True, "qty": 4},
    }
    assert ids(shop.recommend(image=photo(0), where="in_stock=true")) == ["b"]
    after = shop.get("a").product
    assert (after.images, after.group_id) == (before.images, "g")
    assert "2 unchanged" in ingest(stock, "--merge")


def test_a_merged_json_line_clears_only_what_it_names(shop, table, ingest):
    shop.upsert([product(key, 9, price=5, badge="new") for key in "ab"])
    lines = table('{"id": "b", "badge": null}', header='{"id": "a", "price": 4}', name="p.jsonl")
    ingest(lines, "--merge")
    assert attributes(shop) == {"a": {"price": 4, "badge": "new"}, "b": {"price": 5}}


def test_a_synced_stock_file_deletes_no_product(shop, table, ingest):
    ingest(table("a,0.png,5", "b,1.png,6", "c,2.png,7"))
    ingest(table("a,1,4", "b,2,5", header="id,qty,price", name="monday.csv"), "--merge")
    stock = table("a,1", header="id,qty", name="tuesday.csv")
    assert "part of 1 of the 2 products" in ingest(stock, "--merge", "--sync", status=1)
    ingest(stock, "--merge", "--sync", "--force")
    assert attributes(shop) == {"a": {"price": 4, "qty": 1}, "b": {"price": 5}, "c": {"price": 7}}
    assert len(shop.get("a").product.annotations) == 2


def test_storefronts_share_products_until_the_last_has_dropped_them(shop, table, ingest):
    def main_feed(*rows):
        return ingest(table(*rows), "--sync", "--force")

    def uk_feed(*rows):
        return ingest(table(*rows, name="uk.csv"), "--sync", "--force", "--prefix=uk_")

    def source(key):
        return shop.get(key).product.images[0].source.partition("#")[0]

    shop.upsert([product("api", 9, sales=1)])
    uk_feed("api,4.png,1", "both,5.png,8", "uk,6.png,9")
    uk_feed("both,5.png,8", "uk,6.png,9")
    assert attributes(shop)["api"] == {"sales": 1}
    main_feed("both,0.png,10", "us,1.png,11")
    assert "2 unchanged" in uk_feed("both,5.png,8", "uk,6.png,9")
    both = {"price": 10, "uk_price": 8}
    assert attributes(shop) == {"both": both, "uk": {"uk_price": 9}, "us": {"price": 11}}
    assert source("both") == "0.png"

    assert "0 removed, 1 lost only" in main_feed("us,1.png,11")
    uk_feed("both,5.png,8")
    assert attributes(shop) == {"both": {"uk_price": 8}, "us": {"price": 11}}
    assert source("both") == "5.png"
    uk_feed()
    assert list(attributes(shop)) == ["us"]


def test_up_spares_a_product_that_another_storefront_lists(shop, table, ingest, tmp_path):
    history = f"--history={tmp_path}/history.json"
    ingest(table("a,0.png,5", "b,1.png,6"), history)
    ingest(table("b,1.png,4"), "--prefix=uk_")
    ingest(table("a,0.png,5"), history)
    assert attributes(shop) == {"a": {"price": 5}, "b": {"uk_price": 4}}


def test_a_dry_run_says_what_an_import_then_does(shop, table, ingest, image_host):
    ingest(table("a,0.png,5", "b,1.png,6", "c,2.png,7", "d,3.png,8"))
    before = list(shop.products())
    feed = table("a,0.png,4.5", "b,9.png,", "c,2.png,7", f"e,{image_host.url}/e.png,1")
    *plan, summary = ingest(feed, "--sync", "--force", "--dry-run", "--allow-private").splitlines()
    assert plan == [
        "update a: price: 5 -> 4.5",
        "update b: price: 6 -> none; images: 1 -> 1, 1 to read",
        "create e",
        "remove d",
    ]
    assert list(shop.products()) == before and not image_host.requests
    image_host.answers = {"/e.png": photo(4)}
    assert summary.endswith(ingest(feed, "--sync", "--force", "--allow-private").strip())


def test_a_product_that_the_shop_has_since_hidden_is_pointed_out(shop, table, ingest):
    shop.upsert([product("60", 9)])
    export = table(header=WOOCOMMERCE.format("."), name="w.csv")
    assert "still recommends 1 of the hidden products, first 60" in ingest(export, "--dry-run")


def test_options_that_make_no_sense_are_refused(table, ingest, tmp_path):
    assert "--prefix takes" in ingest(table(), "--prefix=u k", status=1)
    assert "reads no images" in ingest(table(), "--merge", "--refetch", status=1)
    assert "need a table" in ingest(tmp_path, "--merge", status=1)
