"""Products' attributes as columns, and the evaluation of filters to bitmaps."""

import difflib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import get_args

import numpy as np

from lookalike.errors import InvalidInputError
from lookalike.index import filters as f
from lookalike.index.columns import Column, Doubles, Mask, Rows, column
from lookalike.index.filters import ColumnKind, Filter
from lookalike.index.kernels import rows as kernels
from lookalike.index.values import date_span, id_number, text_numbers
from lookalike.records.products import AttributeKind, Product, Scalar, kind_of, scalars

_KINDS: tuple[AttributeKind, ...] = tuple(sorted(get_args(AttributeKind)))
_BOOLEANS = {"true": True, "false": False}
_GROUP = "group_id"  # It names the product's group, unless an attribute has that name.


@dataclass
class AttributeColumn:
    """One attribute's values of one kind, as a sparse column: each value beside its row."""

    rows: Column = column(np.int32)
    numbers: Column = column(np.float64)

    def extend(self, entries: Sequence[tuple[int, float]]) -> None:
        self.rows.extend([row for row, _ in entries])
        self.numbers.extend([number for _, number in entries])

    def at(self, rows: Rows) -> tuple[Rows, Doubles]:
        """The values of these rows, each beside its row's place in `rows`."""
        return kernels.gather(rows, self.rows.values, self.numbers.values)

    def within(self, scope: int | Rows) -> tuple[int, Rows, Doubles]:
        """The arguments with which a kernel marks a mask of that scope; see `matching`."""
        if isinstance(scope, int):
            return scope, self.rows.values, self.numbers.values
        return 0, *self.at(scope)


_NO_VALUES = AttributeColumn()


@dataclass
class AttributeIndex:
    cluster_count: int
    clusters: Column = column(np.int32)  # by row
    columns: dict[str, dict[ColumnKind, AttributeColumn]] = field(default_factory=dict)
    groups: AttributeColumn = field(default_factory=AttributeColumn)
    version: int = 0  # It rises whenever an attribute is added or dropped.

    def kinds(self) -> dict[str, list[AttributeKind]]:
        return {name: self._kinds_of(name) for name in sorted(self.columns)}

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            del self.columns[name]
        self.version += 1

    def declare(self, kinds: Iterable[tuple[str, ColumnKind]]) -> None:
        """Let filters name these attributes, even if no product has them now."""
        for name, kind in kinds:
            if kind not in self.columns.setdefault(name, {}):
                self.columns[name][kind] = AttributeColumn()
                self.version += 1

    def extend(self, products: Sequence[Product]) -> None:
        """Append a row for each product."""
        pairs: dict[tuple[str, ColumnKind], list[tuple[int, float]]] = defaultdict(list)
        rows = list(enumerate(products, len(self.clusters)))
        for row, product in rows:
            values = scalars(product.attributes)
            # A value that a list repeats is held once, and so counts once towards a cap.
            for name, kind, number in {(n, *e) for n, value in values for e in _entries(n, value)}:
                pairs[name, kind].append((row, number))
        self.declare(pairs)
        for (name, kind), entries in pairs.items():
            self.columns[name][kind].extend(entries)
        self.groups.extend([(row, id_number(p.group_id)) for row, p in rows if p.group_id])
        self.clusters.extend([product.cluster for product in products])

    def columns_of(self, name: str) -> dict[ColumnKind, AttributeColumn]:
        if name in self.columns:
            return self.columns[name]
        if name == _GROUP:
            return {"id": self.groups}
        lowered = {known.lower(): known for known in [_GROUP, *self.columns]}
        close = difflib.get_close_matches(name[:100].lower(), lowered, n=1)
        hint = f"; did you mean {lowered[close[0]]!r}?" if close else ""
        raise InvalidInputError(f"no product has an attribute {name[:100]!r}{hint}")

    def own_columns(self, name: str) -> list[tuple[ColumnKind, AttributeColumn]]:
        """Those that hold the attribute's values themselves, in the same order on any replica."""
        columns = self.columns_of(name)
        kinds: tuple[ColumnKind, ...] = *_KINDS, "id"
        return [(kind, columns[kind]) for kind in kinds if kind in columns]

    def column(self, name: str, kind: ColumnKind) -> AttributeColumn:
        """It is an error if the attribute has never had that type. Any text may be a date."""
        columns = self.columns_of(name)
        if (kind if kind != "date" else "text") not in columns:
            known = " or ".join(self._kinds_of(name))
            raise InvalidInputError(f"attribute {name!r} is of type {known}, not {kind}")
        return columns.get(kind, _NO_VALUES)

    def matching(self, test: Filter, scope: int | Rows) -> Mask:
        """A new mask of which rows pass, dead or not: those of `scope`, or all from that one on."""
        clusters = self.clusters.values
        mask = np.zeros(len(clusters) - scope if isinstance(scope, int) else len(scope), np.bool_)
        match test:
            case f.Where():
                return self.matching(self._typed(test), scope)
            case f.Compare(name, bounds):
                entries = self.column(name, "number").within(scope)
                kernels.mark_between(mask, *entries, *closed_range(bounds))
            case f.OneOf(name, items):
                values = tuple(self._value(name, item) for item in items)
                self._mark_among(mask, scope, f.Among(name, values))
            case f.Among():
                self._mark_among(mask, scope, test)
            case f.During(name, bounds):
                entries = self.column(name, "date").within(scope)
                kernels.mark_between(mask, *entries, *closed_range(bounds))
            case f.AllOf(filters):
                mask.fill(True)
                for part in filters:
                    mask &= self.matching(part, scope)
            case f.AnyOf(filters):
                for part in filters:
                    mask |= self.matching(part, scope)
            case f.Not(part):
                return ~self.matching(part, scope)
            case f.InClusters(numbers):
                own = clusters[scope:] if isinstance(scope, int) else clusters[scope]
                return self._cluster_mask(numbers).take(own)
            case f.Lacks(name):
                for _, held in self.own_columns(name):
                    kernels.mark_between(mask, *held.within(scope), -math.inf, math.inf)
                return ~mask
            case _:
                raise TypeError(f"{test} must be resolved first")
        return mask

    def _mark_among(self, mask: Mask, scope: int | Rows, test: f.Among) -> None:
        columns, wanted = self.columns_of(test.attribute), defaultdict(list)
        for kind, number in test.values:
            wanted[kind].append(number)
        if "text" in wanted and test.with_descendants:
            wanted["ancestor"] = wanted["text"]
        for kind in wanted.keys() & columns.keys():
            kernels.mark_among(mask, *columns[kind].within(scope), np.array(wanted[kind]))

    def _value(self, name: str, value: Scalar) -> tuple[ColumnKind, float]:
        if "id" in self.columns_of(name) and isinstance(value, str):
            return "id", id_number(value)
        self.column(name, kind_of(value))
        return next(_entries(name, value))

    def _cluster_mask(self, numbers: Sequence[int]) -> Mask:
        if numbers and max(numbers) >= self.cluster_count:
            raise InvalidInputError(
                f"there is no cluster {max(numbers)}; they run from 0 to {self.cluster_count - 1}"
            )
        mask = np.zeros(self.cluster_count, np.bool_)
        mask[list(numbers)] = True
        return mask

    def _typed(self, where: f.Where) -> Filter:
        """The comparison, with its value parsed as each type that the attribute has."""
        name, operator, text = where.attribute, where.operator, where.value
        is_cluster = name == "cluster" and name not in self.columns
        if is_cluster and operator == "=" and text.isdecimal() and len(text) < 10:
            return f.InClusters((int(text),))
        kinds = self._kinds_of(name)
        readings: dict[AttributeKind, Scalar] = {"text": text}
        if text.lower() in _BOOLEANS:
            readings["boolean"] = _BOOLEANS[text.lower()]
        with suppress(ValueError):
            if math.isfinite(number := float(text)):
                readings["number"] = number
        if "text" in kinds and name in self.columns and (span := date_span(text)):
            # A day is a span: `>` and `<=` compare with its end, and `<` and `>=` with its start.
            signs = (">=", "<=") if operator == "=" else (operator,)
            return f.During(name, tuple((sign, span[sign in (">", "<=")]) for sign in signs))
        if operator == "=":
            if values := tuple(value for kind, value in readings.items() if kind in kinds):
                return f.OneOf(name, values)
            expected = " or ".join(kinds)
        elif "number" not in kinds:
            raise InvalidInputError(
                f"attribute {name!r} is of type {' or '.join(kinds)}, not number; "
                f"{operator} compares numbers, and dates that are written as 2024-03-15"
            )
        elif "number" in readings:
            return f.Compare(name, ((operator, number),))
        else:
            expected = "number"
        raise InvalidInputError(f"attribute {name!r} needs a {expected}, not {text[:100]!r}")

    def _kinds_of(self, name: str) -> list[AttributeKind]:
        columns = self.columns_of(name)
        return ["text"] if "id" in columns else [kind for kind in _KINDS if kind in columns]


def closed_range(bounds: Iterable[tuple[str, float]]) -> tuple[float, float]:
    low, high = -math.inf, math.inf
    for operator, bound in bounds:
        if operator.startswith(">"):
            low = max(low, bound if operator == ">=" else math.nextafter(bound, math.inf))
        else:
            high = min(high, bound if operator == "<=" else math.nextafter(bound, -math.inf))
    return low, high


def _entries(name: str, value: Scalar) -> Iterator[tuple[ColumnKind, float]]:
    """What the columns hold for a value. The value itself comes first."""
    if not isinstance(value, str):
        yield kind_of(value), float(value) + 0.0  # never -0.0
        return
    *ancestors, own = text_numbers(name, value)
    yield "text", own
    for number in ancestors:
        yield "ancestor", number
    if span := date_span(value):
        yield "date", span[0]
