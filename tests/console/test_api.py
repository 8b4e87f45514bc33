"""The console's server without a browser: its guards, its snippets and separate roles."""

import re
import socket

import httpx
import numpy as np
import pytest
from google.protobuf import json_format
from testbed.products import ids
from testbed.servers import serving
from testbed.tiny_model import photo
from tests.console.consoles import HOSTILE, HOSTILE_ID, PRODUCTS, READ_KEY, console_of, run_snippet

from lookalike import Credentials
from lookalike.console.layout import lay_out
from lookalike.console.settings import ConsoleSettings
from lookalike.errors import InvalidInputError, UnavailableError
from lookalike.v1.search_pb2 import RecommendResponse

READS = ["info", "status", "products", "sample", "product?id=p01", f"image?hash={'0' * 64}"]
READS += ["recommend?id=p01", "snippets?id=p01", "clusters", "map", "duplicates"]
POSTS = ["recommend", "preview"]


@pytest.fixture(scope="module")
def web():
    with httpx.Client(trust_env=False, timeout=60) as client:
        yield client


AS_VALUE = HOSTILE.replace("=", ":")  # With `=` it would be refused, as a second test.


@pytest.mark.parametrize(
    "query",
    [
        {"id": HOSTILE_ID, "where": ["price<50", f"title!={AS_VALUE}"], "diversity": 0.35},
        {"id": ["p01", HOSTILE_ID], "unlike": "p02", "hide_duplicates": 1, "same_cluster": 1},
        {"file": f"-{HOSTILE}.png".replace("/", ""), "crop": "1,0,3,4", "exact": 1},
        {"cluster": 1, "where": "colour=Red", "all_variants": 1},
    ],
)
def test_snippets_ask_what_the_page_asked(web, console, query, tmp_path):
    data = photo(5) if "file" in query else None
    if data:
        (tmp_path / query["file"]).write_bytes(data)
    shown = web.request(
        "POST" if data else "GET", f"{console}api/recommend", params=query, content=data
    )
    expected = [result["productId"] for result in shown.json()["results"]]
    snippets = web.get(f"{console}api/snippets", params=query).json()

    printed = run_snippet(snippets, "Python", tmp_path)
    assert expected and re.fullmatch("".join(rf"{re.escape(i)} \S+\n" for i in expected), printed)
    answer = json_format.Parse(run_snippet(snippets, "grpcurl", tmp_path), RecommendResponse())
    assert ids(answer) == expected
    assert not (tmp_path / "leak").exists()
    assert all(line.isprintable() for code in snippets.values() for line in code.split("\n"))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:1"}, 200),
        ({"host": "[::1]"}, 200),
        ({"host": "shop.test"}, 403),
        ({"host": "localhost.shop.test"}, 403),
        ({"host": "[oops"}, 403),
        ({"sec-fetch-site": "same-origin"}, 200),
        ({"sec-fetch-site": "same-site"}, 403),  # such as another port of this machine
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"origin": "http://shop.test"}, 403),
        ({"origin": "null"}, 403),
        ({"authorization": "Bearer é".encode()}, 401),
    ],
)
def test_only_its_own_page_may_call(web, console, headers, status):
    assert web.get(f"{console}api/info", headers=headers).status_code == status


def test_a_link_from_elsewhere_and_a_named_host_are_welcome(web, stocked):
    with console_of(stocked.target, allowed_hosts=("Shop.test",)) as console:
        page = web.get(f"{console}map", headers={"sec-fetch-site": "cross-site"})
        assert page.status_code == 200
        assert "default-src 'none'" in page.headers["content-security-policy"]
        assert web.get(f"{console}api/info", headers={"host": "shop.test:80"}).status_code == 200


def test_nothing_is_told_without_the_key(web, tiny_model, tmp_path, keys):
    own = Credentials(key=READ_KEY, key_file=keys["read_keys"])
    with (
        serving(model=tiny_model.path, home=tmp_path, **keys) as client,
        console_of(client.target, credentials=own) as console,
    ):
        answers = [web.get(f"{console}api/{name}") for name in READS]
        answers += [web.post(f"{console}api/{name}", content=photo(1)) for name in POSTS]
        assert {answer.status_code for answer in answers} == {401}


def test_the_console_can_ask_for_a_key_that_the_services_do_not(web, stocked, keys):
    with console_of(stocked.target, read_keys=keys["read_keys"]) as console:
        assert web.get(f"{console}api/info").status_code == 401
        header = {"authorization": f"Bearer {READ_KEY}"}
        assert web.get(f"{console}api/info", headers=header).status_code == 200


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"host": "0.0.0.0"}, "others could read"),
        ({"host": "0.0.0.0", "read_keys": "keys"}, "others could read"),
        ({"host": "0.0.0.0", "tls_cert": "cert"}, "others could read"),
        ({"tls_client_ca": "authority"}, "needs --tls-cert"),
        ({"credentials": Credentials(tls_cert="cert")}, "for anyone who reaches it"),
    ],
)
def test_unsafe_settings_are_refused(settings, said):
    with pytest.raises(InvalidInputError, match=said):
        ConsoleSettings(**settings)


def test_a_taken_port_is_an_error_only_if_it_was_asked_for(stocked, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        monkeypatch.setattr("lookalike.console.server.USUAL_PORT", port)
        with console_of(stocked.target, port=None) as console:
            assert f":{port}/" not in console
        with pytest.raises(UnavailableError, match="--port"), console_of(stocked.target, port=port):
            pass


def test_small_limits_are_kept(web, tiny_model, tmp_path):
    limits = {"max_image_bytes": 1000, "max_batch_size": 2, "max_depth": 3}
    with (
        serving(model=tiny_model.path, home=tmp_path, **limits) as client,
        console_of(client.target) as console,
    ):
        client.upsert(PRODUCTS[:2])
        for name in ("sample", "clusters", "map", "duplicates"):
            assert web.get(f"{console}api/{name}").status_code == 200, name
        for name in POSTS:
            for body in (bytes(1001), iter([bytes(600)] * 2)):  # with its length, and without
                answer = web.post(f"{console}api/{name}", content=body)
                assert "limit of 1,000 bytes" in answer.json()["message"]


def test_separate_roles(web, tiny_model, tmp_path):
    def states(console):
        return [service["state"] for service in web.get(f"{console}api/status").json()["health"]]

    shared = {"model": tiny_model.path, "home": tmp_path}
    with serving("embedding", **shared) as embedding, serving("clustering", **shared) as clustering:
        roles = {"embedding_target": embedding.target, "clustering_target": clustering.target}
        with (
            serving("search", **shared, **roles) as search,
            console_of(search.target, **roles) as told,
            console_of(search.target) as untold,
        ):
            search.upsert(PRODUCTS)
            assert states(told) == ["serving"] * 4
            assert states(untold) == ["serving", "serving", "elsewhere", "elsewhere"]
            for console, has_traits in ((told, True), (untold, False)):
                clusters = web.get(f"{console}api/clusters").json()["clusters"]
                assert all(c["faces"] and bool(c["traits"]) == has_traits for c in clusters)
                members = web.get(f"{console}api/recommend?cluster=2").json()["results"]
                assert {member["cluster"] for member in members} == {2}


def test_the_map_keeps_groups_apart():
    random = np.random.default_rng(0)
    groups = np.arange(400) % 20  # too many for any one flat view to separate
    vectors = random.normal(size=(20, 64))[groups] + random.normal(0, 0.6, (400, 64))
    places = lay_out(vectors.astype(np.float32))
    gaps = np.linalg.norm(places[:, None] - places, axis=2) + 9 * np.eye(400)
    assert (groups[gaps.argmin(axis=1)] == groups).mean() > 0.95


@pytest.mark.parametrize("count", [0, 1, 2, 3, 50])
def test_identical_vectors_have_a_map_too(count):
    places = lay_out(np.ones((count, 8), np.float32))
    assert places.shape == (count, 2) and ((places >= 0) & (places <= 1)).all()
