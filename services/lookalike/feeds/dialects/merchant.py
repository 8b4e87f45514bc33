"""Google Merchant feeds, which are plain tables with a few rules of their own."""

import csv
from collections.abc import Iterator

from lookalike.feeds.cells import as_text
from lookalike.feeds.dialects.dialect import Dialect, Table
from lookalike.feeds.dialects.plain import PLAIN
from lookalike.feeds.options import DecimalMark
from lookalike.feeds.records import Row

# XML repeats these elements, and a text feed puts commas between their values.
_REPEATED = (
    "product_type",
    "product_highlight",
    "promotion_id",
    "included_destination",
    "excluded_destination",
    "shopping_ads_excluded_country",
)
_OCCASIONAL = {"sale_price", "sale_price_effective_date", "availability_date", "promotion_id"}


def _to_rows(table: Table) -> Iterator[Row]:
    for row in PLAIN.to_rows(table):
        if "availability" in row.cells:
            row.cells["availability"] = "_".join(as_text(row.cells["availability"]).lower().split())
        for name in _REPEATED if table.has_header else ():
            if isinstance(cell := row.cells.get(name), str) and "," in cell:
                values = next(csv.reader([" ".join(cell.split())], skipinitialspace=True))
                row.cells[name] = values if len(values) > 1 else values[0]
        yield row


MERCHANT = Dialect(
    lambda names: "image_link" in names,
    PLAIN.layout,
    _to_rows,
    decimal=DecimalMark.POINT,
    occasional=frozenset(_OCCASIONAL),
)
