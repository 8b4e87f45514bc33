"""The seconds that `ingest --merge` takes for a stock file, from its start until it is searchable.

python -m benchmarks.merging MODEL [--rows 100000] [--home FOLDER]

Every product has its own vector and ten attributes. A home that is given is kept for later runs.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from itertools import batched
from pathlib import Path

import numpy as np
from testbed.servers import Command

from lookalike import Client
from lookalike.v1.catalog_pb2 import Product


def stock_up(client: Client, rows: int) -> None:
    info, generator = client.info(), np.random.default_rng(0)
    centres = generator.normal(size=(500, info.dimensions))
    for numbers in batched(range(info.products, rows), info.limits.batch_size, strict=False):
        noise = generator.normal(size=(len(numbers), info.dimensions))
        vectors = centres[np.array(numbers) % len(centres)] + noise / 3
        products = []
        for number, vector in zip(numbers, vectors.tolist(), strict=True):
            attributes = {"title": f"Article {number}", "price": 10, "qty": 0, "in_stock": False}
            for name, count in zip("abcdef", (2, 7, 15, 40, 300, 2000), strict=True):
                attributes[name] = f"value {number % count}"
            image = {"vector": {"values": vector, "model_id": info.model_id}}
            products.append(Product(id=f"p{number}", images=[image], attributes=attributes))
        client.upsert(products, wait=False)
    while (info := client.info()).products < rows or info.graph_backlog:
        time.sleep(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--home")
    given = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        Command("serve", "--model", given.model, "--home", given.home or scratch) as server,
        Client(server.target) as client,
    ):
        stock_up(client, given.rows)
        file, levels = Path(scratch, "stock.csv"), [0] * given.rows
        for share in (1, 0.1):
            for number in random.sample(range(given.rows), round(given.rows * share)):
                levels[number] = random.randrange(1, 10**6)
            lines = (
                f"p{n},{qty},{qty % 2},{qty % 9000 / 100:.2f}\n" for n, qty in enumerate(levels)
            )
            file.write_text("sku,qty,in_stock,price\n" + "".join(lines))
            started = time.perf_counter()
            command = ["lookalike", "ingest", file, "--merge", "--target", server.target]
            subprocess.run([sys.executable, "-m", *command], check=True)
            print(f"{share:.0%} of the rows changed: {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    main()
