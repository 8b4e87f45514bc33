"""What a catalog is read into."""

from collections.abc import Mapping
from dataclasses import dataclass, field

Value = str | float | bool | tuple[str, ...] | tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Photo:
    """One image of a product."""

    product_id: str
    source: str  # an absolute path, or an http(s) URL
    attributes: Mapping[str, Value] = field(default_factory=dict)  # its product's
    place: str = ""  # where the catalog lists it, such as "line 7"

    @property
    def is_remote(self) -> bool:
        return self.source.startswith(("http://", "https://"))


@dataclass(frozen=True, slots=True)
class Product:
    id: str
    group_id: str  # shared by the variants of one article; empty if there are none
    attributes: Mapping[str, Value]
    photos: tuple[Photo, ...]  # never empty; the main one first
    place: str
