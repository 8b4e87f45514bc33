"""Vectors: how they are checked when a caller sends them, and how they are stored."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lookalike.errors import InvalidInputError, ModelMismatchError
from lookalike.model.manifest import Manifest

Floats = NDArray[np.float32]
LARGEST = 1e9  # far beyond any model's output, and squared distances stay finite in float32


def require_model(model_id: str, manifest: Manifest) -> None:
    if model_id != manifest.id:
        raise ModelMismatchError(
            f"the request is for model {model_id[:64]!r}, but this server has {manifest.id!r}"
        )


def checked_vector(values: Sequence[float], model_id: str, manifest: Manifest) -> Floats:
    """A caller's numbers as a vector of the served model."""
    if not model_id:
        raise InvalidInputError("a vector needs the id of the model that made it")
    require_model(model_id, manifest)
    if len(values) != manifest.dimensions:
        raise InvalidInputError(
            f"the vector has {len(values)} values, and the model's have {manifest.dimensions}"
        )
    vector = np.array(values, np.float32)
    if not (np.abs(vector) <= LARGEST).all():
        raise InvalidInputError(
            f"a vector's values must be finite, and at most {LARGEST:g} in size"
        )
    return vector


def to_bytes(vector: Floats) -> bytes:
    return vector.astype("<f4", copy=False).tobytes()


def from_bytes(data: bytes) -> Floats:
    """The result is read-only."""
    return np.frombuffer(data, "<f4")
