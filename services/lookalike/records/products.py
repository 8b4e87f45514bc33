"""What the catalog holds, as plain values, and the rules that those values obey."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal, NamedTuple

import pydantic_core

from lookalike.errors import InvalidInputError
from lookalike.limits import require_at_most
from lookalike.records.junk import PictureKind
from lookalike.records.vectors import Floats

Scalar = str | float | bool
Attributes = dict[str, Scalar | list[Scalar] | None]  # None appears only in writes
AttributeKind = Literal["text", "number", "boolean"]

LONGEST_ID = 512  # bytes; also for group ids and attribute names
LONGEST_SOURCE = 8192


class StoredImage(NamedTuple):
    hash: str
    source: str = ""


class ImageVector(NamedTuple):
    """What one model makes of one image."""

    vector: Floats
    cluster: int
    is_supplied: bool = False  # whether a caller sent the vector, in place of the model's
    kind: PictureKind = PictureKind.PHOTO  # It is stored once, with the image's first vector.


@dataclass(frozen=True)
class Product:
    id: str
    images: tuple[StoredImage, ...] = ()
    group_id: str = ""
    attributes: Attributes = field(default_factory=dict)
    cluster: int = 0  # of the first image that is not junk, if any; the store fills it in
    annotations: dict[str, str] = field(default_factory=dict)
    junk: dict[int, str] = field(default_factory=dict)  # the store's `JunkReason`s, by position

    @property
    def photo_positions(self) -> list[int]:
        """The positions of the images that are not set aside."""
        return [position for position in range(len(self.images)) if position not in self.junk]


class Merge(NamedTuple):
    """How a write changes products in place of replacing them."""

    allow_missing: bool = False  # whether a product that does not exist is created
    replace_group: bool = False  # whether an empty group id clears the group


class Change(NamedTuple):
    """A product's latest state. With no images, it has been deleted."""

    number: int
    product: Product
    vectors: list[Floats]  # one for each image


class Outcome(Enum):
    CREATED = auto()
    UPDATED = auto()
    UNCHANGED = auto()


def kind_of(value: Scalar) -> AttributeKind:
    if isinstance(value, str):
        return "text"
    return "boolean" if isinstance(value, bool) else "number"


def scalars(attributes: Attributes) -> Iterator[tuple[str, Scalar]]:
    """Every (name, value), with lists unpacked."""
    for name, value in attributes.items():
        if isinstance(value, list):
            yield from ((name, item) for item in value)
        elif value is not None:
            yield name, value


def to_json(attributes: Mapping[str, object]) -> str:
    """The stored form. Unlike the dictionaries, two of these differ when 1 becomes True."""
    return _encoded(attributes).decode()


def _encoded(attributes: Mapping[str, object]) -> bytes:
    # This is several times as fast as `json.dumps`, which a stock file's merge would wait for.
    present = {
        name: attributes[name] for name in sorted(attributes) if attributes[name] is not None
    }
    return pydantic_core.to_json(present)


def require_annotations(annotations: dict[str, str], max_bytes: int) -> None:
    size = sum(len(key.encode()) + len(text.encode()) for key, text in annotations.items())
    require_at_most(size, max_bytes, "bytes of annotations")


def require_text(text: str, what: str, longest: int = LONGEST_ID) -> None:
    require_at_most(len(text.encode()), longest, f"bytes in {what}")
    if "\0" in text:  # PostgreSQL cannot store it
        raise InvalidInputError(f"{what} holds a NUL character")


def require_name(text: str, what: str = "a product id") -> None:
    if not text:
        raise InvalidInputError(f"{what} is empty")
    require_text(text, what)


def require_attribute_bytes(attributes: Attributes, max_bytes: int) -> None:
    require_at_most(len(_encoded(attributes)), max_bytes, "bytes of attributes")


def require_attributes(attributes: Attributes, max_bytes: int) -> None:
    require_attribute_bytes(attributes, max_bytes)
    for name in attributes:
        require_name(name, "an attribute's name")
    for name, value in scalars(attributes):
        if isinstance(value, float) and not math.isfinite(value):
            raise InvalidInputError(f"attribute {name!r} is {value}; numbers must be finite")
