"""The PCA under which L2 in a few dimensions orders neighbours much as L1 does in all."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lookalike.index.columns import Column, column
from lookalike.index.kernels import candidates as kernels
from lookalike.index.kernels.compiler import PCA_SIZE
from lookalike.records.vectors import Floats

_SAMPLE = 8192  # points that it is fitted to
_PAIRED = 512  # of those, whose neighbours show how L1 and L2 relate


@dataclass
class Projection:
    """Its results lie between -127 and 127, so that they can be rounded to bytes."""

    mean: Column = column(np.float32)
    axes: Column = column(np.float32)  # (PCA_SIZE, dimensions)
    l2_per_l1: float = 1.0  # between neighbours, if no dimension were dropped

    @classmethod
    def fit(cls, vectors: Floats) -> Self:
        rows = np.random.default_rng(0).permutation(len(vectors))[:_SAMPLE]
        mean = vectors[rows].mean(axis=0, dtype=np.float64)
        sample = vectors[rows] - mean
        gaps = _gaps_to_neighbours(sample)
        # A squared difference over the usual difference on its axis is about the absolute one.
        # That matters when the axes are unequal, as those of the recipe `psvd` are.
        usual = gaps.mean(axis=0)
        weights = np.maximum(usual / (usual.max() or 1.0), 1e-3) ** -0.5
        sample *= weights
        variances, directions = np.linalg.eigh(sample.T @ sample)
        # A direction in which nothing varies has an arbitrary weight, and is left out.
        principal = directions.T[variances >= 1e-9 * variances[-1]][::-1][:PCA_SIZE]
        # Extreme outliers are clipped, since they would cost the others their resolution.
        widths = np.abs(sample @ principal.T).max(axis=1)
        weights *= 100 / (min(widths.max(), 3 * np.quantile(widths, 0.99)) or 1.0)
        ratios = np.linalg.norm(gaps * weights, axis=1) / np.maximum(gaps.sum(axis=1), 1e-300)
        fitted = cls(l2_per_l1=float(np.median(ratios)))
        fitted.mean.replace(mean)
        fitted.axes.replace(np.pad(principal * weights, ((0, PCA_SIZE - len(principal)), (0, 0))))
        return fitted

    def __call__(self, vectors: Floats) -> Floats:
        return kernels.project(vectors, self.mean.values, self.axes.values)


def _gaps_to_neighbours(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """Absolute differences, (pairs, dimensions), between some points and their three nearest."""
    queries = points[:_PAIRED]
    squared = (points**2).sum(axis=1) - 2 * queries @ points.T  # less each query's own length
    neighbours = points[np.argsort(squared, axis=1)[:, 1:4]]
    return np.abs(neighbours - queries[:, None]).reshape(-1, points.shape[1])
