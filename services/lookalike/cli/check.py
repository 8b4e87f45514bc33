"""`lookalike check`."""

import dataclasses
import hashlib
import json
import tempfile
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lookalike.cli.catalog_options import CatalogFlags, with_catalog_flags
from lookalike.cli.offline_options import ModelPath, RuntimeDevice
from lookalike.cli.options import MISSED, AsJson
from lookalike.records.locations import locate_catalog

if TYPE_CHECKING:
    from lookalike.tools.offline import Catalog
    from lookalike.tools.offline.check import Finding


@with_catalog_flags
def check(
    model: ModelPath,
    catalog: Annotated[
        Any,  # Path | FeedUrl | None, but Typer takes no such union
        typer.Argument(
            metavar="CATALOG",
            parser=locate_catalog,
            help="The catalog to take photos from; synthetic ones are used if it is left out.",
        ),
    ] = None,
    device: RuntimeDevice = "cpu",
    photos: Annotated[int, typer.Option(min=12, max=2000, help="How many photos to use.")] = 96,
    model_batch: Annotated[
        int | None, typer.Option(min=1, help="The largest inference batch, as for `serve`.")
    ] = None,
    seconds: Annotated[float, typer.Option(min=0.01, help="Seconds to time each speed.")] = 2,
    min_images: Annotated[
        float | None, typer.Option(help="Images a second that decoding and the model must reach.")
    ] = None,
    min_vectors: Annotated[
        float | None, typer.Option(help="Vectors a second that clustering must reach.")
    ] = None,
    as_json: AsJson = False,
    *,
    flags: CatalogFlags,
) -> None:
    """Compare embedding and clustering on a device with float32 on the CPU, and time them.

    Exits with 3 if a limit is missed.
    """
    from lookalike.model.folder import open_model
    from lookalike.tools.offline.check import SpeedTargets, check_model
    from lookalike.tools.sample import draw_catalog

    opened = open_model(model)
    with tempfile.TemporaryDirectory() as scratch:
        path = catalog or draw_catalog(Path(scratch), photos)
        files = _different_files(flags.catalog(path), photos)
    demands = SpeedTargets(min_images, min_vectors, seconds)
    way, findings = check_model(opened, device, files, model_batch, demands)
    if as_json:
        rows = [dataclasses.asdict(each) | {"passed": each.passed} for each in findings]
        report = {"model": opened.id, "device": device, "runs_in": way, "findings": rows}
        typer.echo(json.dumps(report, indent=1, default=float))
    else:
        typer.echo(f"Model {opened.id} on {device}, in {way}, with {len(files)} photos")
        for finding in findings:
            typer.echo(_line(finding))
    if not all(finding.passed for finding in findings):
        raise typer.Exit(MISSED)


def _different_files(catalog: Catalog, count: int) -> list[bytes]:
    """Up to `count` distinct photos, since copies of one would tie as neighbours."""
    from lookalike.images import decode

    def identified(data: bytes) -> tuple[bytes, bytes]:
        return hashlib.sha256(decode(data, at_least=(1, 1)).tobytes()).digest(), data

    files: dict[bytes, bytes] = {}
    try:
        for batch in catalog.decoded(catalog.photos(), identified):
            files.update(pair for _, pair in batch)
            if len(files) >= count:
                break
    finally:
        catalog.skipped.show()
    return list(islice(files.values(), count))


def _line(finding: Finding) -> str:
    def shown(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    limit = ""
    if finding.least is not None:
        limit = f"at least {shown(finding.least)}"
    elif finding.most is not None:
        limit = f"at most {shown(finding.most)}"
    verdict = "MISSED" if not finding.passed else "ok" if limit else ""
    return f"{finding.name:42}{shown(finding.value):>11}  {limit:17}{verdict}".rstrip()
