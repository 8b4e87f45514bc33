"""Ingest's throughput beside uncached Embed's, each on a fresh server, in alternating rounds.

python -m benchmarks.ingest MODEL [DATA_SET] [IMAGES] [ROUNDS]

DATA_SET is a folder of $LOOKALIKE_DATA, `large` by default.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from tests.serving.servers import Command

from lookalike import Client
from lookalike.feeds import Skipped, fetch_photos, read_photos
from lookalike.ingest import ingest_catalog

BATCH, CALLERS = 32, 4


def clocks(server: Command) -> np.ndarray:
    """Seconds on the wall, and of processor time in the server and here. Needs Linux."""
    ticks = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    served = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return np.array([time.perf_counter(), served, time.process_time()])


def seconds_for(work: Callable[[Client], object], model: str, warm_up: bytes) -> np.ndarray:
    with (
        tempfile.TemporaryDirectory() as home,
        Command("serve", "--model", model, "--home", home) as server,
        Client(server.target) as client,
    ):
        client.embed([warm_up + b"\0"])  # other bytes, so that nothing is cached
        started = clocks(server)
        work(client)
        return clocks(server) - started


def main(model: str, data_set: str = "large", count: str = "1000", rounds: str = "3") -> None:
    skipped = Skipped()
    listed = read_photos(Path(os.environ["LOOKALIKE_DATA"], data_set, "catalog.csv"), skipped)
    photos = islice(cycle(data for _, data in fetch_photos(listed, skipped)), int(count))
    # Bytes after a JPEG's end make each repeat a new image to the cache and the catalog.
    images = [data + number.to_bytes(4) for number, data in enumerate(photos)]
    with tempfile.TemporaryDirectory() as folder:
        for number, data in enumerate(images):
            Path(folder, f"{number}.jpg").write_bytes(data)
        compare(model, images, Path(folder), int(rounds))


def compare(model: str, images: list[bytes], catalog: Path, rounds: int) -> None:
    def embed(client: Client) -> None:
        batches = (images[start : start + BATCH] for start in range(0, len(images), BATCH))
        with ThreadPoolExecutor(CALLERS) as pool:
            list(pool.map(client.embed, batches))

    def ingest(client: Client) -> None:
        assert ingest_catalog(client, catalog, Skipped()).created == len(images)

    shares = []
    for _ in range(rounds):
        costs = []
        for work in (embed, ingest):
            wall, server, caller = seconds_for(work, model, images[0]) / len(images) * 1000
            print(
                f"{work.__name__:6} {1000 / wall:4.0f} images/s; processor time an image:", end=" "
            )
            print(f"server {server:.1f} ms, caller {caller:.1f} ms", flush=True)
            costs.append(np.array([wall, server + caller]))
        shares.append(costs[0] / costs[1])
    by_wall, by_processor = np.median(shares, axis=0)
    print(
        f"ingest has {by_wall:.0%} of Embed's throughput, and {by_processor:.0%} by processor time"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
