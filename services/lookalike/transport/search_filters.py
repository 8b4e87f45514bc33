"""`Filter` messages, checked against the limits and turned into syntax trees."""

import math

from google.protobuf.struct_pb2 import Value

from lookalike.errors import InvalidInputError
from lookalike.index import filters
from lookalike.limits import Limits, require_at_most
from lookalike.records.products import Scalar
from lookalike.search.where import parse_where
from lookalike.transport.conversions import scalar_from
from lookalike.v1 import search_pb2 as pb

_OPERATORS = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<="}


class FilterReader:
    """Counts as it reads, so that oversized filters are refused before much of them is read.

    One reader takes all of a request's filters, and the limits are on their sum.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._terms = 0
        self._values = 0
        self._characters = 0

    def read(self, message: pb.Filter, depth: int = 1) -> filters.Filter:
        kind = message.WhichOneof("kind")
        if kind == "where":
            self._characters += len(text := message.where)
            longest = self._limits.max_attribute_bytes
            require_at_most(self._characters, longest, "characters in a comparison")
            return self._counted(parse_where(text), depth)
        self._count_term(depth)
        match kind:
            case "equals":
                name = message.equals.attribute
                self._count_values(1)
                return filters.OneOf(name, (_value(message.equals.value, name),))
            case "one_of":
                name, values = message.one_of.attribute, message.one_of.values
                self._count_values(len(values))
                return filters.OneOf(name, tuple(_value(value, name) for value in values))
            case "range":
                return filters.Compare(message.range.attribute, _bounds(message.range))
            case "same":
                return filters.Same(message.same.attribute, message.same.depth)
            case "relative_range":
                band = filters.Band(
                    message.relative_range.attribute, _bounds(message.relative_range)
                )
                if any(math.isinf(percent) for _, percent in band.bounds):
                    raise InvalidInputError("a relative range's percentages must be finite")
                return band
            case "clusters":
                self._count_values(len(message.clusters.numbers))
                return filters.InClusters(tuple(message.clusters.numbers))
            case "all_of":
                return filters.AllOf(tuple(self.read(f, depth + 1) for f in message.all_of.filters))
            case "any_of":
                return filters.AnyOf(tuple(self.read(f, depth + 1) for f in message.any_of.filters))
            case "negated":
                return filters.Not(self.read(message.negated, depth + 1))
        raise InvalidInputError("a filter is empty; give it a test, or leave it out")

    def _count_term(self, depth: int) -> None:
        self._terms += 1
        require_at_most(self._terms, self._limits.max_filter_terms, "terms in the filter")
        require_at_most(depth, self._limits.max_filter_depth, "levels of nesting in the filter")

    def _counted(self, test: filters.Filter, depth: int) -> filters.Filter:
        """A text counts as the messages that it stands for. `a!=b` is one term."""
        self._count_term(depth)
        if isinstance(test, filters.AllOf | filters.AnyOf):
            for part in test.filters:
                self._counted(part, depth + 1)
        elif isinstance(test, filters.Not) and not isinstance(test.filter, filters.Where):
            self._counted(test.filter, depth + 1)
        return test

    def _count_values(self, values: int) -> None:
        self._values += values
        require_at_most(self._values, self._limits.max_filter_values, "values in the filter")


def _value(message: Value, attribute: str) -> Scalar:
    value = scalar_from(message, attribute)
    if isinstance(value, float) and math.isnan(value):
        raise InvalidInputError(f"attribute {attribute[:100]!r} cannot be compared with NaN")
    return value


def _bounds(message: pb.Range) -> tuple[tuple[str, float], ...]:
    given = {field.name: value for field, value in message.ListFields()}
    bounds = tuple((sign, given[name]) for name, sign in _OPERATORS.items() if name in given)
    if not bounds or any(math.isnan(bound) for _, bound in bounds):
        raise InvalidInputError(
            f"the range on {message.attribute[:100]!r} needs a bound, and none may be NaN"
        )
    return bounds
