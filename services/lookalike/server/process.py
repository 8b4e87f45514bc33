"""What only a server's own process should do: logs, signals, exporters and more processes."""

import asyncio
import gc
import math
import multiprocessing.connection
import os
import signal
import socket
import sys
import time
from collections.abc import Callable

import structlog
from prometheus_client import start_http_server

from lookalike.concurrency.background import start_thread
from lookalike.errors import LookalikeError
from lookalike.server.settings import Role, Settings
from lookalike.telemetry import traces
from lookalike.telemetry.logs import configure_logs, flush_logs
from lookalike.transport.server import port_taken

log = structlog.get_logger()

_CLOSING_SECONDS = 4  # after the drain


def prepare_process(settings: Settings, role: Role | None = None) -> None:
    configure_logs(settings.log_level)
    # During a rebuild a query waits this long for the GIL, several times over.
    sys.setswitchinterval(0.0005)
    gc.set_threshold(20_000)  # A call makes hundreds of objects, and frees them all itself.
    if settings.otlp_endpoint:
        traces.export_to(settings.otlp_endpoint, f"lookalike-{role}" if role else "lookalike")
    if settings.metrics_port:
        try:
            start_http_server(settings.metrics_port, settings.host)
        except OSError:
            address = f"{settings.address}:{settings.metrics_port}"
            raise port_taken(address, "--metrics-port") from None


def stop_signal(drain_seconds: float | None = None) -> asyncio.Event:
    """An event that SIGTERM and Ctrl-C set, in place of ending the process.

    Given the length of the drain, the process ends soon after it, whatever a thread waits for.
    """
    stop = asyncio.Event()

    def on_signal() -> None:
        if drain_seconds is not None and not stop.is_set():
            start_thread("exit", lambda: _exit_after(drain_seconds + _CLOSING_SECONDS))
        stop.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, on_signal)
    return stop


def _exit_after(seconds: float) -> None:
    """Exiting abruptly loses nothing, since what was acknowledged is durable."""
    time.sleep(seconds)
    log.warning("exiting without waiting for stalled work")
    flush_logs()
    os._exit(0)


def supervise(settings: Settings, serve: Callable[[Settings], None]) -> int:
    """Run `serve` in each of several processes on one port, until one ends or a signal comes.

    Returns the exit status. Nothing is restarted here; that is for whatever runs this process.
    """
    shared = {"port": _unused_port(settings, settings.port, "--port")}
    if settings.http_port:
        _unused_port(settings, settings.http_port, "--http-port")
    if "threads" not in settings.model_fields_set:
        shared["threads"] = math.ceil(settings.threads / settings.processes)
    children = []
    for number in range(settings.processes):
        own = {"metrics_port": settings.metrics_port and settings.metrics_port + number}
        arguments = serve, settings.model_copy(update=shared | own)
        children.append(multiprocessing.get_context("spawn").Process(None, _child, args=arguments))
        children[-1].start()

    untold = iter(children)  # A second SIGTERM would kill one that has drained and is exiting.

    def stop(*_: object) -> None:
        for child in untold:
            child.terminate()

    for name in (signal.SIGTERM, signal.SIGINT):
        signal.signal(name, stop)
    multiprocessing.connection.wait([child.sentinel for child in children])
    stop()
    for child in children:
        child.join()
        if child.exitcode and child.exitcode < 0:  # It had no chance to report this itself.
            cause = f"signal {-child.exitcode}"
            print(f"error: process {child.pid} was ended by {cause}", file=sys.stderr)
    return int(any(child.exitcode for child in children))


def _unused_port(settings: Settings, port: int, option: str) -> int:
    """The processes share a port among themselves, but must not with some other server."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        with socket.create_server((settings.host, port), family=family) as probe:
            return probe.getsockname()[1]
    except OSError:
        raise port_taken(f"{settings.address}:{port}", option) from None


def _child(serve: Callable[[Settings], None], settings: Settings) -> None:
    def outlive_no_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    start_thread("parent", outlive_no_parent)
    try:
        serve(settings)
    except LookalikeError as error:
        sys.exit(f"error: {error}")
