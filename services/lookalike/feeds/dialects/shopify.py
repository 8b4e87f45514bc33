"""Shopify's product export. Each variant becomes a product, in the group named by its handle."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache

from lookalike.feeds.cells import as_list, as_text, column_name, text_of, truth_of
from lookalike.feeds.dialects.dialect import Dialect, Layout, Table, option_name
from lookalike.feeds.options import DecimalMark, FeedOptions
from lookalike.feeds.records import Cell, RawRecord, Row
from lookalike.feeds.spool import Spool

# Shopify has two spellings of its header; both become one set of names.
_RENAMED = {
    "url_handle": "handle",
    "product_image_url": "image_src",
    "variant_image_url": "variant_image",
    "published_on_online_store": "published",
    "variant_sku": "sku",
    "variant_barcode": "barcode",
    "variant_barcodes": "barcode",
    "variant_price": "price",
    "variant_compare_at_price": "compare_at_price",
    "variant_inventory_qty": "inventory_quantity",
    "variant_inventory_tracker": "inventory_tracker",
    "variant_inventory_policy": "inventory_policy",
    "continue_selling_when_out_of_stock": "inventory_policy",
}
# Only what shoppers may see becomes an attribute: an export also holds the shop's costs.
_OF_PRODUCT = re.compile(
    r"(title|vendor|type|tags|product_category|published|gift_card)"
    r"|google_shopping_(.+)|(.+?)_product_metafields_shopify_.+"
)
_OF_VARIANT = ("sku", "barcode", "price", "compare_at_price", "inventory_quantity")
_TAKEN = ("title", "vendor", "type", "tags", "published", "in_stock", *_OF_VARIANT)
_SWITCHES = {"status": ({"active"}, {"draft", "archived", "unlisted"}), "published": ({"1"}, {"0"})}
_OPTIONS = ("option1", "option2", "option3")
_MAX_ROWS = 2500  # Shopify allows a handle 2,048 variants and 250 images.


def _renamed(names: Collection[str]) -> set[str]:
    return {_RENAMED.get(name, name) for name in names}


def _fits(names: Collection[str]) -> bool:
    return "handle" in (own := _renamed(names)) and bool(own & {"image_src", "option1_value"})


def _layout(names: Collection[str], options: FeedOptions) -> Layout:
    own = _renamed(names)
    attributes = {*filter(None, map(_attribute_name, own)), *own.intersection(_OF_VARIANT)}
    if "inventory_quantity" in own:
        attributes.add("in_stock")
    return Layout(True, "image_src" in own, True, attributes)


def _to_rows(table: Table) -> Iterator[Row]:
    columns = _renamed(table.names)
    with Spool[RawRecord]() as spool:
        for place, cells, _ in table.records:
            cells |= {new: cells[old] for old, new in _RENAMED.items() if old in cells}
            if cells and (handle := table.read_id(record := RawRecord(place, cells), "handle")):
                spool.add(handle, place, record)
        for handle, records in spool.groups(_MAX_ROWS + 1):
            if len(records) > _MAX_ROWS:
                cause = f"over {_MAX_ROWS:,} rows share this handle"
                table.skipped.add(records[0].place, handle, cause)
            else:
                yield from _variants(handle, records, table, "inventory_tracker" in columns)


def _variants(handle: str, records: list[RawRecord], table: Table, tracks: bool) -> Iterator[Row]:
    product: dict[str, Cell] = {}
    for record in reversed(records):
        product |= record.cells
    place = records[0].place
    is_hidden = table.is_hidden(RawRecord(place, product), _SWITCHES)
    if "option1_value" in product and "option1_name" not in product:
        note = (
            f"the handle {handle} ({place}) lacks the row that names its options; is it misspelt?"
        )
        table.skipped.note("first row", note)
    variants = [r for r in records if {"option1_value", "sku", "price"} & r.cells.keys()]
    # The first row also speaks for the product, except in columns that later variants fill in.
    per_variant = {name for record in variants[1:] for name in record.cells}
    per_variant -= {"title", "vendor", "type", "tags", "product_category", "published"}
    shared = {name: cell for name, cell in product.items() if name not in per_variant}
    gallery = [
        image
        for record in sorted(records, key=_image_position)
        for image in as_list(record.cells.get("image_src"))
    ]
    # The blue variant must not be found by the photo of the red one.
    claimed = {text_of(record.cells, "variant_image") for record in variants}
    unclaimed = [image for image in gallery if image not in claimed]
    for record in variants or records[:1]:
        cells = record.cells
        values = [text_of(cells, f"{option}_value") for option in _OPTIONS]
        if values[0] == "Default Title":  # This stands for no options.
            values[0] = ""
        if not (product_id := _variant_id(handle, values, record, len(variants), table)):
            continue
        attributes = table.mapped_cells(shared | cells) | _of_product(shared | cells)
        attributes |= _of_variant(cells, tracks)
        for option, value in zip(_OPTIONS, values, strict=True):
            if value:
                name = column_name(text_of(product, f"{option}_name")) or option
                attributes[option_name(name, _TAKEN)] = value
        images = (as_list(cells.get("variant_image")) + unclaimed) or gallery
        yield Row(record.place, product_id, handle, images, attributes, is_hidden=is_hidden)


def _variant_id(handle: str, values: list[str], record: RawRecord, count: int, table: Table) -> str:
    """It does not depend on the row's place, so it stays when another variant is removed."""
    if column := table.options.mapping.id:
        return table.read_id(record, column).removeprefix("'")
    suffix = "/".join(filter(None, values))
    if not suffix and count > 1:
        suffix = text_of(record.cells, "sku").removeprefix("'")
    return f"{handle}/{suffix}" if suffix else handle


@lru_cache(maxsize=1024)
def _attribute_name(column: str) -> str:
    return match[match.lastindex or 0] if (match := _OF_PRODUCT.fullmatch(column)) else ""


def _of_product(cells: dict[str, Cell]) -> dict[str, Cell]:
    attributes: dict[str, Cell] = {}
    for column, cell in cells.items():
        if name := _attribute_name(column):
            separator = "," if name == "tags" else ";" if "_metafields_" in column else ""
            attributes[name] = as_text(cell).split(separator) if separator else cell
    return attributes


def _of_variant(cells: dict[str, Cell], tracks: bool) -> dict[str, Cell]:
    """`tracks` is whether the export says which variants have their stock counted."""
    # The apostrophe is there to stop a spreadsheet from reading a code as a number.
    own: dict[str, Cell] = {
        name: cell.removeprefix("'") if isinstance(cell, str) else cell
        for name in _OF_VARIANT
        if (cell := cells.get(name, "'")) != "'"
    }
    policy = text_of(cells, "inventory_policy")
    oversells = policy.lower() == "continue" or truth_of(policy)
    if oversells or (tracks and "inventory_tracker" not in cells):
        own["in_stock"] = True
    elif quantity := re.match(r"-?\d+", text_of(own, "inventory_quantity")):
        own["in_stock"] = float(quantity[0]) > 0
    return own


def _image_position(record: RawRecord) -> float:
    position = text_of(record.cells, "image_position")
    return float(position) if position.isdecimal() else float("inf")


SHOPIFY = Dialect(
    _fits, _layout, _to_rows, decimal=DecimalMark.POINT, occasional=frozenset({"in_stock"})
)
