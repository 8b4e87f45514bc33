import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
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


def test_a_merchant_feeds_own_rules_apply(tmp_path):
    rows = [
        "id\titem_group_id\timage_link\tprice\tproduct_type\tcost_of_goods_sold\tc:margin",
        "5\t\ta.jpg\t2.500 BHD\tMen > Hats, New\t1 BHD\t9",
        "6\t5\tb.jpg\t2.500 BHD\tMen > Hats\t1 BHD\t9",
        "6\t5\tc.jpg\t9.000 BHD\tShoes\t1 BHD\t9",
    ]
    reading = read(tmp_path / "f.tsv", "\n".join(rows))
    hat = {"price": 2.5, "currency": "BHD"}
    assert reading.content() == [
        ("5", "5", hat | {"product_type": ("Men > Hats", "New")}, ["a.jpg"]),
        ("6", "5", hat | {"product_type": ("Men > Hats",)}, ["b.jpg"]),
    ]
    assert [(p.place, "line 3 has this id" in p.cause) for p in reading.skipped] == [
        ("line 4", True)
    ]


SHOPIFY_DETAILS = [
    "Handle,Tags,Published,Status,Option1 Name,Option1 Value,Variant Inventory Tracker,"
    "Variant Inventory Policy,Image Src,Google Shopping / MPN,Google Shopping / Gender,"
    "Fabric (product.metafields.shopify.fabric)",
    'tee,"3/4|sleeve, a;b",true,active,Size,S,,deny,a.jpg,T1,male,cotton; linen',
    "tee,,,,,M,shopify,continue,,T2,,",
    "tee,,,,,L,shopify,deny,,,,",
    "pos,,false,active,Title,Default Title,,deny,b.jpg,,,",
    "link,,true,unlisted,Title,Default Title,,deny,b.jpg,,,",
]


def test_shopify_columns_belong_to_the_product_or_to_each_variant(tmp_path):
    reading = read(tmp_path / "s.csv", "\n".join(SHOPIFY_DETAILS))
    tee = {"tags": ("3/4|sleeve", "a;b"), "fabric": ("cotton", "linen"), "gender": "male"}
    tee["published"] = True
    assert [product.attributes for product in reading.products.values()] == [
        tee | {"size": "S", "mpn": "T1", "in_stock": True},
        tee | {"size": "M", "mpn": "T2", "in_stock": True},
        tee | {"size": "L"},
    ]


@given(st.lists(st.sampled_from(["S", "M", "L", "S/M"]), min_size=1, unique=True))
@settings(max_examples=15, derandomize=True, deadline=None)
def test_a_shopify_variants_id_does_not_depend_on_the_others(tmp_path_factory, sizes):
    rows = "".join(f"tee,{'' if n else 'Size'},{size},a.jpg\n" for n, size in enumerate(sizes))
    file = tmp_path_factory.getbasetemp() / "variants.csv"
    reading = read(file, f"Handle,Option1 Name,Option1 Value,Image Src\n{rows}")
    assert {key: p.attributes["size"] for key, p in reading.products.items()} == {
        f"tee/{size}": size for size in sizes
    }


@pytest.mark.parametrize("header", SHOPIFY_HEADERS, ids=["classic", "current"])
def test_each_shopify_variant_is_a_product_with_its_own_photos(tmp_path, header):
    reading = read(tmp_path / "export.csv", header + SHOPIFY_ROWS.format(HOST))
    coat = {"title": "Coat", "tags": ("wool", "new")}
    red = {"color": "Red", "size": "38", "sku": "0042", "price": 80, "inventory_quantity": 3}
    blue = {"color": "Blue", "size": "40", "price": 85, "inventory_quantity": 0}
    hat = {"title": "Hat", "price": 9.5, "inventory_quantity": 0, "in_stock": True}  # not tracked
    assert reading.content() == [
        ("coat/Red/38", "coat", coat | red | {"in_stock": True}, ["a.jpg", "c.jpg", "d.jpg"]),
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
