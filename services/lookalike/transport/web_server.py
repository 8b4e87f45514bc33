"""Serving an ASGI application with uvicorn on this event loop: the HTTP port, or the console."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from lookalike.concurrency.background import start_task

_HEAD_BYTES = 64 * 1024
_HEAD_SECONDS = 10.0


def listen(host: str, port: int, *, is_shared: bool = False) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, reuse_port=is_shared)
    # Connections inherit this. Without it, a body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@asynccontextmanager
async def serving_web(
    name: str, app: Any, listener: socket.socket, **options: Any
) -> AsyncIterator[None]:
    """Serve while the block runs, and then drain. `options` are uvicorn's."""
    config = uvicorn.Config(
        app,
        http=_Connection,
        interface="asgi3",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        log_config=None,
        access_log=False,
        **options,
    )
    with listener:
        config.load()
        server = _Uvicorn(config)
        serving = start_task(name, server.serve([listener]))
        try:
            yield
        finally:
            server.should_exit = True
            await serving


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the command, which may have a gRPC server to drain too."""
        yield


class _Connection(HttpToolsProtocol):
    """uvicorn's fast parser limits neither the size of the headers nor the wait for them."""

    _unparsed = 0  # bytes since the parser last gave the application anything
    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._await_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > _HEAD_BYTES:
            self.transport.close()
        elif not self._timer and (not self.cycle or self.cycle.response_complete):
            self._await_head()

    def on_headers_complete(self) -> None:
        self._unparsed = 0
        self._stop_timer()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def _await_head(self) -> None:
        self._timer = self.loop.call_later(_HEAD_SECONDS, self.transport.close)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
