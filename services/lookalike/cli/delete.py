"""`lookalike delete`."""

from typing import Annotated

import typer

from lookalike.cli.options import Target
from lookalike.client import DEFAULT_TARGET, Client


def delete(
    ids: Annotated[list[str], typer.Argument(metavar="ID", help="The products to remove.")],
    target: Target = DEFAULT_TARGET,
) -> None:
    """Remove products, and return once searches no longer find them."""
    deleted: set[str] = set()
    with Client(target) as client:
        size = client.info().limits.batch_size
        for start in range(0, len(ids), size):
            deleted.update(client.delete(ids[start : start + size]).deleted_ids)
    for absent in sorted(set(ids) - deleted):
        typer.echo(f"{absent!r} was not in the catalog", err=True)
    typer.echo(f"Deleted {len(deleted)} of {len(set(ids))} products", err=True)
