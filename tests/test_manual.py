"""The manual's examples and links. `tests/deploy` runs those that need a cluster's parts."""

import gzip
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import typer.main
from starlette.testclient import TestClient
from testbed.products import ids, product
from testbed.servers import free_port, program, serving
from testbed.tiny_model import make_model, photo

from lookalike.cli import build_app, main
from lookalike.images import decode

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"
ADDRESS = "127.0.0.1:50051"
# These stay up, need PyTorch, or need a card or another host. Their options are checked.
NOT_RUN = re.compile(r"^(up|serve|console|train|evaluate) |cuda|looks\.example|s3://|\{\}")
SHORTER = {"load": ["--seconds=0.1", "--warm-up=0"]}
FEED = """<rss xmlns:g="http://base.google.com/ns/1.0"><channel><item>
<g:id>hat</g:id><g:image_link>dress.jpg</g:image_link></item></channel></rss>"""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    """The arguments of each `lookalike` command, without a synopsis's optional parts."""
    text = re.sub(r"\\\n| \[.*?\]", "", "".join(blocks(page, "sh")))
    lines = re.findall(r"^(?:[A-Z_]+=\S+ |.*xargs .*?)*lookalike (.*)", text, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def pages_with(examples):
    return pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)


@pytest.fixture
def reader(shop, tiny_model, sample_catalog, tmp_path, monkeypatch):
    """A server with the products, and a working folder with the files, that the examples name."""
    shared = {"colour": "Red", "price": 60, "sale": True, "brand": "Other", "in_stock": True}
    shared["availability"] = "in_stock"
    names = "dress-1", "dress-2", "coat-17", *(f"p{n}" for n in range(6))
    shop.upsert(product(name, n, **shared) for n, name in enumerate(names))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOOKALIKE_TARGET", shop.target)
    Path("dress.jpg").write_bytes(photo(0))
    decode(photo(1)).resize((600, 1000)).save("street.jpg")
    Path("photos").mkdir()
    shutil.copy("street.jpg", "photos")
    Path("products.csv").write_text("id,image\n" + "".join(f"{n},dress.jpg\n" for n in names))
    shutil.copy("products.csv", "uk.csv")
    Path("stock.csv").write_text("id,in_stock\ndress-1,0\n")
    Path("feed.xml.gz").write_bytes(gzip.compress(FEED.encode()))
    Path("protos").symlink_to(ROOT / "protos")
    Path("MODEL").symlink_to(tiny_model.path)
    make_model(Path("new-model"), seed=1)
    return shop


@pages_with(commands)
def test_commands(page, reader, sample_catalog):
    for words in commands(page):
        words = [str(sample_catalog) if word == "CATALOG" else word for word in words]
        if NOT_RUN.search(" ".join(words)):
            command, rest = typer.main.get_command(build_app(words[:1])), words
            while hasattr(command, "commands"):
                command, rest = command.commands[rest[0]], rest[1:]
            command.make_context("lookalike", rest)
            continue
        with pytest.raises(SystemExit) as ended:
            main([*words, *SHORTER.get(words[0], ())])
        # Status 3 is a missed threshold of speed, which no test may depend on.
        assert ended.value.code in ((0, 3) if words[0] == "load" else (0,)), words


@pages_with(lambda page: page != TUTORIAL and blocks(page, "python"))
def test_python(page, reader, capsys):
    names = {}
    for example in blocks(page, "python"):
        exec(example.replace(ADDRESS, reader.target), names)
        names["client"] = reader
    assert re.search(r"^p\d \d+\.\d+$", capsys.readouterr().out, re.MULTILINE)


def test_the_tutorial_leads_from_its_feed_to_a_carousel(shop, image_host, tmp_path):
    (feed,), (code,) = blocks(TUTORIAL, "xml"), blocks(TUTORIAL, "python")
    feed = feed.replace("https://looks.example", image_host.url)
    item = re.search("<item>.*</item>", feed, re.DOTALL)[0]
    items = [item.replace("17", str(n)).replace("oslo", f"g{n}") for n in range(15, 20)]
    items[0] = items[0].replace("in stock", "out of stock")
    (tmp_path / "feed.xml").write_text(feed.replace(item, "".join(items)))
    image_host.answers = {f"/images/coat-{n}.jpg": photo(n) for n in range(15, 20)}
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["ingest", str(tmp_path / "feed.xml"), "--allow-private", "--target", shop.target])
    exec(code.replace(ADDRESS, shop.target), names := {})
    with names["client"] as client, TestClient(names["app"]) as browser:
        client.timeout = 60  # A busy machine must not fail the test.
        page = browser.get("/products/coat-17").text
        assert sorted(re.findall(r"/products/coat-(\d+)", page)) == ["16", "18", "19"]
        assert "Oslo wool coat, 129.00 EUR" in page
        assert decode(browser.get(re.search(r'src="(.*?)"', page)[1]).content).size == (4, 4)
        assert browser.get("/products/unknown").text == "<h1>unknown</h1>"


def test_the_manuals_contents_list_every_page():
    listed = re.findall(r"\]\((\w+\.md)\)", (ROOT / "docs/README.md").read_text())
    assert listed[0] == "tutorial.md"
    assert sorted([*listed, "README.md"]) == sorted(page.name for page in ROOT.glob("docs/*.md"))


def test_javascript_and_grpcurl_get_the_python_clients_answer(reader):
    page, node = ROOT / "docs/api.md", program("node")
    modules = {"NODE_PATH": str(ROOT / "build/tools/node_modules")}
    if not Path(modules["NODE_PATH"]).exists():
        pytest.skip("@grpc/grpc-js is not installed")
    program("grpcurl")

    def output(*command):
        words = [word.replace(ADDRESS, reader.target) for word in command]
        return subprocess.check_output(words, text=True, env=os.environ | modules)

    wanted = ids(reader.recommend("dress-1", page_size=5))
    assert output(node, "-e", *blocks(page, "js")).split()[::2] == wanted
    curl = next(block for block in blocks(page, "sh") if block.startswith("grpcurl"))
    assert re.findall(r'"product_?[iI]d": "(.*)"', output("sh", "-c", curl)) == wanted


def test_curl_gets_the_python_clients_answer(reader, tiny_model, tmp_path):
    curl = next(block for block in blocks(ROOT / "docs/http.md", "sh") if block.startswith("curl"))
    program("curl")
    with serving(model=tiny_model.path, home=tmp_path / "home", http_port=(port := free_port())):
        command = ["sh", "-c", curl.replace(":8080", f":{port}")]
        answer = json.loads(subprocess.check_output(command, env=os.environ | {"no_proxy": "*"}))
    found = [(result["productId"], result["attributes"]) for result in answer["results"]]
    assert found == [(key, {"price": 60}) for key in ids(reader.recommend("dress-1", page_size=5))]


@pytest.mark.parametrize("page", [*PAGES, *ROOT.glob("C*.md")], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
