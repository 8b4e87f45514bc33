"""Every call, and every command that uses a server, on catalogs of three sizes.

python -m benchmarks.scale WORK [--sizes 1000,44000,1000000]

The catalogs are synthetic vectors with three attributes, loaded on the first run and kept in WORK.
Times are medians, for one caller, through the Python client or as whole commands.
"""

import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from benchmarks.harness import arguments, data, fill, memory, print_table, served
from benchmarks.synthetic import stock

from lookalike.client import filters, requests
from lookalike.v1.catalog_pb2 import Product

SECONDS = 0.25  # for each call, and at least three times


def median_ms(call):
    times, until = [], time.perf_counter() + SECONDS
    while len(times) < 3 or time.perf_counter() < until:
        started = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - started))
    return f"{statistics.median(times):.2f}"


def reads(client, size, photo, vectors):
    random, model_id = np.random.default_rng(0), client.info().model_id
    serial = itertools.count()

    def one():
        return f"p{random.integers(size)}"

    def new_filter():
        return filters.one_of("brand", ["b1", "b2", f"unused{next(serial)}"])

    token = client.recommend("p1").next_page_token
    return {
        "Recommend by id": lambda: client.recommend(one()),
        "... with a filter": lambda: client.recommend(one(), where="brand=b7"),
        "... with a filter not seen before": lambda: client.recommend(one(), where=new_filter()),
        "... in the same cluster": lambda: client.recommend(one(), same_cluster=True),
        "... diverse, no duplicates": lambda: client.recommend(
            one(), diversity=0.3, hide_duplicates=True
        ),
        "... with attributes": lambda: client.recommend(one(), return_attributes=True),
        "... second page": lambda: client.recommend("p1", page_token=token),
        "... 1,000 results": lambda: client.recommend(one(), page_size=1000),
        "... exact": lambda: client.recommend(one(), exact=True),
        "Recommend by a new photo": lambda: client.recommend(image=photo()),
        "BatchRecommend, 256": lambda: client.batch_recommend(
            requests.recommend(one()) for _ in range(256)
        ),
        "SampleProducts, 100": client.sample,
        "GetInfo": client.info,
        "GetProduct": lambda: client.get(one()),
        "BatchGetProducts, 256": lambda: client.batch_get(one() for _ in range(256)),
        "ListProducts, 256": lambda: client.list_products(256),
        "Embed, a new photo": lambda: client.embed([photo()]),
        "EmbedStream, 4 new photos": lambda: list(client.embed_stream([[photo()] for _ in "1234"])),
        "Assign, 256": lambda: client.assign(vectors[:256].tolist(), model_id),
        "ListClusters": client.clusters,
        "ListModels": client.models,
        "ActivateModel, the active one": lambda: client.activate_model(model_id),
    }


def time_writes(client, photo, vectors, model):
    added, model_id, random = [], client.info().model_id, np.random.default_rng()

    def upsert(images):
        products = [Product(id=f"new{len(added) + n}", images=[i]) for n, i in enumerate(images)]
        added.extend(product.id for product in products)
        client.upsert(products)

    def ready():
        moved = vectors[:256] * random.uniform(0.99, 1.01)
        return [{"vector": {"values": row, "model_id": model_id}} for row in moved.tolist()]

    times = {"UpsertProducts, a new photo": median_ms(lambda: upsert([{"data": photo()}]))}
    image = client.get(added[0]).product.images[0].hash
    times["GetImage, a thumbnail"] = median_ms(lambda: client.image(image, thumbnail_size=200))
    times["UpsertProducts, 256 vectors"] = median_ms(lambda: upsert(ready()))
    times["DeleteProducts, one"] = median_ms(lambda: client.delete([added.pop()]))
    times["PublishModel"] = median_ms(lambda: client.publish_model(model.iterdir()))
    for start in range(0, len(added), 256):
        client.delete(added[start : start + 256])
    return times


def time_commands(client, with_export):
    def run(*words):
        command = [sys.executable, "-m", "lookalike", *map(str, words), "--target", client.target]
        started = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - started

    photos = data("large", "images")
    with tempfile.TemporaryDirectory() as folder:
        for file in photos.iterdir():  # bytes after a JPEG's end make it a new image
            Path(folder, file.name).write_bytes(file.read_bytes() + os.urandom(8))
        return {
            "recommend": statistics.median(run("recommend", "--id", "p1") for _ in range(3)),
            "models list": run("models", "list"),
            "load, for 1 s": run("load", "--seconds=1", "--warm-up=0"),
            "ingest, 100 new photos": run("ingest", folder),
            "ingest, the same again": run("ingest", folder),
            "delete, those 100": run("delete", *(file.stem for file in photos.iterdir())),
        } | ({"export": run("export", "--out", Path(folder, "all.parquet"))} if with_export else {})


def rebuild(work, home):
    """Leaves a snapshot of the whole catalog."""
    shutil.rmtree(work / home / "scratch", ignore_errors=True)
    started = time.perf_counter()
    with served(work, home) as (server, client, seconds):
        while client.info().graph_backlog:
            time.sleep(0.5)
        return {
            "seconds until ready": f"{seconds:.1f}",
            "seconds until the index is trained": f"{time.perf_counter() - started:.1f}",
            "peak MiB": memory(server)[2],
            "own MiB afterwards": memory(server)[1],
        }


def search_alone(work, home, peer, size, photo, vectors):
    """MiB of a replica with the search role only, once it has answered every kind of query."""
    peers = "--embedding-target", peer, "--clustering-target", peer
    with served(work, home, "search", *peers) as (server, client, _):
        for name, call in reads(client, size, photo, vectors).items():
            if "Recommend" in name or name.startswith("..."):
                median_ms(call)
        return memory(server)[:2]


def main():
    given = arguments(
        __doc__,
        sizes={"default": "1000,44000,1000000"},
        export={"type": int, "default": 1_000_000, "help": "the largest catalog to export"},
    )
    sizes = [int(size) for size in given.sizes.split(",")]
    goods = stock(given.work, 1_000_000)
    original = next(data("medium", "images").iterdir()).read_bytes()
    calls, commands, process = defaultdict(dict), defaultdict(dict), defaultdict(dict)

    def photo():
        return original + os.urandom(8)

    for size in sizes:
        home, column = f"home-{size}", f"{size:,}"
        if not (given.work / home).exists():
            with served(given.work, home) as (_, client, _):
                fill(client, goods, size)
        for name, value in rebuild(given.work, home).items():
            process[f"With no snapshot: {name}"][column] = value
        with served(given.work, home) as (server, client, seconds):
            process["Seconds until ready"][column] = f"{seconds:.1f}"
            times = {n: median_ms(f) for n, f in reads(client, size, photo, goods.vectors).items()}
            times |= time_writes(client, photo, goods.vectors, given.work / "model")
            for name, value in times.items():
                calls[name][column] = value
            for name, value in time_commands(client, size <= given.export).items():
                commands[name][column] = f"{value:.2f}"
            # The exact queries have touched every vector, so all that can be resident is.
            names = "Resident MiB", "... that no other process can share", "Peak MiB"
            for name, value in zip(names, memory(server), strict=True):
                process[name][column] = value
            alone = search_alone(given.work, home, client.target, size, photo, goods.vectors)
            for name, value in zip(("resident", "own"), alone, strict=True):
                process[f"A search replica alone: {name} MiB"][column] = value
    print_table("Milliseconds", calls)
    print_table("Seconds for `lookalike`", commands)
    print_table("All three services in one process", process)


if __name__ == "__main__":
    main()
