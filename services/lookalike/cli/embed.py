"""`lookalike embed`."""

from pathlib import Path
from typing import Annotated

import typer

from lookalike.cli.catalog_options import CatalogFlags, with_catalog_flags
from lookalike.cli.offline_options import ModelPath, RuntimeDevice
from lookalike.cli.options import CatalogPath
from lookalike.storage.outputs import require_output


@with_catalog_flags
def embed(
    catalog: CatalogPath,
    model: ModelPath,
    out: Annotated[Path, typer.Option(metavar="FILE.npz", help="The NumPy file to write.")],
    device: RuntimeDevice = "cpu",
    *,
    flags: CatalogFlags,
) -> None:
    """Write a vector and a cluster for each image of a catalog, in order."""
    from lookalike.model.folder import open_model
    from lookalike.tools.offline import OfflineModel
    from lookalike.tools.offline.archive import write_archive

    require_output(out, ".npz")
    loaded = OfflineModel(open_model(model), device)
    source = flags.catalog(catalog)
    try:
        # A pipe or a URL is read only once. Elsewhere a first reading counts, and finds faults.
        is_read_once = not isinstance(catalog, Path) or catalog.is_fifo()
        photos = list(source.photos()) if is_read_once else source.photos()
        counted = photos if is_read_once else flags.catalog(catalog).photos()
        count = write_archive(out, loaded.stream(source, photos, sum(1 for _ in counted)))
    finally:
        source.skipped.show()
    typer.echo(f"Wrote {count:,} vectors to {out}", err=True)
