"""Real servers for tests, all on loopback."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path

import pytest
import structlog

from lookalike import Client
from lookalike.serving import running
from lookalike.settings import load_settings

# Servers in this process log where pytest collects it, not into the output that tests read.
structlog.configure(logger_factory=structlog.stdlib.LoggerFactory())


@contextmanager
def serving(role=None, **settings) -> Iterator[Client]:
    """A server on a thread of this process, and a client of it."""
    started, stop = Future(), Future()

    async def run():
        try:
            async with running(load_settings(**{"port": 0} | settings), role) as target:
                started.set_result(target)
                await asyncio.wrap_future(stop)
        except Exception as error:
            started.set_exception(error)

    thread = threading.Thread(target=asyncio.run, args=(run(),), daemon=True)
    thread.start()
    try:
        with Client(started.result()) as client:
            yield client
    finally:
        stop.set_result(None)
        thread.join()


class Command:
    """`lookalike serve` or `up` in a process of its own, on a free port unless one is given."""

    def __init__(self, *arguments, env=None):
        self._log = tempfile.NamedTemporaryFile("r")  # noqa: SIM115
        with Path(self._log.name).open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "lookalike", *map(str, arguments)],
                stderr=log,
                env=os.environ | {"LOOKALIKE_PORT": "0"} | (env or {}),
            )

    @property
    def log(self) -> str:
        return Path(self._log.name).read_text()

    def line_with(self, text: str) -> str:
        def written():
            assert self.process.poll() is None, self.log
            return text in self.log.rpartition("\n")[0]

        wait_until(written)
        return next(line for line in self.log.splitlines() if text in line)

    @property
    def target(self) -> str:
        return json.loads(self.line_with('"serving"'))["target"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self._log.close()


@contextmanager
def redis_server() -> Iterator[tuple[str, subprocess.Popen]]:
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("Ready to accept" in line for line in process.stdout)
            yield f"redis://127.0.0.1:{port}", process
        finally:
            process.kill()


@contextmanager
def postgresql_server() -> Iterator[str]:
    """Yields a URL that lacks only the database's name."""
    pytest.importorskip("psycopg")
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    if not found[0]:
        pytest.skip("PostgreSQL is not installed")
    programs, port = Path(found[0]).parent, free_port()
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, capture_output=True)

        run("initdb", "-U", "shop", "-A", "trust", "-E", "UTF8", "--no-sync", "--no-locale")
        options = f"-h 127.0.0.1 -p {port} -k {folder} -F"
        run("pg_ctl", "-o", options, "-l", f"{folder}/log", "start")
        try:
            yield f"postgresql://shop@127.0.0.1:{port}/"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition: Callable[[], object]) -> None:
    """The limit only ends a hung test; it measures nothing."""
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
