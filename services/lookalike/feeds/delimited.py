"""CSV and its tab-, semicolon- and bar-separated kin, as programs and people write them."""

import csv
from collections import deque
from collections.abc import Iterator
from itertools import islice

from lookalike.feeds.cells import MAX_RECORD_CHARACTERS, column_name
from lookalike.feeds.header import HEADER_WITHIN, Header
from lookalike.feeds.records import RawRecord
from lookalike.feeds.skipped import Skipped
from lookalike.feeds.sources import is_reference

Lines = Iterator[tuple[int, str]]

_SEPARATORS = ",\t;|"

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS))


def read_delimited(lines: Lines, header: Header, skipped: Skipped) -> Iterator[RawRecord]:
    separator = _find_header(lines, header)
    width, has_short_rows = len(header.names), False
    for number, values, is_ended in _split(lines, separator, width):
        place = f"line {number}"
        if values is None:
            skipped.add(place, "", "a quotation mark is not closed")
        elif not any(values) or header.is_repeated_by(values):
            continue
        elif any(values[width:]):
            cause = f"{len(values)} cells under a header of {width}"
            skipped.add(place, "", f"{cause}; put quotation marks around a cell with {separator!r}")
        elif len(values) < width and not is_ended and not has_short_rows:
            skipped.add(place, "", "the file ends in the middle of this row; was it cut short?")
        else:
            has_short_rows |= len(values) < width
            # Exports shield leading zeros from spreadsheets as ="007".
            bare = [v[2:-1] if v.startswith('="') and v.endswith('"') else v for v in values]
            yield header.record(place, bare)


def _find_header(lines: Lines, header: Header) -> str:
    """The header is the first line that fits when cut at some separator, which is returned."""
    widest: list[str] = []
    for _, line in islice(lines, HEADER_WITHIN):
        for separator in _SEPARATORS:
            names = [column_name(name) for name in _split_line(line, separator)]
            if len(names) > 1 and header.fits(names):
                header.accept(names)
                return separator
            widest = max(widest, names, key=len)
    raise header.refusal(widest)


def _split(
    lines: Lines, separator: str, width: int
) -> Iterator[tuple[int, list[str] | None, bool]]:
    """Each row's first line number, its cells (None if broken), and whether a line end follows.

    A stray quotation mark costs only its own line: the lines that it swallowed are read again.
    """
    taken: list[tuple[int, str]] = []
    again: deque[tuple[int, str]] = deque()

    def feed() -> Iterator[str]:
        size = 0
        while line := (again.popleft() if again else next(lines, None)):
            size = size + len(line[1]) if taken else 0
            taken.append(line)
            if size > MAX_RECORD_CHARACTERS:
                raise csv.Error
            yield line[1]

    while True:
        try:
            for row in csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=True):
                number, line = taken[0]
                if len(taken) > 1 and _are_rows([text for _, text in taken], separator, width):
                    raise csv.Error
                if separator == "\t" and len(row) < width == line.count("\t") + 1:
                    raise csv.Error  # Two stray marks have joined cells of one line.
                yield number, [cell.strip() for cell in row], taken[-1][1].endswith("\n")
                taken.clear()
            return
        except csv.Error:
            (number, line), *swallowed = taken
            again.extendleft(reversed(swallowed))
            taken.clear()
            if separator == "\t":  # Tab-separated files often use no quoting at all.
                yield number, [cell.strip() for cell in line.split("\t")], True
            else:
                yield number, None if line.count('"') % 2 else _split_line(line, separator), True


def _are_rows(lines: list[str], separator: str, width: int) -> bool:
    """Whether a quoted cell of several lines is really rows between two stray quotation marks.

    Rows have an image in the same column. Without images, each has the header's width, and no
    space follows a separator as it would in prose.
    """
    *closed, opened = _split_line(lines[0], separator)
    first = [*closed, *(cell.strip() for cell in opened.split(separator))]
    others = [_split_line(line, separator) for line in lines[1:] if line.strip()]
    if images := [n for n, cell in enumerate(first) if n != len(closed) and is_reference(cell)]:
        # The last line of a real cell holds only the rest of its row, so it is narrower.
        rows = others if len(others[-1]) >= width else others[:-1]
        return any(is_reference(cell.rstrip('"')) for r in rows for cell in r[images[0] :][:1])
    is_prose = separator != "\t" and any(f"{separator} " in line for line in lines[1:])
    return not is_prose and all(len(row) == width for row in (first, *others))


def _split_line(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]
