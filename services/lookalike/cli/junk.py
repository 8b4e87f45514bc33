"""`lookalike junk`."""

from typing import Annotated

import typer
from google.protobuf import json_format

from lookalike.cli.junk_options import SUBJECT_HELP, rulings_from
from lookalike.cli.options import AsJson, Target
from lookalike.client import DEFAULT_TARGET, Client
from lookalike.client.junk import describe_junk, file_name, junk_images, reason_name, send_rulings
from lookalike.client.retries import catalog_pages
from lookalike.records.junk import Rulings
from lookalike.terminal.escaping import printable
from lookalike.v1.catalog_pb2 import ListJunkResponse

junk = typer.Typer(
    no_args_is_help=True,
    help="List the size charts, swatches and placeholders that are set aside, or overrule that.",
)

Subjects = Annotated[list[str], typer.Argument(metavar="WHAT...", help=SUBJECT_HELP)]


@junk.command("list")
def list_(
    kept: Annotated[
        bool, typer.Option("--kept", help="List the images that you have kept one by one.")
    ] = False,
    as_json: AsJson = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """Print each image that is set aside: its hash, the reason, its name and its products."""
    with Client(target) as client:
        images = junk_images(client, kept)
        if as_json:
            typer.echo(json_format.MessageToJson(ListJunkResponse(images=images)))
            return
        for image in images:
            more = image.products - len(image.product_ids)
            products = ", ".join(image.product_ids) + (f" and {more:,} more" if more else "")
            name = file_name(image.source) or "-"
            typer.echo(
                printable(f"{image.hash}  {reason_name(image.reason):11}  {name}  {products}")
            )
        _show_summary(client)


@junk.command()
def products(target: Target = DEFAULT_TARGET) -> None:
    """Print the id of each product whose images are all set aside."""
    with Client(target) as client:
        for page in catalog_pages(client, client.info().limits.batch_size):
            for product in page:
                if all(image.junk for image in product.images):
                    typer.echo(printable(product.id))


@junk.command()
def keep(subjects: Subjects, target: Target = DEFAULT_TARGET) -> None:
    """Use these images as photos of their products."""
    _overrule(target, rulings_from(keep=subjects))


@junk.command()
def set_aside(subjects: Subjects, target: Target = DEFAULT_TARGET) -> None:
    """Use these images in no search."""
    _overrule(target, rulings_from(set_aside=subjects))


@junk.command()
def reset(subjects: Subjects, target: Target = DEFAULT_TARGET) -> None:
    """Withdraw an earlier `keep` or `set-aside`."""
    _overrule(target, dict.fromkeys(rulings_from(keep=subjects)))


def _overrule(target: str, rulings: Rulings) -> None:
    with Client(target) as client:
        send_rulings(client, rulings)
        _show_summary(client)


def _show_summary(client: Client) -> None:
    typer.echo(describe_junk(client) or "No image is set aside.", err=True)
