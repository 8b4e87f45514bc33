from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from lookalike_training.evaluation import metrics


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=20))
@settings(max_examples=60, derandomize=True, deadline=None)
def test_accuracy_is_that_of_the_best_renaming(pairs):
    labels, clusters = np.array(pairs).T
    best = max((np.array(names)[clusters] == labels).mean() for names in permutations(range(4)))
    assert metrics.accuracy(labels, clusters) == pytest.approx(best)


def test_neighbours_are_by_l1_and_never_the_query():
    vectors = np.random.default_rng(0).normal(size=(300, 6)).astype("f")
    wanted = cdist(vectors, vectors, "cityblock").argsort(1)[:, 1:6]
    assert np.array_equal(metrics.neighbours_of(vectors, np.arange(300), 5), wanted)


def test_precision_passes_over_queries_without_a_label():
    neighbours = np.array([[1, 2], [0, 3], [0, 1], [0, 1]])
    assert metrics.precision(["a", "a", "b", ""], np.arange(4), neighbours) == pytest.approx(2 / 6)


def test_item_recall_counts_only_items_with_another_view():
    neighbours = np.array([[1, 2], [2, 0], [0, 1]])
    assert metrics.item_recall(["x", "x", "y"], np.arange(3), neighbours) == 0.5
    assert metrics.item_recall(["x", "y", "z"], np.arange(3), neighbours) is None


def test_one_cluster_has_no_silhouette():
    assert metrics.unlabelled_scores(np.eye(4), np.zeros(4)) == {}
