"""`lookalike evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from lookalike.cli.offline_options import ModelPath, RuntimeDevice, training_imports
from lookalike.cli.options import AllowPrivate, AsJson, CatalogPath, Encoding
from lookalike.outputs import replacing, require_output

_COLUMN = "COLUMN"


def evaluate(
    catalog: CatalogPath,
    model: ModelPath,
    label: Annotated[
        str | None, typer.Option(metavar=_COLUMN, help="Holds each product's true kind.")
    ] = None,
    colour_label: Annotated[
        str | None, typer.Option(metavar=_COLUMN, help="Holds its true colour, for look P@5.")
    ] = None,
    item_label: Annotated[
        str | None, typer.Option(metavar=_COLUMN, help="Joins views of one item; by default, id.")
    ] = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Cluster the vectors with six algorithms too.")
    ] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a page with pictures.")
    ] = None,
    as_json: AsJson = False,
    sample: Annotated[int, typer.Option(min=2, help="Photos to embed, at most.")] = 100_000,
    device: RuntimeDevice = "cpu",
    encoding: Encoding = "utf-8",
    allow_private: AllowPrivate = False,
) -> None:
    """Score a model's neighbours and clusters on a catalog."""
    with training_imports():
        from lookalike_training.evaluation.report import render_report
        from lookalike_training.evaluation.scoring import Columns, score
        from lookalike_training.evaluation.table import print_scores
        from lookalike_training.sampling import choose
    from lookalike.model.folder import open_model
    from lookalike.offline import Catalog, OfflineModel

    if report:
        require_output(report, ".html")
    loaded = OfflineModel(open_model(model), device)
    source = Catalog(catalog, encoding, allow_private)
    columns = Columns(label, colour_label, item_label)
    try:
        photos = choose(source.photos(), sample)
        columns.require_in(photos)
        done = loaded.embed(source, photos)
        scores = score(loaded, source, done, columns, compare)
        if as_json:
            typer.echo(json.dumps(scores, indent=1))
        else:
            print_scores(scores)
        if report:
            page = render_report(loaded, source, done, columns, scores)
            with replacing(report) as draft:
                draft.write_text(page, encoding="utf-8")
            typer.echo(f"Wrote {report}", err=True)
    finally:
        source.skipped.show()
