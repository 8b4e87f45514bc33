import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.feeds.reading import Reading, read

from lookalike.errors import CatalogError, InvalidInputError
from lookalike.feeds import FeedOptions, Skipped, read_photos
from lookalike.feeds.numbers import parse_amount
from lookalike.feeds.options import DecimalMark


@pytest.fixture
def column(tmp_path):
    def read_column(name: str, cells: list[str], **options) -> Reading:
        rows = [f"{number}\ta.jpg\t{cell}" for number, cell in enumerate(cells)]
        return read(tmp_path / "c.tsv", "\n".join([f"id\timage\t{name}", *rows, ""]), **options)

    return read_column


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("x", ["1", "-2.5", ".5", "1e-05", "N/A", ""], [1, -2.5, 0.5, 1e-5, None, None]),
        ("x", ["1,234", "0,5"], [1.234, 0.5]),
        ("x", ["1,234", "0.5"], [1234, 0.5]),
        ("x", ["1 234,50", "1'234.50", "1,23,456"], [1234.5, 1234.5, 123456]),
        ("x", ["(2.75)", "2.75-", "\u22122", "\uff11\uff12"], [-2.75, -2.75, -2, 12]),
        ("x", ["38", "M"], ["38", "M"]),
        ("x", ["0123", "456"], ["0123", "456"]),
        ("x", ["12345678901234567"], ["12345678901234567"]),
        ("x", ["2 XXL", "500 GSM"], ["2 XXL", "500 GSM"]),
        ("x", ["None", "Striped"], ["None", "Striped"]),
        ("x", ["TRUE", "no", "-"], [True, False, None]),
        ("x", ['["a", "b"]', "['c']", "c, d"], [("a", "b"), ("c",), ("c, d",)]),
        ("x", ["[2024]", "Coat"], ["[2024]", "Coat"]),
        ("x", ["15/03/2024", "2/1/2024"], ["2024-03-15", "2024-01-02"]),
        ("x", ["3/15/2024", "2/1/2024"], ["2024-03-15", "2024-02-01"]),
        ("gtin", ["4006381333931"], ["4006381333931"]),
        ("tags", ["a, b, a", "c"], [("a", "b"), ("c",)]),
        ("tags", ["2|3 length, sale", "a, b"], [("2|3 length", "sale"), ("a", "b")]),
        ("tags", ["a, b|c", "d|e"], [("a, b", "c"), ("d", "e")]),
        ("sizes", ["36,38", "40"], [("36", "38"), ("40",)]),
        ("price_uk", ["42.99 GBP"], [42.99]),
        ("germany", ["49,99 EUR"], [49.99]),
        ("price", ["15.00 USD", "$1,200.00", "9,50 €"], [15, 1200, 9.5]),
    ],
)
def test_a_column_has_one_type(column, name, cells, values):
    reading = column(name, cells)
    assert reading.column(name) == values
    assert [type(v) is bool for v in reading.column(name)] == [type(v) is bool for v in values]
    assert not reading.skipped


def test_a_price_gives_its_currency(column):
    assert column("price", ["15 usd", "€9"]).column("currency") == ["USD", "€"]


def test_a_stray_text_costs_one_price_and_is_reported(column):
    reading = column("price", ["1", "ask us", "3"])
    assert reading.column("price") == [1, None, 3]
    assert [(p.place, "ask us" in p.cause) for p in reading.skipped] == [("line 3", True)]


def test_a_column_that_is_nearly_numbers_says_why_it_is_text(column):
    assert "'1O' (line 4)" in column("stock", ["1", "2", "1O"]).notes
    chosen = column("stock", ["1", "2", "1O"], types=["Stock=number"])
    assert chosen.column("stock") == [1, 2, None]


@pytest.mark.parametrize("cells", [["12", "1,234"], ["12", "1.234"], ["0,5", "1.234", "0.5"]])
def test_an_ambiguous_number_is_never_guessed(column, tmp_path, cells):
    with pytest.raises(CatalogError, match=f"line 3: x '{cells[1]}'.*--decimal"):
        column("x", cells)
    assert list(read_photos(tmp_path / "c.tsv", Skipped()))[1].attributes == {"x": cells[1]}
    settled = {column("x", cells, decimal=mark).column("x")[1] for mark in DecimalMark}
    assert settled == {1234, 1.234}


def test_other_columns_settle_an_ambiguous_number(tmp_path):
    table = "id;image;stock;price\n1;a.jpg;1.200;9,95\n"
    assert read(tmp_path / "c.csv", table).column("stock") == [1200]


@pytest.mark.parametrize(
    "other",
    ['sizes\n1,a.jpg,"1,299","36,38"', 'x\n1,a.jpg,"1,299",2.5', "price_uk\n1,a.jpg,1.299,9.95"],
)
def test_no_other_column_makes_a_price_a_thousand_times_too_low(tmp_path, other):
    with pytest.raises(CatalogError, match=r"line 2: price '1[.,]299'.*--decimal"):
        read(tmp_path / "c.csv", f"id,image,price,{other}\n")


def test_two_numbers_with_a_comma_are_read_by_the_prices(tmp_path):
    table = "id;image;size;price\n1;a.jpg;36,38;{}\n"
    readings = [read(tmp_path / "c.csv", table.format(price)) for price in ("9.95", "9,95", "9")]
    assert [reading.column("size") for reading in readings] == [["36,38"], [36.38], [36.38]]
    assert ["size=list" in reading.notes for reading in readings] == [True, False, True]


def test_a_price_in_another_currency_has_its_own(tmp_path):
    table = "id,image,price_uk,price,sale_price\n1,a.jpg,8 GBP,9 EUR,7 EUR\n"
    prices = {"price_uk": 8, "price": 9, "sale_price": 7}
    currencies = {"currency": "EUR", "price_uk_currency": "GBP"}
    assert read(tmp_path / "c.csv", table).products["1"].attributes == prices | currencies


def test_a_table_keeps_what_may_be_meant_for_filters_but_no_sure_cost(tmp_path):
    table = "id,image,Cost price,margin,shipping_cost\n1,a.jpg,3,4,5\n"
    reading = read(tmp_path / "c.csv", table)
    assert reading.products["1"].attributes == {"margin": 4, "shipping_cost": 5}
    assert "cost_price is withheld" in reading.notes and "gets margin" in reading.notes


def test_an_ambiguous_date_stays_as_typed(column):
    reading = column("added", ["01/02/2024"])
    assert reading.column("added") == ["01/02/2024"]
    assert "day or the month" in reading.notes


def test_numbers_that_a_program_may_have_garbled_are_noted(column, tmp_path):
    assert "number for a date" in column("created_at", ["45366"]).notes
    assert not column("stock", ["45366"]).notes
    assert "the id 31.0" in read(tmp_path / "c.csv", "id,image,group_id\n32,a.jpg,31.0\n").notes


def test_options_name_what_is_wrong(column):
    assert FeedOptions.parse("utf-8", ",", ["a=list"]) == FeedOptions(
        "utf-8", "comma", {"a": "list"}
    )
    with pytest.raises(InvalidInputError, match="--type takes"):
        FeedOptions.parse("utf-8", None, ["a=date"])
    with pytest.raises(InvalidInputError, match="--decimal takes"):
        FeedOptions.parse("utf-8", "dot", [])
    with pytest.raises(CatalogError, match="names y, but the attributes are x"):
        column("x", ["1"], types=["y=text"])


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"]))
def test_cents_survive_every_locale(cents, marks):
    text = f"{cents / 100:,.2f} EUR".translate(str.maketrans(",.", marks))
    assert list(parse_amount(text, True).readings.values()) == [cents / 100]
