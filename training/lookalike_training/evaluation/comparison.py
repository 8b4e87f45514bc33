"""The PCA-SVD paper's comparison of six clustering algorithms, on any vectors."""

import time
from collections.abc import Callable

import kmedoids
from numpy.typing import NDArray
from sklearn import cluster, metrics, mixture

from lookalike_training.evaluation.metrics import (
    QUADRATIC_SAMPLE,
    accuracy,
    spread_sample,
    unlabelled_scores,
)


def compare_algorithms(
    vectors: NDArray, count: int, labels: NDArray | None = None
) -> dict[str, dict[str, float]]:
    """Each algorithm's scores, and the seconds that it took to fit."""
    rows = spread_sample(len(vectors), QUADRATIC_SAMPLE)
    points = vectors[rows].astype("float64")
    count = min(count, len(points))
    # BIRCH's radius is in the vectors' own units; its default suits PCA of pixels.
    radius = 0.03 * points.var(0).sum() ** 0.5
    algorithms: dict[str, Callable[[NDArray], NDArray]] = {
        "k-means++": cluster.KMeans(count, n_init=10, random_state=0).fit_predict,
        "mini-batch k-means": cluster.MiniBatchKMeans(count, n_init=3, random_state=0).fit_predict,
        "k-medoids": lambda x: (
            kmedoids.fasterpam(metrics.pairwise_distances(x), count, random_state=0).labels
        ),
        "agglomerative": cluster.AgglomerativeClustering(count).fit_predict,
        "BIRCH": cluster.Birch(n_clusters=count, threshold=radius).fit_predict,
        "Gaussian mixture": mixture.GaussianMixture(count, random_state=0).fit_predict,
    }
    table = {}
    for name, fit in algorithms.items():
        started = time.perf_counter()
        found = fit(points)
        seconds = time.perf_counter() - started
        table[name] = unlabelled_scores(points, found)
        if labels is not None:
            known = labels[rows] != ""
            table[name]["ACC"] = accuracy(labels[rows][known], found[known])
        table[name]["seconds"] = seconds
    return table


def column_names(table: dict[str, dict[str, float]]) -> list[str]:
    """An algorithm that found a single cluster lacks some scores; these are the fullest row's."""
    fullest = max(table.values(), key=len)
    return list(fullest)
