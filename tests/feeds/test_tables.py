import csv
import datetime
import gzip
import io
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.feeds.reading import read

from lookalike.errors import CatalogError, InvalidInputError
from lookalike.feeds import Skipped, read_photos

CLEAN = """\
id,image,title,price,in_stock,tags
007,a.jpg,"Café, slim",1299.50,true,"summer, linen"
8,b.jpg,Tee,15,false,
007,c.jpg,,,,
"""
FIRST = {"title": "Café, slim", "price": 1299.5, "in_stock": True, "tags": ("summer", "linen")}
SECOND = {"title": "Tee", "price": 15, "in_stock": False}
EXPECTED = [("007", "", FIRST, ["a.jpg", "c.jpg"]), ("8", "", SECOND, ["b.jpg"])]
SAVED = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title and empty rows": "Spring range,,\n\n" + CLEAN.replace("\n8", "\n,,,,,\n\n8") + "\n\n",
    "header case": CLEAN.replace(
        "id,image,title,price,in_stock", " ID ,Image,TITLE,Price,In Stock"
    ),
    "shielded id": CLEAN.replace("007", '="007"'),
    "backslashes": CLEAN.replace("a.jpg", "images\\a.jpg"),
    "short rows": CLEAN.replace("false,", "false").replace(",,,,\n", ""),
    "joined files": CLEAN + "\ufeff" + CLEAN,
    "invisible": CLEAN.replace("é, ", "e\u0301,\u00a0"),
    "german": (
        "sep=;\nid;image;title;price;in_stock;tags\n"
        "007;a.jpg;Café, slim;1.299,50;WAHR;summer, linen\n8;b.jpg;Tee;15;FALSCH;\n007;c.jpg;;;;\n"
    ),
    "tabs": (
        "id\timage\ttitle\tprice\tin_stock\ttags\n"
        "007\ta.jpg\tCafé, slim\t1,299.50\tYes\tsummer|linen\n8\tb.jpg\tTee\t15\tNo\n007\tc.jpg\n"
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, way):
    reading = read(tmp_path / "catalog.csv", SAVED[way])
    assert reading.content() == EXPECTED
    assert not reading.skipped


def test_gzip_json_lines_and_parquet_give_the_same_products(tmp_path):
    records = [
        {"id": "007", "image": ["a.jpg", "c.jpg"], **FIRST},
        {"id": "8", "image": ["b.jpg"], **SECOND, "tags": None},
    ]
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "c.parquet")
    assert read(tmp_path / "c.parquet").content() == EXPECTED
    assert read(tmp_path / "c.jsonl", "\n".join(map(json.dumps, records))).content() == EXPECTED
    assert read(tmp_path / "c.CSV.gz", gzip.compress(CLEAN.encode())).content() == EXPECTED


def test_parquet_types_keep_their_values(tmp_path):
    columns = {
        "id": [2**60 + 1],
        "image": ["a.jpg"],
        "price": pa.array([19.99], pa.float32()),
        "cost": [Decimal("1.234")],
        "added": [datetime.datetime(2024, 3, 15)],
        "size": [{"EU": 38}],
        "blob": [b"\0"],
    }
    pq.write_table(pa.table(columns), tmp_path / "c.parquet")
    reading = read(tmp_path / "c.parquet")
    values = {"price": 19.99, "cost": 1.234, "added": "2024-03-15", "size_eu": 38}
    assert reading.content() == [(str(2**60 + 1), "", values, ["a.jpg"])]
    assert "blob is left out" in reading.notes


def test_photos_come_in_file_order_with_their_products_attributes(tmp_path):
    (tmp_path / "c.csv").write_text(CLEAN, encoding="utf-8")
    photos = list(read_photos(tmp_path / "c.csv", Skipped()))
    assert [(photo.product_id, photo.source, photo.place) for photo in photos] == [
        ("007", str(tmp_path / "a.jpg"), "line 2"),
        ("8", str(tmp_path / "b.jpg"), "line 3"),
        ("007", str(tmp_path / "c.jpg"), "line 4"),
    ]
    assert photos[2].attributes == FIRST


def test_groups_and_further_image_columns(tmp_path):
    table = "SKU,Image 2,imageUrl,group_id,group\n1,b.jpg,a.jpg,g,Men\n1,b.jpg,c.jpg,,Boys\n"
    reading = read(tmp_path / "c.csv", table)
    assert reading.content() == [("1", "g", {"group": "Men"}, ["a.jpg", "b.jpg", "c.jpg"])]
    assert "differ in group" in reading.notes


@pytest.mark.parametrize(
    ("row", "cause", "is_read_error"),
    [
        (",x.jpg,X", "has no id", True),
        ("x,x.jpg,Red, large", "4 cells under a header of 3", True),
        ('x,x.jpg,"Open', "not closed", True),
        ("8.71E+12,x.jpg,X", "rounding", True),
        ("x" * 513 + ",x.jpg,X", "limit is 512", True),
        ("x,,X", "no image", False),
        ("x,file:///x.jpg,X", "file: address", False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_row_fails_only_itself(tmp_path, row, cause, is_read_error):
    table = f'id,image,title\n1,a.jpg,"Two\nlines"\n{row}\n2,b.jpg,B\n3,c.jpg,"C, D"\n'
    reading = read(tmp_path / "c.csv", table)
    assert reading.column("title") == ["Two\nlines", "B", "C, D"]
    problem = next(iter(reading.skipped))
    assert problem.place == "line 4" and cause in problem.cause
    assert reading.skipped.has_read_errors == is_read_error


def test_a_table_cut_short_is_noticed(tmp_path):
    reading = read(tmp_path / "c.csv", "id,image,title\n1,a.jpg,A\n2,b.j")
    assert list(reading.products) == ["1"]
    assert reading.skipped.has_read_errors


def test_tab_separated_cells_need_no_quoting(tmp_path):
    table = 'id\timage\ttitle\n1\ta.jpg\t"Oslo" coat\n2\tb.jpg\t12" bag\n'
    assert read(tmp_path / "c.tsv", table).column("title") == ['"Oslo" coat', '12" bag']


@pytest.mark.parametrize("merge", [False, True])
@pytest.mark.parametrize("between", ["", "2,Cap,b.jpg,5\n"])
def test_two_stray_quotation_marks_swallow_no_row(tmp_path, between, merge):
    table = f'id,title,image,price\n1,"Belt,a.jpg,4\n{between}3,Chain 18",c.jpg,6\n'
    table = table.replace(".jpg", "") if merge else table  # Then only the widths tell.
    others = [5, 6] if between else [6]
    commas = read(tmp_path / "c.csv", table)
    assert commas.column("price") == others
    assert [problem.place for problem in commas.skipped] == ["line 2"]
    assert read(tmp_path / "c.tsv", table.replace(",", "\t")).column("price") == [4, *others]


@pytest.mark.parametrize(
    "row",
    [
        '1,a.jpg,"Warm\nsoft, dry, light, new",4',
        '1,a.jpg,"Warm\nand dry",https://shop.example/1',
        '1,"a.jpg\nb.jpg",Warm,4',
    ],
)
def test_a_cell_of_several_lines_is_not_taken_for_rows(tmp_path, row):
    reading = read(tmp_path / "c.csv", f"id,image,title,x\n{row}\n")
    assert list(reading.products) == ["1"] and not reading.skipped


@pytest.mark.parametrize(
    ("cell", "images"),
    [
        ("https://h/w_9,h_9/a.jpg|https://h/b.jpg", ["a.jpg", "b.jpg"]),
        ("https://h/a?x=1 , //h/b;", ["a?x=1", "b"]),
        ("https://h/l_logo.png,w_9/a b.jpg", ["a b.jpg"]),
        ("https://proxy/fetch/https://h/a.jpg", ["a.jpg"]),
        ("red, large.JPG; b.png", ["red, large.JPG", "b.png"]),
        ("['a.jpg', 'b.jpg']", ["a.jpg", "b.jpg"]),
    ],
)
def test_one_cell_may_name_several_images(tmp_path, cell, images):
    assert read(tmp_path / "c.tsv", f"id\timage\n1\t{cell}\n").images("1") == images


def test_bad_json_lines_fail_only_themselves(tmp_path):
    good = '{"id": 1, "image": "a.jpg"}'
    lines = [good, "{oops", "[1]", "[" * 100_000, '{"id": "\\ud800", "image": "b.jpg"}']
    reading = read(tmp_path / "c.jsonl", "\n".join(lines))
    assert list(reading.products) == ["1"]
    assert [problem.place for problem in reading.skipped] == [f"line {n}" for n in (2, 3, 4, 5)]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("c.csv", None, "No such file"),
        ("c.csv", "code,picture\n1,a.jpg\n", "has code, picture"),
        ("c.csv", "id,image,Size,size\n", "2 columns are named size"),
        ("c.csv", CLEAN.encode("cp1252"), "--encoding"),
        ("c.csv", CLEAN.encode("utf-16"), "--encoding"),
        ("c.csv", "id,image\n" + "x" * 2**21, "line 2 reaches the limit"),
        ("c.csv.gz", gzip.compress(CLEAN.encode())[:-20], "ended before"),
        ("c.xlsx", b"PK", "as a workbook"),
        ("c.xls", b"", "save it as .xlsx"),
        ("c.json", '[{"id": 1}]', "one object a line"),
        ("c.jsonl", '{"code": 1}', "has code"),
        ("c.parquet", "id,image", "as Parquet"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_an_unreadable_file_names_the_cause(tmp_path, name, content, cause):
    with pytest.raises(CatalogError, match=cause):
        read(tmp_path / name, content)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_can_be_named(tmp_path, encoding):
    assert read(tmp_path / "c.csv", CLEAN.encode(encoding), encoding=encoding).content() == EXPECTED


@pytest.mark.parametrize("encoding", ["ansi-1", "hex"])
def test_an_unknown_encoding_is_refused(tmp_path, encoding):
    with pytest.raises(InvalidInputError, match="no encoding named"):
        read(tmp_path / "c.csv", CLEAN, encoding=encoding)


def test_a_table_may_point_outside_its_folder_but_not_silently(tmp_path):
    (tmp_path / "tables").mkdir()
    reading = read(tmp_path / "tables/c.csv", "id,image\n1,../a.jpg\n")
    assert reading.products["1"].photos[0].source == str(tmp_path / "a.jpg")
    assert "outside its folder" in reading.notes


_TEXTS = st.text(alphabet="0aé ,;|\t\"'\n", min_size=1).map(str.strip).filter(bool)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.dictionaries(_TEXTS, _TEXTS, max_size=6), st.sampled_from(",;\t|"))
def test_what_a_csv_writer_wrote_is_read_back(tmp_path_factory, titles, separator):
    stream = io.StringIO()
    rows = [("id", "image", "title"), *((id, "a.jpg", title) for id, title in titles.items())]
    csv.writer(stream, delimiter=separator).writerows(rows)
    reading = read(tmp_path_factory.getbasetemp() / "written.csv", stream.getvalue())
    assert dict(zip(reading.products, reading.column("title"), strict=True)) == titles
