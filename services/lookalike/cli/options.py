"""Options that several commands take."""

from pathlib import Path
from typing import Annotated, Any

import typer

from lookalike.records.locations import locate_catalog

MISSED = 3  # A missed limit exits with this; 1 is a failure to run, and 2 a usage error.

Target = Annotated[
    str,
    typer.Option(metavar="HOST:PORT", envvar="LOOKALIKE_TARGET", help="The server to call."),
]
CatalogPath = Annotated[
    Any,  # Path | FeedUrl, but Typer takes no union
    typer.Argument(
        metavar="CATALOG",
        parser=locate_catalog,
        help="A folder of images, or the file or URL of a table or a shop feed.",
    ),
]
Encoding = Annotated[str, typer.Option(help="A text table's encoding, such as cp1252.")]
AllowPrivate = Annotated[
    bool,
    typer.Option(
        "--allow-private", help="Allow URLs on private networks, which are otherwise refused."
    ),
]
Queries = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Test photos: a table with the columns id, image and product (the id shown).",
    ),
]
RECIPE_HELP = (
    "standard (SigLIP), accurate (two SigLIPs), fast (MobileNet, weak on customers' photos), "
    "or one of the papers' methods, fidc and psvd."
)
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
