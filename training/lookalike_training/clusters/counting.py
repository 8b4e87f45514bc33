"""k-means, and how many clusters to ask it for."""

import math

import torch
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from torch import Tensor

from lookalike_training.run import Run

_CANDIDATES = (2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 18, 20, 23, 26, 30, 35, 40)
_SAMPLE = 3000
_NEAR = 0.05


def kmeans(points: Tensor, count: int, starts: int, run: Run) -> Tensor:
    """The centroids of the best of several k-means++ starts."""
    found = KMeans(count, n_init=starts, random_state=run.seed).fit(points.cpu().numpy())
    return torch.from_numpy(found.cluster_centers_).to(points)


def choose_count(codes: Tensor, run: Run) -> int:
    """The codes must come from the clustering head, which opens gaps between groups."""
    points = codes[:_SAMPLE].cpu().numpy()
    counts = [count for count in _CANDIDATES if count <= max(2, len(points) // 4)]
    fits = [KMeans(count, n_init=3, random_state=run.seed).fit(points) for count in counts]
    silhouettes = [float(silhouette_score(points, fit.labels_)) for fit in fits]
    chosen = pick_count(dict(zip(counts, silhouettes, strict=True)), len(codes))
    run.evidence["cluster_count"] = {
        "suggested": chosen,
        "counts": counts,
        "inertia": [float(fit.inertia_) for fit in fits],
        "silhouette": silhouettes,
    }
    return chosen


def pick_count(silhouettes: dict[int, float], photos: int) -> int:
    """Midway between the count with the best silhouette and the least that comes near it.

    Splitting a catalog into clothes, shoes and the rest often scores well, and is of no use to a
    shop. So the count is at least the fifth root of the photos: 4 for 1,000, and 6 for 10,000.
    """
    usable = {count: s for count, s in silhouettes.items() if count >= round(photos**0.2)}
    best = max(usable, key=usable.__getitem__)
    near = usable[best] - _NEAR * abs(usable[best])
    return round(math.sqrt(best * min(count for count in usable if usable[count] >= near)))
