"""Products as a writer sends them, before their images are embedded."""

import hashlib
import re
from dataclasses import dataclass, field
from functools import cached_property

from lookalike.catalog.records import (
    LONGEST_SOURCE,
    Product,
    require_attributes,
    require_name,
    require_text,
)
from lookalike.errors import InvalidInputError
from lookalike.limits import Limits, require_at_most
from lookalike.vectors import Floats, to_bytes


@dataclass(frozen=True, eq=False)
class DraftImage:
    """New bytes, a ready vector, both, or else the hash of an image that the catalog holds."""

    data: bytes = b""
    vector: Floats | None = None
    held_hash: str = ""
    source: str = ""

    @property
    def is_reference(self) -> bool:
        return bool(self.held_hash) and not self.data and self.vector is None

    @cached_property
    def hash(self) -> str:
        if self.is_reference:
            return self.held_hash
        if self.vector is not None and not self.data:
            return hashlib.sha256(b"vector:" + to_bytes(self.vector)).hexdigest()
        return hashlib.sha256(self.data).hexdigest()


@dataclass(frozen=True)
class Draft:
    product: Product  # without images
    images: list[DraftImage] = field(default_factory=list)

    def require_valid(self, limits: Limits, *, merge: bool) -> None:
        require_name(self.product.id)
        require_text(self.product.group_id, "the group id")
        require_attributes(self.product.attributes, limits.max_attribute_bytes)
        if not self.images and not merge:
            raise InvalidInputError("a product needs at least one image")
        for image in self.images:
            require_text(image.source, "an image's source", LONGEST_SOURCE)
            if image.is_reference:
                require_hash(image.held_hash)
            elif image.held_hash and not image.data:
                raise InvalidInputError("an image takes a hash or a vector, not both")
            elif image.vector is not None:
                require_at_most(len(image.data), limits.max_image_bytes, "bytes in an image")


def require_hash(text: str) -> None:
    if not re.fullmatch("[0-9a-f]{64}", text):
        raise InvalidInputError("an image's hash is a SHA-256: 64 digits of lower-case hex")
