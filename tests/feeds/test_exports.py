"""WooCommerce's and Magento's exports."""

from datetime import date

import pytest
from tests.feeds.reading import read
from tests.feeds.shops import MAGENTO, WOOCOMMERCE

from lookalike.errors import CatalogError

HOST = "https://images.example"


def test_woocommerce_variations_inherit_from_their_parent(tmp_path):
    reading = read(tmp_path / "w.csv", WOOCOMMERCE.format(HOST))
    knit = {"categories": ("Men > Tops, knitted", "New"), "tags": ("wool",), "featured": True}
    knit["regular_price"] = 49
    red = {"name": "Knit - Red", "sku": "K-R", "colour": "Red", "size": ("38", "40")}
    grey = {"name": "Knit - Grey", "sku": "K-G", "colour": "Grey", "size": ("40",)}
    scarf = {"name": "-50% Scarf", "sku": "S-1", "categories": ("Accessories",), "colour": "Blue"}
    scarf |= {"featured": False, "in_stock": True, "price": 19, "regular_price": 19}
    assert reading.content() == [
        ("32", "31", knit | red | {"price": 39.5, "in_stock": True, "stock": 7}, ["a.jpg"]),
        (
            "33",
            "31",
            knit | grey | {"price": 49, "in_stock": False, "stock": 0},
            ["b.jpg", "c.jpg"],
        ),
        ("40", "", scarf, ["d.jpg"]),
    ]
    assert not reading.skipped and "first 34" in reading.notes


def test_hidden_products_can_be_asked_for(tmp_path):
    reading = read(tmp_path / "w.csv", WOOCOMMERCE.format(HOST), include_hidden=True)
    assert list(reading.products) == ["32", "33", "34", "40", "51", "60", "61"]


@pytest.mark.parametrize(
    ("table", "column"),
    [
        (
            "ID,Type,Visibility in catalog,Images\n1,simple,versteckt,a.jpg\n",
            "visibility_in_catalog",
        ),
        ("sku,base_image,product_online\n1,a.jpg,n/a\n", "product_online"),
        ("Handle,Image Src,Status\n1,a.jpg,active.\n", "status"),
    ],
)
def test_an_unknown_status_is_reported_and_stops_a_sync(tmp_path, table, column):
    reading = read(tmp_path / "c.csv", table)
    assert not reading.products and reading.skipped.has_read_errors
    assert next(iter(reading.skipped)).cause.startswith(column)
    assert list(read(tmp_path / "c.csv", include_hidden=True).products) == ["1"]


def test_columns_choose_an_exports_ids_and_add_or_rename_attributes(tmp_path):
    columns = ["id=SKU", "season=Meta: season", "color=Colour", "cost=Cost of goods"]
    reading = read(tmp_path / "w.csv", WOOCOMMERCE.format(HOST), columns=columns)
    assert [row[:2] for row in reading.content()] == [("K-R", "knit"), ("K-G", "knit"), ("S-1", "")]
    assert reading.column("season") == ["winter", "winter", None]
    assert reading.column("color") == ["Red", "Grey", "Blue"]
    assert reading.column("cost") == [20, 20, 5]
    assert reading.column("colour") == reading.column("meta_season") == [None] * 3


def test_a_variation_without_its_parent_is_reported_and_stops_a_sync(tmp_path):
    lines = WOOCOMMERCE.format(HOST).splitlines(keepends=True)
    reading = read(tmp_path / "w.csv", lines[0] + lines[1] + lines[5])
    assert list(reading.products) == ["40"] and reading.skipped.has_read_errors
    assert "its parent 'knit' is not in the file" in next(iter(reading.skipped)).cause
    assert list(read(tmp_path / "w.csv", lines[0] + lines[2]).products) == ["31"]


def test_a_translated_woocommerce_export_is_not_taken_for_a_plain_table(tmp_path):
    table = "ID,Typ,Bilder\n1,variable,a.jpg\n2,variation,b.jpg\n"
    with pytest.raises(CatalogError, match="not in English"):
        read(tmp_path / "w.csv", table, columns=["image=Bilder"])


def test_magento_children_inherit_from_their_parent(tmp_path):
    reading = read(tmp_path / "m.csv", MAGENTO, image_base=f"{HOST}/media/")
    knit = {"categories": ("Men > Tops, knitted", "In/Out"), "material": ("Wool", "Silk")}
    knit |= {"care": "Cold, by hand", "url_key": "knit", "regular_price": 49}
    red = {"name": "Knit Red", "color": "Red", "price": 39.5, "qty": 3, "in_stock": True}
    grey = {"name": "Knit Grey", "color": "Grey", "price": 49, "qty": 0, "in_stock": False}
    scarf = {"name": "Scarf", "categories": ("Gear",), "url_key": "scarf", "care": "a=1,b=2"}
    scarf |= {"material": ("Cotton", "Linen"), "qty": 1, "in_stock": True}
    assert reading.content() == [
        ("K-R", "K", knit | red, ["a.jpg", "c.jpg"]),
        ("K-G", "K", knit | grey, ["b.jpg"]),
        ("S-1", "", scarf | {"price": 1.25, "regular_price": 1.25}, ["d.jpg"]),
    ]
    assert reading.products["K-R"].photos[0].source == f"{HOST}/media/a.jpg"
    assert not reading.skipped and "cost is withheld" in reading.notes


def test_many_quotation_marks_in_magentos_attributes_cause_no_backtracking(tmp_path):
    value = '"' + 'a""' * 200 + "a"
    reading = read(
        tmp_path / "m.tsv", f"sku\tbase_image\tadditional_attributes\n1\ta.jpg\tx={value}\n"
    )
    assert reading.column("x") == [value]


def test_a_magento_export_asks_where_its_images_are(tmp_path):
    with pytest.raises(CatalogError, match="--image-base"):
        read(tmp_path / "m.csv", MAGENTO)


@pytest.mark.parametrize(
    ("created", "end", "price", "is_reported"),
    [
        ("", "2027-03-04", 5, False),
        ("", "03.03.27", 9, False),
        ("1/25/20", "4/2/27", 5, False),
        ("25/01/2020", "04/02/2027", 9, False),
        ("", "4/2/27", 9, True),
        ("", "4/5/27", 5, False),
        ("", "soon", 9, True),
    ],
)
def test_a_sale_counts_only_if_it_is_surely_on(
    tmp_path, monkeypatch, created, end, price, is_reported
):
    today = type("Date", (), {"today": staticmethod(lambda: date(2027, 3, 4))})
    monkeypatch.setattr("lookalike.feeds.dialects.sales.date", today)
    header = "sku,base_image,price,special_price,special_price_to_date,created_at\n"
    reading = read(tmp_path / "m.csv", f"{header}1,a.jpg,9,5,{end},{created}\n")
    assert (reading.column("price"), bool(reading.skipped)) == ([price], is_reported)
