"""`lookalike up`."""

import asyncio
import hashlib
import os
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import asdict
from typing import Annotated, Any

import typer

from lookalike.cli.catalog_options import CatalogFlags, with_catalog_flags
from lookalike.cli.junk_options import Keep, SetAside, rulings_from
from lookalike.cli.options import RECIPE_HELP, CatalogPath
from lookalike.cli.own_server import writer_credentials
from lookalike.cli.server_options import with_settings
from lookalike.client import Credentials
from lookalike.console.settings import ConsoleSettings, reachable
from lookalike.errors import CatalogError, InvalidInputError
from lookalike.model.manifest import MANIFEST
from lookalike.records.locations import FeedUrl
from lookalike.server.settings import ENV_PREFIX, Settings, load_settings


@with_catalog_flags
@with_settings
def up(
    catalog: CatalogPath,
    recipe: Annotated[str | None, typer.Option(help=RECIPE_HELP, show_default="standard")] = None,
    console: Annotated[bool, typer.Option(help="Serve the web console too.")] = True,
    console_port: Annotated[
        int | None,
        typer.Option(
            envvar="LOOKALIKE_CONSOLE_PORT",
            min=0,
            max=65535,
            help="The console's port; 8051 if free.",
        ),
    ] = None,
    keep: Keep = None,
    set_aside: SetAside = None,
    *,
    flags: CatalogFlags,
    **given: Any,
) -> None:
    """Train if --home has no model, ingest the catalog, and keep serving, with a console.

    Products that the same catalog listed on an earlier run, and no longer lists, are removed.
    """
    import uvloop

    from lookalike.server.process import prepare_process, stop_signal
    from lookalike.server.wiring import running

    settings = load_settings(**given)
    if not isinstance(catalog, FeedUrl) and not catalog.exists():
        raise CatalogError(f"{catalog} does not exist")
    if settings.read_keys and not settings.write_keys:
        raise InvalidInputError("with --read-keys alone nothing may ingest; give --write-keys too")
    if settings.processes > 1:
        raise InvalidInputError("`up` is one process; for --processes, use `lookalike serve`")
    place = catalog.address if isinstance(catalog, FeedUrl) else str(catalog.absolute())
    reading = [place, *flags.arguments()]
    rulings_from(keep, set_aside)  # A mistake is found now, and not after training.
    reading += [f"--keep={word}" for word in keep or ()]
    reading += [f"--set-aside={word}" for word in set_aside or ()]
    # Each catalog has a history of its own, so that serving another one removes nothing.
    history = f"{hashlib.sha256(os.fsencode(place)).hexdigest()}.json"
    ingesting = [f"--history={settings.home / 'imports' / history}"]
    vectors = settings.home / "trained-vectors.npz"  # It is kept until an import has used it.

    async def run() -> None:
        prepare_process(settings)
        stop = stop_signal(settings.drain_seconds)
        if not _has_model(settings):
            outputs = f"--out={settings.model_path}", f"--vectors={vectors}", "--strict"
            await _run(stop, "train", *reading, f"--recipe={recipe or 'standard'}", *outputs)
        elif recipe:
            typer.echo(
                "Note: there is a model already, so --recipe is not used. "
                "To change the model, use `lookalike train` and `lookalike models activate`",
                err=True,
            )
        if vectors.exists():
            ingesting.append(f"--vectors={vectors}")
        async with running(settings) as listening, AsyncExitStack() as stack:
            target = f"{reachable(settings.host)}:{listening.rpartition(':')[2]}"
            credentials = await asyncio.to_thread(writer_credentials, settings, target)
            advice = "Try"
            if console:
                serving = _console(settings, target, credentials, console_port)
                address = await stack.enter_async_context(serving)
                typer.echo(f"Console: {address}", err=True)  # It can be used during the ingest.
                advice = f"Open {address} or try"
            environment = _environment(credentials)
            await _run(stop, "ingest", *reading, *ingesting, f"--target={target}", env=environment)
            vectors.unlink(missing_ok=True)
            typer.echo(f"Ready. {advice}: lookalike recommend --id ID --target {target}", err=True)
            await stop.wait()

    uvloop.run(run())


def _has_model(settings: Settings) -> bool:
    from lookalike.model.registry import ModelRegistry
    from lookalike.storage.object_store import open_object_store

    if settings.model or (settings.model_path / MANIFEST).exists():
        return True
    published = open_object_store(settings.models or settings.home / "models")
    return bool(ModelRegistry(published, settings.scratch_path).active())


@asynccontextmanager
async def _console(
    settings: Settings, target: str, credentials: Credentials, port: int | None
) -> AsyncIterator[str]:
    """A console on the server's own host, which admits exactly whom the server admits."""
    from lookalike.console.server import running_console
    from lookalike.server.wiring import own_credentials

    shared = {"embedding_target", "clustering_target", "host", "behind_mesh"}
    shared |= {"tls_cert", "tls_key", "tls_client_ca", "read_keys", "write_keys"}
    console = ConsoleSettings(
        target,
        credentials=credentials,
        role_credentials=own_credentials(settings),
        port=port,
        **settings.model_dump(include=shared),
    )
    async with running_console(console, "--console-port") as address:
        yield address


def _environment(credentials: Credentials) -> dict[str, str]:
    """Unused variables are emptied: the shell's may be meant for some other server."""
    own = {ENV_PREFIX + name.upper(): str(v or "") for name, v in asdict(credentials).items()}
    return {**os.environ, **own}


async def _run(stop: asyncio.Event, *arguments: str, env: dict[str, str] | None = None) -> None:
    """Run a command in a process of its own, so that the server never holds its libraries.

    Exits if the command fails, which has then said why, or if `stop` is set first.
    """
    # uvloop's own subprocesses come from a plain fork, which is unsafe beside gRPC's threads.
    child = subprocess.Popen([sys.executable, "-m", "lookalike", *arguments], env=env)
    ended = asyncio.create_task(asyncio.to_thread(child.wait))
    stopped = asyncio.create_task(stop.wait())
    await asyncio.wait([ended, stopped], return_when=asyncio.FIRST_COMPLETED)
    child.terminate()  # It does nothing if the child has ended.
    status = await ended
    if stop.is_set():
        raise typer.Exit(130)
    if status < 0:
        typer.echo(f"error: `{arguments[0]}` was killed by signal {-status}", err=True)
    if status:
        raise typer.Exit(1)
