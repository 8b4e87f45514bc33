"""`--column` and `--image-base`, and the commands that take them."""

import pytest
import typer.main
from tests.feeds.reading import read

from lookalike.cli import build_app, main
from lookalike.cli.catalog_options import CatalogFlags
from lookalike.errors import CatalogError

TABLE = "Réf.;Nom;Modèle;Photo;Dos;Prix;id\n01;Veste;lyon;a.jpg;b.jpg;59,90;7\n"
COLUMNS = ["id=Réf.", "image=Photo", "image=dos", "group_id=Modèle", "Price=Prix"]
COMMANDS = {
    "up": [],
    "ingest": [],
    "train": ["--out=model"],
    "embed": ["--model=none", "--out=v.npz"],
    "evaluate": ["--model=none"],
    "check": ["--model=none"],
}


def test_any_header_can_have_any_role(tmp_path):
    reading = read(tmp_path / "c.csv", TABLE, columns=COLUMNS, types=["Prix=text"])
    attributes = {"nom": "Veste", "price": "59,90", "id": "7"}
    assert reading.content() == [("01", "lyon", attributes, ["a.jpg", "b.jpg"])]


def test_a_mapped_column_displaces_one_of_its_name_in_any_format(tmp_path):
    line = '{"ref": 1, "pics": ["a.jpg", "b.jpg"], "price": 1, "gross": 2}'
    reading = read(tmp_path / "c.jsonl", line, columns=["id=ref", "image=pics", "price=gross"])
    assert reading.content() == [("1", "", {"price": 2}, ["a.jpg", "b.jpg"])]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ([], "--column id=réf --column image=photo, and add --image-base"),
        (["id=Ref", "image=Photo"], "--column names ref, but the table has réf, nom"),
        ([*COLUMNS, "colour=Couleur"], "--column names couleur, but the table has"),
    ],
)
def test_a_refusal_suggests_the_columns(tmp_path, columns, message):
    with pytest.raises(CatalogError, match=message):
        read(tmp_path / "c.csv", TABLE.replace(";id", ";x"), columns=columns)


@pytest.mark.parametrize(
    ("base", "name", "url"),
    [
        ("https://h.example/p", "a.jpg", "https://h.example/p/a.jpg"),
        ("https://h.example/p/", "/x\\a#1.jpg", "https://h.example/p/x/a%231.jpg"),
        ("https://h.example/p", "/p/a.jpg?v=2", "https://h.example/p/a.jpg?v=2"),
        ("https://h.example?key=1", "a.jpg", "https://h.example/a.jpg?key=1"),
        ("https://h.example/p", "http://other.example/a.jpg", "http://other.example/a.jpg"),
    ],
)
def test_an_image_base_completes_relative_names(tmp_path, base, name, url):
    reading = read(tmp_path / "c.csv", f"id,image\n1,{name}\n", image_base=base)
    assert reading.products["1"].photos[0].source == url


def test_a_shop_feed_is_confined_to_a_folder_that_is_its_image_base(tmp_path):
    (media := tmp_path / "media").mkdir()
    table = "sku,base_image\n1,/k/a.jpg\n2,/../private.jpg\n"
    reading = read(tmp_path / "m.csv", table, image_base=str(media))
    assert [p.photos[0].source for p in reading.products.values()] == [str(media / "k/a.jpg")]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_checks_the_same_options_first(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    wrong = ["--column=id", "--type=a=date", "--decimal=dot", "--encoding=hex", "--image-base=no"]
    for option in wrong:
        with pytest.raises(SystemExit, match=r"^1$"):
            main([name, "absent.csv", *COMMANDS[name], option])
        assert option[2:].partition("=")[0] in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_up_hands_every_option_on():
    flags = CatalogFlags(
        ["id=a b", "image=c"], "https://h", ["x=list"], "comma", "S", True, "cp1252"
    )
    command = typer.main.get_command(build_app(["ingest"])).commands["ingest"]
    given = command.make_context("ingest", ["c.csv", *flags.arguments()]).params
    given |= {name: list(given[name]) for name in ("column", "type")}
    assert vars(flags).items() <= given.items()
