"""The compiled loops of search. They check no bounds, and run without the interpreter lock."""

import heapq
from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

from lookalike.search.columns import Keys, Mask, Rows
from lookalike.vectors import Floats

Codes = NDArray[np.uint8]
Doubles = NDArray[np.float64]
_F = TypeVar("_F", bound=Callable[..., Any])
_FREE = -1  # in a hash table; as a float's bits it is a NaN, which no attribute holds
_SCRAMBLE = 0x2545F4914F6CDD1D  # any large odd number with well-mixed bits


def _compiled(signature: str, **options: Any) -> Callable[[_F], _F]:
    """Compile on import, so that no query waits for the compiler."""

    def compile_(function: _F) -> Any:
        try:
            return numba.njit(signature, nogil=True, cache=True, **options)(function)
        except RuntimeError:  # there is nowhere to write the cache
            return numba.njit(signature, nogil=True, **options)(function)

    return compile_


@_compiled("f4(f4[::1], f4[::1])", fastmath={"reassoc"})
def l1(a: Floats, b: Floats) -> np.float32:
    """Summed in double precision, so that processors of any vector width round alike."""
    total = 0.0
    for j in range(len(a)):
        total += abs(np.float64(a[j]) - np.float64(b[j]))
    return np.float32(total)


@_compiled("Tuple((u1[:, ::1], f4[::1]))(f4[:, ::1], f8[::1], f8)")
def encode(vectors: Floats, low: Doubles, step: float) -> tuple[Codes, Floats]:
    """Each value as one of 256 steps above `low`, and each vector's rounding error, in steps."""
    codes = np.empty(vectors.shape, np.uint8)
    errors = np.empty(len(vectors), np.float32)
    for i in range(len(vectors)):
        error = 0.01  # covers the rounding of this arithmetic itself
        for j in range(vectors.shape[1]):
            steps = min(max((vectors[i, j] - low[j]) / step, 0.0), 255.0)
            codes[i, j] = int(steps + 0.5)
            error += abs(steps - codes[i, j])
        errors[i] = error
    return codes, errors


@_compiled(
    "Tuple((i4[::1], f4[::1]))"
    "(f4[::1], i4[::1], i8, f8, f4[:, ::1], u1[:, ::1], f4[::1], f8[::1], f8)"
)
def scan(
    query: Floats,
    points: Rows,
    count: int,
    farthest: float,
    vectors: Floats,
    codes: Codes,
    errors: Floats,
    low: Doubles,
    step: float,
) -> tuple[Rows, Floats]:
    """Exactly the `count` nearest of `points` within `farthest`, nearest first.

    The distance between two codes, less both rounding errors, is never above the true distance
    (clipping only shortens it). So most points are ruled out without reading their vectors.
    """
    query_codes, query_errors = encode(query.reshape(1, -1), low, step)
    code = query_codes[0]
    best = [(np.float32(0), np.int32(0)) for _ in range(0)]  # a heap, with the farthest on top
    bound = farthest / step * 1.00001 + query_errors[0]
    for point in points:
        total = np.int32(0)
        for j in range(len(code)):  # written so that it compiles to sums of absolute differences
            total = np.int32(total + abs(np.int32(np.int32(codes[point, j]) - np.int32(code[j]))))
        if total - errors[point] > bound:
            continue
        distance = l1(query, vectors[point])
        if distance > farthest:
            continue
        if len(best) < count:
            heapq.heappush(best, (-distance, point))
        else:
            heapq.heappushpop(best, (-distance, point))
        if len(best) == count:
            farthest = float(-best[0][0])
            bound = farthest / step * 1.00001 + query_errors[0]
    nearest, distances = np.empty(len(best), np.int32), np.empty(len(best), np.float32)
    for place in range(len(best) - 1, -1, -1):
        negative, nearest[place] = heapq.heappop(best)
        distances[place] = -negative
    return nearest, distances


@_compiled("i4[::1](b1[::1], i8)")
def positions(mask: Mask, start: int) -> Rows:
    """Where the mask is set, from `start` on."""
    found, count = np.empty(len(mask) - start + 1, np.int32), 0
    for position in range(start, len(mask)):
        found[count] = position
        count += mask[position]
    return found[:count]


@numba.njit(inline="always")
def _slot(table: Keys, key: int) -> int:
    """Where a key is, or would go, in a hash table whose length is a power of two."""
    last = len(table) - 1
    slot = (((key ^ (key >> 32)) * _SCRAMBLE) >> 40) & last
    # "Neither the key nor free" as one branch that is rarely taken, not two that the data decides.
    while min(np.uint64(table[slot] ^ key), np.uint64(table[slot] ^ _FREE)):
        slot = (slot + 1) & last
    return slot


@_compiled("i8[::1](i8[::1])")
def _table_of(keys: Keys) -> Keys:
    size = 256
    while size < 8 * len(keys):
        size *= 2
    table = np.full(size, _FREE, np.int64)
    for key in keys:
        table[_slot(table, key)] = key
    return table


@_compiled("b1[::1](i8[::1], i8[::1])")
def among(keys: Keys, wanted: Keys) -> Mask:
    """Which keys are in `wanted`."""
    table, found = _table_of(wanted), np.empty(len(keys), np.bool_)
    for i in range(len(keys)):
        found[i] = table[_slot(table, keys[i])] != _FREE
    return found


@_compiled("void(b1[::1], i4[::1], f8[::1], f8[::1])")
def mark_among(mask: Mask, rows: Rows, values: Doubles, wanted: Doubles) -> None:
    """Set the mask at each row whose value is, bit for bit, in `wanted`."""
    found = among(values.view(np.int64), wanted.view(np.int64))
    for i in range(len(rows)):
        mask[rows[i]] |= found[i]


@_compiled("void(b1[::1], i4[::1], f8[::1], f8, f8)")
def mark_between(mask: Mask, rows: Rows, values: Doubles, low: float, high: float) -> None:
    for i in range(len(rows)):
        mask[rows[i]] |= (low <= values[i]) & (values[i] <= high)


@_compiled("b1[::1](b1[::1], i4[::1], i4[::1], i8)")
def points_of(products: Mask, image_rows: Rows, image_points: Rows, points: int) -> Mask:
    """Which points are an image of one of these products."""
    mask = np.zeros(points, np.bool_)
    for image in range(len(image_rows)):
        mask[image_points[image]] |= products[image_rows[image]]
    return mask


@_compiled(
    "Tuple((i4[::1], f4[::1]))"
    "(i4[::1], f4[::1], i4[::1], i4[::1], i4[::1], b1[::1], i8[::1], i8[::1], i8[::1])"
)
def images_at(
    points: Rows,
    distances: Floats,
    latest_image: Rows,
    earlier_image: Rows,
    image_rows: Rows,
    products: Mask,
    product_keys: Keys,
    group_keys: Keys,
    banned: Keys,
) -> tuple[Rows, Floats]:
    """The images at these points, of products that are allowed and not banned, with distances."""
    images, their_distances, table = [], [], _table_of(banned)
    for i in range(len(points)):
        image = latest_image[points[i]]
        while image >= 0:
            row = image_rows[image]
            product, group = _slot(table, product_keys[row]), _slot(table, group_keys[row])
            if products[row] and table[product] == _FREE and table[group] == _FREE:
                images.append(image)
                their_distances.append(distances[i])
            image = earlier_image[image]
    return np.array(images, np.int32), np.array(their_distances, np.float32)


@_compiled("i4[::1](f4[:, ::1], f4[::1], f4[:, ::1], f4[:, ::1], i8, f8, f8)")
def pick(
    vectors: Floats,
    distances: Floats,
    shown: Floats,
    own: Floats,
    count: int,
    diversity: float,
    duplicate: float,
) -> Rows:
    """Choose up to `count` of the candidates, which come nearest first, by marginal relevance.

    None is within `duplicate` of another, of one `shown` before, or of the query's `own` images.
    """
    gaps = np.full(len(vectors), np.inf)  # to the nearest that is shown or picked
    free = np.ones(len(vectors), np.bool_)
    for i in range(len(vectors)):
        for j in range(len(shown)):
            gaps[i] = min(gaps[i], l1(vectors[i], shown[j]))
        for j in range(len(own)):
            free[i] &= l1(vectors[i], own[j]) > duplicate
    picked = np.empty(count, np.int32)
    for place in range(count):
        best, best_cost = -1, np.inf
        for i in range(len(vectors)):
            if free[i] and gaps[i] > duplicate:
                gap = gaps[i] if gaps[i] < np.inf else 0.0
                cost = (1 - diversity) * distances[i] - diversity * gap
                if cost < best_cost:
                    best, best_cost = i, cost
        if best < 0:
            return picked[:place]
        picked[place], free[best] = best, False
        for i in range(len(vectors)):
            if free[i]:
                gaps[i] = min(gaps[i], l1(vectors[i], vectors[best]))
    return picked
