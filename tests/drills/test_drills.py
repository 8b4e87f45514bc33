"""The short drills. `benchmarks/drills.py` runs them at full length."""

from contextlib import ExitStack

import pytest
from tests.drills import faults
from tests.drills.traffic import under_traffic


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """Starting takes longer than most drills, so a cluster is kept until one fails on it."""
    with ExitStack() as stack:
        yield stack, []


@pytest.fixture
def traffic(shared, request, tmp_path):
    stack, kept = shared
    if not kept:
        kept.append(stack.enter_context(under_traffic(tmp_path)))
    failures = request.session.testsfailed
    yield kept[0]
    if request.session.testsfailed > failures:
        for server in kept.pop().cluster.servers:
            print(server.name, *server.lines[-20:], sep="\n  ")
        stack.close()


@pytest.mark.parametrize("role", ["search", "embedding", "clustering"])
def test_kills(traffic, role):
    faults.kills(traffic, role, times=2)


@pytest.mark.parametrize(
    "drill",
    [
        faults.redis_lost,
        faults.postgresql_restarted,
        faults.disk_full,
        faults.rolling_restart,
    ],
)
def test_drill(traffic, drill):
    drill(traffic)


def test_one_server_on_sqlite(tmp_path):
    with under_traffic(tmp_path, alone=True, database=False) as traffic:
        faults.kills(traffic, "search", times=1)
        faults.disk_full(traffic)
        # The drills would notice a lost write.
        with pytest.raises(AssertionError, match="fixed-7"), faults.drill(traffic):
            traffic.search.delete(["fixed-7"])
