"""What every dialect provides, and what it is given."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from lookalike.feeds.cells import as_text, identifier, truth_of
from lookalike.feeds.options import ColumnType, DecimalMark, FeedOptions
from lookalike.feeds.records import Cell, RawRecord, Row
from lookalike.feeds.skipped import Skipped

# In a shop feed, sizes stay text even while all of them happen to be numbers.
SHOP_KINDS = dict.fromkeys(("size", "color", "colour", "brand", "vendor"), ColumnType.TEXT)
# For each column, the words that show a product and those that hide it. True is 1, and false is 0.
Switches = Mapping[str, tuple[set[str], set[str]]]


@dataclass(frozen=True)
class Table:
    names: list[str]  # of the header, or else of the first records
    has_header: bool
    records: Iterator[RawRecord]
    options: FeedOptions
    skipped: Skipped

    def mapped_cells(self, cells: Mapping[str, Cell]) -> dict[str, Cell]:
        """The cells that `--column` names, which a dialect passes on although it has no use."""
        return {name: cells[name] for name in self.options.mapping.headers if name in cells}

    def read_id(self, record: RawRecord, column: str) -> str:
        """The id in that column. If there is none, it is empty and the record is reported."""
        try:
            if column not in record.cells:
                raise ValueError(f"the row has no {column}")
            return identifier(record.cells[column])
        except ValueError as error:
            self.skipped.add(record.place, "", str(error))
            return ""

    def is_hidden(self, record: RawRecord, switches: Switches) -> bool:
        """Whether any of these columns hides the product. An unknown word is reported."""
        for column, (showing, hiding) in switches.items():
            if (cell := record.cells.get(column)) is None:
                continue
            if (word := _keyword(as_text(cell))) not in showing:
                if word not in hiding and not self.options.include_hidden:
                    cause = f"{column} {as_text(cell)!r} is unknown, so the product is left out"
                    self.skipped.add(record.place, "", f"{cause}; was it exported in English?")
                return True
        return False


@dataclass(frozen=True)
class Layout:
    """What a header says about a table in one dialect."""

    has_id: bool
    has_images: bool
    has_groups: bool
    attributes: set[str]  # Those that it has a column for, so that an empty cell means no value.


@dataclass(frozen=True)
class Dialect:
    fits: Callable[[Collection[str]], bool]
    layout: Callable[[Collection[str], FeedOptions], Layout]
    to_rows: Callable[[Table], Iterator[Row]]  # The rows' sources are as the file spells them.
    is_shop: bool = True  # A shop feed has one row for each id, and names no files elsewhere.
    kinds: Mapping[str, ColumnType] = field(default_factory=SHOP_KINDS.copy)
    decimal: DecimalMark | None = None  # the mark that the format prescribes
    occasional: frozenset[str] = frozenset()  # attributes that at times no product has


@lru_cache(maxsize=256)
def _keyword(text: str) -> str:
    truth = truth_of(text, digits=True)
    return text.lower().removesuffix(".0") if truth is None else str(int(truth))


def option_name(name: str, taken: Collection[str]) -> str:
    """The attribute for a named option, which must not displace one such as `price`."""
    return f"{name}_option" if name in taken else name
