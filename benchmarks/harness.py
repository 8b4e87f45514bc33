"""What the serving benchmarks share: their arguments, stocked servers, and tables."""

import argparse
import os
import re
import time
from contextlib import contextmanager
from pathlib import Path

from testbed.servers import Command

from lookalike import Client
from lookalike.v1.catalog_pb2 import Product


def data(*parts):
    return Path(os.environ["LOOKALIKE_DATA"], *parts)


def arguments(description, **more):
    """WORK holds what `make bench` prepares: models, their vectors, and indexes once built."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("work", type=lambda text: Path(text).absolute())
    for name, options in more.items():
        parser.add_argument(f"--{name}", **options)
    return parser.parse_args()


@contextmanager
def served(work, home, *options, env=None, remembers=False):
    """`lookalike serve` in a process of its own, a client of it, and the seconds until ready."""
    options += () if remembers else ("--answer-cache-bytes", 0)
    started = time.perf_counter()
    places = "--model", work / "model", "--home", work / home
    with Command("serve", *places, *options, env=env) as server, Client(server.target) as client:
        yield server, client, time.perf_counter() - started


@contextmanager
def on_core(number):
    """Processes started in the block keep to one core, so a load takes none of a server's time."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [sorted(cores)[number]])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def fill(client, stock, count):
    """Load the first `count` of a stock as ready vectors, going on from what the server has."""
    info = client.info()
    for start in range(info.products, count, info.limits.batch_size):
        client.upsert(
            Product(
                id=f"p{n}",
                images=[
                    {"vector": {"values": stock.vectors[n].tolist(), "model_id": info.model_id}}
                ],
                attributes=stock.attributes_of(n),
            )
            for n in range(start, min(start + info.limits.batch_size, count))
        )


def memory(server):
    """MiB: resident now, the part of that which is the process's own, and the peak. Needs Linux."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return [
        int(re.search(rf"{n}:\s+(\d+)", status)[1]) / 1024 for n in ("VmRSS", "RssAnon", "VmHWM")
    ]


def print_table(title, rows):
    """`rows` maps a row's name to its cells by column."""
    columns = list(dict.fromkeys(name for row in rows.values() for name in row))

    def cell(value):
        return f"{value:.{3 if value < 30 else 0}f}" if isinstance(value, float) else str(value)

    lines = [[title, *columns], ["---"] * (len(columns) + 1)]
    lines += [[name, *(cell(row.get(c, "")) for c in columns)] for name, row in rows.items()]
    print("\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines), flush=True)
