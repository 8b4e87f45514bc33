"""Type inference: each column gets one type from all of its cells, which are then converted."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection

from lookalike.errors import CatalogError
from lookalike.feeds.cells import MAX_COLUMNS, as_text, column_name, spelled_list, truth_of
from lookalike.feeds.dates import SPELLINGS, iso_date
from lookalike.feeds.dialects import Dialect
from lookalike.feeds.numbers import Amount, parse_amount
from lookalike.feeds.options import ColumnType, DecimalMark, FeedOptions
from lookalike.feeds.records import Cell, Row, Value
from lookalike.feeds.skipped import Skipped

_CODE = re.compile(
    r"(.+_)?(id|sku|gtin|ean|upc|isbn|barcode|mpn|code|zip|postcode|title|name)"
    r"|google_product_category|custom_label_\d"
)
_PRICE = re.compile(r"(.+_)?(price|cost|msrp|rrp|\w*preis|prix|precio|prezzo|\w*prijs)(_.+)?")
_LIST = re.compile(r"(.+_)?(tags|labels|keywords|sizes)")
_DATE = re.compile(r"(.+_)?(date|added|created|updated|released|since|until)(_.+)?|.+_(at|on)")
_SERIAL_DATE = re.compile(r"[34]\d{4}")  # A spreadsheet counts days, and these are 1982 to 2036.
_LIST_SEPARATORS = "|;,"
_TWO_NUMBERS = re.compile(r"([1-9]\d),([1-9]\d)")  # 36,38 may be two sizes.
_NOTHING = {"n/a", "#n/a", "na", "nan", "null", "none", "-", "\u2013", "\u2014", "\\n"}


class _Column:
    """What one column's cells were seen to be, and then how they are to be read."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._is_named_price = bool(_PRICE.fullmatch(name))
        self.is_code = bool(_CODE.fullmatch(name))
        self.seen: Counter[ColumnType] = Counter()
        self.has_true_lists = False  # as opposed to text that spells one
        self.separators: Counter[str] = Counter()  # how many cells hold each
        self.marks: set[DecimalMark] = set()  # each proven by a cell that allows no other
        self.may_list_numbers = True  # whether each such cell could be a list too
        self.currencies: set[str] = set()
        self.first_text = ("", "")  # place, cell
        self.first_number = ("", "")
        self.first_proof = ("", "")
        self.first_ambiguous: tuple[str, str] | None = None
        self.spellings = list(SPELLINGS)  # of dates, that fit every text so far
        self.kind = ColumnType.TEXT
        self.mark = DecimalMark.POINT
        self.currency_name = "currency"

    @property
    def is_price(self) -> bool:
        return self._is_named_price or bool(self.currencies)

    def observe(self, cell: Cell, place: str) -> None:
        if isinstance(cell, list) or (isinstance(cell, str) and spelled_list(cell) is not None):
            self.seen[ColumnType.LIST] += 1
            self.has_true_lists |= isinstance(cell, list)
            return
        text = as_text(cell)
        for separator in _LIST_SEPARATORS:
            if separator in text:
                self.separators[separator] += 1
        if truth_of(text) is not None:
            self.seen[ColumnType.BOOLEAN] += 1
        elif amount := self.amount(cell):
            self._observe_number(amount, text, place)
        elif text.lower() not in _NOTHING:
            if not self.seen[ColumnType.TEXT]:
                self.first_text = (place, text)
            self.seen[ColumnType.TEXT] += 1
            if self.spellings:
                self.spellings = [one for one in self.spellings if iso_date(text, one)]

    def _observe_number(self, amount: Amount, text: str, place: str) -> None:
        if not self.seen[ColumnType.NUMBER]:
            self.first_number = (place, text)
        self.seen[ColumnType.NUMBER] += 1
        if amount.currency:
            self.currencies.add(amount.currency)
        if len(amount.readings) == 1:
            if not self.marks:
                self.first_proof = (place, text)
            self.marks.update(amount.readings)
            if self.may_list_numbers:
                pair = _TWO_NUMBERS.fullmatch(text)
                self.may_list_numbers = bool(pair and pair[1] < pair[2])
        elif amount.is_ambiguous and not self.first_ambiguous:
            self.first_ambiguous = (place, text)

    def text(self, cell: Cell, place: str, skipped: Skipped) -> str:
        text = _tidy(as_text(cell))
        if not self.spellings or self.is_code:
            return text
        dates = {iso_date(text, spelling) or text for spelling in self.spellings}
        if len(dates) == 1:
            return dates.pop()
        skipped.note(
            f"dates in {self.name}",
            f"{self.name} {text!r} ({place}) may have the day or the month first, so such dates "
            "stay as typed; write them as 2024-03-15",
        )
        return text

    def amount(self, cell: Cell) -> Amount | None:
        if isinstance(cell, float) or (type(cell) is int and abs(cell) <= 2**53):
            return Amount(dict.fromkeys(DecimalMark, float(cell)), "")
        return parse_amount(cell, self._is_named_price) if isinstance(cell, str) else None

    def items(self, cell: Cell) -> tuple[str, ...]:
        """Text is split at the column's commonest separator, unless the file has real lists."""
        text = as_text(cell)
        items = cell if isinstance(cell, list) else spelled_list(text)
        if items is None:
            separator = max(_LIST_SEPARATORS, key=self.separators.__getitem__)
            items = [text] if self.seen[ColumnType.LIST] else text.split(separator)
        return tuple(dict.fromkeys(filter(None, map(_tidy, items))))

    def is_list(self) -> bool:
        is_spelled = self.seen[ColumnType.LIST] > self.seen.total() / 2
        return self.has_true_lists or is_spelled or bool(_LIST.fullmatch(self.name))

    def infer(self, skipped: Skipped) -> ColumnType:
        total, numbers = self.seen.total(), self.seen[ColumnType.NUMBER]
        if not total or self.is_code:
            return ColumnType.TEXT
        if self.seen[ColumnType.BOOLEAN] == total:
            return ColumnType.BOOLEAN
        place, text = self.first_number
        if _DATE.fullmatch(self.name) and _SERIAL_DATE.fullmatch(text):
            skipped.note(
                f"dates in {self.name}",
                f"{self.name} {text!r} ({place}) may be a spreadsheet's number for a date, and is "
                "not converted; format the column as dates",
            )
        # One "ask us" must not cost a shop its price filter.
        if numbers == total or (self.is_price and numbers >= total / 2):
            return ColumnType.NUMBER
        if numbers > total / 2 and self.seen[ColumnType.TEXT]:
            place, text = self.first_text
            skipped.note(
                f"type of {self.name}",
                f"{self.name} is text because of {text!r} ({place}); for numbers, correct that "
                f"or give --type {self.name}=number",
            )
        return ColumnType.TEXT


class ColumnTypes:
    """Call `observe` for every row, then `resolve`, then `convert`."""

    def __init__(self, skipped: Skipped) -> None:
        self._skipped = skipped
        self._columns: dict[str, _Column] = {}

    def observe(self, row: Row) -> None:
        for name, cell in row.cells.items():
            if name not in self._columns:
                if len(self._columns) == MAX_COLUMNS:
                    raise CatalogError(f"{row.place}: more than {MAX_COLUMNS:,} columns")
                self._columns[name] = _Column(name)
            self._columns[name].observe(cell, row.place)

    def resolve(
        self, options: FeedOptions, dialect: Dialect, declared: Collection[str], strict: bool
    ) -> None:
        """`declared` has the header's attributes, some of which may be empty in every row.

        A number that can be read in two ways is an error if `strict`, and otherwise stays text.
        """
        renamed = {header: name for name, header in options.mapping.attributes}
        chosen = {column_name(name): kind for name, kind in options.kinds.items()}
        chosen = {renamed.get(name, name): kind for name, kind in chosen.items()} | chosen
        known = dict.fromkeys((*self._columns, *sorted(declared)))
        if unknown := sorted(chosen.keys() - known.keys() - renamed.keys()):
            listed = ", ".join(known) or "none"
            raise CatalogError(f"--type names {unknown[0]}, but the attributes are {listed}")
        for name, column in self._columns.items():
            column.kind = (
                chosen.get(name)
                or (ColumnType.LIST if column.is_list() else None)
                or dialect.kinds.get(name)
                or options.expected_kinds.get(name)
                or column.infer(self._skipped)
            )
        numeric = [c for c in self._columns.values() if c.kind is ColumnType.NUMBER]
        prices = [column for column in numeric if column.is_price]
        of_prices = {mark for column in prices for mark in column.marks}
        for column in numeric:
            if column.name not in chosen:
                self._check_for_list(column, {options.decimal} if options.decimal else of_prices)
            if mark := options.decimal or _decimal_mark(column, dialect.decimal, of_prices):
                column.mark = mark
            elif column.first_ambiguous and strict:
                place, text = column.first_ambiguous
                raise CatalogError(
                    f"{place}: {column.name} {text!r} may have a decimal mark or a thousands "
                    "separator; write it another way, or give --decimal point or --decimal comma"
                )
            elif column.first_ambiguous:
                column.kind = ColumnType.TEXT
        _name_currencies([column for column in prices if column.currencies])

    def names(self) -> set[str]:
        """Every attribute that `convert` may give."""
        currencies = {c.currency_name for c in self._columns.values() if c.currencies}
        return self._columns.keys() | currencies

    def convert(self, row: Row) -> dict[str, Value]:
        """A cell that does not fit its column's type is reported and left out."""
        values: dict[str, Value] = {}
        for name, cell in row.cells.items():
            kind = (column := self._columns[name]).kind
            if kind is ColumnType.TEXT:
                values[name] = column.text(cell, row.place, self._skipped)
            elif kind is ColumnType.LIST:
                if items := column.items(cell):
                    values[name] = items
            elif kind is ColumnType.BOOLEAN and (truth := truth_of(cell, digits=True)) is not None:
                values[name] = truth
            elif kind is ColumnType.NUMBER and (amount := column.amount(cell)):
                any_reading = next(iter(amount.readings.values()))
                values[name] = amount.readings.get(column.mark, any_reading)
                currency = column.currency_name
                if amount.currency and (name == "price" or currency not in values):
                    values[currency] = as_text(row.cells.get(currency, amount.currency))
            elif as_text(cell).lower() not in _NOTHING:
                cause = f"{name} {as_text(cell)!r} is not a {kind}, and is left out"
                self._skipped.add_product(row.place, row.id, cause)
        return values

    def _check_for_list(self, column: _Column, marks: set[DecimalMark]) -> None:
        """36,38 is text beside decimal points. Without any evidence it is a number, with a note."""
        if column.is_price or DecimalMark.COMMA in marks:
            return
        if column.marks and column.may_list_numbers:
            column.kind = ColumnType.TEXT if marks else ColumnType.NUMBER
            place, text = column.first_proof
            self._skipped.note(
                f"type of {column.name}",
                f"{column.name} {text!r} ({place}) may be a number or a list, and is read as "
                f"{column.kind}; --type {column.name}=list or =number decides",
            )


def _decimal_mark(
    column: _Column, of_format: DecimalMark | None, of_prices: set[DecimalMark]
) -> DecimalMark | None:
    """The column's own cells decide, then the format, then the prices, which cannot be lists."""
    marks = column.marks or ({of_format} if of_format else of_prices)
    if len(marks) != 1:
        return None
    (mark,) = marks
    if column.is_price and column.first_ambiguous and not (column.marks or of_format):
        # Another market's prices may be spelled otherwise, and few prices have three decimals.
        amount = column.amount(column.first_ambiguous[1])
        if amount and amount.readings[mark] == min(amount.readings.values(), key=abs):
            return None
    return mark


def _name_currencies(prices: list[_Column]) -> None:
    """Prices share the attribute `currency`, except those in another currency than `price`."""
    main = next((column.currencies for column in prices if column.name == "price"), None)
    agreed = main or (set.intersection(*(c.currencies for c in prices)) if prices else set())
    for column in prices:
        if not column.currencies & agreed:
            column.currency_name = f"{column.name}_currency"


def _tidy(text: str) -> str:
    """Normalise the invisible differences that would defeat a filter."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ").replace("\0", "").strip()
