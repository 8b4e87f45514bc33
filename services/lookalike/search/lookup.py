"""A hash table in two columns. A dictionary takes ten times the memory, and cannot be mapped."""

from collections.abc import Callable

import numpy as np

from lookalike.search.columns import Columns
from lookalike.search.kernels.rows import rehashed

ABSENT = -1


class Lookup:
    """From well-mixed keys to positions. Keys may collide, so callers confirm each match."""

    def __init__(self, columns: Columns, name: str) -> None:
        self.keys = columns.named(f"{name}.keys", np.int64)  # by position
        self._slots = columns.named(f"{name}.slots", np.int32, edited=True)
        self._make_room()

    def find(self, key: int, is_it: Callable[[int], bool]) -> int:
        """The position, or ABSENT."""
        return self._slots.values.item(self._slot(key, is_it))

    def add(self, key: int, is_it: Callable[[int], bool]) -> int:
        """Give a key the next position, in place of the one that it had, which is returned."""
        slots, slot = self._slots.values, self._slot(key, is_it)
        earlier, slots[slot] = slots.item(slot), len(self.keys)
        self.keys.extend((key,))
        self._make_room()
        return earlier

    def _slot(self, key: int, is_it: Callable[[int], bool]) -> int:
        slots, keys = self._slots.values, self.keys.values
        slot = key & (len(slots) - 1)
        while (position := slots.item(slot)) != ABSENT:
            if keys.item(position) == key and is_it(position):
                break
            slot = (slot + 1) & (len(slots) - 1)
        return slot

    def _make_room(self) -> None:
        if 2 * len(self.keys) >= (size := len(self._slots)):
            self._slots.replace(rehashed(self._slots.values, self.keys.values, max(2 * size, 16)))
