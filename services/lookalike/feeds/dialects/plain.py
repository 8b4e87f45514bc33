"""A plain table: which columns are the id, the group and the images. The others are attributes."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from lookalike.feeds.cells import identifier
from lookalike.feeds.dialects.dialect import Dialect, Layout, Table
from lookalike.feeds.options import ColumnMapping, FeedOptions
from lookalike.feeds.records import Row
from lookalike.feeds.sources import split_references

# In order of preference, and without underscores, so that `imageUrl` matches too.
_IDS = ("id", "productid", "sku")
_IMAGES = ("image", "imagelink", "imageurl", "imagepath", "images", "image1")
_GROUPS = ("groupid", "itemgroupid")
_MORE_IMAGES = re.compile(r"additionalimage(link|url)?s?\d*|image(link|url|path)?\d+|images")


class Roles(NamedTuple):
    id: str | None
    images: list[str]
    group: str | None


@lru_cache(maxsize=1024)
def find_roles(names: tuple[str, ...], mapping: ColumnMapping) -> Roles:
    """The columns with the usual names. They give way to those that `--column` names."""
    renamed = {header for name, header in mapping.attributes if name != header}
    spelled = {name.replace("_", ""): name for name in names if name not in renamed}

    def first(choices: tuple[str, ...]) -> str | None:
        return next((spelled[choice] for choice in choices if choice in spelled), None)

    main = first(_IMAGES)
    more = [name for key, name in spelled.items() if _MORE_IMAGES.fullmatch(key) and name != main]
    return Roles(
        mapping.id or first(_IDS) or next((name for name in _IDS if name in names), None),
        [] if mapping.images else [main, *more] if main else more,
        None if mapping.group else first(_GROUPS),
    )


def _layout(names: Collection[str], options: FeedOptions) -> Layout:
    roles = find_roles(tuple(names), options.mapping)
    attributes = set(names) - {roles.id, roles.group, *roles.images}
    return Layout(roles.id in names, bool(roles.images), bool(roles.group), attributes)


def _to_rows(table: Table) -> Iterator[Row]:
    mapping = table.options.mapping
    id_column = find_roles(tuple(table.names), mapping).id or "id"
    for record in table.records:
        if not record.cells or not (product_id := table.read_id(record, id_column)):
            continue
        place, cells, nulls = record
        roles, mapped = find_roles(tuple(cells), mapping), table.mapped_cells(cells)
        del cells[id_column]
        try:
            group_id = identifier(cells.pop(roles.group, "")) if roles.group else ""
        except ValueError as error:
            table.skipped.add(place, "", str(error))
            continue
        images = [one for name in roles.images for one in split_references(cells.pop(name), name)]
        yield Row(place, product_id, group_id, images, cells | mapped, nulls)


PLAIN = Dialect(lambda names: True, _layout, _to_rows, is_shop=False, kinds={})
