"""Scores of clusters and of neighbours. Labels are used here and nowhere in training."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from sklearn import metrics

from lookalike.index.approximate import SearchParams
from lookalike.index.points import PointTable
from lookalike.server.settings import Settings
from lookalike_training.neighbours import nearest

QUADRATIC_SAMPLE = 10_000  # rows, for scores that compare every pair


def accuracy(labels: NDArray, clusters: NDArray) -> float:
    """The share of rows that is right under the best one-to-one match of clusters to labels."""
    table = metrics.cluster.contingency_matrix(labels, clusters)
    return float(table[linear_sum_assignment(table, maximize=True)].sum() / len(labels))


def labelled_scores(labels: NDArray, clusters: NDArray) -> dict[str, float]:
    homogeneity, completeness, v = metrics.homogeneity_completeness_v_measure(labels, clusters)
    return {
        "ACC": accuracy(labels, clusters),
        "NMI": float(metrics.normalized_mutual_info_score(labels, clusters)),
        "ARI": float(metrics.adjusted_rand_score(labels, clusters)),
        "homogeneity": float(homogeneity),
        "completeness": float(completeness),
        "V-measure": float(v),
        "Fowlkes-Mallows": float(metrics.fowlkes_mallows_score(labels, clusters)),
    }


def unlabelled_scores(vectors: NDArray, clusters: NDArray) -> dict[str, float]:
    """Empty where there are too few or too many clusters for the scores to be defined."""
    rows = spread_sample(len(vectors), QUADRATIC_SAMPLE)
    if not 1 < len(np.unique(clusters[rows])) < len(rows):
        return {}
    return {
        "silhouette": float(metrics.silhouette_score(vectors[rows], clusters[rows])),
        "Calinski-Harabasz": float(metrics.calinski_harabasz_score(vectors, clusters)),
        "Davies-Bouldin": float(metrics.davies_bouldin_score(vectors, clusters)),
    }


def neighbours_of(vectors: NDArray, queries: NDArray, count: int) -> NDArray:
    """The rows nearest in L1 to each of the rows `queries`, without the row itself."""
    everything, own = torch.from_numpy(vectors), torch.from_numpy(queries)
    return nearest(everything[own], everything, count, own).numpy()


def precision(labels: Sequence[str], queries: NDArray, neighbours: NDArray) -> float | None:
    """The share of neighbours that have their query's label, over the queries that have one."""
    names = np.asarray(labels)
    scored = names[queries] != ""
    same = names[neighbours[scored]] == names[queries[scored], None]
    return float(same.mean()) if scored.any() else None


def item_recall(items: Sequence[str], queries: NDArray, neighbours: NDArray) -> float | None:
    """For the queries whose item has another photo: how often the nearest photo shows it."""
    _, numbers, counts = np.unique(items, return_inverse=True, return_counts=True)
    others = counts[numbers[queries]] > 1
    return precision(items, queries[others], neighbours[others, :1])


def index_recall(vectors: NDArray) -> float:
    """How much of the exact L1 top 10 the search service's index finds, at default settings.

    The queries, up to a tenth of the rows, are not in the index.
    """
    asked = spread_sample(len(vectors), min(500, max(1, len(vectors) // 10)))
    settings = Settings.model_construct()
    points = PointTable.empty(vectors.shape[1])
    points.configure(SearchParams(settings.graph_candidates, settings.graph_cost))
    points.add(list(np.delete(vectors, asked, 0)))
    points.index_backlog()
    everything = points.select(np.ones(len(points), np.bool_))
    exact = nearest(
        torch.from_numpy(vectors[asked]), torch.from_numpy(points.vectors.values), 10
    ).numpy()
    found = [points.nearest(row, 10, everything)[0] for row in vectors[asked]]
    return float(np.mean([np.isin(*pair) for pair in zip(exact, found, strict=True)]))


def spread_sample(count: int, most: int) -> NDArray:
    """All row numbers, or a fixed random sample of them, in order."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])
