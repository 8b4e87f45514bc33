"""Short ways to write a `Filter`. Wherever one is expected, text such as "price<20" will do."""

from collections.abc import Iterable

from google.protobuf.struct_pb2 import Value

from lookalike.v1.search_pb2 import ClusterList, Equals, Filter, FilterList, OneOf, Range, Same


def equals(attribute: str, value: str | float | bool) -> Filter:
    return Filter(equals=Equals(attribute=attribute, value=_value(value)))


def one_of(attribute: str, values: Iterable[str | float | bool]) -> Filter:
    return Filter(one_of=OneOf(attribute=attribute, values=map(_value, values)))


def between(attribute: str, low: float | None = None, high: float | None = None) -> Filter:
    """Both bounds are included."""
    return Filter(range=Range(attribute=attribute, gte=low, lte=high))


def same(attribute: str, depth: int = 0) -> Filter:
    """The viewed product's value; with a `depth`, only so many leading parts of its path."""
    return Filter(same=Same(attribute=attribute, depth=depth))


def within(attribute: str, percent: float) -> Filter:
    """A number that is at most so many percent below or above the viewed product's."""
    return Filter(relative_range=Range(attribute=attribute, gte=-percent, lte=percent))


def cheaper(attribute: str = "price") -> Filter:
    """A number below the viewed product's."""
    return Filter(relative_range=Range(attribute=attribute, lt=0))


def in_clusters(*numbers: int) -> Filter:
    return Filter(clusters=ClusterList(numbers=numbers))


def all_of(*filters: Filter | str) -> Filter:
    return Filter(all_of=FilterList(filters=map(as_filter, filters)))


def any_of(*filters: Filter | str) -> Filter:
    return Filter(any_of=FilterList(filters=map(as_filter, filters)))


def negated(test: Filter | str) -> Filter:
    return Filter(negated=as_filter(test))


def as_filter(test: Filter | str) -> Filter:
    return Filter(where=test) if isinstance(test, str) else test


def _value(value: str | float | bool) -> Value:
    if isinstance(value, bool):
        return Value(bool_value=value)
    return Value(string_value=value) if isinstance(value, str) else Value(number_value=value)
