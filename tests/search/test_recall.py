"""Recall against brute force, with cells forced on wherever they can answer at all."""

import numpy as np
import pytest
from tests.search.shelf import Shelf

from lookalike.search.cells import Cells, Graph, Tuning
from lookalike.search.columns import Columns
from lookalike.search.filters import Compare
from lookalike.search.points import Points
from lookalike.search.query import Examples, Rules
from lookalike.search.ranking import find_page

COUNT, DIMENSIONS = 5000, 48
EVEN = np.ones(DIMENSIONS)
LIKE_PCA = 500 / np.arange(1, DIMENSIONS + 1) ** 0.7


def mixture(count, seed, spread=EVEN):
    centres = np.random.default_rng(0).normal(size=(30, DIMENSIONS))
    random = np.random.default_rng(seed)
    points = centres[random.integers(30, size=count)] + random.normal(0, 0.6, (count, DIMENSIONS))
    return (points * spread).astype(np.float32)


def stocked(spread=EVEN):
    return Shelf(mixture(COUNT, 1, spread), mixture(100, 2, spread), Tuning(160, 0))


@pytest.fixture(scope="module")
def shelf():
    return stocked()


def test_cells_find_the_nearest_among_a_small_share_of_the_points(shelf, monkeypatch):
    sizes, candidates = [], Cells.candidates

    def counted(*arguments):
        sizes.append(len(found := candidates(*arguments)))
        return found

    monkeypatch.setattr(Cells, "candidates", counted)
    assert shelf.recall() >= 0.99
    assert len(sizes) == 100 and np.mean(sizes) < COUNT / 20
    find_page(shelf.index, shelf.vectors[0], Rules(exact=True), 10)
    assert len(sizes) == 100


def test_the_graph_finds_the_cells_when_there_are_many(monkeypatch):
    monkeypatch.setattr("lookalike.search.fitting._CELL_POINTS", 8)
    monkeypatch.setattr("lookalike.search.cells._CELLS_FOR_GRAPH", 0)
    shelf, asked, nearest = stocked(), [], Graph.nearest
    monkeypatch.setattr(Graph, "nearest", lambda *args: asked.append(1) or nearest(*args))
    assert shelf.recall() >= 0.99
    assert len(asked) == 100


@pytest.mark.parametrize("dimensions", [1, 3, 200])
@pytest.mark.parametrize("draw", ["normal", "standard_cauchy", "poisson"])
def test_vectors_with_no_structure_cost_time_but_not_recall(dimensions, draw):
    vectors = getattr(np.random.default_rng(0), draw)(size=(3060, dimensions)).astype(np.float32)
    assert Shelf(vectors[60:], vectors[:60], Tuning(160, 0)).recall() >= 0.985


def test_products_of_a_new_kind_are_found_before_cells_are_fitted_again():
    random = np.random.default_rng(0)
    flat = np.pad(mixture(COUNT, 1), ((0, 0), (0, 100)))  # the cells' axes miss the last hundred
    new = np.pad(random.normal(size=(530, 100)), ((0, 0), (DIMENSIONS, 0))).astype(np.float32)
    shelf = Shelf(flat, new[:30], Tuning(160, 0))
    shelf.put(range(COUNT, COUNT + 500), new[30:], fit=False)
    assert shelf.recall() >= 0.99
    assert shelf.index.points.backlog == 500


def test_a_remembered_filter_follows_each_write():
    shelf, far = stocked(), Compare("x", ((">", 0.5),))
    for n in range(0, 700, 100):
        shelf.put(range(n, n + 90), mixture(90, n), fit=False)
        shelf.put([COUNT + n], [shelf.vectors[COUNT - 1 - n]], fit=False)  # at an old point
        shelf.remove({n + 95})
        assert shelf.recall(far, lambda _, v: v[0] > 0.5, mixture(10, n)) >= 0.98


def test_axes_of_unequal_spread():
    assert stocked(LIKE_PCA).recall() >= 0.99


@pytest.mark.parametrize("matching", [COUNT // 2, COUNT // 20, COUNT // 1000, 3])
def test_filters_of_any_selectivity(shelf, matching):
    assert shelf.recall(Compare("n", (("<", matching),)), lambda n, _: n < matching) >= 0.99


def test_a_filter_whose_matches_lie_away_from_the_query(shelf):
    queries = [query for query in mixture(300, 3) if query[0] < -0.5]
    assert shelf.recall(Compare("x", ((">", 0.5),)), lambda _, v: v[0] > 0.5, queries) >= 0.99


def test_churn_and_mass_deletion():
    shelf, replaced = stocked(), range(COUNT * 3 // 10)
    shelf.put(replaced, mixture(len(replaced), 4), fit=False)
    assert shelf.recall() >= 0.99  # the new points are filed in the old cells
    shelf.put([COUNT], mixture(1, 5))
    assert shelf.recall() >= 0.99
    shelf.remove({n for n in range(COUNT) if n % 20})
    assert shelf.recall() >= 0.99


def test_a_thousand_identical_photos():
    shelf = stocked()
    shelf.put(range(COUNT, COUNT + 1000), [shelf.vectors[0]] * 1000)
    assert len(shelf.index.points) == COUNT
    assert shelf.recall() >= 0.99
    assert shelf.recall(queries=shelf.vectors[0] + mixture(20, 6) / 4) >= 0.99
    hits, _ = find_page(shelf.index, Examples(("0",)), Rules(duplicate_distance=0), 10)
    assert len(hits) == 10 and all(int(hit.product_id) < COUNT for hit in hits)


@pytest.mark.parametrize("dimensions", [1, 5, 144, 257])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_the_scan_is_exact_however_poorly_its_codes_fit(dimensions, scale, monkeypatch):
    monkeypatch.setattr("lookalike.search.points._CODED_POINTS", 450)
    random = np.random.default_rng(dimensions)
    points = Points(Columns(), dimensions, Tuning(128, 200))
    points.add(list((random.normal(size=(300, dimensions)) * scale).astype(np.float32)))
    points.add(list((random.standard_cauchy((300, dimensions)) * scale).astype(np.float32)))
    allowed = random.random(len(points)) < 0.8
    for query in points.vectors[::20] * np.float32(1.1):
        true = np.abs(points.vectors.astype(np.float64) - query).sum(axis=1)
        found, distances = points.scan(query, np.flatnonzero(allowed).astype(np.int32), 7)
        assert distances == pytest.approx(np.sort(true[allowed])[:7], rel=1e-6)
        assert distances == pytest.approx(true[found], rel=1e-6)
