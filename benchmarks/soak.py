"""Memory under steady, checked reads and writes: `python -m benchmarks.soak`."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from tests.drills.cluster import status
from tests.drills.faults import drill
from tests.drills.traffic import under_traffic

SETTINGS = {"keep_unused_seconds": 60}  # so that the sweep of unused images has work
FLAT_MIB, FLAT_HANDLES = 4, 8  # of growth, from the second quarter of the run to the last


def usage(pids):
    """MiB of memory that no file backs, and threads plus open files."""
    memory = handles = 0
    for pid in pids:
        try:
            memory += status(pid, "RssAnon") / 1024
            handles += status(pid, "Threads") + len([*Path(f"/proc/{pid}/fd").iterdir()])
        except (OSError, StopIteration):  # PostgreSQL's processes come and go
            pass
    return memory, handles


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    seconds = 60 * parser.parse_args().minutes
    with tempfile.TemporaryDirectory() as folder, under_traffic(folder, **SETTINGS) as traffic:
        cluster, samples = traffic.cluster, []
        services = [*cluster.servers, cluster.redis]
        with drill(traffic, read_pause=0.04, write_pause=0.15) as outcome:
            for _ in range(200):
                time.sleep(seconds / 200)
                groups = [*([s.process.pid] for s in services), cluster.database.pids()]
                samples.append([usage(pids) for pids in groups])
    print(f"{outcome.answered.total():,} calls checked, {outcome.answered['write']:,} writes")
    print(f"Slowest write to reach every replica: {1000 * max(outcome.visible_after):.0f} ms")
    quarters = np.median(np.reshape(samples, (4, 50, -1, 2)), axis=1).transpose(1, 2, 0)
    print("| Process | MiB, median of each quarter | Threads and open files |\n|---|---|---|")
    growing = []
    names = [*(service.name for service in services), "postgresql"]
    for name, (memory, handles) in zip(names, quarters, strict=True):
        cells = ", ".join(f"{m:.1f}" for m in memory), ", ".join(f"{h:.0f}" for h in handles)
        print(f"| {name} | {' | '.join(cells)} |")
        if memory[3] - memory[1] > FLAT_MIB or handles[3] - handles[1] > FLAT_HANDLES:
            growing.append(name)
    if growing:
        raise SystemExit(f"not flat: {', '.join(growing)}")


if __name__ == "__main__":
    main()
