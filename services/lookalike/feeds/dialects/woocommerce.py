"""WooCommerce's product export. Each variation becomes a product, in the group of its parent."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from lookalike.errors import CatalogError
from lookalike.feeds.cells import as_text, column_name, text_of, truth_of
from lookalike.feeds.dialects.dialect import SHOP_KINDS, Dialect, Layout, Table, option_name
from lookalike.feeds.dialects.sales import SaleColumns, Sales
from lookalike.feeds.options import ColumnType, FeedOptions
from lookalike.feeds.records import Cell, RawRecord, Row
from lookalike.feeds.spool import Spool

_SALE = SaleColumns("regular_price", "sale_price", "date_sale_price_starts", "date_sale_price_ends")
# Only what shoppers may see becomes an attribute: an export also holds costs and private notes.
_ATTRIBUTES = {name: name for name in ("name", "sku", "categories", "tags", "brands", "stock")}
_ATTRIBUTES |= {"gtin_upc_ean_or_isbn": "gtin", "is_featured": "featured", "in_stock": "in_stock"}
_TAKEN = {*_ATTRIBUTES.values(), "price", "regular_price"}
_LISTS = ("categories", "tags", "brands")
_INHERITED = ("name", "featured", *_LISTS)
_PUBLISHED = {
    "published": ({"1"}, {"-1", "0", "2"})
}  # A product may be a draft, private or pending.
# The shop's own lists of related products also leave out those that only a search finds.
_VISIBLE = {"visibility_in_catalog": ({"visible", "catalog"}, {"hidden", "search"})}
_OPTION = re.compile(r"(attribute_\d+)_name")
_SHIELD = re.compile(r"^'(?=[-=+@])")  # The exporter adds it to what looks like a formula.
_BETWEEN_VALUES = re.compile(r"(?<!\\),")


class _Parent(NamedTuple):
    id: str
    cells: dict[str, Cell]
    is_hidden: bool


def _fits(names: Collection[str]) -> bool:
    signs = ({"visibility_in_catalog"}, {"attribute_1_value_s"}, {"parent", "regular_price"})
    own = set(names)
    return "type" in own and "image" not in own and any(sign <= own for sign in signs)


def refuse_translated(records: list[RawRecord]) -> None:
    """WooCommerce translates its header. As a plain table, it would give drafts and costs away."""
    for name in records[0].cells if records else ():
        types = {text_of(record.cells, name) for record in records}
        if name != "type" and {"variable", "variation"} <= types:
            raise CatalogError(
                "it looks like a WooCommerce export whose header is not in English; "
                "set the language of your WordPress profile to English, and export again"
            )


def _layout(names: Collection[str], options: FeedOptions) -> Layout:
    attributes = {_ATTRIBUTES[name] for name in names if name in _ATTRIBUTES}
    if _SALE.regular in names:
        attributes |= {"price", "regular_price"}
    return Layout("id" in names or "sku" in names, "images" in names, True, attributes)


def _to_rows(table: Table) -> Iterator[Row]:
    """It takes two passes, since a variation may come before its parent."""
    sales = Sales(_SALE, table.skipped)
    with Spool[RawRecord]() as records, Spool[_Parent]() as parents:
        for record in table.records:
            sales.observe(cells := record.cells)
            cells |= {n: _SHIELD.sub("", c) for n, c in cells.items() if isinstance(c, str)}
            if "variable" in _types(cells):
                # A parent often has no SKU, even where its variations go by theirs.
                columns = (table.options.mapping.id, "id", "sku")
                own_id = next((as_text(cells[name]) for name in columns if name in cells), "")
                is_hidden = table.is_hidden(record, _PUBLISHED | _VISIBLE)
                for reference in _references(cells):
                    parents.add(reference, record.place, _Parent(own_id, cells, is_hidden))
            if cells:
                is_child = "variation" in _types(cells)
                records.add(text_of(cells, "parent") if is_child else "", record.place, record)
        parent_named = lru_cache(maxsize=64)(parents.first)
        for record in records:
            cells, types = record.cells, _types(record.cells)
            if "variable" in types and any(name in records for name in _references(cells)):
                continue  # Its variations stand for it.
            column = table.options.mapping.id or ("id" if "id" in cells else "sku")
            if not (product_id := table.read_id(record, column)):
                continue
            if "variation" not in types:
                yield _row(record, product_id, _Parent("", {}, False), sales, table)
            elif parent := parent_named(text_of(cells, "parent")):
                yield _row(record, product_id, parent, sales, table)
            else:
                cause = f"its parent {text_of(cells, 'parent')!r} is not in the file"
                table.skipped.add(record.place, product_id, f"{cause}; export all product types")


def _row(record: RawRecord, product_id: str, parent: _Parent, sales: Sales, table: Table) -> Row:
    cells = record.cells
    inherited = {n: cell for n, cell in _attributes(parent.cells).items() if n in _INHERITED}
    attributes = table.mapped_cells(parent.cells | cells) | inherited | _attributes(cells)
    if parent.cells and "featured" in inherited:  # A variation's own cell is always 0.
        attributes["featured"] = inherited["featured"]
    if attributes.get("stock") == "parent":
        del attributes["stock"]
        attributes |= {"stock": parent.cells["stock"]} if "stock" in parent.cells else {}
    attributes |= _options(parent.cells) | _options(cells, is_variation=bool(parent.cells))
    attributes |= sales.prices(record, product_id)
    images = _values(cells.get("images") or parent.cells.get("images", ""))
    switches = _PUBLISHED if parent.cells else _PUBLISHED | _VISIBLE
    is_hidden = parent.is_hidden or table.is_hidden(record, switches)
    return Row(record.place, product_id, parent.id, images, attributes, is_hidden=is_hidden)


def _attributes(cells: dict[str, Cell]) -> dict[str, Cell]:
    attributes = {
        name: _values(cells[column]) if name in _LISTS else cells[column]
        for column, name in _ATTRIBUTES.items()
        if column in cells
    }
    if attributes.get("in_stock") == "backorder":  # It can still be bought.
        attributes["in_stock"] = True
    return attributes


def _options(cells: dict[str, Cell], is_variation: bool = False) -> dict[str, Cell]:
    """The named attributes, except those that the product's page does not show."""
    options: dict[str, Cell] = {}
    for column, label in cells.items():
        if (match := _OPTION.fullmatch(column)) and (name := column_name(as_text(label))):
            cell = cells.get(f"{match[1]}_value_s", "")
            is_shown = truth_of(cells.get(f"{match[1]}_visible", True), digits=True)
            if (values := _values(cell)) and (is_shown or is_variation):
                options[option_name(name, _TAKEN)] = values if len(values) > 1 else values[0]
    return options


def _values(cell: Cell) -> list[str]:
    """Commas separate values, and a backslash keeps a comma within one."""
    parts = (part.strip().replace("\\,", ",") for part in _BETWEEN_VALUES.split(as_text(cell)))
    return list(filter(None, parts))


def _types(cells: dict[str, Cell]) -> list[str]:
    return _values(text_of(cells, "type").lower())


def _references(cells: dict[str, Cell]) -> list[str]:
    """The ways in which a variation may name this parent."""
    forms = {"id": "id:", "sku": ""}
    return [form + as_text(cells[name]) for name, form in forms.items() if name in cells]


WOOCOMMERCE = Dialect(
    _fits,
    _layout,
    _to_rows,
    kinds=SHOP_KINDS | dict.fromkeys(("in_stock", "featured"), ColumnType.BOOLEAN),
)
