"""The options that say which products are results, and in what order. Two commands share them."""

import functools
import inspect
import json
import re
from collections.abc import Callable
from typing import Annotated, Any

import typer
from google.protobuf import json_format

from lookalike.client import filters
from lookalike.errors import InvalidInputError
from lookalike.v1.common_pb2 import Vector
from lookalike.v1.search_pb2 import Filter

Texts = list[str] | None
_NUMBER = r"[-+]?(?:\d{1,9}\.?\d*|\.\d+)"


def _option(help_text: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help_text, metavar=metavar, rich_help_panel="Rules")


def _flag(name: str, help_text: str) -> Any:
    return _option(help_text, None, name)


def _rules(
    where: Annotated[
        Texts, _option("A filter such as 'colour=Red' or 'price<=20 OR sale=true'; repeatable.")
    ] = None,
    filter_json: Annotated[
        str | None,
        _option("A Filter message that must hold, like each --where.", "JSON", "--filter"),
    ] = None,
    same: Annotated[
        Texts, _option("Only products with the viewed one's value; repeatable.", "ATTRIBUTE")
    ] = None,
    within: Annotated[
        Texts,
        _option("Only numbers this near the viewed product's, as in price=20%.", "ATTRIBUTE=N%"),
    ] = None,
    cheaper: Annotated[
        Texts, _option("Only numbers below the viewed product's.", "ATTRIBUTE")
    ] = None,
    fallback: Annotated[
        Texts,
        _option("A filter that replaces those above once they run out; '*' is any product."),
    ] = None,
    same_cluster: Annotated[
        bool, _flag("--same-cluster", "Search only the query's cluster.")
    ] = False,
    exclude: Annotated[Texts, _option("A product or group to leave out; repeatable.", "ID")] = None,
    exclude_variants: Annotated[
        bool, _flag("--exclude-variants", "Leave out the variants of each --exclude too.")
    ] = False,
    all_variants: Annotated[
        bool, _flag("--all-variants", "Allow several variants of a product, not only one.")
    ] = False,
    include_own_group: Annotated[
        bool, _flag("--include-own-group", "Allow the query's own variants.")
    ] = False,
    boost: Annotated[
        Texts,
        _option(
            "Raise the matches of a filter (sale=true:0.5) or high numbers (margin:0.3); "
            "a negative weight, down to -1, lowers them. Repeatable.",
            "TEST:WEIGHT",
        ),
    ] = None,
    pin: Annotated[
        Texts, _option("A product or group to put at the top; repeatable.", "ID")
    ] = None,
    pin_at: Annotated[
        Texts, _option("A product or group to put at a position, from 1.", "POSITION=ID")
    ] = None,
    cap: Annotated[
        Texts, _option("The most results for each value, as in brand=2.", "ATTRIBUTE=N")
    ] = None,
    hide_duplicates: Annotated[
        bool, _flag("--hide-duplicates", "Leave out nearly identical photos.")
    ] = False,
    duplicate_distance: Annotated[
        float | None, _option("The L1 distance for --hide-duplicates; the model's if unset.")
    ] = None,
    diversity: Annotated[float, _option("From 0 (nearest first) to 1 (most varied).")] = 0.0,
    min_score: Annotated[float, _option("The lowest score, from 0 to 1.")] = 0.0,
    max_distance: Annotated[float | None, _option("The largest L1 distance.")] = None,
    exact: Annotated[bool, _flag("--exact", "Search by brute force, which is slower.")] = False,
    attributes: Annotated[bool, _flag("--attributes", "Give each result's attributes.")] = False,
    attribute: Annotated[
        Texts, _option("Give only this attribute of each result; repeatable.", "NAME")
    ] = None,
    image_urls: Annotated[
        bool, _flag("--image-urls", "Give the URL of each result's image.")
    ] = False,
) -> dict[str, Any]:
    """The arguments for `requests.recommend`."""
    tests: list[Filter | str] = [*(where or ()), *map(filters.same, same or ())]
    tests += map(filters.cheaper, cheaper or ())
    bands = _parts(within, r"(.+)=(\d{1,9}\.?\d*)%?", "--within price=20%")
    tests += [filters.within(name, float(percent)) for name, percent in bands]
    if filter_json is not None:
        tests.append(parse_json(filter_json, Filter(), "--filter", '{"where": "price<=20"}'))
    boosts = _parts(boost, f"(.+):({_NUMBER})", "--boost sale=true:0.5 or --boost margin:0.3")
    placed = _parts(pin_at, r"([1-9]\d{0,8})=(.+)", "--pin-at 3=dress-1")
    caps = _parts(cap, r"(.+)=(\d{1,9})", "--cap brand=2")
    return {
        "where": tests,
        "fallback": fallback or (),
        "same_cluster": same_cluster,
        "exclude": exclude or (),
        "exclude_variants": exclude_variants,
        "all_variants": all_variants,
        "include_own_group": include_own_group,
        "boost": [(test, float(weight)) for test, weight in boosts],
        "pins": [*(pin or ()), *((key, int(position)) for position, key in placed)],
        "caps": {name: int(limit) for name, limit in caps},
        "hide_duplicates": hide_duplicates,
        "duplicate_distance": duplicate_distance,
        "diversity": diversity,
        "min_score": min_score,
        "max_distance": max_distance,
        "exact": exact,
        "return_attributes": attributes,
        "attributes": attribute or (),
        "image_urls": image_urls,
    }


def with_rules(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command these options in place of its parameter `rules`, which gets their values."""
    options = inspect.signature(_rules).parameters

    @functools.wraps(command)
    def run(**given: Any) -> None:
        rules = _rules(**{name: given.pop(name) for name in options})
        command(rules, **given)

    _, *own = inspect.signature(command).parameters.values()
    run.__signature__ = inspect.Signature([*own, *options.values()])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in (*own, *options.values())}
    return run


def parse_json[M: (Filter, Vector)](data: str | bytes, message: M, origin: str, example: str) -> M:
    advice = f"write an object such as {example}"
    try:
        if not isinstance(fields := json.loads(data), dict):
            raise InvalidInputError(f"{origin}: {advice}")
        return json_format.ParseDict(fields, message)
    except (json_format.ParseError, ValueError, TypeError, RecursionError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise InvalidInputError(f"{origin}: the JSON is not valid ({cause}); {advice}") from error


def _parts(texts: Texts, pattern: str, example: str) -> list[tuple[str, ...]]:
    found = []
    for text in texts or ():
        if not (match := re.fullmatch(pattern, text.strip(), re.DOTALL)):
            raise InvalidInputError(f"{text!r} is not written like {example}")
        found.append(tuple(part.strip() for part in match.groups()))
    return found
