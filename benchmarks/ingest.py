"""Ingest's throughput beside uncached Embed's, each on a fresh server, in alternating rounds.

python -m benchmarks.ingest MODEL [DATA_SET] [ROUNDS]

DATA_SET is a folder of $LOOKALIKE_DATA, `large` by default.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.serving.servers import Command

from lookalike import Client
from lookalike.feeds import Skipped, fetch_photos, read_photos
from lookalike.ingest import ingest_catalog

BATCH, CALLERS = 32, 4


def seconds_for(work: Callable[[Client], object], model: str, warm_up: bytes) -> float:
    with (
        tempfile.TemporaryDirectory() as home,
        Command("serve", "--model", model, "--home", home) as server,
        Client(server.target) as client,
    ):
        client.embed([warm_up + b"\0"])  # other bytes, so that nothing is cached
        started = time.perf_counter()
        work(client)
        return time.perf_counter() - started


def main(model: str, data_set: str = "large", rounds: str = "3") -> None:
    catalog, skipped = Path(os.environ["LOOKALIKE_DATA"], data_set, "catalog.csv"), Skipped()
    images = [data for _, data in fetch_photos(read_photos(catalog, skipped), skipped)]

    def embed(client: Client) -> None:
        batches = (images[start : start + BATCH] for start in range(0, len(images), BATCH))
        with ThreadPoolExecutor(CALLERS) as pool:
            list(pool.map(client.embed, batches))

    def ingest(client: Client) -> None:
        ingest_catalog(client, catalog, skipped)

    shares = []
    for _ in range(int(rounds)):
        rates = [len(images) / seconds_for(work, model, images[0]) for work in (embed, ingest)]
        shares.append(rates[1] / rates[0])
        print(f"Embed {rates[0]:.0f} images/s, ingest {rates[1]:.0f}: {shares[-1]:.0%}", flush=True)
    print(f"median {statistics.median(shares):.0%} over {len(images):,} images")
    skipped.show()


if __name__ == "__main__":
    main(*sys.argv[1:])
