"""What each rule adds to a `Recommend`, and HTTP beside gRPC, through a real server.

python -m benchmarks.rules WORK [--count 1000000] [--only NAME...]

`--count 0` takes the real vectors. The index is built in memory, not from a store, and is kept in
WORK. Another process calls, with eight calls in flight, and never repeats a request. The figure is
the server's CPU time for a call, which is the inverse of the rate that one core sustains. The cases
take turns, and each figure is the median of the rounds.
"""

import asyncio
import gc
import json
import multiprocessing
import re
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import grpc
import numpy as np
import uvloop
from benchmarks.harness import arguments, print_table
from benchmarks.synthetic import stock
from google.protobuf.json_format import MessageToDict
from testbed.servers import free_port

from lookalike.client import requests
from lookalike.collection.index_builder import IndexBuilder
from lookalike.index.approximate import SearchParams
from lookalike.index.index import Index, IndexData
from lookalike.index.snapshots import Snapshots
from lookalike.records.products import Change, Product, StoredImage
from lookalike.server.process import prepare_process
from lookalike.server.settings import load_settings
from lookalike.server.wiring import running

PATH = "/lookalike.v1.SearchService/Recommend"
IN_FLIGHT = 8
GROUPED = 9000  # The first products are in groups of three, however unlike they are.
PLAIN, HTTP, GROUP = "No rule", "No rule, over HTTP", "A group as the query"
CASES = {
    PLAIN: {},
    HTTP: {},
    "A fixed filter that keeps 50%": {"where": "stock=yes"},
    "A fixed filter that keeps 22%": {"where": "price>=32 AND price<50"},
    GROUP: {},
    "`same`, of 2 values": {"where": "same(stock)"},
    "`same`, of 20 values": {"where": "same(brand)"},
    "`same`, of 500 values": {"where": "same(maker)"},
    "`within` 20%": {"where": "within(price, 20%)"},
    "`cheaper`": {"where": "cheaper(price)"},
    "A path and a date": {"where": "category=Shop > d0 AND released>=2024-04-01"},
    "A basket of 3": {"exclude": ["3", "70", "800"], "exclude_variants": True},
    "A boost by a filter": {"boost": {"stock=yes": 0.5}},
    "A boost by a number": {"boost": {"price": 0.5}},
    "Two pins": {"pins": ["11", "222"]},
    "Two a brand": {"caps": {"brand": 2}},
    "A fallback that is needed": {"where": "group_id=g7", "fallback": "stock=yes"},
    "`min_score`": {"min_score": 0.7},
}


def index_of(work, count, settings):
    params = SearchParams(settings.graph_candidates, settings.graph_cost)
    snapshots = Snapshots(folder := work / f"rules-{count}", "bench")
    if data := snapshots.load(lambda _: True):
        return Index(data, params)
    folder.mkdir(exist_ok=True)
    goods, image = stock(work, count or None), (StoredImage("0" * 64),)
    random, size = np.random.default_rng(0), len(goods.vectors)
    prices = (random.lognormal(3.7, 0.8, size).round() + 0.99).tolist()

    def change(n):
        values = goods.attributes_of(n) | {"price": prices[n], "maker": f"m{n % 500}"}
        values |= {"category": f"Shop > d{n % 2} > a{n % 7}", "released": f"2024-0{1 + n % 9}-15"}
        group = f"g{n // 3}" if n < GROUPED else ""
        return Change(1, Product(str(n), image, group, values), [goods.vectors[n]])

    index = Index(IndexData.empty(goods.vectors.shape[1], 1), params)
    for rows in np.array_split(np.arange(size), 100):
        index.apply([change(n) for n in rows.tolist()], [], "")
    index.points.index_backlog()
    return Index(snapshots.save(index.data), params)


def send(target, bodies, is_http):
    """It runs in the calling process. Returns the seconds that the calls took."""
    waiting = iter(bodies)

    async def over_grpc(call):
        for body in waiting:
            await call(body)

    async def over_http():
        reader, writer = await asyncio.open_connection(*target.split(":"))
        head = f"POST {PATH} HTTP/1.1\r\nhost: {target}\r\ncontent-type: application/json\r\n"
        for body in waiting:
            writer.write(f"{head}content-length: {len(body)}\r\n\r\n{body}".encode())
            answer = await reader.readuntil(b"\r\n\r\n")
            assert answer.startswith(b"HTTP/1.1 200"), answer
            if length := re.search(rb"content-length: (\d+)", answer):
                await reader.readexactly(int(length[1]))
            else:
                await reader.readuntil(b"0\r\n\r\n")
        writer.close()

    async def run():
        async with grpc.aio.insecure_channel(target, [("grpc.enable_http_proxy", 0)]) as channel:
            call, started = channel.unary_unary(PATH), time.perf_counter()
            callers = (over_http() if is_http else over_grpc(call) for _ in range(IN_FLIGHT))
            await asyncio.gather(*callers)
            return time.perf_counter() - started

    return uvloop.run(run())


async def measure(settings, size, cases, given):
    """By case, each round's CPU microseconds of the server for a call, and calls a second."""
    loop, figures = asyncio.get_running_loop(), {name: [] for name in cases}
    orders = {name: np.random.default_rng(n).permutation(size) for n, name in enumerate(cases)}
    orders[GROUP] = np.arange(GROUPED // 3)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as caller:
        async with running(settings) as target:
            gc.freeze()
            for start in range(0, (given.rounds + 1) * given.calls, given.calls):
                for name in cases:
                    keys = orders[name][start : start + given.calls]
                    ids = (f"g{key}" if name == GROUP else str(key) for key in keys)
                    queries = [requests.recommend(key, **CASES[name]) for key in ids]
                    job = target, [query.SerializeToString() for query in queries], False
                    if name == HTTP:
                        bodies = [json.dumps(MessageToDict(query)) for query in queries]
                        job = f"127.0.0.1:{settings.http_port}", bodies, True
                    before = time.process_time()
                    seconds = await loop.run_in_executor(caller, send, *job)
                    spent = time.process_time() - before
                    figures[name].append((1e6 * spent / len(keys), len(keys) / seconds))
    return {name: np.array(rounds[1:]).T for name, rounds in figures.items()}  # The first warms.


def main():
    given = arguments(
        __doc__,
        count={"type": int, "default": 1_000_000},
        rounds={"type": int, "default": 5},
        calls={"type": int, "default": 400, "help": "of each case in a round"},
        only={"nargs": "+", "default": [""], "help": "parts of the names of the cases to run"},
    )
    cases = [name for name in CASES if name == PLAIN or any(part in name for part in given.only)]
    with tempfile.TemporaryDirectory() as home:
        model = given.work / "model"
        settings = load_settings(model=model, home=home, port=0, http_port=free_port())
        index = index_of(given.work, given.count, settings)
        prepare_process(settings)
        built = {"first": lambda _: index, "advance": lambda *_: False, "is_due": lambda *_: False}
        with mock.patch.multiple(IndexBuilder, **built):
            figures = uvloop.run(measure(settings, len(index), cases, given))
    rows = {
        name: {
            "CPU, µs": f"{statistics.median(cpu):.0f}",
            "Ratio": f"{statistics.median(cpu / figures[PLAIN][0]):.2f}",
            "Calls/s": statistics.median(rates),
        }
        for name, (cpu, rates) in figures.items()
    }
    print_table(f"{len(index):,} products", rows)


if __name__ == "__main__":
    main()
