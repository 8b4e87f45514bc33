"""What surrounds every call: admission, a deadline, a log line, and errors turned into statuses."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

import grpc
import structlog
from google.protobuf.message import DecodeError

from lookalike.errors import DeadlineError, InvalidInputError, LookalikeError, OverloadedError
from lookalike.rpc.status import REASON_KEY, status_of

log = structlog.get_logger()

# The message travels percent-encoded in a header, and clients drop headers over 8 KiB.
_LONGEST_MESSAGE = 500


class Guard(grpc.aio.ServerInterceptor):
    """Guards Lookalike's own methods; health checks are answered even under overload."""

    def __init__(self, max_calls: int, call_seconds: float) -> None:
        self._max_calls = max_calls
        self._call_seconds = call_seconds
        self._calls = 0
        self._handlers: dict[str, grpc.RpcMethodHandler] = {}

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        method = handler_call_details.method
        if method not in self._handlers:
            handler = await continuation(handler_call_details)
            if handler is None or not method.startswith("/lookalike."):
                return handler
            self._handlers[method] = self._guarded(method, handler)
        return self._handlers[method]

    def _guarded(self, method: str, handler: Any) -> grpc.RpcMethodHandler:
        async def call(data: bytes, context: grpc.aio.ServicerContext) -> Any:
            started, code = time.perf_counter(), grpc.StatusCode.CANCELLED
            try:
                response = await self._answer(method, handler, data, context)
                code = grpc.StatusCode.OK
                return response
            except LookalikeError as error:
                code, reason = status_of(error)
                await context.abort(code, str(error)[:_LONGEST_MESSAGE], ((REASON_KEY, reason),))
            finally:
                milliseconds = round(1000 * (time.perf_counter() - started), 2)
                log.debug("call", method=method, code=code.name, ms=milliseconds)

        # With no deserializer here, a request that cannot be parsed is ours to explain.
        return grpc.unary_unary_rpc_method_handler(call, None, handler.response_serializer)

    async def _answer(self, method: str, handler: Any, data: bytes, context: object) -> Any:
        if self._calls >= self._max_calls:
            raise OverloadedError("the server has too many calls in progress; try again shortly")
        self._calls += 1
        try:
            # gRPC itself cancels this task when the caller's own deadline passes.
            async with asyncio.timeout(self._call_seconds):
                return await handler.unary_unary(handler.request_deserializer(data), context)
        except LookalikeError:
            raise
        except DecodeError:
            raise InvalidInputError("the request is malformed or nested too deeply") from None
        except TimeoutError:
            raise DeadlineError(f"calls may take at most {self._call_seconds:g} s") from None
        except Exception:
            log.exception("call failed", method=method)
            raise LookalikeError("an internal error; the server's log has the cause") from None
        finally:
            self._calls -= 1
