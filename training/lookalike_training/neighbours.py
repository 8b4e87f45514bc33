"""Exact nearest neighbours and principal axes, in bounded memory."""

import torch
from torch import Tensor


def nearest(
    queries: Tensor, vectors: Tensor, count: int, own: Tensor | None = None, p: float = 1
) -> Tensor:
    """The rows (queries, count) of the vectors nearest to each query, in Lp distance.

    `own` gives each query's row among the vectors, which is then left out.
    """
    count = min(count, len(vectors) - (own is not None))
    found = []
    for rows in torch.arange(len(queries)).split(256):
        distances = torch.cdist(queries[rows], vectors, p)
        if own is not None:
            distances[torch.arange(len(rows)), own[rows]] = torch.inf
        found.append(distances.topk(count, largest=False).indices)
    return torch.cat(found)


def overlap(found: Tensor, wanted: Tensor) -> float:
    """The share of the wanted neighbours that were found, over all queries."""
    return (found[:, :, None] == wanted[:, None]).any(1).float().mean().item()


def principal_axes(rows: Tensor, count: int) -> Tensor:
    """The `count` directions (width, count) of most variance.

    Those that a few rows leave open are random, so that new rows keep some of every direction.
    """
    centred = rows - rows.mean(0)
    haze = 1e-4 * centred.std() * torch.randn(count, rows.shape[1]).to(rows.device)
    return torch.svd_lowrank(torch.cat([centred, haze]), count + 32, niter=3)[2][:, :count]
