"""Equations 6 to 8 of the FIDC paper. Autograd derives equations 9 and 10 from them."""

import torch
from torch import Tensor


def soft_assignment(codes: Tensor, centroids: Tensor) -> Tensor:
    """Equation 6: q (n, k), by Student's t-distribution with one degree of freedom."""
    kernel = 1 / (1 + (codes[:, None] - centroids).square().sum(2))
    return kernel / kernel.sum(1, keepdim=True)


def target_distribution(q: Tensor) -> Tensor:
    """Equation 7: p (n, k), sharper than q, and with large clusters held back. Needs all rows."""
    weights = q.square() / q.sum(0)
    return weights / weights.sum(1, keepdim=True)


def divergence(p: Tensor, q: Tensor) -> Tensor:
    """Equation 8: KL(P || Q), summed over the rows."""
    return (torch.xlogy(p, p) - p * q.log()).sum()
