"""Magento's product export. Each child of a configurable product is a product in its group."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from lookalike.errors import CatalogError
from lookalike.feeds.cells import as_text, column_name, text_of
from lookalike.feeds.dialects.dialect import SHOP_KINDS, Dialect, Layout, Table, option_name
from lookalike.feeds.dialects.sales import SaleColumns, Sales
from lookalike.feeds.options import ColumnType, DecimalMark, FeedOptions
from lookalike.feeds.records import Cell, RawRecord, Row
from lookalike.feeds.spool import Spool

_SIGNS = {"store_view_code", "attribute_set_code", "product_online", "configurable_variations"}
_SALE = SaleColumns("price", "special_price", "special_price_from_date", "special_price_to_date")
# An export also holds settings and private notes, so the columns that are kept are listed.
_COLUMNS = ("name", "url_key", "weight", "country_of_manufacture")
_COLUMNS_OF_IMPORTS = ("color", "size", "material", "brand", "manufacturer")
_DERIVED = {
    "categories": {"categories"},
    "product_websites": {"websites"},
    "qty": {"qty"},
    "is_in_stock": {"in_stock"},
    "price": {"price", "regular_price"},
}
_TAKEN = {*_COLUMNS, *(name for names in _DERIVED.values() for name in names)}
_SETTINGS = re.compile(
    r"(has|required)_options|quantity_and_stock_status|is_returnable|shipment_type|gift_wrapping_.+"
    r"|(price|sku|weight)_type|price_view|links_.+|samples_title"
)
# The exporter puts quotation marks around values only if asked, so a comma may be part of one.
_PAIR = re.compile(r'\b(\w+)=((?:"(?:[^"]|"")*+"\|?)++(?=,|$)|.*?(?=,\s*[a-z]\w*=|$))', re.DOTALL)
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_ONLINE = {"product_online": ({"1"}, {"0", "2"})}
# The shop's own lists of related products also leave out those that only a search finds.
_VISIBLE = {
    "visibility": (
        {"catalog", "catalog, search", "2", "4"},
        {"not visible individually", "search", "1", "3"},
    )
}
_MAX_ROWS = 1000  # So many store views and parents of one SKU are looked at.


class _Configurable(NamedTuple):
    sku: str
    cells: dict[str, Cell]
    is_hidden: bool


_NO_PARENT = _Configurable("", {}, True)


def _fits(names: Collection[str]) -> bool:
    is_signed = "base_image" in names or len(_SIGNS.intersection(names)) > 1
    return "sku" in names and "image" not in names and is_signed


def _layout(names: Collection[str], options: FeedOptions) -> Layout:
    attributes = {name for name in (*_COLUMNS, *_COLUMNS_OF_IMPORTS) if name in names}
    attributes.update(*(own for column, own in _DERIVED.items() if column in names))
    has_images = "base_image" in names or "additional_images" in names
    return Layout(True, has_images, "configurable_variations" in names, attributes)


def _to_rows(table: Table) -> Iterator[Row]:
    """It takes two passes, since children come before the parent that names them."""
    sales = Sales(_SALE, table.skipped)
    with Spool[RawRecord]() as records, Spool[tuple[str, dict[str, Cell]]]() as links:
        for record in table.records:
            sales.observe(record.cells)
            if record.cells and (sku := table.read_id(record, "sku")):
                records.add(sku, record.place, record)
                for child, options in _children(record.cells):
                    links.add(child, record.place, (sku, options))

        @lru_cache(maxsize=64)
        def parent_named(sku: str) -> _Configurable:
            record = _default_view(records.items(sku, _MAX_ROWS), table)[0]
            return _Configurable(sku, record.cells, table.is_hidden(record, _ONLINE | _VISIBLE))

        for sku, views in records.groups(_MAX_ROWS):
            for record in _default_view(views, table):
                if any(child in records for child, _ in _children(record.cells)):
                    continue  # Its children stand for it.
                # Of several parents, the first that shoppers can find gives the group.
                linked = [(parent_named(key), own) for key, own in links.items(sku, _MAX_ROWS)]
                parent, options = min(
                    linked, key=lambda link: link[0].is_hidden, default=(_NO_PARENT, {})
                )
                if product_id := table.read_id(record, table.options.mapping.id or "sku"):
                    yield _row(record, product_id, parent, options, sales, table)


def _row(
    record: RawRecord,
    product_id: str,
    parent: _Configurable,
    options: dict[str, Cell],
    sales: Sales,
    table: Table,
) -> Row:
    attributes = _attributes(record, parent.cells, sales, table) | _named(options)
    has_own_page = not table.is_hidden(record, _VISIBLE)
    if not has_own_page and "url_key" in parent.cells:
        attributes["url_key"] = parent.cells["url_key"]
    images = _images(record.cells, table) or _images(parent.cells, table)
    is_hidden = table.is_hidden(record, _ONLINE) or (parent.is_hidden and not has_own_page)
    return Row(record.place, product_id, parent.sku, images, attributes, is_hidden=is_hidden)


def _default_view(views: list[RawRecord], table: Table) -> list[RawRecord]:
    """A product's row without a store view. There are several only if a SKU is used twice."""
    default = [view for view in views if "store_view_code" not in view.cells] or views[:1]
    if len(default) < len(views):
        table.skipped.note("store views", "the rows of store views are left out")
    return default


def _children(cells: dict[str, Cell]) -> Iterator[tuple[str, dict[str, Cell]]]:
    """Each child's SKU and options."""
    for variation in text_of(cells, "configurable_variations").split("|"):
        if sku := (options := _pairs(variation)).pop("sku", None):
            yield as_text(sku), options


def _attributes(
    record: RawRecord, parent: dict[str, Cell], sales: Sales, table: Table
) -> dict[str, Cell]:
    cells = record.cells
    attributes = table.mapped_cells(parent | cells) | _described(parent) | _described(cells)
    if "qty" in cells:
        attributes["qty"] = cells["qty"]
    if text_of(cells, "manage_stock") == text_of(cells, "use_config_manage_stock") == "0":
        attributes["in_stock"] = True
    elif "is_in_stock" in cells:
        attributes["in_stock"] = cells["is_in_stock"]
    if text_of(cells, "product_type") == "bundle":  # Its special price is a percentage.
        record = RawRecord(record.place, {n: c for n, c in cells.items() if n != _SALE.sale})
    return attributes | sales.prices(record, text_of(cells, "sku"))


def _described(cells: dict[str, Cell]) -> dict[str, Cell]:
    """The attributes that a child inherits where it has none."""
    attributes = _named(_pairs(text_of(cells, "additional_attributes")))
    attributes |= {name: cells[name] for name in (*_COLUMNS, *_COLUMNS_OF_IMPORTS) if name in cells}
    if categories := _categories(text_of(cells, "categories")):
        attributes["categories"] = categories
    if "product_websites" in cells:
        attributes["websites"] = text_of(cells, "product_websites").split(",")
    return attributes


def _named(pairs: dict[str, Cell]) -> dict[str, Cell]:
    return {option_name(n, _TAKEN): cell for n, cell in pairs.items() if not _SETTINGS.fullmatch(n)}


def _pairs(text: str) -> dict[str, Cell]:
    """The attributes in `color=Red,material=Wool|Silk`, where a bar separates several values."""
    pairs: dict[str, Cell] = {}
    for name, spelled in _PAIR.findall(text):
        if spelled.startswith('"') and spelled.endswith('"'):
            values = [value.replace('""', '"') for value in _QUOTED.findall(spelled)]
        else:
            values = spelled.split("|")
        if values := [value.strip() for value in values if value.strip()]:
            pairs[column_name(name)] = values if len(values) > 1 else values[0]
    return pairs


def _categories(text: str) -> list[str]:
    """`Default Category/Women/Coats` is `Women > Coats`, since shoppers never see the root."""
    root = re.escape(text.partition("/")[0])
    paths = re.split(rf"[,|](?:(?!\s)|\s+(?={root}/))", text)
    levels = (re.split(r"(?<!\\)/", path)[1:] for path in paths)
    return [" > ".join(names).replace("\\/", "/") for names in levels if names]


def _images(cells: dict[str, Cell], table: Table) -> list[str]:
    """The main image and the gallery, without the swatch and what the product's page hides."""

    def named(*columns: str) -> list[str]:
        parts = (part.strip() for column in columns for part in text_of(cells, column).split(","))
        return [part for part in parts if part not in ("", "no_selection")]

    left_out = set(named("swatch_image", "hide_from_product_page"))
    main = named("base_image") or named("small_image")
    images = main + [image for image in named("additional_images") if image not in left_out]
    options = table.options
    needs_base = not (options.image_base or options.mapping.images or options.attributes_only)
    if needs_base and (path := next((i for i in images if re.match("/[^/]", i)), None)):
        raise CatalogError(
            f"Magento names its images within its media folder ({path}); give that with "
            "--image-base, such as https://shop.example/media/catalog/product"
        )
    return list(dict.fromkeys(images))


MAGENTO = Dialect(
    _fits,
    _layout,
    _to_rows,
    kinds=SHOP_KINDS | {"in_stock": ColumnType.BOOLEAN, "url_key": ColumnType.TEXT},
    decimal=DecimalMark.POINT,
)
