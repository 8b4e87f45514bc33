"""`lookalike recommend`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from google.protobuf import json_format

from lookalike.cli.options import AsJson, Target
from lookalike.cli.rule_options import Texts, parse_json, with_rules
from lookalike.client import DEFAULT_TARGET, Client
from lookalike.client.requests import Crop
from lookalike.errors import InvalidInputError
from lookalike.terminal.escaping import printable
from lookalike.v1.common_pb2 import Vector
from lookalike.v1.search_pb2 import RecommendResponse


@with_rules
def recommend(
    rules: dict[str, Any],
    ids: Annotated[
        Texts, typer.Option("--id", help="A product or group to look like; repeat for several.")
    ] = None,
    unlike: Annotated[Texts, typer.Option(help="A product to look unlike; repeatable.")] = None,
    image: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A photo to look like.")
    ] = None,
    crop: Annotated[
        str | None,
        typer.Option(
            metavar="LEFT,TOP,WIDTH,HEIGHT", help="Search with only this box of --image, in pixels."
        ),
    ] = None,
    vector: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="A JSON file with values and modelId."),
    ] = None,
    count: Annotated[int, typer.Option("-n", min=1, max=2**31, help="Results on the page.")] = 10,
    page_token: Annotated[str, typer.Option(help="The token that the previous page printed.")] = "",
    as_json: AsJson = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """List the products that look most like some products, a photo or a vector."""
    point = None
    if vector:
        example = '{"values": [0.1, 0.2], "modelId": "ID"}'
        point = parse_json(vector.read_bytes(), Vector(), str(vector), example)
    with Client(target) as client:
        response = client.recommend(
            like=ids or (),
            unlike=unlike or (),
            image=image.read_bytes() if image else None,
            crop=None if crop is None else _parse_crop(crop),
            vector=point.values if point else None,
            model_id=point.model_id if point else "",
            page_size=count,
            page_token=page_token,
            **rules,
        )
    if as_json:
        typer.echo(json_format.MessageToJson(response, always_print_fields_with_no_presence=True))
    else:
        _print_lines(response, bool(rules["return_attributes"] or rules["attributes"]))


def _parse_crop(text: str) -> Crop:
    parts = [part.strip() for part in text.split(",")]
    if len(parts) != 4 or not all(part.isdecimal() and len(part) < 10 for part in parts):
        raise InvalidInputError(f"--crop takes LEFT,TOP,WIDTH,HEIGHT in pixels, not {text!r}")
    left, top, width, height = map(int, parts)
    return left, top, width, height


def _print_lines(response: RecommendResponse, attributes: bool) -> None:
    for result in response.results:
        line = f"{result.distance:10.4f}  {result.product_id}  score {result.score:.3f}"
        line += "  pinned" * result.pinned + "  fallback" * result.fallback
        if result.image_url:
            line += f"  {result.image_url}"
        if attributes:
            values = json_format.MessageToDict(result.attributes)
            line += f"  {json.dumps(values, ensure_ascii=False, sort_keys=True)}"
        typer.echo(printable(line))
    if not response.results:
        typer.echo(printable(f"No results: {response.empty_reason}."), err=True)
    if response.next_page_token:
        typer.echo(f"For more, add: --page-token {response.next_page_token}", err=True)
