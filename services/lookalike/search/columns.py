"""The index keeps arrays, not an object for each product. These are their building blocks."""

import hashlib

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Rows = NDArray[np.int32]  # positions in a column
Mask = NDArray[np.bool_]
Keys = NDArray[np.int64]


class Column:
    """An array that grows at its end. An earlier `values` stays readable while it does."""

    def __init__(self, dtype: DTypeLike, *width: int) -> None:
        self._buffer: NDArray = np.empty((0, *width), dtype)
        self.values = self._buffer

    def __len__(self) -> int:
        return len(self.values)

    def extend(self, values: ArrayLike) -> None:
        new = np.asarray(values, self._buffer.dtype)
        if not len(new):
            return
        start, end = len(self), len(self) + len(new)
        if end > len(self._buffer):
            # The spare half takes no memory until it is written.
            self._buffer = np.empty((2 * end, *self._buffer.shape[1:]), self._buffer.dtype)
            self._buffer[:start] = self.values
        self._buffer[start:end] = new
        self.values = self._buffer[:end]


def key_of(text: str) -> int:
    """A 64-bit stand-in for text, the same on every replica."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)
