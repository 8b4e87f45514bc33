"""The unary calls over HTTP, by the Connect protocol. Each goes through the guard, as gRPC's do."""

import socket
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from types import SimpleNamespace
from typing import Any, NoReturn

import grpc
from connectrpc.code import Code
from connectrpc.errors import ConnectError
from connectrpc.request import RequestContext
from connectrpc.server import ConnectASGIApplication
from pydantic.alias_generators import to_snake
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from lookalike.client.status import REASON_KEY, status_of
from lookalike.errors import InvalidInputError, LookalikeError, PermissionDeniedError
from lookalike.records.locations import host_in, is_loopback
from lookalike.telemetry import metrics
from lookalike.transport.connect_codecs import BinaryCodec, JsonCodec, Reply, unary_services
from lookalike.transport.guard import Guard, abort
from lookalike.transport.settings import TransportSettings
from lookalike.transport.tls import http_tls
from lookalike.transport.web_server import serving_web

_CONTENT_TYPES = ("application/json", "application/proto")
_COMPRESSED_BYTES = 16 * 1024  # A smaller response is quicker to send than to compress.
_IDLE_SECONDS = 75  # It outlasts a proxy's usual 60 s, so that the proxy is the one to close.
_CONNECTION_SECONDS = 300  # Reconnecting now and then lets callers find new replicas.


@asynccontextmanager
async def serving_http(
    listener: socket.socket,
    settings: TransportSettings,
    guard: Guard,
    max_message_bytes: int,
    is_ready: Callable[[], bool],
) -> AsyncIterator[None]:
    options: dict[str, Any] = {
        "timeout_keep_alive": _IDLE_SECONDS,
        "limit_connection_max_age": _CONNECTION_SECONDS,
        "timeout_graceful_shutdown": settings.drain_seconds,
    }
    if settings.tls_cert:
        options["ssl_context_factory"] = lambda *_: http_tls(settings)
    router = _Router(settings, guard, max_message_bytes, is_ready)
    async with serving_web("http", router, listener, **options):
        yield


class _Router:
    """It hands each call to its service's Connect application."""

    def __init__(
        self,
        settings: TransportSettings,
        guard: Guard,
        max_message_bytes: int,
        is_ready: Callable[[], bool],
    ) -> None:
        self._is_ready = is_ready
        self._applications: dict[str, Any] = {}
        for service in unary_services(guard.services):
            paths = {f"/{service.type_name}/{each.name}": each for each in service.methods}
            methods = {
                to_snake(method.name): _method(guard.methods[path][1], method.output.type)
                for path, method in paths.items()
            }
            application: Any = ConnectASGIApplication(
                service=SimpleNamespace(**methods),
                desc=service,
                interceptors=[_Admission(settings, guard)],
                read_max_bytes=max_message_bytes,
                compress_min_bytes=_COMPRESSED_BYTES,
                codecs=[JsonCodec(), BinaryCodec()],
                timeout=settings.call_seconds + 1,  # It bounds the upload; the guard's is first.
            )
            self._applications |= dict.fromkeys(paths, application)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        application = self._applications.get(scope["path"])
        if scope["path"] == "/healthz":
            application = Response(status_code=200 if self._is_ready() else 503)
        elif not application:
            example = "/lookalike.v1.SearchService/Recommend"
            application = _refusal(404, f"this server has no such call; one is {example}")
        elif scope["method"] != "POST":
            application = _refusal(405, "calls are made with POST", {"allow": "POST"})
        elif not Headers(scope=scope).get("content-type", "").lower().startswith(_CONTENT_TYPES):
            application = _refusal(415, "send the header `content-type: application/json`")
        await application(scope, receive, send)


def _refusal(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"code": Code.UNIMPLEMENTED.value, "message": message}, status, headers)


def _method(handler: Any, response_type: Any) -> Callable[[bytes, RequestContext], Any]:
    async def call(request: bytes, context: RequestContext) -> Reply:
        response = await handler.unary_unary(request, _CallContext(context))
        return Reply(response_type, handler.response_serializer(response))

    return call


class _CallContext:
    """The part of gRPC's context that the guard uses."""

    def __init__(self, context: RequestContext) -> None:
        self._context = context

    def time_remaining(self) -> float | None:
        milliseconds = self._context.timeout_ms
        return None if milliseconds is None else max(milliseconds, 0) / 1000

    def invocation_metadata(self) -> Iterable[tuple[str, str]]:
        return self._context.request_headers.allitems()

    async def abort(
        self, code: grpc.StatusCode, message: str, metadata: Iterable[tuple[str, str]]
    ) -> NoReturn:
        self._context.response_headers.update(metadata)
        raise ConnectError(Code[code.name], message)


class _Admission:
    """The library asks it before it reads a request, so a refused one takes no memory."""

    def __init__(self, settings: TransportSettings, guard: Guard) -> None:
        self._guard = guard
        self._has_keys = bool(settings.read_keys or settings.write_keys)
        self._is_local = is_loopback(settings.host) and not settings.tls_cert

    async def on_start(self, ctx: RequestContext) -> None:
        name, context = ctx.method.name, _CallContext(ctx)
        try:
            if not self._has_keys:
                self._require_no_web_page(ctx)
            self._guard.admit(name, context.invocation_metadata())
        except LookalikeError as error:
            metrics.calls.labels(name, status_of(error)[0].name).inc()
            await abort(context, error)

    async def on_end(self, token: None, ctx: RequestContext, error: Exception | None) -> None:
        """A request that the library cannot decode is answered and counted as gRPC's would be."""
        is_bad = isinstance(error, ConnectError) and error.code == Code.INVALID_ARGUMENT
        if is_bad and REASON_KEY not in ctx.response_headers:
            code, ctx.response_headers[REASON_KEY] = status_of(InvalidInputError())
            metrics.calls.labels(ctx.method.name, code.name).inc()

    def _require_no_web_page(self, ctx: RequestContext) -> None:
        """Without keys, any page in a browser that reaches this port could otherwise call it.

        Browsers name the page's origin in every POST. The check of the host is a second guard
        against DNS rebinding, in which a site points its own name at this address.
        """
        if "origin" in ctx.request_headers:
            raise PermissionDeniedError("a server without keys takes no calls from web pages")
        if self._is_local and not is_loopback(host_in(ctx.request_headers.get("host", ""))):
            raise PermissionDeniedError(
                "a server without keys answers only to the names localhost and 127.0.0.1"
            )
