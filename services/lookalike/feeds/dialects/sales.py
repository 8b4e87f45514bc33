"""The price that a shopper pays today, from a regular price and a sale with its dates."""

import re
from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

from lookalike.feeds.cells import as_text, text_of
from lookalike.feeds.dates import SPELLINGS, iso_date
from lookalike.feeds.numbers import parse_amount
from lookalike.feeds.records import Cell, RawRecord
from lookalike.feeds.skipped import Skipped

# Magento writes dates in its locale's short form, which may have a two-digit year.
_SPELLINGS = (*SPELLINGS, "%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%m-%y", "%m-%d-%y")
_TIME = re.compile(r"[ ,T]{1,3}\d\d?:\d\d.*")
_DAY_AND_MONTH = re.compile(r"(\d\d?)[/-](\d\d?)[/-]")


class SaleColumns(NamedTuple):
    regular: str
    sale: str
    start: str
    end: str


class Sales:
    """Call `observe` for every record before `prices`."""

    def __init__(self, columns: SaleColumns, skipped: Skipped) -> None:
        self._columns = columns
        self._skipped = skipped
        self._today = date.today().isoformat()
        self._first: set[str] = set()  # "%d" or "%m", as the file's dates prove

    def observe(self, cells: Mapping[str, Cell]) -> None:
        """Learn whether the file's dates begin with the day or the month."""
        for name in (self._columns.start, self._columns.end, "created_at", "updated_at"):
            if match := _DAY_AND_MONTH.match(text_of(cells, name)):
                if int(match[1]) > 12:
                    self._first.add("%d")
                elif int(match[2]) > 12:
                    self._first.add("%m")

    def prices(self, record: RawRecord, product_id: str) -> dict[str, Cell]:
        """The attributes `price` and `regular_price`."""
        regular, sale = (record.cells.get(name) for name in self._columns[:2])
        prices = {} if regular is None else {"price": regular, "regular_price": regular}
        if sale is not None and _is_lower(sale, regular) and self._is_running(record, product_id):
            prices["price"] = sale
        return prices

    def _is_running(self, record: RawRecord, product_id: str) -> bool:
        start, end = (text_of(record.cells, name) for name in self._columns[2:])
        has_begun = {day <= self._today for day in self._readings(start)}
        goes_on = {self._today <= day for day in self._readings(end)}
        if {False} in (has_begun, goes_on):
            return False
        if has_begun == goes_on == {True}:
            return True
        cause = f"it is unclear whether the sale from {start!r} to {end!r} is on"
        advice = "so the price is the regular one; write dates as 2024-03-15"
        self._skipped.add_product(record.place, product_id, f"{cause}, {advice}")
        return False

    def _readings(self, text: str) -> set[str]:
        """Each day that the text may mean. A sale without a date has no limit on that side."""
        if not text:
            return {self._today}
        days = {s: day for s in _SPELLINGS if (day := iso_date(_TIME.sub("", text), s))}
        proven = {day for spelling, day in days.items() if spelling[:2] in self._first}
        return proven or set(days.values())


def _is_lower(sale: Cell, regular: Cell | None) -> bool:
    """Both shops ignore a sale price that is no reduction."""
    low, high = (parse_amount(as_text(cell or 0), True) for cell in (sale, regular))
    if not (low and high) or regular is None:
        return True
    marks = low.readings.keys() & high.readings.keys()
    return not marks or any(low.readings[mark] < high.readings[mark] for mark in marks)
