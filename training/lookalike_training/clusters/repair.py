"""Finding centroids that hold nothing of their own, and moving them to where they are needed."""

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch import Tensor


def repaired(codes: Tensor, centroids: Tensor) -> tuple[Tensor, int]:
    """The centroids after repair, and how many were moved.

    An empty cluster, or two that have run together, can be merged away at little cost in squared
    error, while a cluster that has swallowed two groups gains much by a split. A centroid moves
    as long as the best split gains more than the cheapest merge costs.
    """
    points, centres = codes.cpu().double(), centroids.cpu().double()
    moved = 0
    while moved < len(centres) - 1:
        labels = torch.cdist(points, centres).argmin(1)
        sizes = torch.bincount(labels, minlength=len(centres)).double()
        pair_sizes = (sizes[:, None] + sizes).clamp_min(1)
        costs = sizes[:, None] * sizes / pair_sizes * torch.cdist(centres, centres).square()
        first, second = divmod(int(costs.fill_diagonal_(torch.inf).argmin()), len(centres))
        freed, kept = (first, second) if sizes[first] < sizes[second] else (second, first)
        splits = [
            (*_split(points[labels == cluster]), cluster)
            for cluster in range(len(centres))
            if cluster != freed and (cluster != kept or sizes[freed] == 0)
        ]
        if not splits:
            break
        gain, halves, wide = max(splits, key=lambda split: split[0])
        if gain <= costs[freed, kept]:
            break
        centres[kept] += (centres[freed] - centres[kept]) * sizes[freed] / pair_sizes[freed, kept]
        centres[[freed, wide]] = halves
        moved += 1
    return (centres.to(centroids) if moved else centroids), moved


def _split(points: Tensor) -> tuple[float, Tensor]:
    """How much squared error two centroids save over one, and the two."""
    if not (points != points[:1]).any():
        return 0.0, points
    halves = KMeans(2, random_state=0).fit(points.numpy())
    whole = float(np.square(points.numpy() - points.numpy().mean(0)).sum())
    return whole - halves.inertia_, torch.from_numpy(halves.cluster_centers_)
