"""Opening a catalog file, and choosing the reader for its format."""

import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from lookalike.errors import CatalogError
from lookalike.feeds.cells import MAX_RECORD_CHARACTERS
from lookalike.feeds.delimited import read_delimited
from lookalike.feeds.header import Header
from lookalike.feeds.json_lines import read_json_lines
from lookalike.feeds.merchant_xml import read_merchant_xml
from lookalike.feeds.options import FeedOptions
from lookalike.feeds.parquet import read_parquet
from lookalike.feeds.records import RawRecord
from lookalike.feeds.skipped import Skipped
from lookalike.feeds.workbook import read_workbook

_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_WORKBOOKS = {*_WORKBOOKS, ".xls", ".xlsb", ".ods", ".numbers"}


def read_records(
    file: Path, header: Header, options: FeedOptions, skipped: Skipped
) -> Iterator[RawRecord]:
    name, encoding = file.name.lower(), options.encoding
    suffix = Path(name.removesuffix(".gz")).suffix
    is_workbook = name.endswith(_WORKBOOKS)
    if suffix in _OTHER_WORKBOOKS and not is_workbook:
        raise CatalogError('this kind of workbook is not read; save it as .xlsx or "CSV UTF-8"')
    if options.sheet is not None and not is_workbook:
        raise CatalogError("--sheet is for a workbook, and this is none")
    if suffix == ".zip":
        raise CatalogError("archives are not read; unpack it first")
    try:
        if is_workbook:
            yield from read_workbook(file, options.sheet, header, skipped)
            return
        with gzip.open(file) if name.endswith(".gz") else file.open("rb") as stream:
            if suffix in (".parquet", ".pq"):
                yield from read_parquet(stream, skipped)
            elif suffix in (".xml", ".rss", ".atom"):
                yield from read_merchant_xml(stream)
            elif suffix in (".jsonl", ".ndjson", ".json"):
                yield from read_json_lines(_lines(stream, encoding), skipped)
            else:
                yield from read_delimited(_lines(stream, encoding), header, skipped)
    except UnicodeError as error:
        raise CatalogError(
            f'it is not {encoding} text; save it as UTF-8 ("CSV UTF-8" in a spreadsheet), '
            "or give its --encoding, such as cp1252 or utf-16"
        ) from error
    except (OSError, EOFError, zlib.error) as error:
        raise CatalogError(getattr(error, "strerror", None) or str(error)) from error


def _lines(stream: IO[bytes] | gzip.GzipFile, encoding: str) -> Iterator[tuple[int, str]]:
    """Numbered lines, each ending in a plain line feed unless the file ends first."""
    with io.TextIOWrapper(stream, encoding) as text:
        for number, line in enumerate(iter(lambda: text.readline(MAX_RECORD_CHARACTERS), ""), 1):
            if len(line) == MAX_RECORD_CHARACTERS:
                raise CatalogError(
                    f"line {number} reaches the limit of {MAX_RECORD_CHARACTERS:,} characters"
                )
            # Files that were joined have a byte-order mark at each seam.
            yield number, line.removeprefix("\ufeff")
