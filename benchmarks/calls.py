"""`Recommend` by id over gRPC on `medium`: beside an empty handler, with keys, and overloaded.

python -m benchmarks.calls WORK

The load is `lookalike load`'s, from one process on the same machine, with 32 calls in flight. The
sides take turns, and each figure is the median of the rounds. Only one of them remembers answers.
"""

import os
import secrets
import statistics
import subprocess
import sys
import threading
import urllib.request
from contextlib import ExitStack, contextmanager

from benchmarks.harness import arguments, data, memory, on_core, print_table, served
from testbed.servers import free_port

from lookalike.tools.load.plan import Pace, Plan, Scenario, Thresholds
from lookalike.tools.load.run import measure

IN_FLIGHT = Pace(concurrency=32)
# Metrics have no switch, so their cost is found with a server whose metrics do nothing.
WITHOUT_METRICS = """
import prometheus_client as p
from contextlib import nullcontext
from lookalike.telemetry import metrics
p.Counter.inc = p.Histogram.observe = lambda *_: None
metrics.StageTimer.__call__ = lambda stage: nullcontext()
"""


def step(target, pace, **plan):
    return measure(
        Plan(Scenario.ID, target, **{"warm_up": 0.3} | plan), [pace], Thresholds()
    ).steps[0]


@contextmanager
def empty_server():
    command = [sys.executable, "-m", "benchmarks.empty_server"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


@contextmanager
def scraped(port):
    """Read the metrics every second: fifteen times as often as is usual."""
    done = threading.Event()

    def scrape():
        while not done.wait(1):
            urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read()

    threading.Thread(target=scrape, daemon=True).start()
    yield
    done.set()


def offered(server, rate, page_size=10, deadline=1):
    done = step(
        server.target, Pace(rate=rate), seconds=6, warm_up=2, deadline=deadline, page_size=page_size
    )
    return {
        "Offered/s": rate,
        "Answered/s": done.throughput,
        "p50, ms": f"{done.latency_ms['p50']:.1f}",
        "p99, ms": f"{done.latency_ms['p99']:.1f}",
        "Errors": dict(done.errors) or "none",
        "Peak MiB": memory(server)[2],
        "Client": "; ".join(done.warnings),
    }


def overloaded(work):
    """The tester cannot send three times as many plain queries, so these are costlier."""
    rows = {}
    for most, deadlines in ((512, (1, 0.1)), (128, (0.1,))):
        with ExitStack() as stack:
            with on_core(0):
                server = stack.enter_context(served(work, "home-medium", "--max-calls", most))[0]
            stack.enter_context(on_core(1))
            for size in (300, 1000):  # the first runs on the event loop, and the second on a thread
                case = f"--max-calls {most}, {size} results"
                capacity = step(server.target, IN_FLIGHT, seconds=6, page_size=size).throughput
                rows[f"{case}, at capacity"] = {"Answered/s": capacity}
                for deadline in deadlines:
                    name = f"{case}, 3x, deadline {deadline} s"
                    rows[name] = offered(server, 3 * capacity, size, deadline)
    return rows


def main():
    given = arguments(__doc__, rounds={"type": int, "default": 5})
    work, port = given.work, free_port()
    os.environ["LOOKALIKE_KEY"] = secrets.token_hex(32)  # which servers without keys ignore
    (keys := work / "keys").write_text(f"{secrets.token_hex(32)}\n{os.environ['LOOKALIKE_KEY']}")
    (bare := work / "without-metrics").mkdir(exist_ok=True)
    (bare / "sitecustomize.py").write_text(WITHOUT_METRICS)
    path = {"PYTHONPATH": os.pathsep.join([str(bare), *filter(None, sys.path)])}
    with ExitStack() as stack:
        server, client, _ = stack.enter_context(served(work, "home-medium"))
        ingest = ["ingest", data("medium", "catalog.csv"), "--target", client.target]
        subprocess.run([sys.executable, "-m", "lookalike", *ingest], check=True)
        guarded = "--write-keys", keys, "--metrics-port", port
        targets = {
            "An empty handler": stack.enter_context(empty_server()),
            "Lookalike": client.target,
            "For ids asked before": stack.enter_context(
                served(work, "home-medium", remembers=True)
            )[1].target,
            "With no metrics": stack.enter_context(served(work, "home-medium", env=path))[1].target,
            "With keys, and metrics read": stack.enter_context(
                served(work, "home-medium", *guarded)
            )[1].target,
        }
        stack.enter_context(scraped(port))
        step(targets["For ids asked before"], IN_FLIGHT, seconds=10, once=True)
        rates = {name: [] for name in targets}
        for _ in range(given.rounds):
            for name, target in targets.items():
                done = step(target, IN_FLIGHT, seconds=1.5, once=name == "Lookalike")
                assert not done.errors, done.errors
                rates[name].append(done.throughput)
        rate = {name: statistics.median(values) for name, values in rates.items()}
        print_table(
            "Recommend by id",
            {
                name: {
                    "Calls/s": value,
                    "Range": f"{min(rates[name]):.0f} to {max(rates[name]):.0f}",
                    "Of an empty handler": f"{value / rate['An empty handler']:.0%}",
                    "Of no metrics": f"{value / rate['With no metrics']:.0%}",
                }
                for name, value in rate.items()
            },
        )
        rows = {"By id, 0.5x": offered(server, 0.5 * rate["Lookalike"])}
    print_table("At a fixed rate", rows | overloaded(work))


if __name__ == "__main__":
    main()
