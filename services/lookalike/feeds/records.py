"""The values that reading a catalog yields, from a file's raw records to products."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from lookalike.records.locations import public_url

Value = str | float | bool | tuple[str, ...]
Cell = str | int | float | bool | list[str]  # as the file has it, before its column has a type


class RawRecord(NamedTuple):
    """One line or item of a file: its non-empty cells, by normalised column name."""

    place: str
    cells: dict[str, Cell]
    nulls: tuple[str, ...] = ()  # In JSON, a name may be given without a value.


class Row(NamedTuple):
    """What one record says about a product. Several rows may share an id."""

    place: str
    id: str
    group_id: str
    sources: list[str]
    cells: dict[str, Cell]
    nulls: tuple[str, ...] = ()
    is_hidden: bool = False  # from shoppers, as a draft is


@dataclass(frozen=True, slots=True)
class Photo:
    """One image of a product."""

    product_id: str
    source: str  # an absolute path, or an http(s) URL
    attributes: Mapping[str, Value] = field(default_factory=dict)  # its product's
    place: str = ""  # where the catalog lists it, such as "line 7"
    group_id: str = ""  # its product's

    @property
    def is_remote(self) -> bool:
        return self.source.startswith(("http://", "https://"))

    @property
    def public_source(self) -> str:
        return public_url(self.source) if self.is_remote else self.source


@dataclass(frozen=True, slots=True)
class FeedProduct:
    id: str
    group_id: str  # shared by the variants of one article; empty if there are none
    attributes: Mapping[str, Value]
    photos: tuple[Photo, ...]  # the main one first; empty only if attributes alone were read
    place: str
    nulls: tuple[str, ...] = ()  # attributes that the catalog names for it without a value
