"""Uncached `Embed` of shop-size photos over gRPC, beside a full-size decode alone.

python -m benchmarks.embedding MODEL [ROUNDS]

The photos are $LOOKALIKE_DATA/large. Both sides use every core, in alternating rounds.
"""

import io
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image
from tests.serving.servers import Command

from lookalike import Client
from lookalike.cores import usable_cores
from lookalike.model.folder import open_model

BATCH, CALLERS, COPIES = 10, 4, 3


def seconds_for(work: Callable, items: Sequence, threads: int) -> float:
    started = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, items))
    return time.perf_counter() - started


def main(model: str, rounds: str = "3") -> None:
    folder = Path(os.environ["LOOKALIKE_DATA"], "large", "images")
    photos = [file.read_bytes() for file in sorted(folder.iterdir())]
    size = open_model(Path(model)).manifest.preprocessing

    def decode(data: bytes) -> None:
        Image.open(io.BytesIO(data)).load()

    def decode_and_resize(data: bytes) -> None:
        Image.open(io.BytesIO(data)).resize((size.width, size.height), Image.Resampling.BILINEAR)

    rates: dict[str, list[float]] = {"Embed": [], "decode": [], "decode and resize": []}
    with Command("serve", "embedding", "--model", model) as server, Client(server.target) as client:

        def embed(batch: list[bytes]) -> None:
            assert all(result.vector for result in client.embed(batch).results)

        embed(photos[:BATCH])
        for _ in range(int(rounds)):
            # Bytes after a JPEG's end change its hash but not its picture, so nothing is cached.
            fresh = [photo + os.urandom(8) for photo in photos * COPIES]
            batches = [fresh[start : start + BATCH] for start in range(0, len(fresh), BATCH)]
            rates["Embed"].append(len(fresh) / seconds_for(embed, batches, CALLERS))
            for name, work in (("decode", decode), ("decode and resize", decode_and_resize)):
                rates[name].append(len(photos) / seconds_for(work, photos, usable_cores()))
    ours = statistics.median(rates["Embed"])
    print(f"uncached Embed: {ours:.0f} images/s on {usable_cores()} cores")
    for name in ("decode", "decode and resize"):
        rate = statistics.median(rates[name])
        print(f"full-size {name} alone: {rate:.0f} images/s; Embed is {ours / rate:.2f}x that")


if __name__ == "__main__":
    main(*sys.argv[1:])
