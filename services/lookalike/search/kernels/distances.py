"""Exact L1: the nearest of some points, and a varied choice among them."""

import heapq

import numpy as np
from numpy.typing import NDArray

from lookalike.search.columns import Doubles, Rows
from lookalike.search.kernels.compiler import compiled, prefetch
from lookalike.vectors import Floats

Codes = NDArray[np.uint8]
_AHEAD = 3  # vectors on their way from memory while one is measured


@compiled("f4(f4[::1], f4[::1])", fastmath={"reassoc"})
def l1(a: Floats, b: Floats) -> np.float32:
    """Summed in double precision, so that processors of any vector width round alike."""
    total = 0.0
    for j in range(len(a)):
        total += abs(np.float64(a[j]) - np.float64(b[j]))
    return np.float32(total)


@compiled("Tuple((u1[:, ::1], f4[::1]))(f4[:, ::1], f8[::1], f8)")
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


@compiled(
    "Tuple((i4[::1], f4[::1]))"
    "(f4[::1], i4[::1], i8, f8, f4[:, ::1], u1[:, ::1], f4[::1], f8[::1], f8)",
    nogil=True,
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
    (clipping only shortens it). So most points that have a code are ruled out by it alone.
    """
    query_codes, query_errors = encode(query.reshape(1, -1), low, step)
    code = query_codes[0]
    best = [(np.float32(0), np.int32(0)) for _ in range(0)]  # a heap, with the farthest on top
    bound = farthest / step * 1.00001 + query_errors[0]
    for place, point in enumerate(points):
        if point < len(codes):
            total = np.int32(0)
            for j in range(len(code)):  # written so as to compile to sums of absolute differences
                gap = np.int32(np.int32(codes[point, j]) - np.int32(code[j]))
                total = np.int32(total + abs(gap))
            if total - errors[point] > bound:
                continue
        else:
            start = points[min(place + _AHEAD, len(points) - 1)] * vectors.strides[0]
            for byte in range(start, start + vectors.strides[0], 64):
                prefetch(vectors, byte)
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


@compiled("i4[::1](f4[:, ::1], f4[::1], f4[:, ::1], f4[:, ::1], i8, f8, f8)", nogil=True)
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
