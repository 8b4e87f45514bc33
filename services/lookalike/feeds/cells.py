"""Normalising column names and cell values across file formats."""

import ast
import datetime
import decimal
import json
import math
import re
import unicodedata
import uuid
from collections.abc import Iterator, Mapping
from functools import lru_cache

from lookalike.feeds.records import Cell, RawRecord, Value
from lookalike.feeds.skipped import Skipped

MAX_RECORD_CHARACTERS = 2**20
MAX_COLUMNS = 1000
_MAX_NESTING = 8
_LONGEST_NAME = 200  # characters; patterns are matched against names
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+")
# With the words that spreadsheets write in German, French, Spanish, Italian and Dutch.
_BOOLEANS = dict.fromkeys(("true", "yes", "y", "wahr", "vrai", "verdadero", "vero", "waar"), True)
_BOOLEANS |= dict.fromkeys(("false", "no", "n", "falsch", "faux", "falso", "onwaar"), False)


@lru_cache(maxsize=4096)
def column_name(header: str) -> str:
    """` Sale Price` and `g:sale_price` are both `sale_price`."""
    name = unicodedata.normalize("NFKC", header).strip().lower().removeprefix("g:")
    name = name[:_LONGEST_NAME]
    return re.sub(r"[\W_]+", "_", name).strip("_")


def as_text(cell: Cell | Value) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, list | tuple):
        return ", ".join(cell)
    return str(cell).removesuffix(".0")


def as_list(cell: Cell | None) -> list[str]:
    if cell is None:
        return []
    return cell if isinstance(cell, list) else [as_text(cell)]


def text_of(cells: Mapping[str, Cell], name: str) -> str:
    return as_text(cells.get(name, ""))


def truth_of(cell: Cell, digits: bool = False) -> bool | None:
    """None unless it is a word for true or false, or with `digits` 1 or 0."""
    text = as_text(cell).lower()
    if digits and (number := text.removesuffix(".0")) in ("0", "1"):
        return number == "1"
    return _BOOLEANS.get(text)


def identifier(cell: Cell) -> str:
    """Raises `ValueError` if the cell cannot be an id."""
    text = as_text(cell)
    if isinstance(cell, list | bool):
        raise ValueError(f"an id must be one text or number, not {text}")
    if _ROUNDED.fullmatch(text) or (isinstance(cell, float) and abs(cell) >= 1e15):
        raise ValueError(f"the id {text} has lost digits to rounding; store the column as text")
    return text


def spelled_list(text: str) -> list[str] | None:
    """The items of a list written as JSON, or as Python prints it into a table."""
    if not (text.startswith("[") and text.endswith("]")) or text.count("[") > 100:
        return None
    try:
        items = ast.literal_eval(text) if text.startswith("['") else json.loads(text)
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        return None
    is_flat = isinstance(items, list) and all(isinstance(item, str | int | float) for item in items)
    return [as_text(item) for item in items] if is_flat else None


def put(cells: dict[str, Cell], name: str, cell: Cell) -> None:
    """Set a cell. A repeated name makes a list."""
    cells[name] = as_list(cells[name]) + as_list(cell) if name in cells else cell


def typed_record(place: str, fields: Mapping[str, object], skipped: Skipped) -> RawRecord:
    """A JSON or Parquet record. `{"size": {"eu": 38}}` gives the cell `size_eu`."""
    cells: dict[str, Cell] = {}
    nulls = []
    for name, value in _flattened(fields, ()):
        try:
            if (cell := _cell(value)) is None:
                nulls.append(name)
            else:
                put(cells, name, cell)
        except TypeError:
            skipped.note(name, f"{name} is left out where it holds bytes or nested records")
    return RawRecord(place, cells, tuple(nulls))


def _flattened(
    fields: Mapping[str, object], parents: tuple[str, ...]
) -> Iterator[tuple[str, object]]:
    for key, value in fields.items():
        path = (*parents, str(key))
        if isinstance(value, dict) and len(path) < _MAX_NESTING:
            yield from _flattened(value, path)
        elif name := column_name("_".join(path)):
            yield name, value


def _cell(value: object) -> Cell | None:
    if isinstance(value, list):
        return [as_text(item) for item in map(scalar_cell, value) if item is not None] or None
    return scalar_cell(value)


def scalar_cell(value: object) -> Cell | None:
    """None for no value. Raises `TypeError` for what no attribute can hold."""
    match value:
        case str():
            return value.strip() or None
        case None | int():
            return value
        case float():
            return value if math.isfinite(value) else None
        case decimal.Decimal():
            return int(value) if value == int(value) else float(value)
        case datetime.date() | datetime.time():
            return value.isoformat().removesuffix("T00:00:00")
        case uuid.UUID():
            return str(value)
    raise TypeError(type(value))
