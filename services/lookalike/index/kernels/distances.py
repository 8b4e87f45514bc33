"""Exact L1: k-nearest-neighbour search by brute force."""

import heapq

import numba
import numpy as np
from numpy.typing import NDArray

from lookalike.index.columns import Doubles, Rows
from lookalike.index.kernels.compiler import BLOCK, absolute_gap, compiled, fetch, prefetch
from lookalike.records.vectors import Floats

Codes = NDArray[np.uint8]
_AHEAD = 8  # the prefetch distance, in vectors


@numba.njit(forceinline=True)
def keep_smallest(heap: list, value: np.float32, count: int) -> np.float32:
    """Push onto a top-k heap of negated values. Returns the k-th smallest, once there is one."""
    if len(heap) < count:
        heapq.heappush(heap, -value)
    else:
        heapq.heapreplace(heap, -value)
    return -heap[0] if len(heap) == count else np.float32(np.inf)


@numba.njit
def nearest_first(best: list) -> tuple[Rows, Floats]:
    """Empty a heap of (negated distance, point)."""
    nearest, distances = np.empty(len(best), np.int32), np.empty(len(best), np.float32)
    for place in range(len(best) - 1, -1, -1):
        negative, nearest[place] = heapq.heappop(best)
        distances[place] = -negative
    return nearest, distances


@compiled("f4(f4[::1], f4[::1])", fastmath={"reassoc"})
def l1(a: Floats, b: Floats) -> np.float32:
    """Summed in double precision, so that processors of any vector width round alike."""
    total = 0.0
    for j in range(len(a)):
        total += abs(np.float64(a[j]) - np.float64(b[j]))
    return np.float32(total)


@compiled("Tuple((u1[:, ::1], f4[::1]))(f4[:, ::1], f8[::1], f8)")
def encode(vectors: Floats, low: Doubles, step: float) -> tuple[Codes, Floats]:
    """Scalar quantization to 256 steps above `low`, with each vector's L1 error in steps."""
    codes = np.zeros((len(vectors), len(low) + -len(low) % BLOCK), np.uint8)
    errors = np.empty(len(vectors), np.float32)
    for i in range(len(vectors)):
        error = 0.01  # This covers the rounding of this arithmetic itself.
        for j in range(vectors.shape[1]):
            steps = min(max((vectors[i, j] - low[j]) / step, 0.0), 255.0)
            codes[i, j] = int(steps + 0.5)
            error += abs(steps - codes[i, j])
        errors[i] = error
    return codes, errors


@compiled(
    "Tuple((i4[::1], f4[::1]))"
    "(f4[::1], i4[::1], i8, f8, f4[:, ::1], u1[:, ::1], f4[::1], f8[::1], f8)",
    nogil=True,
)
def scan(
    query: Floats,
    points: Rows,
    count: int,
    max_distance: float,
    vectors: Floats,
    codes: Codes,
    errors: Floats,
    low: Doubles,
    step: float,
) -> tuple[Rows, Floats]:
    """Exactly the `count` nearest of `points` within `max_distance`, nearest first.

    The distance between two codes, less both rounding errors, is never above the true distance
    (clipping only shortens it). So most points that have a code are ruled out by it alone.
    """
    query_codes, query_errors = encode(query.reshape(1, -1), low, step)
    code = query_codes[0]
    lower_bounds = np.full(len(points), -np.inf, np.float32)  # in steps
    fetch(vectors, points[: 16 * _AHEAD])  # This also warms the TLB.
    likeliest = [np.float32(0) for _ in range(0)]  # a heap of the least lower bounds, negated
    edge = np.float32(np.inf)
    for place, point in enumerate(points):
        if point < len(codes):
            total = np.int32(0)
            for start in range(0, len(code), BLOCK):
                total += absolute_gap(codes, point * len(code) + start, code, start)
            lower = np.float32(total) - errors[np.uint32(point)]
            lower_bounds[place] = lower
            if lower < edge:
                edge = keep_smallest(likeliest, lower, count)

    best = [(np.float32(0), np.int32(0)) for _ in range(0)]  # a heap, with the max_distance on top
    bound = max_distance / step * 1.00001 + query_errors[0]
    for is_likely in (True, False):  # The likeliest go first, and rule out the most.
        for place in range(len(points)):
            if lower_bounds[place] > bound or (lower_bounds[place] <= edge) != is_likely:
                continue
            start = points[min(place + _AHEAD, len(points) - 1)] * vectors.strides[0]
            if start >= len(codes) * vectors.strides[0]:
                for byte in range(start, start + vectors.strides[0], 64):
                    prefetch(vectors, byte)
            distance = l1(query, vectors[points[place]])
            if distance > max_distance:
                continue
            if len(best) < count:
                heapq.heappush(best, (-distance, points[place]))
            else:
                heapq.heappushpop(best, (-distance, points[place]))
            if len(best) == count:
                max_distance = float(-best[0][0])
                bound = max_distance / step * 1.00001 + query_errors[0]
    return nearest_first(best)
