"""The `lookalike` command. Each subcommand is the function of its name in the file of its name."""

import importlib
import sys
from collections.abc import Sequence

import typer

from lookalike import __version__
from lookalike.errors import LookalikeError

COMMANDS = (
    *("up", "train", "serve", "ingest", "delete", "recommend", "console"),
    *("junk", "models", "embed", "evaluate", "export", "load", "check"),
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"lookalike {__version__}")
        raise typer.Exit


def _root(
    _: bool = typer.Option(False, "--version", callback=_print_version, help="Print the version."),
) -> None:
    """Recommend products that look alike, from a shop's photos."""


def build_app(commands: Sequence[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_root)  # It also keeps a subcommand's name required when only one is loaded.
    for name in commands:
        command = getattr(importlib.import_module(f"{__name__}.{name}"), name)
        if isinstance(command, typer.Typer):  # It has subcommands of its own.
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit; a named error becomes one line on standard error."""
    arguments = sys.argv[1:] if arguments is None else arguments
    # Loading only the command that was named keeps the quick ones quick.
    named = [name for name in arguments[:1] if name in COMMANDS]
    try:
        build_app(named or COMMANDS)(args=list(arguments), prog_name="lookalike")
    except LookalikeError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
