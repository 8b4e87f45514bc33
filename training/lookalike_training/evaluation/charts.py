"""The report's charts."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.metrics.cluster import contingency_matrix

from lookalike_training.evaluation.metrics import QUADRATIC_SAMPLE, spread_sample

_MAP_POINTS = 2000
_MOST_LABELS = 40


def tsne_map(vectors: NDArray, clusters: NDArray) -> Figure:
    rows = spread_sample(len(vectors), _MAP_POINTS)
    points, clusters = vectors[rows], clusters[rows]
    perplexity = min(30, (len(rows) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, metric="manhattan", init="random", random_state=0)
    places = tsne.fit_transform(points)
    figure, (axes,) = _panels(1, 9, 7)
    axes.scatter(places[:, 0], places[:, 1], c=colormaps["tab20"](clusters % 20), s=12)
    for cluster in np.unique(clusters):
        x, y = np.median(places[clusters == cluster], 0)
        axes.text(x, y, cluster, ha="center", bbox={"boxstyle": "round", "color": "#fffd"})
    axes.set(xticks=[], yticks=[])
    return figure


def confusion_matrix(labels: NDArray, clusters: NDArray) -> Figure:
    """The commonest labels, with clusters ordered so that the best match is the diagonal."""
    table = contingency_matrix(labels, clusters)
    rows = np.argsort(-table.sum(1), kind="stable")[:_MOST_LABELS]
    matched_rows, matched = linear_sum_assignment(table[rows], maximize=True)
    rows = np.concatenate([rows[matched_rows], np.delete(rows, matched_rows)])
    columns = np.concatenate([matched, np.delete(np.arange(table.shape[1]), matched)])
    table = table[rows][:, columns]
    figure, (axes,) = _panels(1, min(3 + 0.45 * len(columns), 24), 1.5 + 0.3 * len(rows))
    shares = table / table.sum(1, keepdims=True)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for row, column in zip(*table.nonzero(), strict=True):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, table[row, column], ha="center", va="center", size=7, c=colour)
    names = [name[:30] for name in np.unique(labels)[rows]]
    axes.set_yticks(range(len(rows)), names, parse_math=False)
    axes.set_xticks(range(len(columns)), np.unique(clusters)[columns])
    axes.set_xlabel("cluster")
    return figure


def training_curves(losses: dict[str, list[float]]) -> Figure:
    figure, panels = _panels(len(losses), 3.4, 2.6)
    for axes, (title, curve) in zip(panels, losses.items(), strict=True):
        axes.plot(range(1, len(curve) + 1), curve, marker=".")
        axes.set(title=title, xlabel="epoch", ylabel="loss")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


def count_curves(evidence: dict[str, Any]) -> Figure:
    figure, panels = _panels(2, 4.5, 3)
    for axes, name in zip(panels, ("inertia", "silhouette"), strict=True):
        axes.plot(evidence["counts"], evidence[name], marker=".")
        axes.axvline(evidence["suggested"], color="grey", linestyle="--")
        axes.set(xlabel=f"clusters ({evidence['suggested']} suggested)", ylabel=name)
    return figure


def variance_curve(vectors: NDArray, evidence: dict[str, Any] | None) -> Figure:
    """Of the features if the model is a PCA of them, and otherwise of its vectors."""
    figure, (axes,) = _panels(1, 6, 3.2)
    if evidence:
        held, kept = evidence["cumulative"], evidence["components"]
        axes.axvline(kept, color="grey", linestyle="--")
        axes.set(xlabel=f"components ({kept} kept)", ylabel="share of the features' variance")
    else:
        pca = PCA().fit(vectors[spread_sample(len(vectors), QUADRATIC_SAMPLE)])
        held = pca.explained_variance_ratio_.cumsum()
        axes.set(xlabel="components", ylabel="share of the vectors' variance")
    axes.plot(range(1, len(held) + 1), held)
    return figure


def _panels(count: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    across = min(count, 3)
    down = -(-count // across)
    figure = Figure((width * across, height * down), layout="constrained")
    return figure, [figure.add_subplot(down, across, place + 1) for place in range(count)]
