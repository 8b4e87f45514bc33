"""`lookalike train`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from lookalike.cli.catalog_options import CatalogFlags, with_catalog_flags
from lookalike.cli.junk_options import Keep, SetAside, rulings_from
from lookalike.cli.offline_options import training_imports
from lookalike.cli.options import RECIPE_HELP, CatalogPath, Queries
from lookalike.errors import InvalidInputError


@with_catalog_flags
def train(
    catalog: CatalogPath,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model folder to make.")],
    recipe: Annotated[str, typer.Option(help=RECIPE_HELP)] = "standard",
    clusters: Annotated[str, typer.Option(metavar="K|auto", help="How many clusters.")] = "auto",
    seed: Annotated[int, typer.Option(help="The same seed gives the same model.")] = 0,
    extractor: Annotated[
        str | None,
        typer.Option(
            help="Replace the recipe's network with cnn-f, pixels, gradients, "
            "a timm or Hugging Face name, or a path."
        ),
    ] = None,
    teacher: Annotated[
        str | None, typer.Option(help="The network to distil from, named like --extractor.")
    ] = None,
    colour: Annotated[
        float | None,
        typer.Option(help="Colour's weight against shape: 0 ignores it, 1 is the default."),
    ] = None,
    queries: Queries = None,
    vectors: Annotated[
        Path | None,
        typer.Option(metavar="FILE.npz", help="Save the photos' vectors, for `ingest --vectors`."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="NAME=VALUE", help="Change a setting that docs/training.md lists."
        ),
    ] = None,
    device: Annotated[
        Literal["auto", "cpu", "cuda"], typer.Option(help="auto takes a GPU if there is one.")
    ] = "auto",
    cache: Annotated[
        Path,
        typer.Option(envvar="LOOKALIKE_TRAINING_CACHE", help="The folder for cached features."),
    ] = Path("~/.cache/lookalike"),
    keep: Keep = None,
    set_aside: SetAside = None,
    strict: Annotated[bool, typer.Option(hidden=True)] = False,  # for `up`, which then ingests
    *,
    flags: CatalogFlags,
) -> None:
    """Learn from a catalog's photos which products look alike, and write a model folder."""
    from lookalike_training.recipes import resolve

    named = {"extractor": extractor, "teacher": teacher, "colour": colour}
    changes = {"clusters": clusters, "seed": seed}
    changes |= {name: value for name, value in named.items() if value is not None}
    for setting in settings or []:
        name, equals, value = setting.partition("=")
        if not equals:
            raise InvalidInputError(f"--set takes NAME=VALUE, not {setting!r}")
        changes[name.strip()] = value.strip()
    resolved, rulings = resolve(recipe, changes), rulings_from(keep, set_aside)
    with training_imports():
        from lookalike_training.pipeline import train_model
    from lookalike.tools.offline import read_queries

    source = replace(flags.catalog(catalog), strict=strict, rulings=rulings)
    try:
        table = read_queries(source.beside(queries)) if queries else None
        model = train_model(source, out, resolved, cache.expanduser(), device, table, vectors)
    finally:
        source.skipped.show()
    typer.echo(f"Wrote model {model.id} with {model.manifest.clusters} clusters to {out}", err=True)
