"""`lookalike recommend` and `lookalike delete`."""

import json
import subprocess
import sys

import pytest
from google.protobuf import json_format
from testbed.products import ids, product
from testbed.servers import free_port
from testbed.tiny_model import photo

from lookalike.cli import main
from lookalike.client import filters
from lookalike.v1.search_pb2 import RecommendResponse


@pytest.fixture
def run(shop, capsys):
    shop.upsert(product(f"p{n}", n, colour=["Red", "Blue"][n % 2], price=n) for n in range(20))

    def run(command, *arguments, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main([command, "--target", shop.target, *map(str, arguments)])
        assert exit_.value.code == status
        return capsys.readouterr()

    return run


def test_json_is_the_response_of_the_same_call(run, shop, tiny_model, tmp_path):
    def response(*arguments):
        return json_format.Parse(run("recommend", "--json", *arguments).out, RecommendResponse())

    first = response("--id", "p1", "-n", 2, "--where", "colour=Red", "--where", "price<15")
    assert first == shop.recommend("p1", page_size=2, where=["colour=Red", "price<15"])
    assert response("--id=p1", "--id=p2", "--unlike=p3", "--diversity=0.5", "--exclude=p4") == (
        shop.recommend(like=["p1", "p2"], unlike=["p3"], diversity=0.5, exclude=["p4"])
    )
    either = json.dumps({"anyOf": {"filters": [{"where": "price=2"}, {"where": "price=3"}]}})
    assert set(ids(response("--id=p1", "--filter", either))) == {"p2", "p3"}
    (tmp_path / "photo").write_bytes(photo(5))
    cropped = response("--image", tmp_path / "photo", "--crop", "0,0,3,4")
    assert cropped == shop.recommend(image=photo(5), crop=(0, 0, 3, 4))
    values = list(shop.embed([photo(5)]).results[0].vector)
    text = json.dumps({"values": values, "modelId": tiny_model.id})
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):  # PowerShell writes the last two
        (tmp_path / "vector").write_text(text, encoding)
        assert ids(response("--vector", tmp_path / "vector"))[0] == "p5"


def test_every_rule_has_an_option(run, shop):
    options = "--same colour --within price=90% --fallback price<15 --exclude p3 --exclude-variants"
    options += " --boost price>4:0.5 --boost price:-.2 --pin p7 --pin-at 3=p9 --cap colour=6"
    options += " --min-score 0.01 --attribute price --image-urls --cheaper price"
    printed = run("recommend", "--id=p11", "--json", *options.split()).out
    assert json_format.Parse(printed, RecommendResponse()) == shop.recommend(
        "p11",
        where=[filters.same("colour"), filters.cheaper("price"), filters.within("price", 90)],
        fallback=["price<15"],
        exclude=["p3"],
        boost={"price>4": 0.5, "price": -0.2},
        pins=["p7", ("p9", 3)],
        caps={"colour": 6},
        min_score=0.01,
        attributes=["price"],
        exclude_variants=True,
        image_urls=True,
    )
    assert (
        "no product matches colour=Pink" in run("recommend", "--id=p1", "--where=colour=Pink").err
    )


def test_lines_page_on_and_keep_catalog_text_inert(run, shop):
    shop.upsert([product("\x1b[2J[bold]twin", 1)])
    first = run("recommend", "--id=p1", "-n", 15)
    assert first.out.splitlines()[0].split() == ["0.0000", r"\x1b[2J[bold]twin", "score", "1.000"]
    token = first.err.partition("--page-token ")[2].split()[0]
    assert len(run("recommend", "--id=p1", "--page-token", token).out.splitlines()) == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--id=nope"], "error: there is no product 'nope', and no such group\n"),
        ([], "give one"),
        (["--id=p1", "--crop=1,2"], "LEFT,TOP,WIDTH,HEIGHT"),
        (["--id=p1", "--boost=sale=true"], "not written like --boost sale=true:0.5"),
        (["--id=p1", "--filter={"], "JSON is not valid"),
        (["--id=p1", "--filter=[1]"], "--filter: write an object such as"),
        (["--id=p1", f"--target=127.0.0.1:{free_port()}"], "no Lookalike server answers"),
    ],
    ids=["unknown", "no query", "crop", "boost", "filter", "list", "no server"],
)
def test_failures_are_explained(run, arguments, message):
    assert message in run("recommend", *arguments, status=1).err


def test_recommend_loads_no_heavy_library(shop):
    shop.upsert([product("p1", 1), product("p2", 2)])
    command = [sys.executable, "-X", "importtime", "-m", "lookalike", "recommend", "--id=p1"]
    done = subprocess.run([*command, "--target", shop.target], capture_output=True, text=True)
    assert "p2" in done.stdout
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "grpc" in loaded
    assert not loaded & {"numpy", "PIL", "onnxruntime", "numba", "sqlalchemy", "httpx", "rich"}


def test_delete_splits_a_long_list(run, shop):
    assert "Deleted 19 of 299" in run("delete", *(f"p{n}" for n in range(1, 300))).err
    assert shop.info().products == 1
