"""A query and its answer, as plain values."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from lookalike.peers import Photo
from lookalike.search.filters import Filter
from lookalike.vectors import Floats


@dataclass(frozen=True)
class Examples:
    """Products of the catalog to look like, and unlike."""

    positive: tuple[str, ...]
    negative: tuple[str, ...] = ()


Subject = Examples | Photo | Floats


@dataclass(frozen=True)
class Rules:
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


@dataclass(frozen=True)
class Query:
    subject: Subject
    rules: Rules
    page_size: int = 10
    page_token: str = ""
    return_attributes: bool = False


class Hit(NamedTuple):
    product_id: str
    distance: float
    image_index: int
    image_hash: str
    group_id: str
    cluster: int
