"""Finding candidates by their PCA projections, and ranking them by exact L1."""

import heapq
import math

import numpy as np
from numpy.typing import NDArray

from lookalike.index.columns import Mask, Rows
from lookalike.index.kernels.compiler import PCA_SIZE, compiled, fetch, prefetch, squared_gap
from lookalike.index.kernels.distances import l1, nearest_first
from lookalike.records.vectors import Floats

Codes = NDArray[np.int8]
Labels = NDArray[np.uint64]  # points, as hnswlib gives them
_CODES_AHEAD, _VECTORS_AHEAD = 32, 4  # prefetch distances
_BLOCK = 256  # codes that are measured before any is looked at
_FEWEST_SAMPLES = 12


@compiled(
    "f4[:, ::1](f4[:, ::1], f4[::1], f4[:, ::1])", fastmath={"reassoc", "contract"}, nogil=True
)
def project(vectors: Floats, mean: Floats, axes: Floats) -> Floats:
    """`(vectors - mean) @ axes.T`, clipped, without waking the threads of BLAS, which then spin."""
    projected, centred = np.empty((len(vectors), PCA_SIZE), np.float32), np.empty_like(mean)
    for row in range(len(vectors)):
        for j in range(len(mean)):
            centred[j] = vectors[row, j] - mean[j]
        for i in range(PCA_SIZE):
            total = np.float32(0)
            for j in range(len(mean)):
                total += axes[i, j] * centred[j]
            # A NaN is clipped too.
            projected[row, i] = min(float(total), 127) if total > -127 else -127
    return projected


@compiled("Tuple((u8[:, ::1], f4[:, ::1]))(f4[:, ::1], i8, i4[::1], i1[:, ::1])", nogil=True)
def scan_codes(projected: Floats, count: int, points: Rows, codes: Codes) -> tuple[Labels, Floats]:
    """The `count` nearest of more than that many `points`, in the form of hnswlib's answer.

    `codes` has a row for each of them, or else for each point of the index.
    """
    code, is_own = np.rint(projected[0]).astype(np.int16), len(codes) == len(points)
    # Each entry holds a squared distance above a point. Whenever they pile up, the worst go.
    kept, end, limit = np.empty(2 * count + _BLOCK, np.int64), 0, np.int32(2**31 - 1)
    gaps = np.empty(_BLOCK, np.int32)
    for start in range(0, len(points), _BLOCK):
        size = min(_BLOCK, len(points) - start)
        if is_own:
            for i in range(size):
                gaps[i] = squared_gap(codes, start + i, code)
        else:
            for i in range(size):
                prefetch(codes, PCA_SIZE * points[min(start + i + _CODES_AHEAD, len(points) - 1)])
                gaps[i] = squared_gap(codes, points[start + i], code)
        for i in range(size):
            if gaps[i] < limit:
                kept[end] = np.int64(gaps[i]) << 32 | points[start + i]
                end += 1
        if end >= 2 * count:
            kept[:end] = np.partition(kept[:end], count - 1)
            end, limit = count, np.int32(kept[count - 1] >> 32)
    nearest = np.sort(kept[:end])[:count].reshape(1, -1)
    return (nearest & 0xFFFFFFFF).astype(np.uint64), (nearest >> 32).astype(np.float32)


@compiled(
    "Tuple((i4[::1], f4[::1], i8, f8))"
    "(f4[::1], u8[:, ::1], f4[:, ::1], b1[::1], f4[:, ::1], i8, f8, f8)",
    nogil=True,
)
def rerank(
    query: Floats,
    labels: Labels,
    gaps: Floats,
    mask: Mask,
    vectors: Floats,
    count: int,
    max_distance: float,
    l2_per_l1: float,
) -> tuple[Rows, Floats, int, float]:
    """The `count` nearest by L1, how many candidates pass the mask, and an estimate of the misses.

    Candidates come in the order of `gaps`, their squared projected distances. A squared true
    distance is that gap plus what the projection drops, which is taken to be normally distributed
    as it is among these candidates. That gives each further point's chance of being among the
    nearest. The estimate is the sum of those chances, as a share of `count`.
    """
    passing = np.flatnonzero(mask[labels[0]])
    points, width = labels[0][passing].astype(np.int32), vectors.strides[0]
    fetch(vectors, points)  # This also warms the TLB.
    best = [(np.float32(0), np.int32(0)) for _ in range(0)]  # a heap, with the farthest on top
    dropped = np.empty(len(points))
    for place, point in enumerate(points):
        start = points[min(place + _VECTORS_AHEAD, len(points) - 1)] * width
        for byte in range(start, start + width, 64):
            prefetch(vectors, byte)
        distance = l1(query, vectors[point])
        dropped[place] = (l2_per_l1 * distance) ** 2 - gaps[0, passing[place]]
        if distance <= max_distance:
            if len(best) < count:
                heapq.heappush(best, (-distance, point))
            else:
                heapq.heappushpop(best, (-distance, point))
            if len(best) == count:
                max_distance = float(-best[0][0])
    misses = math.inf
    if len(points) > max(count, _FEWEST_SAMPLES):
        typical = dropped[len(points) // 4 :]  # The first may be copies of the query.
        middle, last = gaps[0, passing[len(points) // 2]], gaps[0, -1]
        spread = typical.std() + 1
        z = (last + typical.mean() - (l2_per_l1 * max_distance) ** 2) / spread
        # The normal loss function integrates the chances, for points of an even density.
        loss = math.exp(-z * z / 2) / math.sqrt(2 * math.pi) - z * math.erfc(z / 2**0.5) / 2
        misses = len(points) / 2 / (last - middle + 1) * spread * loss / count
    return (*nearest_first(best), len(points), misses)
