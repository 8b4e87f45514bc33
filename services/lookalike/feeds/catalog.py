"""Reading a catalog's products from its path or URL.

A file is read once into a spool, since a column's type and a product's rows are known only at its
end. So a file that cannot be read fails before any product comes out of it.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from lookalike.errors import CatalogError, InvalidInputError
from lookalike.feeds.column_types import ColumnTypes
from lookalike.feeds.dialects import PLAIN, Table, dialect_of
from lookalike.feeds.dialects.woocommerce import refuse_translated
from lookalike.feeds.files import read_records
from lookalike.feeds.folder import read_folder
from lookalike.feeds.header import Header
from lookalike.feeds.listing import FeedColumns, Listing
from lookalike.feeds.options import ColumnMapping, FeedOptions
from lookalike.feeds.records import Photo, Row
from lookalike.feeds.remapping import Remapper
from lookalike.feeds.remote import downloaded
from lookalike.feeds.skipped import Skipped
from lookalike.feeds.sources import ImageLocator
from lookalike.feeds.spool import Spool
from lookalike.records.locations import FeedUrl
from lookalike.records.products import require_name
from lookalike.terminal.escaping import printable

_LAYOUT_WITHIN = 1000  # records


def read_photos(
    catalog: Path | FeedUrl,
    skipped: Skipped,
    options: FeedOptions | None = None,
    *,
    strict: bool = False,
) -> Iterator[Photo]:
    """Each image of each product, in the file's order; a folder's are sorted by path."""
    with open_catalog(catalog, skipped, options, strict=strict) as listing:
        yield from listing.photos()


@contextmanager
def open_catalog(
    catalog: Path | FeedUrl,
    skipped: Skipped,
    options: FeedOptions | None = None,
    *,
    strict: bool = True,
) -> Iterator[Listing]:
    """Unless `strict`, numbers that can be read in two ways stay text and are no error."""
    options = options or FeedOptions()
    try:
        with ExitStack() as stack:
            local = downloaded(catalog) if isinstance(catalog, FeedUrl) else nullcontext(catalog)
            path = stack.enter_context(local)
            reader = _Reader(stack, options, skipped)
            if path.is_dir():
                reader.read_folder(path)
            else:
                reader.read_file(path, catalog)
            yield reader.finish(strict)
    except CatalogError as error:
        raise CatalogError(printable(f"{catalog}: {error}")) from error


class _Reader:
    """Takes each row from a dialect to the spool."""

    def __init__(self, stack: ExitStack, options: FeedOptions, skipped: Skipped) -> None:
        self._options, self._skipped = options, skipped
        self._spool = stack.enter_context(Spool[Row]())
        self._groups = stack.enter_context(Spool[None]())
        self._hidden = stack.enter_context(Spool[None]())
        self._types = ColumnTypes(skipped)
        self._dialect = PLAIN
        self._columns = FeedColumns()
        self._last_group = ""

    def read_folder(self, folder: Path) -> None:
        options = self._options
        if options.mapping != ColumnMapping() or options.image_base or options.attributes_only:
            raise CatalogError("--column, --image-base and --merge need a table, not a folder")
        for row in read_folder(folder.absolute(), self._skipped):
            self._add(row)

    def read_file(self, file: Path, origin: Path | FeedUrl) -> None:
        options, skipped = self._options, self._skipped
        table = _open_table(file, options, skipped)
        self._dialect = dialect = dialect_of(table.names)
        base = origin if isinstance(origin, FeedUrl) else Path(os.path.realpath(file.parent))
        locator = ImageLocator(base, options.image_base, dialect.is_shop, skipped)
        remapper = Remapper(options, dialect.is_shop, skipped)
        for row in dialect.to_rows(table):
            if row.is_hidden and not options.include_hidden:
                self._hidden.add(row.id, row.place, None)
                continue
            try:
                row = remapper.apply(row)
            except ValueError as error:
                skipped.add(row.place, "", str(error))
                continue
            references = [] if options.attributes_only else row.sources
            self._add(row._replace(sources=locator.locate(references, row.place, row.id)))
        remapper.require_headers(table.names)

        layout = dialect.layout(table.names, options)
        declared = layout.attributes | options.mapping.headers.intersection(table.names)
        # An earlier import may have brought in columns that are now left out, and they should go.
        left_out = remapper.withheld.union(table.names if dialect.is_shop else ())
        self._columns = FeedColumns(
            frozenset(remapper.attributes(declared - {""}) if table.has_header else ()),
            frozenset(remapper.attributes(remapper.seen | dialect.occasional) | left_out),
            layout.has_groups or bool(options.mapping.group or self._last_group),
        )

    def finish(self, strict: bool) -> Listing:
        options, dialect, columns = self._options, self._dialect, self._columns
        if count := self._hidden.count_keys():
            first = next(self._hidden.distinct_keys())
            self._skipped.note(
                "hidden",
                f"{count:,} draft, disabled or hidden products are left out, first {first}; "
                "--include-hidden reads them too",
            )
        self._types.resolve(options, dialect, columns.declared, strict)
        possible = columns.possible | columns.declared | self._types.names()
        return Listing(
            self._spool,
            self._groups,
            self._hidden,
            self._types,
            self._skipped,
            dialect.is_shop,
            not options.attributes_only,
            replace(columns, possible=possible),
        )

    def _add(self, row: Row) -> None:
        try:
            require_name(row.id)
        except InvalidInputError as error:
            self._skipped.add(row.place, row.id[:40], str(error))
            return
        for key in (row.id, row.group_id):
            if key.endswith(".0") and key.rpartition("/")[2][:-2].isdecimal():
                advice = "if a program has added the .0, have it write that column as text"
                self._skipped.note(
                    "decimal id", f"the id {key} ({row.place}) is kept as typed; {advice}"
                )
        self._types.observe(row)
        self._spool.add(row.id, row.place, row)
        if row.group_id and row.group_id != self._last_group:
            self._groups.add(row.group_id, row.place, None)
            self._last_group = row.group_id


def _open_table(file: Path, options: FeedOptions, skipped: Skipped) -> Table:
    header = Header(options, skipped)
    rest = read_records(file, header, options, skipped)
    head = list(islice(rest, _LAYOUT_WITHIN))
    names = header.names or list(dict.fromkeys(n for r in head for n in (*r.cells, *r.nulls)))
    if head and not header.fits(names):
        raise header.refusal(names)
    if dialect_of(names) is PLAIN:
        refuse_translated(head)
    return Table(names, bool(header.names), chain(head, rest), options, skipped)
