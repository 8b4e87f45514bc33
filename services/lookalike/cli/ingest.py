"""`lookalike ingest`."""

from pathlib import Path
from typing import Annotated

import typer

from lookalike.cli.catalog_options import CatalogFlags, with_catalog_flags
from lookalike.cli.junk_options import Keep, SetAside, rulings_from
from lookalike.cli.options import CatalogPath, Target
from lookalike.client import DEFAULT_TARGET, Client
from lookalike.errors import CatalogError, InvalidInputError
from lookalike.terminal.escaping import printable

_BATCH_DEADLINE = 300  # In seconds, since a large model on few cores is slow.


@with_catalog_flags
def ingest(
    catalog: CatalogPath,
    target: Target = DEFAULT_TARGET,
    sync: Annotated[
        bool,
        typer.Option("--sync", help="Remove the products that CATALOG no longer lists."),
    ] = False,
    force: Annotated[
        bool,
        typer.Option("--force", help="Let --sync delete over a fifth, or despite unread rows."),
    ] = False,
    merge: Annotated[
        bool,
        typer.Option(
            "--merge", help="Only set attributes of existing products, as of a stock file."
        ),
    ] = False,
    prefix: Annotated[
        str,
        typer.Option(metavar="TEXT", help="Put this before each attribute's name, such as uk_."),
    ] = "",
    drop: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Remove this attribute from the listed products."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print what would change, and change nothing.")
    ] = False,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write skipped rows and junk to this .csv or .parquet."),
    ] = None,
    refetch: Annotated[
        bool, typer.Option("--refetch", help="Read every image again, even at an unchanged URL.")
    ] = False,
    downloads: Annotated[
        int,
        typer.Option(min=1, max=128, help="Images to download at once, from all hosts together."),
    ] = 16,
    parallel: Annotated[
        int,
        typer.Option(
            min=1, max=64, help="Batches to send at once; raise it for a GPU or replicas."
        ),
    ] = 3,
    shard: Annotated[
        str, typer.Option(metavar="I/N", help="Import only shard I of N, counted from 0.")
    ] = "0/1",
    wait: Annotated[
        int, typer.Option(metavar="SECONDS", min=0, help="Wait for a server that has yet to start.")
    ] = 0,
    vectors: Annotated[
        Path | None,
        typer.Option(metavar="FILE.npz", help="Reuse the vectors that `train --vectors` saved."),
    ] = None,
    keep: Keep = None,
    set_aside: SetAside = None,
    history: Annotated[Path | None, typer.Option(hidden=True)] = None,  # for `up`
    *,
    flags: CatalogFlags,
) -> None:
    """Import a catalog's new and changed products, and return once they are searchable."""
    from lookalike.client.junk import describe_junk, junk_rows, send_rulings
    from lookalike.feeds import DownloadPolicy, Skipped
    from lookalike.ingest import IngestOptions, Shard, ingest_catalog
    from lookalike.model.known_vectors import KnownVectors
    from lookalike.storage.outputs import require_output
    from lookalike.storage.tables import TABLE_SUFFIXES, write_table

    if force and not (sync or history):
        raise InvalidInputError("--force has a meaning only with --sync")
    if report:
        require_output(report, *TABLE_SUFFIXES)
        is_file = isinstance(catalog, Path) and catalog.exists()
        if is_file and report.exists() and report.samefile(catalog):
            raise InvalidInputError("--report would overwrite the catalog; name another file")
    options = IngestOptions(
        flags.parse(),
        DownloadPolicy(allow_private=flags.allow_private, concurrency=downloads),
        parallel=parallel,
        refetch=refetch,
        sync=sync,
        force=force,
        shard=Shard.parse(shard),
        wait=wait,
        vectors=KnownVectors.load(vectors) if vectors else KnownVectors(),
        history=history,
        merge=merge,
        prefix=prefix,
        drop=tuple(drop or ()),
        dry_run=dry_run,
    )
    skipped, rulings = Skipped(), rulings_from(keep, set_aside)
    junk_report: list[tuple[str, str, str]] = []
    try:
        with Client(target, timeout=_BATCH_DEADLINE) as client:
            done = ingest_catalog(client, catalog, skipped, options)
            if not dry_run:
                send_rulings(client, rulings)
            junk = describe_junk(client)
            junk_report += junk_rows(client) if junk and report else []
    finally:
        skipped.show()
        if report:
            write_table(
                report,
                dict.fromkeys(("place", "product_id", "cause"), "string"),
                [*skipped, *junk_report],
            )
    for line in done.plan:
        typer.echo(printable(line))
    if junk:
        typer.echo(f"{junk}\nTo see or overrule this, run `lookalike junk`.", err=True)
    typer.echo(
        ("Dry run, nothing was changed. " if dry_run else "")
        + f"{done.listed:,} products: {done.created:,} new, {done.updated:,} updated, "
        f"{done.unchanged:,} unchanged, {done.failed:,} failed"
        + (f"; {done.removed:,} removed" if sync or done.removed else "")
        + (f", {done.withdrawn:,} lost only this feed's columns" if done.withdrawn else ""),
        err=True,
    )
    if done.sync_refusal:
        raise CatalogError(f"{done.sync_refusal}; none was removed. If that is meant, add --force")
    if done.failed and done.failed == done.listed:
        raise CatalogError("no product could be imported; the causes are listed above")
