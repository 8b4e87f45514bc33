"""The interceptor around every call: authentication, admission, deadline, metrics and errors."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import grpc
import structlog
from google.protobuf.message import DecodeError

from lookalike.catalog.write_call import ArrivalClock
from lookalike.client.status import REASON_KEY, TIME_KEY, status_of
from lookalike.concurrency import deadline
from lookalike.errors import (
    DeadlineError,
    InvalidInputError,
    LookalikeError,
    OverloadedError,
    OvertakenError,
)
from lookalike.telemetry import metrics, traces
from lookalike.transport.access import READS, Access
from lookalike.transport.settings import TransportSettings

log = structlog.get_logger()

# The message travels percent-encoded in a header, and clients drop headers over 8 KiB.
_LONGEST_MESSAGE = 500
_LATE_CALLS = 20  # So many within a second mean that the queue is longer than the deadlines.
_SHORTEST_SECONDS = 0.01
_Context = grpc.aio.ServicerContext


class Guard(grpc.GenericRpcHandler):
    """Guards Lookalike's own methods; health checks need no key, and are answered under overload.

    The generated `add_*_to_server` functions take it in place of the server.
    """

    def __init__(self, settings: TransportSettings) -> None:
        self._settings = settings
        self._access = Access(settings.read_keys, settings.write_keys)
        self._is_logging = settings.log_level == "debug"
        self.arrivals = ArrivalClock()
        self.services: list[str] = []  # full names, as the protos give them
        self._calls = 0
        self._bytes = 0
        self._late_at = deque([-math.inf], _LATE_CALLS)
        self.methods: dict[str, tuple[str, grpc.RpcMethodHandler]] = {}  # by path
        metrics.calls_in_progress.set_function(lambda: self._calls)

    def add_generic_rpc_handlers(self, handlers: object) -> None:
        """The same handlers arrive again below, by name."""

    def add_registered_method_handlers(self, service: str, handlers: Mapping[str, Any]) -> None:
        self.services.append(service)
        for name, handler in handlers.items():
            self.methods[f"/{service}/{name}"] = name, self._guarded(name, handler)

    def service(self, handler_call_details: Any) -> grpc.RpcMethodHandler | None:
        """gRPC asks before it reads the request, so a refused one takes no memory."""
        if not (method := self.methods.get(handler_call_details.method)):
            return None
        name, handler = method
        try:
            self.admit(name, handler_call_details.invocation_metadata)
        except LookalikeError as error:
            return _refusal(name, error)
        return handler

    def admit(self, name: str, metadata: Iterable[tuple[str, str | bytes]]) -> None:
        """Raises unless the call has a key that allows it, and the server has room for it."""
        self._access.require(name, metadata)
        self._require_capacity(0)

    def _require_capacity(self, size: int) -> None:
        limits = self._settings
        if self._calls >= limits.max_calls or self._bytes + size > limits.max_calls_bytes:
            raise OverloadedError("the server has too many calls in progress; try again shortly")

    def _require_time(self, left: float, now: float) -> None:
        """gRPC hands over its oldest call first, so in a long queue all would be a little late."""
        if left < _SHORTEST_SECONDS and now - self._late_at[0] < 1:
            raise OverloadedError("the call waited until its deadline was near; try again shortly")

    def _guarded(self, name: str, handler: Any) -> grpc.RpcMethodHandler:
        # With no deserializer given to gRPC, a request that cannot be parsed is ours to explain.
        parse, serialize = handler.request_deserializer, handler.response_serializer
        seconds = self._settings.call_seconds
        if not handler.request_streaming:
            call = self._intercept(
                name, lambda data, c: handler.unary_unary(parse(data), c), seconds
            )
            return grpc.unary_unary_rpc_method_handler(call, None, serialize)

        async def requests(stream: AsyncIterator[bytes], context: Any) -> AsyncIterator[Any]:
            stream = aiter(stream)
            while True:
                async with asyncio.timeout(seconds):  # A stream may be long, but not silent.
                    data = await anext(stream, None)
                if data is None:
                    return
                self._access.require(name, context.invocation_metadata())  # It may be revoked.
                yield parse(data)

        work = handler.stream_stream or handler.stream_unary
        call = self._intercept(name, lambda stream, c: work(requests(stream, c), c), None)
        if handler.response_streaming:
            return grpc.stream_stream_rpc_method_handler(call, None, serialize)
        return grpc.stream_unary_rpc_method_handler(call, None, serialize)

    def _intercept(
        self, name: str, work: Callable[[Any, _Context], Awaitable[Any]], seconds: float | None
    ) -> Callable[[Any, _Context], Awaitable[Any]]:
        answered, spent = metrics.calls.labels(name, "OK"), metrics.call_seconds.labels(name)
        is_write = name not in READS

        async def call(request: Any, context: _Context) -> Any:
            started, code = time.perf_counter(), "CANCELLED"
            size = len(request) if isinstance(request, bytes) else 0
            deadline.follow(context.time_remaining)
            left = deadline.seconds_left()
            with traces.call_span(name, context) as span:
                try:
                    self._require_capacity(size if self._calls else 0)
                    self._require_time(left, started)
                    if is_write:
                        self.arrivals.begin_write(_stated_time(context))
                    self._calls += 1
                    self._bytes += size
                    try:
                        # gRPC itself cancels this task when the caller's own deadline passes.
                        if seconds is None or left <= seconds:
                            response = await work(request, context)
                        else:
                            async with asyncio.timeout(seconds):
                                response = await work(request, context)
                    finally:
                        self._calls -= 1
                        self._bytes -= size
                    code = "OK"
                    return response
                except Exception as error:
                    public = self._public_error(error, name)
                    code = status_of(public)[0].name
                    traces.mark_failed(span, code)
                finally:
                    elapsed = time.perf_counter() - started
                    if elapsed > left:
                        self._late_at.append(started + elapsed)
                    spent.observe(elapsed)
                    (answered if code == "OK" else metrics.calls.labels(name, code)).inc()
                    if self._is_logging:
                        log.debug("call", method=name, code=code, ms=round(1000 * elapsed, 2))
            return await abort(context, public)

        return call

    def _public_error(self, error: Exception, method: str) -> LookalikeError:
        """The error to send. It is new, since the original's traceback keeps the request alive."""
        if isinstance(error, LookalikeError):
            return type(error)(str(error))
        if isinstance(error, DecodeError):
            return InvalidInputError("the request is malformed or nested too deeply")
        if isinstance(error, TimeoutError):
            return DeadlineError(f"calls may take at most {self._settings.call_seconds:g} s")
        log.exception("call failed", method=method)
        return LookalikeError("an internal error; the server's log has the cause")


def _stated_time(context: Any) -> float | None:
    if (text := dict(context.invocation_metadata()).get(TIME_KEY)) is None:
        return None
    with suppress(ValueError):
        if math.isfinite(seconds := float(text)):
            return seconds
    raise InvalidInputError(f"the metadata {TIME_KEY} must be a number of seconds since 1970")


def _refusal(name: str, error: LookalikeError) -> grpc.RpcMethodHandler:
    metrics.calls.labels(name, status_of(error)[0].name).inc()

    async def refuse(_: object, context: _Context) -> None:
        await abort(context, error)

    return grpc.stream_unary_rpc_method_handler(refuse)  # It never reads the request.


async def abort(context: Any, error: LookalikeError) -> Any:
    code, reason = status_of(error)
    clock = [(TIME_KEY, repr(time.time()))] if isinstance(error, OvertakenError) else []
    await context.abort(code, str(error)[:_LONGEST_MESSAGE], ((REASON_KEY, reason), *clock))
