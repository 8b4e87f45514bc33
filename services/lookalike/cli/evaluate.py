"""`lookalike evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from lookalike.cli.catalog_options import CatalogFlags, with_catalog_flags
from lookalike.cli.offline_options import ModelPath, RuntimeDevice, training_imports
from lookalike.cli.options import AsJson, CatalogPath, Queries
from lookalike.storage.outputs import replacing, require_output

_COLUMN = "COLUMN"


@with_catalog_flags
def evaluate(
    catalog: CatalogPath,
    model: ModelPath,
    label: Annotated[
        str | None, typer.Option(metavar=_COLUMN, help="The column with each product's true type.")
    ] = None,
    colour_label: Annotated[
        str | None,
        typer.Option(metavar=_COLUMN, help="The colour column, to score type and colour together."),
    ] = None,
    item_label: Annotated[
        str | None,
        typer.Option(
            metavar=_COLUMN, help="The column that one item's photos share; the id if unset."
        ),
    ] = None,
    queries: Queries = None,
    compare: Annotated[
        bool,
        typer.Option("--compare", help="Also score six clustering algorithms, such as k-means."),
    ] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a page with pictures.")
    ] = None,
    as_json: AsJson = False,
    sample: Annotated[int, typer.Option(min=2, help="The most photos to embed.")] = 100_000,
    device: RuntimeDevice = "cpu",
    *,
    flags: CatalogFlags,
) -> None:
    """Score a model's neighbours and clusters on a catalog."""
    with training_imports():
        from lookalike_training.evaluation.report import render_report
        from lookalike_training.evaluation.scoring import Columns, score
        from lookalike_training.evaluation.table import print_scores
        from lookalike_training.sampling import choose_with_queries
    from lookalike.model.folder import open_model
    from lookalike.tools.offline import OfflineModel, read_queries

    if report:
        require_output(report, ".html")
    loaded = OfflineModel(open_model(model), device)
    source = flags.catalog(catalog)
    columns = Columns(label, colour_label, item_label)
    try:
        table = read_queries(source.beside(queries)) if queries else None
        photos, table = choose_with_queries(source, sample, table)
        columns.require_in(photos)
        done = loaded.embed(source, photos)
        asked = None
        if table:
            readable = {photo.product_id for photo in done.photos}
            asked = loaded.embed(table.source, table.of_products(readable.__contains__).photos)
        scores = score(loaded, source, done, columns, compare, asked)
        if as_json:
            typer.echo(json.dumps(scores, indent=1))
        else:
            print_scores(scores)
        if report:
            page = render_report(loaded, source, done, columns, scores, asked)
            with replacing(report) as partial:
                partial.write_text(page, encoding="utf-8")
            typer.echo(f"Wrote {report}", err=True)
    finally:
        source.skipped.show()
