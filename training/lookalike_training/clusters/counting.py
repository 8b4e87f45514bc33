"""k-means, and how many clusters to ask it for."""

import math

import numpy as np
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
    """Midway between the count with the best silhouette and the least that comes near it.

    The codes must come from the clustering head, which opens gaps between groups. Without such
    gaps the best silhouette is that of two or three halves of the catalog.
    """
    points = codes[:_SAMPLE].cpu().numpy()
    counts = [count for count in _CANDIDATES if count <= max(2, len(points) // 4)]
    fits = [KMeans(count, n_init=3, random_state=run.seed).fit(points) for count in counts]
    silhouettes = np.array([silhouette_score(points, fit.labels_) for fit in fits])
    best = silhouettes.argmax()
    near_best = silhouettes[: best + 1] >= silhouettes[best] - _NEAR * abs(silhouettes[best])
    chosen = round(math.sqrt(counts[near_best.argmax()] * counts[best]))
    run.evidence["cluster_count"] = {
        "suggested": chosen,
        "counts": counts,
        "inertia": [float(fit.inertia_) for fit in fits],
        "silhouette": silhouettes.tolist(),
    }
    return chosen
