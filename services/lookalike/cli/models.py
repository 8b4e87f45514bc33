"""`lookalike models`."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from google.protobuf import json_format

from lookalike.cli.options import AllowPrivate, Encoding, Queries, Target
from lookalike.client import DEFAULT_TARGET, Client
from lookalike.errors import InvalidInputError, LookalikeError, ModelError
from lookalike.terminal.escaping import printable
from lookalike.v1 import model_pb2 as pb

models = typer.Typer(no_args_is_help=True, help="List, publish, activate and roll back models.")

NoWait = Annotated[bool, typer.Option("--no-wait", help="Return once the rollout has started.")]
_UPLOAD_SECONDS = 3600
_QUERY_SIDE = 448  # This is twice the pixels that the default model takes.
_POLL_SECONDS = 0.25
_REPORT_SECONDS = 5


@models.command("list")
def list_(
    as_json: Annotated[bool, typer.Option("--json", help="Print the response as JSON.")] = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """Show the published models, and how the latest rollout stands."""
    with Client(target) as client:
        listed = client.models()
    if as_json:
        typer.echo(json_format.MessageToJson(listed, always_print_fields_with_no_presence=True))
        return
    roles = {listed.previous_model_id: "previous", listed.active_model_id: "active"}
    for model in listed.models:
        shape = f"{model.dimensions} dimensions, {model.clusters} clusters"
        typer.echo(printable(f"{model.id}  {roles.get(model.id, ''):8}  {model.recipe:8}  {shape}"))
    if listed.HasField("rollout"):
        typer.echo(f"Rollout to {listed.rollout.model_id}: {_progress(listed.rollout)}")


@models.command()
def publish(
    folder: Annotated[Path, typer.Argument(help="A model folder.")],
    location: Annotated[
        str | None,
        typer.Option("--models", help="Write to this folder or s3:// URL, with no server."),
    ] = None,
    target: Target = DEFAULT_TARGET,
) -> None:
    """Put a model where every replica can load it, and print its id."""
    if not location:
        typer.echo(_upload(folder, target))
        return
    from lookalike.model.folder import open_model
    from lookalike.model.registry import ModelRegistry
    from lookalike.storage.object_store import open_object_store

    model, registry = open_model(folder), ModelRegistry(open_object_store(location), folder)
    registry.publish(model)
    if not registry.active():
        registry.announce(model.id)  # servers that are given no --model start with it
    typer.echo(model.id)


@models.command()
def activate(
    model: Annotated[str, typer.Argument(help="A model folder, or a published model's id.")],
    force: Annotated[
        bool, typer.Option("--force", help="Skip the check that refuses a worse model.")
    ] = False,
    queries: Queries = None,
    encoding: Encoding = "utf-8",
    allow_private: AllowPrivate = False,
    no_wait: NoWait = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """Embed the catalog with a model in the background, then switch to it."""
    is_id = model.isalnum() and not Path(model).is_dir()
    if force and queries:
        raise InvalidInputError("--force skips the comparison that --queries is for; give one")
    with Client(target) as client:
        photos = _query_photos(client, queries, encoding, allow_private) if queries else []
        model_id = model if is_id else _upload(Path(model), target)
        _roll_out(client, model_id, force, no_wait, photos)


@models.command()
def rollback(no_wait: NoWait = False, target: Target = DEFAULT_TARGET) -> None:
    """Cancel the rollout under way, or if there is none go back to the previous model."""
    with Client(target) as client:
        listed = client.models()
        if _is_open(listed.rollout):
            client.activate_model(listed.active_model_id)
            cancelled = f"Cancelled the rollout to {listed.rollout.model_id}"
            typer.echo(f"{cancelled}; {listed.active_model_id} stays active", err=True)
        elif listed.previous_model_id:
            _roll_out(client, listed.previous_model_id, True, no_wait)
        else:
            raise InvalidInputError(f"no model was active before {listed.active_model_id}")


def _upload(folder: Path, target: str) -> str:
    from lookalike.model.folder import open_model
    from lookalike.model.manifest import MANIFEST

    files = [folder / name for name in (MANIFEST, *open_model(folder).manifest.checksums)]
    with Client(target, timeout=_UPLOAD_SECONDS) as client:
        return client.publish_model(files).model.id


def _query_photos(
    client: Client, file: Path, encoding: str, allow_private: bool
) -> list[tuple[str, bytes]]:
    """The table's photos of live products, shrunk so that they fit one request."""
    from lookalike.feeds import FeedOptions
    from lookalike.images import thumbnail, to_jpeg
    from lookalike.model.scores import MOST_QUERIES
    from lookalike.tools.offline import Catalog, read_queries

    def shrunk(data: bytes) -> bytes:
        return to_jpeg(thumbnail(data, _QUERY_SIDE), 88)

    source = Catalog(file, FeedOptions(encoding), allow_private)
    try:
        table = read_queries(source)
        ids = list({photo.product_id for photo in table.photos})
        size = client.info().limits.batch_size
        batches = (
            client.batch_get(ids[start : start + size]) for start in range(0, len(ids), size)
        )
        live = {product.id for batch in batches for product in batch.products}
        table = table.of_products(live.__contains__).at_most(MOST_QUERIES)
        return [(photo.product_id, data) for photo, data in table.decoded(shrunk)]
    finally:
        source.skipped.show()


def _roll_out(
    client: Client,
    model_id: str,
    force: bool,
    no_wait: bool,
    queries: Sequence[tuple[str, bytes]] = (),
) -> None:
    from lookalike.client.retries import with_retries

    rollout = client.activate_model(model_id, force=force, queries=queries).rollout
    if not (number := rollout.number):
        typer.echo(f"Model {model_id} is active already", err=True)
        return
    started = f"Rolling out {model_id}; it goes on without this command"
    typer.echo(f"{started}, and `lookalike models rollback` cancels it", err=True)
    if no_wait:
        return
    shown_stage, shown_at = None, 0.0
    while rollout.number == number and _is_open(rollout):
        if rollout.stage != shown_stage or time.monotonic() > shown_at + _REPORT_SECONDS:
            shown_stage, shown_at = rollout.stage, time.monotonic()
            typer.echo(f"  {_progress(rollout)}", err=True)
        time.sleep(_POLL_SECONDS)
        rollout = with_retries(client.models).rollout
    if rollout.number != number:
        raise LookalikeError(f"a rollout to {rollout.model_id} has taken this one's place")
    if rollout.stage != pb.ROLLOUT_STAGE_FINISHED:
        raise ModelError(f"the rollout was {_progress(rollout)}")
    while with_retries(client.info).model_id != model_id:  # Replicas follow within a poll.
        if with_retries(client.models).active_model_id != model_id:
            break
        time.sleep(_POLL_SECONDS)
    typer.echo(f"Model {model_id} is active{rollout.detail and ': '}{rollout.detail}", err=True)


def _is_open(rollout: pb.Rollout) -> bool:
    return pb.ROLLOUT_STAGE_EMBEDDING <= rollout.stage <= pb.ROLLOUT_STAGE_SWITCHING


def _progress(rollout: pb.Rollout) -> str:
    text = pb.RolloutStage.Name(rollout.stage).removeprefix("ROLLOUT_STAGE_").lower()
    if rollout.products_left:
        text += f", {rollout.products_left:,} products to go"
    return printable(f"{text}: {rollout.detail}" if rollout.detail else text)
