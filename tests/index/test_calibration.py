"""Scores, against their definition."""

import numpy as np
import pytest

from lookalike.index.index import Index, IndexData, SearchParams
from lookalike.index.kernels.scores import lifted
from lookalike.records.products import Change, Product, StoredImage


def put(index, keys, vectors, group_of=lambda key: ""):
    """A product with no vector is deleted."""
    changes = [
        Change(
            1,
            Product(str(key), (StoredImage(f"{key:064}"),), group_of(key)),
            [] if vector is None else [np.float32(vector)],
        )
        for key, vector in zip(keys, vectors, strict=True)
    ]
    index.apply(changes, [], "")


def index_of(vectors):
    index = Index(IndexData.empty(vectors.shape[1], 1), SearchParams(160, 120))
    put(index, range(len(vectors)), vectors)
    return index


@pytest.mark.parametrize(("dimensions", "unit"), [(2, 1e-6), (16, 1), (200, 1e6)])
def test_a_score_stands_for_the_same_share_of_matches_in_any_space(dimensions, unit):
    vectors = np.random.default_rng(0).normal(size=(600, dimensions)) * unit
    ranked = np.sort([np.abs(vectors - vector).sum(axis=1) for vector in vectors])[:, 1:]
    weights = np.broadcast_to(1 / np.arange(1, 600) ** 2, ranked.shape)
    distances = np.float32(np.median(ranked[:, [0, 1, 2, 9, 99]], axis=0))
    scores = [np.average(ranked > each, weights=weights) ** (1 / 3) for each in distances]
    scale = index_of(vectors).score_scale()
    assert scale.scores(distances) == pytest.approx(scores, abs=0.03)
    assert scale.scores(np.float32([0, 1e30])).tolist() == [1, 0]
    raised = np.float32(lifted(distances, np.full(5, 0.1), *scale.knots))
    assert scale.scores(raised) == pytest.approx(scale.scores(distances) + 0.1, abs=1e-4)


def test_scores_do_not_depend_on_how_the_catalog_came_to_be():
    vectors = np.random.default_rng(0).normal(size=(2500, 4))
    index = index_of(vectors[:1200] * 9)
    for start in range(3000, -1, -500):
        index.score_scale()
        put(index, range(start, start + 500), vectors[start % 2500 :][:500])
    index.score_scale()
    put(index, range(2500, 3500), [None] * 1000)
    assert np.array_equal(index.score_scale().knots, index_of(vectors).score_scale().knots)


def test_near_variants_do_not_lower_the_scores_of_other_products():
    vectors = np.random.default_rng(0).normal(size=(300, 8))
    index, distances = index_of(vectors), np.float32([3, 4, 5])
    alone = index.score_scale().scores(distances)
    put(index, range(600), np.vstack([vectors, vectors + 1e-3]), lambda key: str(key % 300))
    assert index.score_scale().scores(distances) == pytest.approx(alone, abs=0.12)


@pytest.mark.parametrize("vectors", [[[0, 0]], [[1, 2]], [[1, 2]] * 2, [[1, 2], [3, 4]]])
def test_a_tiny_catalog_has_falling_scores(vectors):
    scores = index_of(np.array(vectors)).score_scale().scores(np.float32([0, 0.1, 0.5, 99]))
    assert 1 == scores[0] > scores[1] > scores[2] > scores[3] == 0
