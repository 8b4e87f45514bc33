"""What happens to a row after its dialect: `--column` is applied, and costs are withheld."""

import re
from collections.abc import Iterable
from functools import cache

from lookalike.errors import CatalogError
from lookalike.feeds.cells import identifier
from lookalike.feeds.options import FeedOptions
from lookalike.feeds.records import Row
from lookalike.feeds.skipped import Skipped
from lookalike.feeds.sources import split_references

# Any read key gets a product's attributes. These names can only mean what the shop pays or earns.
_COSTS = re.compile(
    r"(.+_)?(cost_(of_goods|price|per_item)|cogs|unit_cost|(purchase|buying)_(price|cost)"
    r"|auto_pricing_min_price)(_.+)?"
)
# A shop system exports these unasked, whereas whoever writes a table may want them for a filter.
_LIKE_COSTS = re.compile(
    r"(?!.*(shipping|delivery))(.+_)?(costs?|margin|markup|profit|wholesale|supplier)(_.+)?"
)


class Remapper:
    def __init__(self, options: FeedOptions, is_shop: bool, skipped: Skipped) -> None:
        self._mapping = options.mapping
        self._dropped = options.dropped
        self._is_shop = is_shop
        self._skipped = skipped
        self.seen: set[str] = set()  # the names of all cells, before they were mapped
        self.withheld: set[str] = set()
        self._targets = cache(self._attributes_from)

    def apply(self, row: Row) -> Row:
        """Raises `ValueError` if the group's cell is not an id."""
        mapping, cells = self._mapping, row.cells
        self.seen.update(cells, row.nulls)
        group_id, sources = row.group_id, row.sources
        if mapping.group:
            group_id = identifier(cells.get(mapping.group, ""))
        if mapping.images:
            named = (name for name in mapping.images if name in cells)
            sources = [one for name in named for one in split_references(cells[name], name)]
        cells = {new: cell for name, cell in cells.items() for new in self._targets(name)}
        nulls = tuple(self.attributes(row.nulls))
        return Row(row.place, row.id, group_id, sources, cells, nulls, row.is_hidden)

    def attributes(self, names: Iterable[str]) -> set[str]:
        """The attributes that these columns become."""
        return {new for name in names for new in self._targets(name)}

    def require_headers(self, names: Iterable[str]) -> None:
        """Call it after the last row. `names` are the file's own columns."""
        known = sorted(self.seen.union(names) - {""})
        if absent := sorted(self._mapping.headers.difference(known)):
            raise CatalogError(f"--column names {absent[0]}, but the table has {', '.join(known)}")

    def _attributes_from(self, column: str) -> tuple[str, ...]:
        """Usually the column's own name. It is decided, and noted, once for each column."""
        if column in self._mapping.headers:
            names = (name for name, header in self._mapping.attributes if header == column)
            return tuple(name for name in names if name not in self._dropped)
        if column in self._dropped or column in dict(self._mapping.attributes):
            return ()
        is_like_cost = _LIKE_COSTS.fullmatch(column)
        if _COSTS.fullmatch(column) or (self._is_shop and is_like_cost):
            advice = f"to import it, give --column {column}={column}"
            note = f"{column} is withheld, since any read key would get it; {advice}"
            self._skipped.note(f"cost {column}", note)
            self.withheld.add(column)
            return ()
        if is_like_cost:
            note = f"any read key gets {column}; to withhold it, give `ingest` --drop {column}"
            self._skipped.note(f"cost {column}", note)
        return (column,)
