"""The console's web server: its port, its routes and its files."""

import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.responses import HTMLResponse, PlainTextResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from lookalike.client.credentials import read_authorities, read_identity
from lookalike.console.api import Api
from lookalike.console.middleware import SecurityMiddleware, error_response
from lookalike.console.services import connected
from lookalike.console.settings import USUAL_PORT, ConsoleSettings, reachable
from lookalike.errors import LookalikeError
from lookalike.transport.server import port_taken
from lookalike.transport.web_server import listen, serving_web

_STATIC = Path(__file__).with_name("static")
_PAGES = ("", "similar", "photo", "clusters", "cluster", "map", "duplicates", "status")


@asynccontextmanager
async def running_console(settings: ConsoleSettings, port_option: str) -> AsyncIterator[str]:
    """Serve while the block runs. Yields the address to open."""
    async with connected(settings) as services:
        app = SecurityMiddleware(_application(Api(services, settings.credentials)), settings)
        options, listener = _tls(settings), _listen(settings, port_option)
        async with serving_web("console", app, listener, timeout_graceful_shutdown=2, **options):
            scheme = "https" if settings.tls_cert else "http"
            yield f"{scheme}://{reachable(settings.host)}:{listener.getsockname()[1]}/"


def _application(api: Api) -> Starlette:
    # Named in advance, the modules load together and not one level of imports after another.
    modules = sorted(file.relative_to(_STATIC).as_posix() for file in _STATIC.rglob("*.js"))
    links = "".join(f'<link rel="modulepreload" href="static/{name}">' for name in modules)
    page = (_STATIC / "index.html").read_text("utf-8").replace("<!-- modules -->", links)

    async def on_error(_: object, error: Any) -> Any:
        return error_response(error)

    async def show_page(_: object) -> HTMLResponse:
        return HTMLResponse(page)

    return Starlette(
        routes=[
            Mount("/api", routes=api.routes()),
            Mount("/static", StaticFiles(directory=_STATIC)),
            Route("/healthz", lambda _: PlainTextResponse("ok")),
            *(Route(f"/{name}", show_page) for name in _PAGES),
        ],
        exception_handlers={LookalikeError: on_error},
    )


def _tls(settings: ConsoleSettings) -> dict[str, Any]:
    """The files are read first for the sake of clear errors."""
    options: dict[str, Any] = {}
    if settings.tls_cert or settings.tls_key:
        read_identity(settings.tls_cert, settings.tls_key)
        options |= {"ssl_certfile": settings.tls_cert, "ssl_keyfile": settings.tls_key}
    if settings.tls_client_ca:
        read_authorities(settings.tls_client_ca)
        options |= {"ssl_ca_certs": settings.tls_client_ca, "ssl_cert_reqs": ssl.CERT_REQUIRED}
    return options


def _listen(settings: ConsoleSettings, option: str) -> socket.socket:
    for port in (USUAL_PORT, 0) if settings.port is None else (settings.port,):
        with suppress(OSError):
            return listen(settings.host, port)
    raise port_taken(f"{settings.host}:{port}", option)
