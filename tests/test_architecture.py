"""What docs/architecture.md and CONTRIBUTING.md say about the code. `make lint` checks imports."""

import ast
import math
import re
import threading
import tomllib
from collections import Counter
from pathlib import Path

import pytest
from testbed.products import product
from testbed.servers import serving

import lookalike
from lookalike.cli import main
from lookalike.concurrency import deadline

ROOT = Path(__file__).parents[1]
PACKAGE = Path(lookalike.__file__).parent
CONTRACTS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"][
    "contracts"
]
DEPTH = {name: n for n, line in enumerate(CONTRACTS[0]["layers"]) for name in line.split(" | ")}
CALLS = {
    "One `Recommend`": lambda shop: shop.recommend("a", where="price<9"),
    "One upsert": lambda shop: shop.upsert([product("c", 3, price=3)]),
}


def depth(file):
    return DEPTH[file.split("/")[0].removesuffix(".py")]


@pytest.mark.parametrize("heading", CALLS)
def test_a_call_passes_through_the_listed_files_and_never_up_a_layer(heading, tiny_model, tmp_path):
    """The layers below `images` and `model` are used everywhere, and are not listed."""
    entered, edges, is_recording = {}, set(), threading.Event()

    def name_of(frame):
        path = frame.f_code.co_filename if frame else ""
        name = path.removeprefix(f"{PACKAGE}/")
        return name if name != path and depth(name) <= DEPTH["model"] else None

    def watch(frame, event, _):
        if event != "call" or not is_recording.is_set() or not (name := name_of(frame)):
            return
        if deadline.seconds_left() < math.inf:  # which tells a call's work from the background's
            entered[name] = None
            if caller := name_of(frame.f_back):
                edges.add((caller, name))

    threading.setprofile(watch)
    try:
        with serving(model=tiny_model.path, home=tmp_path) as shop:
            shop.upsert([product("a", 1, price=1), product("b", 2, price=2)])
            shop.recommend("b")  # The first query after a write may measure the scores' scale.
            is_recording.set()
            CALLS[heading](shop)
            is_recording.clear()
    finally:
        threading.setprofile(None)
    section = (
        (ROOT / "docs/architecture.md").read_text().split(f"### {heading}\n")[1].split("\n#")[0]
    )
    steps = "".join(re.findall(r"^\| \d+ \|(.*?)\|", section, re.MULTILINE))
    assert re.findall(r"`(.*?)`", steps) == list(entered)
    assert edges and not [(a, b) for a, b in edges if depth(b) < depth(a)]


def test_no_two_classes_share_a_name():
    files = [*PACKAGE.rglob("*.py"), *ROOT.glob("training/**/*.py")]
    trees = [ast.parse(file.read_text()) for file in files if file.parent.name != "v1"]
    nodes = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    assert [name for name, count in Counter(n.name for n in nodes).items() if count > 1] == []


def test_the_command_the_chart_and_the_manual_have_one_version(capsys):
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["--version"])
    assert capsys.readouterr().out == f"lookalike {lookalike.__version__}\n"
    for name in ("deploy/chart/Chart.yaml", "deploy/Dockerfile", "docs/deployment.md"):
        found = re.findall(r'(?:ersion: "?|[a-zA-Z]:)(\d+\.\d+\.\d+)', (ROOT / name).read_text())
        assert set(found) == {lookalike.__version__}, name
