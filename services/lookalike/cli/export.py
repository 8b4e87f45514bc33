"""`lookalike export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from lookalike.cli.options import Target
from lookalike.cli.rule_options import with_rules
from lookalike.client import DEFAULT_TARGET, Client, requests
from lookalike.terminal.escaping import printable


@with_rules
def export(
    rules: dict[str, Any],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .parquet or .csv file to write.")],
    count: Annotated[int, typer.Option("-n", min=1, max=2**31, help="Results per product.")] = 10,
    by_group: Annotated[
        bool, typer.Option("--by-group", help="Write one list for each group, under its id.")
    ] = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """Write every product's cluster and look-alikes, a row for each pair."""
    from lookalike.tools.export import export_recommendations

    request = requests.recommend("", page_size=count, **rules)
    with Client(target) as client:
        done = export_recommendations(client, request, out, by_group=by_group)
    typer.echo(f"Wrote the look-alikes of {done.lists:,} products to {out}", err=True)
    if done.empty:
        summary = f"{done.empty:,} of them have none; see empty_reason. The first is {done.example}"
        typer.echo(printable(summary), err=True)
