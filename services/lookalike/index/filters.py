"""The syntax tree of a filter."""

from dataclasses import dataclass
from typing import Literal

from lookalike.records.products import AttributeKind, Scalar

# A text is also held as a date if it is one, and as its ancestors if it is a path.
ColumnKind = AttributeKind | Literal["date", "ancestor", "id"]


@dataclass(frozen=True)
class OneOf:
    attribute: str
    values: tuple[Scalar, ...]


@dataclass(frozen=True)
class Compare:
    """A number within all of some bounds, such as (">=", 10.0)."""

    attribute: str
    bounds: tuple[tuple[str, float], ...]


@dataclass(frozen=True)
class During:
    """A date within all of some bounds, in seconds since 1970."""

    attribute: str
    bounds: tuple[tuple[str, float], ...]


@dataclass(frozen=True)
class Where:
    """A comparison whose value is still text, to be read as the attribute's own type."""

    attribute: str
    operator: str
    value: str


@dataclass(frozen=True)
class InClusters:
    numbers: tuple[int, ...]


@dataclass(frozen=True)
class AllOf:
    filters: tuple[Filter, ...]


@dataclass(frozen=True)
class AnyOf:
    filters: tuple[Filter, ...]


@dataclass(frozen=True)
class Not:
    filter: Filter


@dataclass(frozen=True)
class Same:
    """Shares a value with the viewed product; with a `depth`, only so many parts of a path."""

    attribute: str
    depth: int = 0


@dataclass(frozen=True)
class Band:
    """A number within bounds that are percentages above the viewed product's, such as ("<", 0)."""

    attribute: str
    bounds: tuple[tuple[str, float], ...]


@dataclass(frozen=True)
class Among:
    """Has one of these values, which are given as the index holds them."""

    attribute: str
    values: tuple[tuple[ColumnKind, float], ...]
    with_descendants: bool = True  # whether a path matches the longer ones that begin with it


@dataclass(frozen=True)
class Lacks:
    attribute: str


# `Same` and `Band` are relative tests, which `search/relative.py` turns into the others.
Filter = (
    OneOf
    | Compare
    | During
    | Where
    | InClusters
    | AllOf
    | AnyOf
    | Not
    | Same
    | Band
    | Among
    | Lacks
)


def conjuncts(test: Filter | None) -> list[Filter]:
    """The tests that must all hold."""
    if isinstance(test, AllOf):
        return [each for part in test.filters for each in conjuncts(part)]
    return [test] if test else []


def conjunction(*tests: Filter | None) -> Filter | None:
    given = tuple(filter(None, tests))
    return AllOf(given) if len(given) > 1 else next(iter(given), None)
