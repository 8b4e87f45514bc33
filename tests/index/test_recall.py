"""Recall against brute force, with the graph forced on wherever it can answer at all."""

import numpy as np
import pytest
from testbed.recall import RecallBench

from lookalike.index.approximate import SearchParams
from lookalike.index.filters import Compare
from lookalike.index.graph import HnswGraph
from lookalike.index.kernels.compiler import PCA_SIZE
from lookalike.index.points import PointTable
from lookalike.search.query import Examples, Rules
from lookalike.search.ranking import find_page
from lookalike.server.settings import Settings

COUNT, DIMENSIONS = 5000, 48
EVEN = np.ones(DIMENSIONS)
LIKE_PCA = 500 / np.arange(1, DIMENSIONS + 1) ** 0.7


def mixture(count, seed, spread=EVEN):
    centres = np.random.default_rng(0).normal(size=(30, DIMENSIONS))
    random = np.random.default_rng(seed)
    points = centres[random.integers(30, size=count)] + random.normal(0, 0.6, (count, DIMENSIONS))
    return (points * spread).astype(np.float32)


def stocked(spread=EVEN):
    return RecallBench(mixture(COUNT, 1, spread), mixture(100, 2, spread), SearchParams(160, 0))


@pytest.fixture(scope="module")
def bench():
    return stocked()


@pytest.fixture
def efs(monkeypatch):
    """The `ef` of each query that hnswlib answers."""
    asked, nearest = [], HnswGraph.nearest
    monkeypatch.setattr(HnswGraph, "nearest", lambda *args: asked.append(args[2]) or nearest(*args))
    return asked


def test_hnswlib_finds_the_nearest_among_a_small_share_of_the_points(bench, efs):
    assert bench.recall() >= 0.99
    assert len(efs) >= 100 and sum(efs) / 100 < COUNT / 20
    efs.clear()
    find_page(bench.index, bench.vectors[0], Rules(exact=True), 10)
    assert not efs


def test_by_default_the_graph_serves_broad_filters_and_a_scan_narrow_ones(efs):
    settings = Settings.model_construct()
    params, random = (
        SearchParams(settings.graph_candidates, settings.graph_cost),
        np.random.default_rng(0),
    )
    vectors = (random.normal(size=(4 * COUNT + 30, 6)) @ random.normal(size=(6, 64))).astype(
        np.float32
    )
    bench = RecallBench(vectors[30:], vectors[:30], params)
    for share, uses_graph in ((1, True), (0.8, True), (0.1, False)):
        efs.clear()
        limit = share * 4 * COUNT
        assert bench.recall(Compare("n", (("<", limit),)), lambda n, _, m=limit: n < m) >= 0.99
        assert (len(efs) >= 30) if uses_graph else not efs


def test_a_query_of_another_kind_gets_a_wider_search_and_the_same_recall(efs):
    """Its vector lies mostly in dimensions that the PCA drops."""
    random = np.random.default_rng(0)
    vectors = random.normal(size=(COUNT + 50, 8)) @ random.normal(size=(8, 200))
    vectors = (vectors + random.normal(0, 0.3, vectors.shape)).astype(np.float32)
    bench = RecallBench(vectors[50:], vectors[:50], SearchParams(160, 0))
    efs.clear()
    assert bench.recall() >= 0.99
    usual = sum(efs)
    efs.clear()
    assert bench.recall(queries=random.normal(0, 3, (50, 200)).astype(np.float32)) >= 0.98
    assert sum(efs) > 3 * usual


def test_a_graph_that_cannot_reach_enough_points_costs_only_time(bench, monkeypatch):
    graph = bench.index.points.approximate.graph
    assert graph.nearest(np.zeros((1, PCA_SIZE), np.float32), COUNT + 1) is None
    monkeypatch.setattr(HnswGraph, "nearest", lambda *_: None)
    assert bench.recall() >= 0.99


def test_more_points_go_into_a_copy_of_the_graph():
    bench = stocked()
    before = bench.index.points.approximate.graph
    bench.put(range(COUNT, COUNT + 1000), mixture(1000, 7))
    after = bench.index.points.approximate.graph
    assert (before.index.element_count, after.index.element_count) == (COUNT, COUNT + 1000)
    assert bench.recall() >= 0.99


@pytest.mark.parametrize("dimensions", [1, 3, 200])
@pytest.mark.parametrize("draw", ["normal", "standard_cauchy", "poisson"])
def test_vectors_with_no_structure_cost_time_but_not_recall(dimensions, draw):
    vectors = getattr(np.random.default_rng(0), draw)(size=(3060, dimensions)).astype(np.float32)
    assert RecallBench(vectors[60:], vectors[:60], SearchParams(160, 0)).recall() >= 0.985


def test_products_of_a_new_kind_are_found_before_and_after_they_enter_the_graph():
    random = np.random.default_rng(0)
    flat = np.pad(mixture(COUNT, 1), ((0, 0), (0, 100)))  # the PCA misses the last hundred
    new = np.pad(random.normal(size=(630, 100)), ((0, 0), (DIMENSIONS, 0))).astype(np.float32)
    bench = RecallBench(flat, new[:30], SearchParams(160, 0))
    bench.put(range(COUNT, COUNT + 600), new[30:], fit=False)
    assert bench.recall() >= 0.99
    assert bench.index.points.backlog == 600
    bench.put([0], [flat[0]])
    assert bench.index.points.backlog == 0 and bench.index.points.approximate.fitted_to == COUNT
    assert bench.recall() >= 0.99


def test_a_remembered_filter_follows_each_write():
    bench, far = stocked(), Compare("x", ((">", 0.5),))
    for n in range(0, 700, 100):
        bench.put(range(n, n + 90), mixture(90, n), fit=False)
        bench.put([COUNT + n], [bench.vectors[COUNT - 1 - n]], fit=False)  # at an old point
        bench.remove({n + 95})
        assert bench.recall(far, lambda _, v: v[0] > 0.5, mixture(10, n)) >= 0.98


def test_axes_of_unequal_spread():
    assert stocked(LIKE_PCA).recall() >= 0.99


@pytest.mark.parametrize("matching", [COUNT // 2, COUNT // 20, COUNT // 1000, 3])
def test_filters_of_any_selectivity(bench, matching):
    assert bench.recall(Compare("n", (("<", matching),)), lambda n, _: n < matching) >= 0.99


def test_a_filter_whose_matches_lie_away_from_the_query(bench):
    queries = [query for query in mixture(300, 3) if query[0] < -0.5]
    assert bench.recall(Compare("x", ((">", 0.5),)), lambda _, v: v[0] > 0.5, queries) >= 0.99


def test_churn_and_mass_deletion():
    bench, replaced = stocked(), range(COUNT * 3 // 10)
    bench.put(replaced, mixture(len(replaced), 4), fit=False)
    assert bench.recall() >= 0.99  # the new points are scanned
    bench.put([COUNT], mixture(1, 5))
    assert bench.recall() >= 0.99
    bench.remove({n for n in range(COUNT) if n % 20})
    assert bench.recall() >= 0.99


def test_a_thousand_identical_photos():
    bench = stocked()
    bench.put(range(COUNT, COUNT + 1000), [bench.vectors[0]] * 1000)
    assert len(bench.index.points) == COUNT
    assert bench.recall() >= 0.99
    assert bench.recall(queries=bench.vectors[0] + mixture(20, 6) / 4) >= 0.99
    hits, _ = find_page(bench.index, Examples(("0",)), Rules(duplicate_distance=0), 10)
    assert len(hits) == 10 and all(int(hit.product_id) < COUNT for hit in hits)


@pytest.mark.parametrize("dimensions", [1, 5, 144, 257])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_the_scan_is_exact_however_poorly_its_codes_fit(dimensions, scale, monkeypatch):
    monkeypatch.setattr("lookalike.index.points._CODED_POINTS", 450)
    random = np.random.default_rng(dimensions)
    points = PointTable.empty(dimensions)
    points.add(list((random.normal(size=(300, dimensions)) * scale).astype(np.float32)))
    points.add(list((random.standard_cauchy((300, dimensions)) * scale).astype(np.float32)))
    allowed = random.random(len(points)) < 0.8
    for query in points.vectors.values[::20] * np.float32(1.1):
        true = np.abs(points.vectors.values.astype(np.float64) - query).sum(axis=1)
        found, distances = points.scan(query, np.flatnonzero(allowed).astype(np.int32), 7)
        assert distances == pytest.approx(np.sort(true[allowed])[:7], rel=1e-6)
        assert distances == pytest.approx(true[found], rel=1e-6)
