"""`lookalike up`."""

import asyncio
import sys
from typing import Any

import typer

from lookalike.cli.options import AllowPrivate, CatalogPath, Decimal, Encoding
from lookalike.cli.server_options import with_settings
from lookalike.errors import CatalogError
from lookalike.model.manifest import MANIFEST
from lookalike.settings import Settings, load_settings


@with_settings
def up(
    catalog: CatalogPath,
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
    allow_private: AllowPrivate = False,
    **given: Any,
) -> None:
    """Train if HOME has no model, serve, ingest the catalog, and keep serving."""
    settings = load_settings(**given)
    if not catalog.exists():
        raise CatalogError(f"{catalog} does not exist")
    reading = [str(catalog.absolute()), f"--encoding={encoding}"]
    reading += ["--allow-private"] if allow_private else []
    asyncio.run(_up(reading, [f"--decimal={decimal}"] if decimal else [], settings))


async def _up(reading: list[str], ingesting: list[str], settings: Settings) -> None:
    from lookalike.process import prepare_process, stop_signal
    from lookalike.serving import running

    prepare_process(settings)
    stop = stop_signal()
    if settings.model is None and not (settings.model_path / MANIFEST).exists():
        await _run(stop, "train", *reading, f"--out={settings.model_path}")
    async with running(settings) as target:
        await _run(stop, "ingest", *reading, *ingesting, f"--target={target}")
        typer.echo(f"Ready. Try: lookalike recommend --id ID --target {target}", err=True)
        await stop.wait()


async def _run(stop: asyncio.Event, *arguments: str) -> None:
    """Run a command in a process of its own, so that the server never holds its libraries.

    Exits if the command fails, which has then said why, or if `stop` is set first.
    """
    child = await asyncio.create_subprocess_exec(sys.executable, "-m", "lookalike", *arguments)
    waits = [asyncio.create_task(child.wait()), asyncio.create_task(stop.wait())]
    await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    if child.returncode is None:
        child.terminate()
    status = await child.wait()
    if stop.is_set():
        raise typer.Exit(130)
    if status < 0:
        typer.echo(f"error: `{arguments[0]}` was killed by signal {-status}", err=True)
    if status:
        raise typer.Exit(1)
