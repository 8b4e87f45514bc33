"""Excel workbooks, a row at a time. A cell's value is what the sheet shows."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import Any

from lookalike.errors import CatalogError
from lookalike.feeds.cells import MAX_COLUMNS, as_text, column_name, scalar_cell
from lookalike.feeds.header import HEADER_WITHIN, Header
from lookalike.feeds.records import Cell, RawRecord
from lookalike.feeds.skipped import Skipped

MAX_UNPACKED_BYTES = 2**31
MAX_SHARED_BYTES = 2**28  # All parts but the sheets are held in memory.
_MAX_ROWS = 2**20  # Excel's own limit
_MERGED = re.compile(rb'mergeCell ref="([A-Z]{1,3}\d{1,7}:[A-Z]{1,3}\d{1,7})"')
_Rows = Iterator[tuple[int, tuple[Any, ...]]]  # numbered rows of openpyxl's cells


def read_workbook(
    file: Path, title: str | None, header: Header, skipped: Skipped
) -> Iterator[RawRecord]:
    """`title` names the sheet. Without it, exactly one visible sheet must hold a catalog."""
    try:
        _require_size(file)
        with ExitStack() as stack:
            sheet, above = _find_sheet(_open(file, stack, data_only=True), title, header)
            formulas = _formula_rows(file, sheet.title, stack)
            yield from _records(sheet, above, formulas, header, skipped)
    except (zipfile.BadZipFile, LookupError, SyntaxError, TypeError, ValueError) as error:
        raise CatalogError(
            f"it cannot be read as a workbook ({error}); save it as .xlsx without a password"
        ) from error


def _require_size(file: Path) -> None:
    with zipfile.ZipFile(file) as archive:
        parts = [part for part in archive.infolist() if "/media/" not in part.filename]
    shared = sum(part.file_size for part in parts if "/worksheets/" not in part.filename)
    if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES or shared > MAX_SHARED_BYTES:
        raise CatalogError('unpacked, it is over the limit; save the sheet as "CSV UTF-8"')


def _open(file: Path, stack: ExitStack, data_only: bool) -> Any:
    import openpyxl  # It is imported late, since few catalogs need it.

    stream = stack.enter_context(file.open("rb"))
    with warnings.catch_warnings(action="ignore"):  # They concern styles and extensions.
        book = openpyxl.load_workbook(stream, read_only=True, data_only=data_only, keep_links=False)
    return stack.enter_context(closing(book))


def _rows(sheet: Any) -> _Rows:
    sheet.reset_dimensions()  # Some programs state a wrong size, which would cut the table short.
    return enumerate(islice(sheet.iter_rows(), _MAX_ROWS), 1)


def _find_sheet(book: Any, title: str | None, header: Header) -> tuple[Any, int]:
    """The sheet, and the number of its header's row."""
    titles = ", ".join(book.sheetnames)
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    if title is not None and not (sheets := [s for s in book.worksheets if s.title == title]):
        raise CatalogError(f"--sheet names {title}, but the sheets are {titles}")
    found, widest = [], list[str]()
    for sheet in sheets:
        for number, row in islice(_rows(sheet), HEADER_WITHIN):
            names = [column_name(as_text(_value(cell))) for cell in row]
            while names and not names[-1]:
                names.pop()
            if header.fits(names):
                found.append((sheet, number, names))
                break
            widest = max(widest, names, key=lambda names: len(set(names)))
    if not found:
        raise header.refusal(widest)
    if len(found) > 1:
        titles = ", ".join(sheet.title for sheet, *_ in found)
        raise CatalogError(f"several sheets list products ({titles}); choose one with --sheet")
    sheet, number, names = found[0]
    header.accept(names)
    return sheet, number


def _formula_rows(file: Path, title: str, stack: ExitStack) -> _Rows:
    """The sheet with its formulas in place of their results. It is opened only if needed."""
    yield from _rows(_open(file, stack, data_only=False)[title])


def _records(
    sheet: Any, above: int, formulas: _Rows, header: Header, skipped: Skipped
) -> Iterator[RawRecord]:
    merged_until, has_formulas = _scan(sheet)
    carried: dict[int, tuple[int, Cell]] = {}  # by column: a merged cell's last row, and its value
    for number, row in islice(_rows(sheet), above, None):
        place = f"row {number}"
        values = [_value(cell) for cell in row[:MAX_COLUMNS]]
        if has_formulas:
            written = next(cells for at, cells in formulas if at == number)
            for cell, formula in zip(row, written, strict=False):
                if formula.data_type == "f" and cell.value is None and cell.data_type == "n":
                    raise CatalogError(
                        f"the formula in {formula.coordinate} has no stored result; "
                        "open the workbook in a spreadsheet and save it"
                    )
        if not any(value != "" for value in values) or header.is_repeated_by(values):
            continue
        for name, cell in zip(header.names, row, strict=False):
            if cell.data_type == "e":
                cause = f"{name} is the error {cell.value}, and is left out"
                skipped.add_product(place, "", cause)
        values += [""] * (len(header.names) - len(values))
        for column, value in enumerate(values):
            if last := merged_until.get((number, column)):
                carried[column] = last, value
            elif column in carried and number <= carried[column][0]:
                values[column] = carried[column][1]
        yield header.record(place, values)


def _scan(sheet: Any) -> tuple[dict[tuple[int, int], int], bool]:
    """The last row of each merged cell, by its first row and column, and whether formulas occur.

    When it reads by rows, openpyxl tells neither, so the sheet's XML is searched.
    """
    from openpyxl.utils import range_boundaries

    merged, has_formulas, tail = {}, False, b""
    with sheet._get_source() as xml:
        while chunk := xml.read(2**20):
            text, tail = tail + chunk, chunk[-64:]
            has_formulas = has_formulas or b"</f>" in text or b":f>" in text
            for reference in _MERGED.findall(text):
                left, top, _, bottom = (n or 0 for n in range_boundaries(reference.decode()))
                merged[top, left - 1] = bottom
    return merged, has_formulas


def _value(cell: Any) -> Cell:
    match value := cell.value:
        case _ if value is None or cell.data_type == "e":
            return ""
        case bool():
            return value
        case int() if re.fullmatch("00+", cell.number_format or ""):  # It shows 41 as 0041.
            return str(value).zfill(len(cell.number_format))
        case int() if abs(value) < 10**15:
            return value
        case int() | float():
            return float(f"{value:.15g}")  # Excel keeps 15 digits; the others are rounding noise.
        case datetime.date() | datetime.time():
            return scalar_cell(value) or ""
    # Excel escapes control characters, such as the carriage return of a pasted line break.
    return re.sub(r"_x00([01][0-9A-F])_", lambda match: chr(int(match[1], 16)), str(value)).strip()
