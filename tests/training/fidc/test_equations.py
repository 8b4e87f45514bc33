"""Two points on a line, at 0 and 2, and two centroids, at 0 and 1, worked by hand."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from lookalike_training.fidc.equations import divergence, soft_assignment, target_distribution

Q = torch.tensor([[2 / 3, 1 / 3], [2 / 7, 5 / 7]])  # the kernels are (1, 1/2) and (1/5, 1/2)
P = torch.tensor([[22 / 27, 5 / 27], [22 / 147, 125 / 147]])  # the totals are 20/21 and 22/21


@pytest.fixture
def points():
    return torch.tensor([[0.0], [2.0]], requires_grad=True)


@pytest.fixture
def centroids():
    return torch.tensor([[0.0], [1.0]], requires_grad=True)


def test_equation_6(points, centroids):
    torch.testing.assert_close(soft_assignment(points, centroids), Q)


def test_equation_7():
    torch.testing.assert_close(target_distribution(Q), P)


def test_equation_8():
    first = 22 / 27 * math.log(11 / 9) + 5 / 27 * math.log(5 / 9)
    second = 22 / 147 * math.log(11 / 21) + 125 / 147 * math.log(25 / 21)
    assert divergence(P, Q).item() == pytest.approx(first + second, abs=1e-6)


def test_equations_9_and_10_are_half_the_gradient(points, centroids):
    divergence(P, soft_assignment(points, centroids)).backward()
    torch.testing.assert_close(points.grad / 2, torch.tensor([[2 / 27], [2 / 147]]))
    torch.testing.assert_close(centroids.grad / 2, torch.tensor([[8 / 147], [-2 / 27 - 10 / 147]]))


@given(st.integers(0, 10**6), st.integers(1, 30), st.integers(1, 8), st.floats(1e-3, 1e3))
@settings(max_examples=50, derandomize=True, deadline=None)
def test_q_and_p_are_distributions_and_the_nearest_centroid_wins(seed, rows, clusters, scale):
    torch.manual_seed(seed)
    codes, centres = (scale * torch.randn(n, 4, dtype=torch.double) for n in (rows, clusters))
    q = soft_assignment(codes, centres)
    p = target_distribution(q)
    torch.testing.assert_close(torch.stack([q, p]).sum(2), torch.ones(2, rows, dtype=torch.double))
    assert torch.equal(q.argmax(1), (codes[:, None] - centres).norm(dim=2).argmin(1))
    assert divergence(p, q) >= -1e-9
