"""Reference counts of the catalog's attribute names.

Only names in use count towards the limit. The most recently used of the others are kept too,
up to the same number, so that a shop's filter stays valid when its last match is sold.
"""

from collections import Counter

import sqlalchemy as sa

from lookalike.catalog.schema import attribute_kinds
from lookalike.limits import require_at_most
from lookalike.records.products import AttributeKind, Attributes, Product, kind_of, scalars

_columns = attribute_kinds.c
_RECOUNT = attribute_kinds.update().where(
    _columns.name == sa.bindparam("of_name"), _columns.kind == sa.bindparam("of_kind")
)


class AttributeNames:
    """The counts during one write, under the store's lock."""

    def __init__(self, connection: sa.Connection, limit: int) -> None:
        self._connection = connection
        self._limit = limit
        rows = connection.execute(sa.select(_columns.name, _columns.kind, _columns.products))
        self._stored = {(name, kind): products for name, kind, products in rows}
        self._counts = Counter(self._stored)

    def replace(self, old: Product | None, new: Product | None) -> None:
        """Count one product's change, or raise if it would bring too many names into use."""
        if old and new and _have_same_kinds(old.attributes, new.attributes):
            return
        before, after = _pairs(old), _pairs(new)
        if before == after:
            return
        if not all(self._counts[pair] for pair in after):
            in_use = {name for (name, _), count in self._counts.items() if count}
            kept = {pair[0] for pair, count in self._counts.items() if count > (pair in before)}
            if (names := kept | {name for name, _ in after}) - in_use:
                require_at_most(len(names), self._limit, "attribute names in the catalog")
        self._counts.subtract(before)
        self._counts.update(after)

    def save(self, change: int) -> None:
        added, recounted = [], []
        for (name, kind), count in self._counts.items():
            values = {"products": count, "counted_at": change}
            if (name, kind) not in self._stored:
                added.append({"name": name, "kind": kind} | values)
            elif count != self._stored[name, kind]:
                recounted.append({"of_name": name, "of_kind": kind} | values)
        for statement, rows in ((attribute_kinds.insert(), added), (_RECOUNT, recounted)):
            if rows:
                self._connection.execute(statement, rows)
        if sum(not count for count in self._counts.values()) > self._limit:
            unused = sa.select(_columns.name).group_by(_columns.name).correlate(None)
            unused = unused.having(sa.func.max(_columns.products) == 0)
            newest_first = unused.order_by(sa.func.max(_columns.counted_at).desc(), _columns.name)
            oldest = newest_first.offset(self._limit)
            self._connection.execute(attribute_kinds.delete().where(_columns.name.in_(oldest)))


def _have_same_kinds(old: Attributes, new: Attributes) -> bool:
    """A quick test for the usual write, such as a new price. False may be a false alarm."""
    return old.keys() == new.keys() and all(
        value is new[name] or type(value) is type(new[name]) is not list
        for name, value in old.items()
    )


def _pairs(product: Product | None) -> set[tuple[str, AttributeKind]]:
    attributes = product.attributes if product else {}
    return {(name, kind_of(value)) for name, value in scalars(attributes)}
