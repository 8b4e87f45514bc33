"""The gRPC server: its port, health, reflection and draining."""

import asyncio
from collections.abc import Callable

import grpc
import structlog
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from lookalike.errors import UnavailableError
from lookalike.rpc.guard import Guard
from lookalike.settings import Settings

log = structlog.get_logger()

_HEALTH_SECONDS = 0.5
_Status = health_pb2.HealthCheckResponse


class Server:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.grpc = grpc.aio.server(
            interceptors=[Guard(settings.max_calls, settings.call_seconds)],
            options=[
                ("grpc.max_receive_message_length", settings.max_message_bytes),
                # Or a second server on the port would silently take half of the calls.
                ("grpc.so_reuseport", 0),
                # Reconnecting now and then lets clients discover new replicas.
                ("grpc.max_connection_age_ms", 300_000),
            ],
        )
        self._health = health.aio.HealthServicer()
        self._checks: dict[str, Callable[[], bool]] = {"": lambda: True}

    def report(self, service: str, is_ready: Callable[[], bool] = lambda: True) -> None:
        """List a service in reflection and health. The empty name is the server as a whole."""
        self._checks[service] = is_ready

    async def start(self) -> str:
        """Listen, and return the HOST:PORT that callers can use."""
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self.grpc)
        services = [*filter(None, self._checks), health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(services, self.grpc)
        address = f"{self._settings.address}:{self._settings.port}"
        try:
            port = self.grpc.add_insecure_port(address)
        except RuntimeError:
            raise UnavailableError(
                f"cannot listen on {address}; if another server has the port, choose another --port"
            ) from None
        await self._check_health()
        await self.grpc.start()
        self._watching = asyncio.create_task(self._watch_health())
        return f"{self._settings.address}:{port}"

    async def drain(self) -> None:
        """Refuse new calls, and give those in progress time to finish."""
        log.info("draining", seconds=self._settings.drain_seconds)
        self._watching.cancel()
        await self._health.enter_graceful_shutdown()
        await self.grpc.stop(self._settings.drain_seconds)

    async def _watch_health(self) -> None:
        while True:
            await asyncio.sleep(_HEALTH_SECONDS)
            await self._check_health()

    async def _check_health(self) -> None:
        for name, is_ready in self._checks.items():
            await self._health.set(name, _Status.SERVING if is_ready() else _Status.NOT_SERVING)
