import datetime

import openpyxl
import pytest
from tests.feeds.reading import read

from lookalike.errors import CatalogError
from lookalike.feeds import workbook

HEADER = ["id", "image", "group_id", "price"]


@pytest.fixture
def book(tmp_path):
    """Saves a workbook with these sheets, after `edit` has changed it."""

    def save(edit=lambda book: None, **sheets):
        made = openpyxl.Workbook()
        made.active.append(["Notes"])
        for title, rows in sheets.items():
            sheet = made.create_sheet(title)
            for row in rows:
                sheet.append(row)
        edit(made)
        made.save(tmp_path / "c.XLSX")
        return tmp_path / "c.XLSX"

    return save


def test_cells_are_read_as_the_sheet_shows_them(book):
    def edit(made):
        made["Range"]["A4"].number_format = "0000"
        made["Range"].merge_cells("C4:C5")

    rows = [
        ["Spring range"],
        [],
        [*HEADER, "Added", "new"],
        [41, " a.jpg ", "oslo", 1.299, datetime.date(2024, 3, 15), True],
        ["007", "b.jpg", None, 0.1 + 0.2, None, False],
        [],
        [8.0, "c.jpg", None, "#DIV/0!"],
        [1234567890123456000, "d.jpg"],
    ]
    reading = read(book(edit, Range=rows))
    assert reading.content() == [
        ("0041", "oslo", {"price": 1.299, "added": "2024-03-15", "new": True}, ["a.jpg"]),
        ("007", "oslo", {"price": 0.3, "new": False}, ["b.jpg"]),
        ("8", "", {}, ["c.jpg"]),
    ]
    error, rounded = reading.skipped
    assert error.place == "row 7" and "#DIV/0!" in error.cause and "rounding" in rounded.cause


def test_of_several_sheets_with_products_one_must_be_chosen(book):
    sheets = {"Men": [HEADER, [1, "a.jpg"]], "Women": [HEADER, [2, "b.jpg"]]}
    with pytest.raises(CatalogError, match=r"\(Men, Women\); choose one with --sheet"):
        read(book(**sheets))
    assert list(read(book(**sheets), sheet="Women").products) == ["2"]
    with pytest.raises(CatalogError, match="the sheets are Sheet, Men, Women"):
        read(book(**sheets), sheet="Kids")
    hidden = book(lambda made: setattr(made["Men"], "sheet_state", "hidden"), **sheets)
    assert list(read(hidden).products) == ["2"]


def test_a_formula_that_was_never_computed_is_not_an_empty_cell(book):
    with pytest.raises(CatalogError, match="formula in D2 has no stored result"):
        read(book(Range=[HEADER, [1, "a.jpg", None, "=2*3"]]))


def test_a_workbook_that_unpacks_too_far_is_refused(book, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(CatalogError, match="over the limit"):
        read(book(Range=[HEADER]))
