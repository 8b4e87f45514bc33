"""`Recommend` over gRPC with `small` loaded: latency, filters, visibility of writes, and memory.

python -m benchmarks.recommend MODEL VECTORS.npz HOME

VECTORS.npz is from `lookalike embed` on $LOOKALIKE_DATA/small. It fills HOME on the first run,
and later runs reuse that. Memory is read from /proc, so this needs Linux.
"""

import csv
import os
import re
import sys
import time
from pathlib import Path

import numpy as np
from tests.serving.servers import Command, wait_until

from lookalike import Client
from lookalike.client import filters
from lookalike.v1.catalog_pb2 import Product

QUERIES = 500
CASES = {
    "no filter": {},
    "matches all": {"where": "rank>=0"},
    "matches 90%": {"where": "rank<0.9"},
    "matches 50%": {"where": "rank<0.5"},
    "matches 5%": {"where": "rank<0.05"},
    "matches 0.1%": {"where": "rank<0.001"},
    "matches 0.01%": {"where": "rank<0.0001"},
    "colour=Red": {"where": "colour=Red"},
    "category=Footwear": {"where": "category=Footwear"},
    "category!=Apparel": {"where": "category!=Apparel"},
    "five tests": {
        "where": [
            filters.one_of("colour", ["Black", "White", "Blue", "Grey", "Red"]),
            filters.any_of("gender=Men", "gender=Unisex"),
            "season!=Winter",
            "rank<0.8",
        ]
    },
    "one of 100 values": {"where": filters.one_of("year", map(str, range(2012, 2112)))},
    "same cluster": {"same_cluster": True},
    "exact": {"exact": True},
    "diverse, no duplicates": {"diversity": 0.3, "hide_duplicates": True},
    "with attributes": {"return_attributes": True},
}


def fill(client: Client, table: Path, ids: list[str], vectors: np.ndarray) -> None:
    with table.open(newline="") as file:
        rows = {row.pop("id"): row for row in csv.DictReader(file)}
    info, ranks = client.info(), np.random.default_rng(0).permutation(len(ids)) / len(ids)
    size, started = info.limits.batch_size, time.perf_counter()
    for start in range(0, len(ids), size):
        client.upsert(
            Product(
                id=ids[n],
                images=[{"vector": {"values": vectors[n].tolist(), "model_id": info.model_id}}],
                attributes=rows[ids[n]] | {"rank": ranks[n]},
            )
            for n in range(start, min(start + size, len(ids)))
        )
    print(f"loaded ready vectors at {len(ids) / (time.perf_counter() - started):,.0f} products/s")


def time_queries(client: Client, ids: list[str]) -> None:
    """The cases take turns, so that a noisy moment falls on all of them alike."""
    times: dict[str, list[float]] = {case: [] for case in CASES}
    picks = iter(np.random.default_rng(0).choice(ids, QUERIES * len(CASES)).tolist())
    for _ in range(QUERIES // 50):
        for case, options in CASES.items():
            for _ in range(50):
                started = time.perf_counter()
                client.recommend(next(picks), **options)
                times[case].append(1000 * (time.perf_counter() - started))
    print(f"{'by id, one caller':26}median ms   p99 ms   against no filter")
    for case, spent in times.items():
        median, p99 = np.percentile(spent, [50, 99])
        print(f"{case:26}{median:9.2f}{p99:9.2f}{median / np.median(times['no filter']):9.1f}x")


def time_visibility(client: Client, ids: list[str]) -> None:
    """Without `wait`, a write is found by polling, just as it is on every other replica."""
    delays = []
    for key in ids[1:21]:
        client.upsert([Product(id=key, attributes={"mark": 0})], merge=True)
        started = time.perf_counter()
        client.upsert([Product(id=key, attributes={"mark": started})], merge=True, wait=False)
        while not client.recommend(ids[0], where=filters.equals("mark", started)).results:
            time.sleep(0.002)
        delays.append(1000 * (time.perf_counter() - started))
    print(f"a write is visible after {np.median(delays):.0f} ms, at worst {max(delays):.0f} ms")


def main(model: str, vectors_file: str, home: str) -> None:
    data, saved = Path(os.environ["LOOKALIKE_DATA"]), np.load(vectors_file)
    ids, started = saved["ids"].tolist(), time.perf_counter()
    with (
        Command("serve", "--model", model, "--home", home) as server,
        Client(server.target) as client,
    ):
        loaded = client.info().products
        print(f"ready with {loaded:,} products after {time.perf_counter() - started:.1f} s")
        if loaded < len(ids):
            fill(client, data / "small" / "catalog.csv", ids, saved["vectors"])
        wait_until(lambda: time.sleep(0.2) or not client.info().graph_backlog)
        print(f"graph complete after {time.perf_counter() - started:.1f} s")
        time_queries(client, ids)
        time_visibility(client, ids)
        client.embed(file.read_bytes() for file in sorted((data / "large/images").iterdir())[:32])
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        peak, now = (int(kib) / 1024 for kib in re.findall(r"Vm(?:HWM|RSS):\s+(\d+)", status))
        print(f"memory, after embedding shop-size photos too: {now:.0f} MiB, peak {peak:.0f} MiB")


if __name__ == "__main__":
    main(*sys.argv[1:])
