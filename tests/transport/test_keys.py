"""Read and write keys, on real servers."""

import importlib
import pkgutil
import threading
import time

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from testbed.products import product
from testbed.servers import serving, wait_until
from testbed.tiny_model import photo

import lookalike.v1
from lookalike import Client
from lookalike.client import Credentials
from lookalike.errors import (
    InvalidInputError,
    LookalikeError,
    PermissionDeniedError,
    UnauthenticatedError,
    UnavailableError,
)

READ, WRITE, NEXT = "reads-0123456789abcdef", "writes-0123456789abcdef", "next-0123456789abcdef"
WRITES = {"UpsertProducts", "DeleteProducts", "OverruleJunk", "PublishModel", "ActivateModel"}
# From the protos, so that a new call is tested before anyone remembers to.
METHODS = [
    method
    for module in pkgutil.iter_modules(lookalike.v1.__path__, "lookalike.v1.")
    if module.name.endswith("_pb2")
    for service in importlib.import_module(module.name).DESCRIPTOR.services_by_name.values()
    for method in service.methods
]


def replace(file, *lines):
    """As a kubelet renews a Secret: whole or not at all."""
    draft = file.with_suffix(".draft")
    draft.write_text("\n".join(lines))
    return draft.replace(file)


def status(client, method="/lookalike.v1.SearchService/GetInfo", authorization=None) -> str:
    """Of a call with one empty request, which every kind of method can take."""
    metadata = [] if authorization is None else [("authorization", authorization)]
    call = client.channels[0].stream_stream(method)(iter([b""]), metadata=metadata, timeout=60)
    try:
        list(call)
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def is_admitted(client, key) -> bool:
    return status(client, authorization=f"Bearer {key}") == "OK"


@pytest.fixture(scope="module")
def locked(tiny_model, tmp_path_factory):
    home = tmp_path_factory.mktemp("locked")
    reads = replace(home / "reads", "# the-shop-front-and-its-app", "", READ)
    writes = replace(home / "writes", f"\ufeff{WRITE}\r\n")
    with serving(model=tiny_model.path, home=home, read_keys=reads, write_keys=writes) as client:
        yield client


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_each_call_needs_a_key_and_only_a_write_key_changes_anything(locked, method):
    path = f"/{method.containing_service.full_name}/{method.name}"
    assert status(locked, path) == status(locked, path, f"Bearer {NEXT}") == "UNAUTHENTICATED"
    as_writer = status(locked, path, f"Bearer {WRITE}")
    assert as_writer in ("OK", "INVALID_ARGUMENT", "NOT_FOUND", "FAILED_PRECONDITION")
    expected = "PERMISSION_DENIED" if method.name in WRITES else as_writer
    assert status(locked, path, f"Bearer {READ}") == expected


@pytest.mark.parametrize(
    "header",
    [
        *("", "Bearer", READ, f"Basic {READ}", f"Bearer {READ[:-1]}", f"Bearer {READ}0"),
        *(f"Bearer {READ.upper()}", "Bearer # the-shop-front-and-its-app"),
    ],
)
def test_nothing_but_the_whole_key_will_do(locked, header):
    assert status(locked, authorization=header) == "UNAUTHENTICATED"


def test_the_client_sends_the_environments_key_and_explains_refusals(locked, monkeypatch):
    with pytest.raises(UnauthenticatedError, match="LOOKALIKE_KEY"):
        locked.info()
    monkeypatch.setenv("LOOKALIKE_KEY", READ)
    with Client(locked.target) as reader:
        with pytest.raises(PermissionDeniedError, match="needs a write key"):
            reader.upsert([product("a", 1)])
        assert reader.info().products == 0


def test_health_needs_no_key(locked):
    answer = HealthStub(locked.channels[0]).Check(HealthCheckRequest(), timeout=60)
    assert answer.status == HealthCheckResponse.SERVING


def test_a_key_is_rotated_with_no_refused_call_and_an_emptied_file_admits_nobody(
    tiny_model, tmp_path
):
    keys, own = replace(tmp_path / "keys", WRITE), replace(tmp_path / "own", WRITE)
    with (
        serving(model=tiny_model.path, home=tmp_path, write_keys=keys) as server,
        Client(server.target, credentials=Credentials(key_file=own)) as caller,
    ):
        replace(keys, WRITE, NEXT)
        wait_until(lambda: caller.info() and is_admitted(server, NEXT))
        replace(own, NEXT)
        time.sleep(1.1)  # the time for which a key file may be remembered
        replace(keys, NEXT, "a mistyped line")
        wait_until(lambda: caller.info() and not is_admitted(server, WRITE))
        assert caller.info()
        replace(keys)
        wait_until(lambda: not is_admitted(server, NEXT))
        assert status(server) == "UNAUTHENTICATED"


def test_a_stream_ends_when_its_key_is_revoked(tiny_model, tmp_path):
    def batches():
        yield [photo(1)]
        answered.wait(60)
        replace(keys, NEXT)
        wait_until(lambda: is_admitted(server, NEXT))
        yield [photo(2)]

    keys, answered = replace(tmp_path / "keys", READ), threading.Event()
    with (
        serving(model=tiny_model.path, home=tmp_path, read_keys=keys) as server,
        Client(server.target, credentials=Credentials(READ)) as caller,
    ):
        next(answers := caller.embed_stream(batches()))
        answered.set()
        with pytest.raises(UnauthenticatedError):
            next(answers)


@pytest.mark.parametrize("content", [None, "", "# none yet", "too-short", f"{READ} for the app"])
def test_a_bad_key_file_stops_the_start_and_is_not_quoted(tiny_model, tmp_path, content):
    if content is not None:
        replace(tmp_path / "keys", content)
    with (
        pytest.raises(InvalidInputError, match="keys") as raised,
        serving(model=tiny_model.path, home=tmp_path, read_keys=tmp_path / "keys"),
    ):
        pass
    assert READ not in str(raised.value) and "too-short" not in str(raised.value)


@pytest.mark.parametrize("key", [READ, NEXT, None])
def test_search_needs_a_key_to_call_the_other_services(locked, tiny_model, tmp_path, key):
    settings = {"embedding_target": locked.target, "clustering_target": locked.target}
    settings["key_file"] = key and replace(tmp_path / "own", key)
    with serving("search", model=tiny_model.path, home=tmp_path, **settings) as search:
        if key == READ:
            search.upsert([product("a", 1)], wait=True)
            assert search.recommend(image=photo(1), same_cluster=True).results[0].product_id == "a"
        else:
            with pytest.raises(LookalikeError, match="does not accept this server's key") as raised:
                search.recommend(image=photo(1))
            assert raised.type is UnavailableError  # the caller's own key is not at fault
