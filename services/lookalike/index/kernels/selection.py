"""Choosing results one by one from a pool of candidates, under rules that tie them together."""

import numba
import numpy as np

from lookalike.index.columns import Doubles, Keys, Mask, Rows
from lookalike.index.kernels.compiler import compiled
from lookalike.index.kernels.distances import l1
from lookalike.index.kernels.rows import numbered
from lookalike.records.vectors import Floats


@numba.njit(forceinline=True)
def _has_room(entry: int, earlier: Rows, values: Rows, room: Rows) -> bool:
    """Whether no value in the linked list of entries has reached its cap."""
    while entry >= 0 and room[values[entry]] > 0:
        entry = earlier[entry]
    return entry < 0


@numba.njit(forceinline=True)
def _use_room(entry: int, earlier: Rows, values: Rows, room: Rows) -> None:
    while entry >= 0:
        room[values[entry]] -= 1
        entry = earlier[entry]


@compiled(
    "Tuple((i4[::1], b1))(f4[:, ::1], i4[::1], i8[::1], f8[::1], b1[::1], i8,"
    " i4[::1], i8[::1], i4[::1], i4[::1], f8, f8, i8, i8, i8)",
    nogil=True,
)
def select(
    vectors: Floats,
    points: Rows,
    group_keys: Keys,
    costs: Doubles,
    free: Mask,
    taken: int,
    owners: Rows,
    capped_values: Keys,
    limits: Rows,
    own_points: Rows,
    diversity: float,
    duplicate: float,
    window: int,
    count: int,
    pool: int,
) -> tuple[Rows, bool]:
    """Choose up to `count` candidates. Also returns whether no product is left beyond the pool.

    The first `taken` of `points` and `group_keys` are earlier results. The candidates follow,
    nearest first, and are of `pool` groups unless no more exist. Each step takes the candidate of
    least cost by maximal marginal relevance, among those of the nearest `window` groups that are
    still `free`. It stops early where that window would reach beyond the pool.

    `owners`, `capped_values` and `limits` have an entry for each capped value of each point. No
    result is within `duplicate` of another, or of one of the query's `own_points`.
    """
    size = len(points)
    groups, values = numbered(group_keys), numbered(capped_values)
    last_taken = groups[:taken].max() if taken else -1
    is_whole = not size or bool(groups.max() - last_taken < pool)
    room = np.zeros(len(values), np.int32)  # by value
    latest, earlier = np.full(size, -1, np.int32), np.empty(len(values), np.int32)
    for entry, owner in enumerate(owners):
        room[values[entry]] = limits[entry]
        earlier[entry], latest[owner] = latest[owner], entry
    results = np.empty(taken + count, np.int32)
    for i in range(taken):
        results[i] = i
        _use_room(latest[i], earlier, values, room)
    gaps = np.full(size, np.inf)  # to the nearest of the first `compared` results
    compared = np.full(size, -1, np.int32)
    seen_at = np.full(size, -1, np.int32)  # by group: the last step whose window had it
    is_used = np.zeros(size, np.bool_)  # by group
    for step in range(taken, taken + count):
        best, best_cost, seen = -1, np.inf, 0
        for i in range(taken, size):
            free[i] = free[i] and _has_room(latest[i], earlier, values, room)
            if not free[i] or is_used[groups[i]]:
                continue
            if diversity or duplicate >= 0:
                if compared[i] < 0 and duplicate >= 0:
                    for point in own_points:
                        free[i] &= l1(vectors[points[i]], vectors[point]) > duplicate
                for result in results[max(compared[i], 0) : step]:
                    gaps[i] = min(gaps[i], l1(vectors[points[i]], vectors[points[result]]))
                compared[i] = step
                free[i] &= gaps[i] > duplicate
                if not free[i]:
                    continue
            seen += seen_at[groups[i]] != step
            seen_at[groups[i]] = step
            if seen > window:
                break
            cost = (1 - diversity) * costs[i] - diversity * (gaps[i] if gaps[i] < np.inf else 0.0)
            if cost < best_cost or best < 0:
                best, best_cost = i, cost
            if window == 1:
                seen += 1  # With no choice to make, there is no need to look further.
                break
        if best < 0 or (seen <= window and not is_whole):
            return results[taken:step], is_whole
        results[step], is_used[groups[best]] = best, True
        _use_room(latest[best], earlier, values, room)
    return results[taken:], is_whole
