"""A query and its answer, as plain values."""

import math
from typing import NamedTuple

from lookalike.images import EncodedImage
from lookalike.index.filters import Filter
from lookalike.records.vectors import Floats


class Examples(NamedTuple):
    """Catalog products that results should look like, and others that they should not."""

    positive: tuple[str, ...]
    negative: tuple[str, ...] = ()


Subject = Examples | EncodedImage | Floats


class Boost(NamedTuple):
    by: Filter | str  # a filter to pass, or the name of a number or date to be high in
    weight: float


class Pin(NamedTuple):
    product_id: str
    position: int = 0  # from 1; 0 takes the first that is free


class Cap(NamedTuple):
    attribute: str
    limit: int


class Rules(NamedTuple):
    """Which products may be results, and in what order. `RecommendRequest` describes each."""

    filter: Filter | None = None
    same_cluster: bool = False
    exclude_ids: tuple[str, ...] = ()
    all_variants: bool = False
    include_own_group: bool = False
    duplicate_distance: float | None = None  # None keeps duplicates
    diversity: float = 0.0
    max_distance: float = math.inf
    exact: bool = False
    fallback: Filter | None = None
    exclude_variants: bool = False
    min_score: float = 0.0
    boosts: tuple[Boost, ...] = ()
    pins: tuple[Pin, ...] = ()
    caps: tuple[Cap, ...] = ()


class Details(NamedTuple):
    """What each result carries from the store."""

    all_attributes: bool = False
    attribute_names: frozenset[str] = frozenset()
    image_urls: bool = False


class Query(NamedTuple):
    subject: Subject
    rules: Rules
    page_size: int = 10
    page_token: str = ""
    details: Details | None = None
