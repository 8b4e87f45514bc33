"""The chart's and the Compose file's own commands and environments, run on loopback."""

import json
import os
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from redis import Redis
from testbed.products import product
from testbed.servers import free_port, program, s3_server, wait_until
from testbed.tiny_model import photo
from tests.deploy.chart import ROOT, render
from tests.deploy.node import Node, Pod
from tests.fixtures import in_postgresql
from tests.storage.test_object_store import check_storage

from lookalike import Client
from lookalike.client import Credentials
from lookalike.errors import PermissionDeniedError, UnauthenticatedError, UnavailableError
from lookalike.storage.object_store import open_object_store

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs all of 127.0.0.0/8")

DOMAIN = ".shop.svc.cluster.local"
ROLES = ("embedding", "clustering", "search")


def client(node, *files, host=None, keys="read-keys") -> Client:
    """With a generated key, and the named files of the client's Secret."""
    paths = [node.folder / name for name in files]
    for path in paths:
        path.write_text(node.secrets["lookalike-client"][path.name])
    key = node.secrets["lookalike-keys"][keys]
    target = f"{host}:50051" if host else node.target(f"lookalike-search{DOMAIN}:50051")
    name = "localhost" if host else None
    return Client(target, credentials=Credentials(key, None, *paths, tls_name=name))


@contextmanager
def calling(shop, product_id):
    """Calls by id and by photo for as long as the block runs. Any failure is raised."""
    stop = threading.Event()

    def call() -> int:
        rounds = 0
        while not stop.wait(0.02):
            assert shop.recommend(product_id).results
            shop.recommend(image=photo(rounds), same_cluster=True)
            rounds += 1
        return rounds

    with ThreadPoolExecutor(1) as pool:
        rounds = pool.submit(call)
        try:
            yield
        finally:
            stop.set()
        assert rounds.result() > 10


@in_postgresql
def test_an_installation_trains_imports_serves_and_rolls_with_no_failed_call(tmp_path, database):
    console_port = free_port()
    values = {
        "security": {"mode": "mutual-tls"},
        "catalog": {"sample": True},
        "shutdown": {"noticeSeconds": 1},  # this DNS has no cache
        "settings": {"redis-timeout": 60},
        "console": {
            "enabled": True,
            "env": [{"name": "LOOKALIKE_CONSOLE_PORT", "value": str(console_port)}],
        },
        "jobs": {
            "train": {"args": ["--recipe=psvd", "--clusters=4"]},
            "load": {"args": ["id", "--seconds=0.3", "--warm-up=0", "--concurrency=2", "--json"]},
        },
    }
    with Node(tmp_path, render(values), DOMAIN) as node:
        redis = node.start("lookalike-redis").ready()
        node.elsewhere[f"lookalike-redis{DOMAIN}"] = redis.address
        node.elsewhere[node.secrets["lookalike-postgresql"]["url"]] = database

        # As in a new release, everything starts at once, before there is a model.
        pods = [node.start(f"lookalike-{role}") for role in ROLES]
        shards = node.start_job("lookalike-ingest")
        wait_until(lambda: all(pod.passes("startupProbe") for pod in pods))
        assert not any(pod.passes("readinessProbe") for pod in pods)
        node.start_job("lookalike-train")[0].finished()
        for pod in pods:
            assert pod.ready().passes("livenessProbe")
        assert all("0 failed" in shard.finished() for shard in shards) and len(shards) == 2
        password = node.secrets["lookalike-redis"]["password"]
        assert Redis(redis.address, password=password).dbsize() > 0

        with client(node, "ca.crt") as stranger, pytest.raises(UnavailableError):
            stranger.info()
        with client(node, "ca.crt", "tls.crt", "tls.key") as shop:
            assert shop.info().products == 240
            assert _info_over_http(node, pods[-1])["products"] == "240"
            with pytest.raises(PermissionDeniedError):
                shop.delete(["a"])
            with calling(shop, next(shop.products()).id):
                new = [node.start(f"lookalike-{role}") for role in ROLES]
                for pod in new:
                    pod.ready()
                with ThreadPoolExecutor(3) as pool:
                    list(pool.map(Pod.delete, pods))
                time.sleep(0.3)

        console = node.start("lookalike-console")
        assert '"throughput"' in node.start_job("lookalike-load")[0].finished()
        assert "lookalike_calls_total" in _get(f"{new[0].address}:9090/metrics").text
        wait_until(lambda: console.process.poll() or _get(f"127.0.0.1:{console_port}/healthz"))
        assert console.process.poll() is None, console.log


def _info_over_http(node, pod) -> dict:
    context = ssl.create_default_context(cafile=node.folder / "ca.crt")
    context.load_cert_chain(node.folder / "tls.crt", node.folder / "tls.key")
    with httpx.Client(verify=context, trust_env=False, timeout=60) as http:
        return http.post(
            f"https://{pod.address}:8080/lookalike.v1.SearchService/GetInfo",
            json={},
            headers={"authorization": f"Bearer {node.secrets['lookalike-keys']['read-keys']}"},
            extensions={"sni_hostname": f"lookalike-search{DOMAIN}"},
        ).json()


def _get(address) -> httpx.Response | None:
    try:
        return httpx.get(f"http://{address}", trust_env=False, timeout=60).raise_for_status()
    except httpx.ConnectError:
        return None


@in_postgresql
def test_replicas_share_images_models_and_snapshots_through_a_bucket(
    tmp_path, database, tiny_model, image_host, monkeypatch
):
    image_host.answers = {f"/{n}.png": photo(n) for n in range(30)}
    rows = [f"p{n},{image_host.url}/{n}.png" for n in range(30)]
    image_host.answers["/feed.csv?v=2"] = "\n".join(["id,image", *rows]).encode()
    with s3_server() as bucket:
        values = {
            "storage": {"s3": {"url": bucket("looks"), "secret": "bucket"}},
            "postgresql": {"urlSecret": "database"},
            "redis": {"enabled": False},
            "catalog": {"url": f"{image_host.url}/feed.csv?v=2"},
            "embedding": {"processes": 2},
            "jobs": {"ingest": {"shards": 1, "args": ["--allow-private", "--sync"]}},
        }
        publish = ["models", "publish", tiny_model.path, "--models", bucket("looks/models")]
        subprocess.run([sys.executable, "-m", "lookalike", *publish], check=True)
        with Node(tmp_path, render(values), DOMAIN) as node:
            node.secrets["database"] = {"url": database}
            node.secrets["bucket"] = {k: v for k, v in os.environ.items() if "ACCESS_KEY" in k}
            embedding, _, first = [
                pod.ready() for pod in [node.start(f"lookalike-{r}") for r in ROLES]
            ]
            wait_until(lambda: _get(f"{embedding.address}:9091/metrics"))
            node.start_job("lookalike-ingest")[0].finished()
            with client(node, "ca.crt", host=first.address, keys="write-keys") as shop:
                for start in range(0, 1250, 250):  # enough to be worth a snapshot
                    shop.upsert([product(f"more{n}", 99) for n in range(start, start + 250)])
                wait_until(shared := open_object_store(bucket("looks/snapshots")).names)
                second = node.start("lookalike-search").ready()
                assert [f.name for f in second.folder.glob("scratch/snapshots/*-*")] == shared()
                with client(node, "ca.crt", host=second.address) as other:
                    assert other.recommend("p1") == shop.recommend("p1")
                    shop.upsert([product("last", 100)])
                    wait_until(lambda: other.info().products == 30 + 1250 + 1)
                    assert other.image(other.get("last").product.images[0].hash).data == photo(100)
            assert not list(tmp_path.glob("**/images"))
        check_storage(open_object_store(bucket("other")), monkeypatch)  # starting a bucket is slow


@in_postgresql
def test_the_compose_file_serves_a_catalog(tmp_path, database, tiny_model, sample_catalog):
    command = [program("docker-compose"), "-f", ROOT / "deploy" / "compose.yaml", "--profile=jobs"]
    env = os.environ | {"CATALOG_FOLDER": str(sample_catalog.parent), "POSTGRES_PASSWORD": "secret"}
    text = subprocess.check_output([*command, "config", "--format=json"], env=env)
    services = json.loads(text)["services"]
    assert [(p["host_ip"], p["target"]) for s in services.values() for p in s.get("ports", [])] == [
        ("127.0.0.1", 50051)
    ]
    objects = {("Service", role): {"spec": {"selector": {"app": role}}} for role in ROLES}
    with Node(tmp_path, objects, "") as node:
        (tmp_path / "catalog").symlink_to(sample_catalog.parent)
        redis = Pod(node, _as_pod("redis", services["redis"]))
        node.elsewhere["//redis:"] = f"//{redis.address}:"
        node.elsewhere[services["search"]["environment"]["LOOKALIKE_DATABASE"]] = database

        def run(name, *arguments):
            return Pod(node, _as_pod(name, services[name], *arguments))

        run("keys").finished()
        (tmp_path / "data" / "first").symlink_to(tiny_model.path)
        run("cli", "models", "publish", "/data/first", "--models", "/data/models").finished()
        *_, search = [pod.ready() for pod in [run(role) for role in ROLES]]
        assert "96 new" in run("cli", "ingest", "/catalog/catalog.csv").finished()

        _, _, _, check = services["search"]["healthcheck"]["test"]
        check = check.replace("127.0.0.1", search.address)
        assert not subprocess.call([sys.executable, "-c", check], env={"LOOKALIKE_PORT": "50051"})
        target = f"{search.address}:50051"
        with Client(target, credentials=Credentials(key_file=tmp_path / "data/keys/read")) as shop:
            assert shop.recommend(image=photo(1)).results
        with Client(target) as stranger, pytest.raises(UnauthenticatedError):
            stranger.info()


def _as_pod(name, service, *arguments) -> dict:
    entry = service.get("entrypoint") or ([] if name == "redis" else ["lookalike"])
    command = [*entry, *(arguments or service["command"])]
    mounts = [volume["target"] for volume in service.get("volumes", [])]
    container = {
        "name": name,
        "command": command[:1],
        "args": command[1:],
        "env": [{"name": k, "value": v} for k, v in service.get("environment", {}).items()],
        "volumeMounts": [{"name": path[1:], "mountPath": path} for path in mounts],
        "readinessProbe": {"grpc": {"port": 50051}},
    }
    volumes = [{"name": p[1:], "persistentVolumeClaim": {"claimName": p[1:]}} for p in mounts]
    return {
        "metadata": {"labels": {"app": name}},
        "spec": {"containers": [container], "volumes": volumes},
    }
