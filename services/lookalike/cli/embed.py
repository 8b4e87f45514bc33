"""`lookalike embed`."""

from pathlib import Path
from typing import Annotated

import typer

from lookalike.cli.offline_options import ModelPath, RuntimeDevice, require_output
from lookalike.cli.options import AllowPrivate, CatalogPath, Encoding


def embed(
    catalog: CatalogPath,
    model: ModelPath,
    out: Annotated[Path, typer.Option(metavar="FILE.npz", help="Gets ids, vectors and clusters.")],
    device: RuntimeDevice = "cpu",
    encoding: Encoding = "utf-8",
    allow_private: AllowPrivate = False,
) -> None:
    """Write a vector and a cluster for each image of a catalog, in order."""
    import numpy as np

    from lookalike.model.folder import open_model
    from lookalike.offline import Catalog, OfflineModel

    require_output(out, ".npz")
    source = Catalog(catalog, encoding, allow_private)
    try:
        done = OfflineModel(open_model(model), device).embed(source, list(source.photos()))
    finally:
        source.skipped.show()
    ids = np.array([photo.product_id for photo in done.photos])
    np.savez(out, ids=ids, vectors=done.vectors, clusters=done.clusters)
    typer.echo(f"Wrote {len(ids):,} vectors to {out}", err=True)
