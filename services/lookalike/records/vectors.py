"""Vectors, and their stored form: little-endian float32."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike.records.junk import PictureKind

Floats = NDArray[np.float32]


class Embedding(NamedTuple):
    vector: Floats
    kind: PictureKind | None = None  # if the image was to be inspected


def to_bytes(vector: Floats) -> bytes:
    return vector.astype("<f4", copy=False).tobytes()


def from_bytes(data: bytes) -> Floats:
    """The result is read-only."""
    return np.frombuffer(data, "<f4")
