"""Products as a caller sends them, before their images are embedded, and their validation."""

import hashlib
import re
from dataclasses import dataclass, field
from functools import cached_property

from lookalike.errors import InvalidInputError
from lookalike.limits import Limits, require_at_most
from lookalike.model.manifest import Manifest
from lookalike.records.products import (
    LONGEST_SOURCE,
    Product,
    require_annotations,
    require_attributes,
    require_name,
    require_text,
)
from lookalike.records.vectors import Floats, to_bytes


@dataclass(frozen=True, eq=False)
class ImageInput:
    """An image's bytes, a precomputed vector, both, or else the hash of a stored image."""

    data: bytes = b""
    vector: Floats | None = None
    stored_hash: str = ""
    source: str = ""
    model_id: str = ""  # of the vector

    @property
    def is_reference(self) -> bool:
        return bool(self.stored_hash) and not self.data and self.vector is None

    @cached_property
    def hash(self) -> str:
        if self.is_reference:
            return self.stored_hash
        if self.vector is not None and not self.data:
            return hashlib.sha256(b"vector:" + to_bytes(self.vector)).hexdigest()
        return hashlib.sha256(self.data).hexdigest()


@dataclass(frozen=True)
class ProductInput:
    product: Product  # without images
    images: list[ImageInput] = field(default_factory=list)

    def require_valid(self, limits: Limits, manifest: Manifest, *, merge: bool) -> None:
        for image in self.images:
            if image.vector is not None:
                manifest.checked_vector(image.vector, image.model_id)
        require_name(self.product.id)
        require_text(self.product.group_id, "the group id")
        require_attributes(self.product.attributes, limits.max_attribute_bytes)
        require_annotations(self.product.annotations, limits.max_attribute_bytes)
        if not self.images and not merge:
            raise InvalidInputError("a product needs at least one image")
        for image in self.images:
            require_text(image.source, "an image's source", LONGEST_SOURCE)
            if image.is_reference:
                require_hash(image.stored_hash)
            elif image.stored_hash and not image.data:
                raise InvalidInputError("an image takes a hash or a vector, not both")
            elif image.vector is not None:
                require_at_most(len(image.data), limits.max_image_bytes, "bytes in an image")


def require_hash(text: str) -> None:
    if not re.fullmatch("[0-9a-f]{64}", text):
        raise InvalidInputError("an image's hash is a SHA-256: 64 digits of lower-case hex")
