"""Between distances and scores. `distances` and `scores` are the knots of a falling line."""

import numba
import numpy as np

from lookalike.index.columns import Doubles, Keys
from lookalike.index.kernels.compiler import compiled
from lookalike.index.kernels.distances import l1
from lookalike.records.vectors import Floats

# A distance's bin is the leading bits of its float32, so bins are 0.4% wide at any scale.
_SHIFT = 15
_BINS = 2 ** (31 - _SHIFT)
_INFINITY = 0x7F800000  # as a float32's bits


@compiled("f4[:, ::1](f4[:, ::1], i8[::1], f4[:, ::1])", nogil=True)
def pairwise(vectors: Floats, places: Keys, known: Floats) -> Floats:
    """The distances between all the vectors. `places` has each one's row in `known`, or -1."""
    gaps = np.zeros((len(vectors), len(vectors)), np.float32)
    for i in range(len(vectors)):
        for j in range(i):
            is_known = places[i] >= 0 and places[j] >= 0
            gap = known[places[i], places[j]] if is_known else l1(vectors[i], vectors[j])
            gaps[i, j] = gaps[j, i] = gap
    return gaps


@compiled("i8[::1](f4[:, :], i8)", nogil=True)
def histogram(ranked: Floats, first_weight: int) -> Keys:
    """By bin, the weight of the finite distances. A row's k-th weighs `first_weight / k**2`."""
    weights = np.zeros(_BINS, np.int64)
    for row in ranked:
        for k in range(1, np.searchsorted(row, np.inf) + 1):
            weights[np.float32(row[k - 1]).view(np.int32) >> _SHIFT] += int(first_weight / (k * k))
    return weights


def bin_ends(bins: Keys) -> Doubles:
    return ((bins + 1) << _SHIFT).astype(np.int32).view(np.float32).astype(np.float64)


@numba.njit(forceinline=True)
def _score(distance: np.float32, distances: Doubles, scores: Doubles) -> np.float32:
    if distance >= distances[-1]:
        return np.float32(0)
    n = np.searchsorted(distances, distance, side="right")
    share = (distance - distances[n - 1]) / (distances[n] - distances[n - 1])
    return np.float32(scores[n - 1] + share * (scores[n] - scores[n - 1]))


@compiled("f4[::1](f4[::1], f8[::1], f8[::1])")
def scores_of(values: Floats, distances: Doubles, scores: Doubles) -> Floats:
    found = np.empty(len(values), np.float32)
    for i in range(len(values)):
        found[i] = _score(values[i], distances, scores)
    return found


@compiled("f8(f8, f8[::1], f8[::1])")
def max_distance(min_score: float, distances: Doubles, scores: Doubles) -> float:
    """It bisects the float32s, so that rounding never drops a result with just that score."""
    low, high = 0, _INFINITY
    while low < high:
        middle = (low + high + 1) // 2
        if _score(np.int32(middle).view(np.float32), distances, scores) >= np.float32(min_score):
            low = middle
        else:
            high = middle - 1
    return float(np.int32(low).view(np.float32))


@compiled("f8[::1](f4[::1], f8[::1], f8[::1], f8[::1])")
def lifted(values: Floats, lifts: Doubles, distances: Doubles, scores: Doubles) -> Doubles:
    """The distances whose scores are higher by `lifts`. The line goes on beyond both its ends."""
    found = values.astype(np.float64)
    for i in range(len(values)):
        if lifts[i]:
            score, n = _score(values[i], distances, scores) + lifts[i], 1
            while n < len(scores) - 1 and scores[n] > score:
                n += 1
            share = (score - scores[n - 1]) / (scores[n] - scores[n - 1])
            beyond = max(found[i] - distances[-1], 0.0)
            found[i] = distances[n - 1] + share * (distances[n] - distances[n - 1]) + beyond
    return found
