"""What only a server's own process should do: its logs, signals, metrics port and traces."""

import asyncio
import signal
import sys

from prometheus_client import start_http_server

from lookalike import traces
from lookalike.logs import configure_logs
from lookalike.rpc.server import port_taken
from lookalike.settings import Role, Settings


def prepare_process(settings: Settings, role: Role | None = None) -> None:
    configure_logs(settings.log_level)
    # A query regains the interpreter lock several times, each after this long if a rebuild is on.
    sys.setswitchinterval(0.0005)
    if settings.otlp_endpoint:
        traces.export_to(settings.otlp_endpoint, f"lookalike-{role}" if role else "lookalike")
    if settings.metrics_port:
        try:
            start_http_server(settings.metrics_port, settings.host)
        except OSError:
            address = f"{settings.address}:{settings.metrics_port}"
            raise port_taken(address, "--metrics-port") from None


def stop_signal() -> asyncio.Event:
    """An event that SIGTERM and Ctrl-C set, in place of ending the process."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop
