"""`lookalike serve`."""

import asyncio
from typing import Annotated, Any

import typer

from lookalike.cli.server_options import with_settings
from lookalike.settings import Role, load_settings


@with_settings
def serve(
    role: Annotated[Role | None, typer.Argument(help="One service; all three if omitted.")] = None,
    **given: Any,
) -> None:
    """Serve the gRPC API until SIGTERM or Ctrl-C."""
    from lookalike.process import prepare_process, stop_signal
    from lookalike.serving import running

    settings = load_settings(**given)
    prepare_process(settings, role)

    async def run() -> None:
        async with running(settings, role):
            await stop_signal().wait()

    asyncio.run(run())
