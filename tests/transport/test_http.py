"""The HTTP port, beside the gRPC port of the same server."""

import asyncio
import base64
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from google.protobuf import json_format
from prometheus_client import REGISTRY
from testbed.products import product
from testbed.servers import free_port, serving
from testbed.tiny_model import photo
from tests.transport.certificates import Authority

from lookalike.client import requests
from lookalike.collection.collection import Collection
from lookalike.errors import UnavailableError
from lookalike.v1 import search_pb2 as pb

RECOMMEND = "/lookalike.v1.SearchService/Recommend"
UPSERT = "/lookalike.v1.CatalogService/UpsertProducts"
JSON = {"content-type": "application/json"}
READ, WRITE = "reads-0123456789abcdef", "writes-0123456789abcdef"


@contextmanager
def both_ports(model, home, **settings):
    port = free_port()
    with (
        serving(model=model.path, home=home, http_port=port, **settings) as shop,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as http,
    ):
        yield shop, http


@pytest.fixture(scope="module")
def stocked(tiny_model, tmp_path_factory):
    with both_ports(tiny_model, tmp_path_factory.mktemp("home"), max_message_bytes=10**5) as ports:
        ports[0].upsert(product(f"p{n}", n, price=n, name="Größe") for n in range(20))
        yield ports


def counted(code):
    labels = {"method": "Recommend", "code": code}
    return REGISTRY.get_sample_value("lookalike_calls_total", labels) or 0


def test_answers_are_those_of_grpc(stocked):
    shop, http = stocked
    for query in (
        {"product_id": "p9", "where": "within(price, 50%)", "pins": ["p5"], "attributes": ["name"]},
        {"image": photo(3), "boost": {"price": 0.5}},
    ):
        request, expected = requests.recommend(**query), shop.recommend(**query)
        for is_snake_case in (False, True):
            body = json_format.MessageToDict(request, preserving_proto_field_name=is_snake_case)
            answer = http.post(RECOMMEND, json=body).text
            assert json_format.Parse(answer, pb.RecommendResponse()) == expected
        binary = {"content-type": "application/proto"}
        answer = http.post(RECOMMEND, content=request.SerializeToString(), headers=binary)
        assert pb.RecommendResponse.FromString(answer.content) == expected
    empty = http.post(RECOMMEND, json={"productId": "p1", "filter": {"where": "price>99"}}).json()
    assert (empty["results"], empty["emptyReason"]) == ([], "no product matches price>99")
    assert http.post("/lookalike.v1.ModelService/ListModels", json={}).json()["models"]
    assert http.get("/healthz").status_code == 200


@pytest.mark.parametrize(
    ("body", "status", "reason", "cause"),
    [
        ('{"productId": "nope"}', 404, "NOT_FOUND", "no product 'nope'"),
        ('{"image": "AAAA"}', 400, "BAD_IMAGE", "not a JPEG"),
        ('{"productId": "p1", "pageSize": 1001}', 400, "BAD_REQUEST", "the limit is 1,000"),
        ('{"productId": "p1", "minScor": 0.5}', 400, "BAD_REQUEST", "'minScor' is unknown"),
        ('{"productId": 7}', 400, "BAD_REQUEST", "product_id"),
        ('{"productId": ', 400, "BAD_REQUEST", "line 1"),
        ('{"filter":' + '{"negated":' * 5000 + "{}" + "}" * 5001, 400, "BAD_REQUEST", "depth"),
    ],
    ids=range(7),
)
def test_failures_have_their_reason_and_are_counted(stocked, body, status, reason, cause):
    before = counted(code := "NOT_FOUND" if status == 404 else "INVALID_ARGUMENT")
    answer = stocked[1].post(RECOMMEND, content=body, headers=JSON)
    assert (answer.status_code, answer.headers["lookalike-reason"]) == (status, reason)
    assert answer.json()["code"] == code.lower() and cause in answer.json()["message"]
    assert counted(code) == before + 1


def test_what_is_no_call_is_refused(stocked):
    http = stocked[1]
    assert http.post(RECOMMEND, json={"productId": "p" * 10**5}).status_code == 429
    assert http.post("/lookalike.v1.EmbeddingService/EmbedStream", json={}).status_code == 404
    assert http.get(RECOMMEND).status_code == 405
    assert "application/json" in http.post(RECOMMEND, data={"productId": "p1"}).json()["message"]


def test_without_keys_no_web_page_may_call(stocked):
    http, body = stocked[1], '{"productId": "p1"}'
    page = {"origin": "https://other.example"}
    for headers in (JSON | page, JSON | {"origin": "null"}, JSON | {"host": "other.example"}):
        assert http.post(RECOMMEND, content=body, headers=headers).status_code == 403
    # These are the requests that a browser sends without asking the server first, and its asking.
    for kind in ({}, {"content-type": "text/plain;application/json"}):
        assert http.post(RECOMMEND, content=body, headers=kind).status_code == 415
    asking = http.options(RECOMMEND, headers=page | {"access-control-request-method": "POST"})
    assert asking.status_code == 405 and "access-control-allow-origin" not in asking.headers
    assert http.post(RECOMMEND, content=body, headers=JSON | {"host": "localhost:80"}).is_success


def test_endless_or_silent_headers_end_the_connection(stocked, monkeypatch):
    address = "127.0.0.1", stocked[1].base_url.port
    for seconds, sent in ((600, b"x" * 2**16), (0.05, b"")):
        monkeypatch.setattr("lookalike.transport.web_server._HEAD_SECONDS", seconds)
        with socket.create_connection(address, 60) as connection:
            connection.sendall(sent and b"POST / HTTP/1.1\r\nlong: " + sent)
            assert connection.recv(1) == b""


def test_keys_are_those_of_grpc(tiny_model, tmp_path):
    keys = {"read_keys": tmp_path / "read", "write_keys": tmp_path / "write"}
    for file, key in zip(keys.values(), (READ, WRITE), strict=True):
        file.write_text(key)
    images = [{"data": base64.b64encode(photo(1)).decode()}]
    upsert = {"products": [{"id": "a", "images": images, "attributes": {"n": 1}}], "wait": True}
    with both_ports(tiny_model, tmp_path, **keys) as (_, http):

        def status(path, body, key):
            return http.post(
                path, json=body, headers={"authorization": f"Bearer {key}"}
            ).status_code

        assert [status(UPSERT, upsert, key) for key in ("x", READ, WRITE)] == [401, 403, 200]
        assert [status(RECOMMEND, {"productId": "a"}, key) for key in ("x", READ)] == [401, 200]


def test_deadlines_overload_and_draining(tiny_model, tmp_path, monkeypatch):
    began = threading.Event()

    async def embed_query(*_):
        began.set()
        await asyncio.sleep(600)

    monkeypatch.setattr(Collection, "embed_query", embed_query)
    body = {"image": "AAAA"}
    with ThreadPoolExecutor(1) as pool:
        with both_ports(tiny_model, tmp_path, max_calls=1, call_seconds=2) as (_, http):
            answer = http.post(RECOMMEND, json=body, headers={"connect-timeout-ms": "50"})
            assert (answer.status_code, answer.json()["code"]) == (504, "deadline_exceeded")
            began.clear()
            url = str(http.base_url.join(RECOMMEND))
            slow = pool.submit(httpx.post, url, json=body, trust_env=False, timeout=60)
            began.wait(60)
            assert http.post(RECOMMEND, json=body).headers["lookalike-reason"] == "OVERLOADED"
        assert slow.result().headers["lookalike-reason"] == "DEADLINE"


def test_tls_is_mutual_and_is_renewed_while_serving(tiny_model, tmp_path):
    ours, theirs = Authority(tmp_path / "ours.crt"), Authority(tmp_path / "theirs.crt")
    (trusted := tmp_path / "trusted.crt").write_text(ours.file.read_text())
    cert, key = ours.issue(tmp_path / "server")
    old, new = ours.issue(tmp_path / "old"), theirs.issue(tmp_path / "new")
    settings = {"tls_cert": cert, "tls_key": key, "tls_client_ca": trusted}
    with both_ports(tiny_model, tmp_path, **settings) as (_, plain):

        def is_answered(authority, identity):
            context = ssl.create_default_context(cafile=authority.file)
            if identity:
                context.load_cert_chain(*identity)
            url = f"https://127.0.0.1:{plain.base_url.port}/lookalike.v1.SearchService/GetInfo"
            try:
                return httpx.post(url, json={}, verify=context, trust_env=False).is_success
            except httpx.TransportError, ssl.SSLError:
                return False

        assert [is_answered(ours, each) for each in (old, new, None)] == [True, False, False]
        trusted.write_text(theirs.file.read_text())
        theirs.issue(tmp_path / "server")
        assert [is_answered(theirs, each) for each in (old, new, None)] == [False, True, False]
        with pytest.raises(httpx.TransportError):
            plain.get("/healthz")


def test_a_taken_port_is_named(stocked, tiny_model, tmp_path):
    settings = {"model": tiny_model.path, "home": tmp_path, "http_port": stocked[1].base_url.port}
    with pytest.raises(UnavailableError, match="another --http-port"), serving(**settings):
        pass
