import pytest
from tests.feeds.reading import read
from tests.feeds.shops import MERCHANT, MERCHANT_RSS, SHOPIFY_HEADERS, SHOPIFY_ROWS

from lookalike.errors import CatalogError

HOST = "https://images.example"


@pytest.mark.parametrize("name", MERCHANT)
def test_merchant_feeds_give_products_variants_and_images(tmp_path, name):
    reading = read(tmp_path / name, MERCHANT[name].format(HOST))
    coat = {"title": "Coat & belt", "price": 1299, "currency": "USD"}
    hat = {"title": "Hat", "price": 9.5, "currency": "USD", "availability": "in_stock"}
    assert reading.content() == [
        (
            "01",
            "coat",
            coat | {"availability": "in_stock", "size": "38"},
            ["a.jpg", "b.jpg", "c.jpg"],
        ),
        ("02", "coat", coat | {"availability": "out_of_stock", "size": "40"}, ["a.jpg"]),
        ("03", "", hat, ["d.jpg"]),
    ]
    assert reading.products["01"].photos[1].source == f"{HOST}/w_9,h_9/b.jpg"
    assert not reading.skipped


def test_merchant_columns_may_repeat(tmp_path):
    header = "id\timage_link\tadditional_image_link\tadditional_image_link\tmaterial\tmaterial\n"
    reading = read(tmp_path / "f.tsv", header + "1\ta.jpg\tb.jpg\tc.jpg\twool\tsilk\n")
    assert reading.content() == [
        ("1", "", {"material": ("wool", "silk")}, ["a.jpg", "b.jpg", "c.jpg"])
    ]


@pytest.mark.parametrize("header", SHOPIFY_HEADERS, ids=["classic", "current"])
def test_each_shopify_variant_is_a_product_with_its_own_photos(tmp_path, header):
    reading = read(tmp_path / "export.csv", header + SHOPIFY_ROWS.format(HOST))
    coat = {"title": "Coat", "tags": ("wool", "new")}
    red = {"color": "Red", "size": "38", "sku": "0042", "price": 80, "inventory_quantity": 3}
    blue = {"color": "Blue", "size": "40", "price": 85, "inventory_quantity": 0}
    hat = {"title": "Hat", "price": 9.5, "inventory_quantity": 0, "in_stock": True}  # not tracked
    assert reading.content() == [
        ("coat", "coat", coat | red | {"in_stock": True}, ["a.jpg", "c.jpg", "d.jpg"]),
        ("coat/Blue/40", "coat", coat | blue | {"in_stock": False}, ["b.jpg", "c.jpg", "d.jpg"]),
        ("hat", "hat", hat, ["e.jpg"]),
    ]
    assert not reading.skipped
    assert "draft" in reading.notes


@pytest.mark.parametrize("reference", ["../private.jpg", "{}/private.jpg", "link.jpg", "up/x.jpg"])
def test_a_shop_feed_cannot_name_files_outside_its_folder(tmp_path, reference):
    folder = tmp_path / "feeds"
    folder.mkdir()
    (folder / "link.jpg").symlink_to(tmp_path / "private.jpg")
    (folder / "up").symlink_to(tmp_path)
    reading = read(folder / "f.tsv", f"id\timage_link\n1\t{reference.format(tmp_path)}\n2\tb.jpg\n")
    assert list(reading.products) == ["2"]
    assert "outside its folder" in next(iter(reading.skipped)).cause


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (MERCHANT_RSS[:-200], r"line \d+: the XML is broken or cut short"),
        ('<!DOCTYPE r [<!ENTITY a "aa">]><r>&a;</r>', "entities"),
        ('<!DOCTYPE r [<!ENTITY a SYSTEM "other.txt">]><r>&a;</r>', "entities"),
        ("<a>" * 100, "deeper than 32"),
        ("<rss><item><title>" + "x" * 2**21, "no item ends within"),
        ("<rss><item><title>News</title></item></rss>", "has title"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_xml_is_refused_as_a_whole(tmp_path, content, cause):
    with pytest.raises(CatalogError, match=cause):
        read(tmp_path / "f.xml", content)
