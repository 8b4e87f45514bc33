"""The standard health service, answered from the state of the server's parts."""

import asyncio
from collections.abc import Callable
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from lookalike.concurrency.background import Supervisor

LIVENESS = "liveness"  # This health check fails only when a restart is the cure.
_PAUSE_SECONDS = 0.25  # It paces a client's streams while the status is NOT_SERVING.
_Response = health_pb2.HealthCheckResponse


class Health(health_pb2_grpc.HealthServicer):
    def __init__(self, supervisor: Supervisor) -> None:
        self.checks: dict[str, Callable[[], bool]] = {"": lambda: True, LIVENESS: lambda: True}
        self.takes_calls = False  # It is false before the start, and while draining.
        self._supervisor = supervisor
        self._statuses: dict[str, int] = {}
        self._changed = asyncio.Event()

    def is_serving(self) -> bool:
        return self._status("") == _Response.SERVING

    def refresh(self) -> None:
        """Tell the watchers of any change."""
        if self._statuses != (statuses := {name: self._status(name) for name in self.checks}):
            self._statuses = statuses
            self._changed.set()
            self._changed.clear()

    async def Check(self, request: health_pb2.HealthCheckRequest, context: Any) -> Any:
        if request.service not in self.checks:
            await context.abort(grpc.StatusCode.NOT_FOUND)
        return _Response(status=self._status(request.service))

    async def Watch(self, request: health_pb2.HealthCheckRequest, context: Any) -> None:
        """The stream ends soon after NOT_SERVING, and the client opens another.

        Behind a mesh one address stands for all replicas, and the next stream finds a healthy one.
        """
        self.refresh()
        status = self._statuses.get(name := request.service, _Response.SERVICE_UNKNOWN)
        await context.write(_Response(status=status))
        if status == _Response.SERVING:
            while self.takes_calls and self._statuses[name] == _Response.SERVING:
                await self._changed.wait()
            await context.write(_Response(status=_Response.NOT_SERVING))
        elif self.takes_calls:
            await asyncio.sleep(_PAUSE_SECONDS)

    def _status(self, name: str) -> int:
        is_up = not self._supervisor.has_failed and (self.takes_calls or name == LIVENESS)
        return _Response.SERVING if is_up and self.checks[name]() else _Response.NOT_SERVING
