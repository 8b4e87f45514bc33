"""Options that several commands take."""

from typing import Annotated

import typer

Target = Annotated[
    str,
    typer.Option(metavar="HOST:PORT", envvar="LOOKALIKE_TARGET", help="The search server."),
]
