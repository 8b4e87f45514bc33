"""`lookalike serve`."""

import asyncio
import gc
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Annotated, Any

import typer

from lookalike.cli.server_options import with_settings
from lookalike.server.settings import Role, Settings, load_settings


@with_settings
def serve(
    role: Annotated[
        Role | None, typer.Argument(help="The one service to run; all if unset.")
    ] = None,
    **given: Any,
) -> None:
    """Serve the API until SIGTERM or Ctrl-C."""
    from lookalike.server.process import supervise

    settings = load_settings(**given)
    if settings.processes > 1:
        raise typer.Exit(supervise(settings, partial(_serve, role)))
    _serve(role, settings)


def _serve(role: Role | None, settings: Settings) -> None:
    import uvloop

    from lookalike.server.process import prepare_process, stop_signal
    from lookalike.server.wiring import running

    async def run() -> None:
        stop = stop_signal(settings.drain_seconds)
        async with AsyncExitStack() as stack:
            starting = asyncio.create_task(stack.enter_async_context(running(settings, role)))
            stopping = asyncio.create_task(stop.wait())
            await asyncio.wait([starting, stopping], return_when=asyncio.FIRST_COMPLETED)
            starting.cancel()  # It may still be loading, or waiting for a model.
            with suppress(asyncio.CancelledError):
                await starting
                gc.freeze()  # Otherwise each full garbage collection would stall calls.
                await stopping

    prepare_process(settings, role)
    uvloop.run(run())
