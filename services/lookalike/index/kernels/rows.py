"""Loops over the index's columns: masks, hash tables, and from points to products."""

import heapq
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from lookalike.index.columns import Doubles, Keys, Mask, Rows
from lookalike.index.kernels.compiler import compiled, fetch
from lookalike.records.vectors import Floats

Bytes = NDArray[np.uint8]
_FREE = -1  # An empty slot. As a float's bits it is a NaN, which no attribute holds.
_SCRAMBLE = 0x2545F4914F6CDD1D  # any large odd number with well-mixed bits
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)


@compiled("i4[::1](b1[::1])", nogil=True)
def positions(mask: Mask) -> Rows:
    """The positions at which the mask is set."""
    found, count = np.empty(mask.view(np.uint8).sum() + 1, np.int32), 0
    for position in range(len(mask)):
        found[count] = position
        count += mask[position]
    return found[:count]


@compiled("i4[::1](i4[::1], i8[::1], i8)")
def rehashed(slots: Rows, keys: Keys, size: int) -> Rows:
    """A `HashTable`'s slots, in a larger table."""
    table = np.full(size, _FREE, np.int32)
    for position in slots:
        if position != _FREE:
            slot = keys[position] & (size - 1)
            while table[slot] != _FREE:
                slot = (slot + 1) & (size - 1)
            table[slot] = position
    return table


@compiled("i4[::1](i8, i4[::1], b1[::1])")
def live_chain(row: int, earlier: Rows, live: Mask) -> Rows:
    """The live rows of the linked list that begins at `row`."""
    found = []
    while row != _FREE:
        if live[row]:
            found.append(row)
        row = earlier[row]
    return np.array(found, np.int32)


@numba.njit(forceinline=True)
def _slot(table: Keys, key: Any) -> int:
    """Where a key is, or would go, in a hash table whose length is a power of two."""
    last = len(table) - 1
    slot = (((key ^ (key >> 32)) * _SCRAMBLE) >> 40) & last
    # "Neither the key nor free" is one rarely taken branch, which predicts better than two.
    while min(np.uint64(table[slot] ^ key), np.uint64(table[slot] ^ _FREE)):
        slot = (slot + 1) & last
    return slot


@numba.njit(forceinline=True)
def _add(table: Keys, key: Any) -> bool:
    """Returns whether the key is new."""
    slot = _slot(table, key)
    is_new, table[slot] = table[slot] == _FREE, key
    return is_new


@compiled("i8[::1](i8[::1], i8)")
def _table_of(keys: Keys, room: int) -> Keys:
    size = 32
    while size < room:
        size *= 2
    table = np.full(size, _FREE, np.int64)
    for key in keys:
        table[_slot(table, key)] = key
    return table


@compiled("i4[::1](i8[::1])")
def numbered(keys: Keys) -> Rows:
    """Equal keys get the same number. Numbers count from 0, in order of first appearance."""
    table = _table_of(keys[:0], 4 * len(keys))
    by_slot, numbers, count = np.empty(len(table), np.int32), np.empty(len(keys), np.int32), 0
    for i, key in enumerate(keys):
        slot = _slot(table, key)
        if table[slot] == _FREE:
            table[slot], by_slot[slot] = key, count
            count += 1
        numbers[i] = by_slot[slot]
    return numbers


@compiled("Tuple((i4[::1], f8[::1]))(i4[::1], i4[::1], f8[::1])")
def gather(wanted: Rows, rows: Rows, values: Doubles) -> tuple[Rows, Doubles]:
    """A sparse column's values for the `wanted` rows, each beside its row's place in `wanted`."""
    places, found = [np.int32(0) for _ in range(0)], [0.0 for _ in range(0)]
    for place, row in enumerate(wanted):
        # Where every product has one value, a row's is at its own position.
        is_aligned = row < len(rows) and rows[row] == row and (not row or rows[row - 1] < row)
        entry = np.int64(row) if is_aligned else np.searchsorted(rows, row)
        while entry < len(rows) and rows[entry] == row:
            places.append(np.int32(place))
            found.append(values[entry])
            entry += 1
    return np.array(places, np.int32), np.array(found, np.float64)


@compiled("f8[::1](i8, i4[::1], f8[::1], f8[::1])")
def best_ranks(size: int, places: Rows, values: Doubles, ordered: Doubles) -> Doubles:
    """By place, the share of `ordered` that lies below its greatest value; 0 if it has none."""
    ranks = np.zeros(size)
    for place, value in zip(places, values):  # noqa: B905
        rank = np.searchsorted(ordered, value) / len(ordered) if len(ordered) else 1.0
        ranks[place] = max(ranks[place], rank)
    return ranks


@compiled("void(b1[::1], i8, i4[::1], f8[::1], f8[::1])", nogil=True)
def mark_among(mask: Mask, first: int, rows: Rows, values: Doubles, wanted: Doubles) -> None:
    """Set the mask, which begins at row `first`, where a value is, bit for bit, in `wanted`."""
    table, bits = _table_of(wanted.view(np.int64), 256 + 8 * len(wanted)), values.view(np.int64)
    for i in range(np.searchsorted(rows, first), len(rows)):
        mask[rows[i] - first] |= table[_slot(table, bits[i])] != _FREE


@compiled("void(b1[::1], i8, i4[::1], f8[::1], f8, f8)", nogil=True)
def mark_between(
    mask: Mask, first: int, rows: Rows, values: Doubles, low: float, high: float
) -> None:
    for i in range(np.searchsorted(rows, first), len(rows)):
        mask[rows[i] - first] |= (low <= values[i]) & (values[i] <= high)


@compiled("void(b1[::1], i8, b1[::1], i4[::1], i4[::1])", nogil=True)
def mark_points(points: Mask, first: int, products: Mask, rows: Rows, image_points: Rows) -> None:
    """Set the points of these products' images, from row `first` on. `rows` is by image."""
    for image in range(np.searchsorted(rows, first), len(rows)):
        points[image_points[image]] |= products[rows[image]]


@compiled(
    "Tuple((i4[::1], f4[::1], i8))(i4[::1], f4[::1], i8, i4[::1], i4[::1], i4[::1],"
    " b1[::1], b1[::1], i8[::1], i8[::1], i8[::1], b1, b1)"
)
def best_images(
    points: Rows,
    distances: Floats,
    count: int,
    latest_image: Rows,
    earlier_image: Rows,
    image_rows: Rows,
    live: Mask,
    products: Mask,
    product_keys: Keys,
    group_keys: Keys,
    excluded: Keys,
    one_per_group: bool,
    with_variants: bool,
) -> tuple[Rows, Floats, int]:
    """The nearest image of up to `count` products or groups, among those that are eligible.

    It also returns how many it found. `with_variants` adds the other products of those groups that
    come before the last. Ties are broken by key, so every replica agrees.
    """
    found = [(np.float32(0), np.int64(0), np.int32(0)) for _ in range(0)]
    exclusions = _table_of(excluded, 4 * len(excluded))
    # Prefetching a column at a time overlaps the cache misses.
    latest = latest_image[points]
    rows = image_rows[latest]
    fetch(earlier_image, latest)
    fetch(live, rows)
    fetch(products, rows)
    fetch(product_keys, rows)
    fetch(group_keys, rows)
    for i in range(len(points)):
        image = latest[i]
        while image >= 0:
            row = image_rows[image]
            product, group = (
                _slot(exclusions, product_keys[row]),
                _slot(exclusions, group_keys[row]),
            )
            if (
                live[row]
                and products[row]
                and exclusions[product] == _FREE
                and exclusions[group] == _FREE
            ):
                found.append((distances[i], product_keys[row], image))
            image = earlier_image[image]
    heapq.heapify(found)
    most = len(found) if with_variants else count
    images, their_distances = np.empty(most, np.int32), np.empty(most, np.float32)
    taken, counted, seen = 0, 0, _table_of(excluded[:0], 4 * most)
    while len(found) and counted < count:
        distance, key, image = heapq.heappop(found)
        unit = group_keys[image_rows[image]] if one_per_group else key
        is_new = _add(seen, unit)
        if is_new | (with_variants and _add(seen, key)):
            images[taken], their_distances[taken] = image, distance
            taken, counted = taken + 1, counted + is_new
    return images[:taken], their_distances[:taken], counted


@compiled(
    "Tuple((u1[::1], i8[:, ::1]))"
    "(i4[::1], i4[::1], u1[:, ::1], u1[::1], i8[::1], i4[::1], i4[::1], i8[::1])"
)
def describe(
    images: Rows,
    image_rows: Rows,
    hashes: Bytes,
    names: Bytes,
    name_starts: Keys,
    image_positions: Rows,
    clusters: Rows,
    product_keys: Keys,
) -> tuple[Bytes, Keys]:
    """For each image: its product's id, group id and its hash in hex, each ended by a NUL; and a
    column of its place in the product, the product's cluster and the product's key.
    """
    rows = image_rows[images]
    fetch(hashes, images)
    fetch(image_positions, images)
    fetch(clusters, rows)
    fetch(names, name_starts[rows])
    size = (name_starts[rows + 1] - name_starts[rows]).sum() + 65 * len(rows)
    text, numbers, end = np.zeros(size, np.uint8), np.empty((3, len(rows)), np.int64), 0
    for i, row in enumerate(rows):
        for byte in names[name_starts[row] : name_starts[row + 1]]:
            text[end] = byte
            end += 1
        for byte in hashes[images[i]]:
            text[end], text[end + 1] = _HEX[byte >> 4], _HEX[byte & 15]
            end += 2
        end += 1
        numbers[0, i] = image_positions[images[i]]
        numbers[1, i], numbers[2, i] = clusters[row], product_keys[row]
    return text, numbers
