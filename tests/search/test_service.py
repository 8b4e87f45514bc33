"""`SearchService` through a real server and the clients."""

import itertools
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from testbed.products import ids, product
from testbed.servers import serving
from testbed.tiny_model import DIMENSIONS, photo, pixels, png

from lookalike import AsyncClient, Client
from lookalike.client import filters, requests
from lookalike.errors import (
    ImageError,
    InvalidInputError,
    ModelMismatchError,
    NotFoundError,
    OverloadedError,
)
from lookalike.v1 import search_pb2 as pb

COUNT = 60
COLOURS = ["Red", "Blue", "Green"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def stocked(tiny_model, home):
    """Product `pN` has photos N and 100 + N. Tests must not change the catalog."""
    with serving(model=tiny_model.path, home=home) as client:
        client.upsert(
            product(
                f"p{n}",
                *(n, 100 + n),
                group=f"g{n // 2}" if n < 10 else "",
                colour=COLOURS[n % 3],
                price=n,
                sale=n < 5,
                sizes=["S", "M"] if n % 2 else [42],
            )
            for n in range(COUNT)
        )
        yield client


def numbers(client, where):
    everything = client.recommend(image=photo(0), where=where, all_variants=True, page_size=100)
    return {int(key[1:]) for key in ids(everything)}


def test_results_are_ranked_by_true_l1_to_each_products_best_image(stocked):
    images = [photo(n + offset) for n in range(COUNT) for offset in (0, 100)]
    vectors = np.array([r.vector for r in stocked.embed(images).results]).reshape(COUNT, 2, -1)
    distances = np.abs(vectors - vectors[20, 0]).sum(axis=2)
    expected = np.argsort(distances.min(axis=1))[1:11]
    results = stocked.recommend("p20", all_variants=True, return_attributes=True).results
    assert [r.product_id for r in results] == [f"p{n}" for n in expected]
    for n, result in zip(expected, results, strict=True):
        stored = stocked.get(result.product_id).product
        assert result.distance == pytest.approx(distances[n].min(), rel=1e-5)
        assert result.image_index == distances[n].argmin()
        assert result.image_hash == stored.images[result.image_index].hash
        assert (result.attributes, result.cluster) == (stored.attributes, stored.cluster)


def test_image_crop_and_vector_queries_agree(stocked):
    side_by_side = png(np.hstack([pixels(999), pixels(130)]))
    embedded = stocked.embed([photo(130)])
    by_image = stocked.recommend(image=photo(130))
    assert (ids(by_image)[0], by_image.results[0].image_index) == ("p30", 1)
    assert ids(stocked.recommend(image=side_by_side, crop=(4, 0, 4, 4))) == ids(by_image)
    by_vector = stocked.recommend(vector=embedded.results[0].vector, model_id=embedded.model_id)
    assert ids(by_vector) == ids(by_image)


def test_groups(stocked):
    def grouped(**options):
        results = stocked.recommend("p0", page_size=100, **options).results
        return sorted(r.group_id for r in results if r.group_id)

    assert grouped() == ["g1", "g2", "g3", "g4"]
    assert grouped(include_own_group=True) == ["g0", "g1", "g2", "g3", "g4"]
    assert grouped(all_variants=True) == sorted(["g1", "g2", "g3", "g4"] * 2)


def test_a_groups_id_is_a_query_and_an_exclusion(shop):
    shop.upsert(product(f"p{n}", n, group=f"g{n // 3}") for n in range(12))
    shop.upsert([product("larger", 0, group="g0"), product("p2", 2, group="g1")])
    assert shop.recommend("g0") == shop.recommend(like=["p0", "p1"])
    assert shop.recommend("g0", include_own_group=True).results[0].group_id == "g0"
    assert {r.group_id for r in shop.recommend("p0", exclude=["g1"]).results} == {"g2", "g3"}
    shop.delete(["p0", "p1", "larger"])
    with pytest.raises(NotFoundError, match="no such group"):
        shop.recommend("g0")


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("colour=Red", range(0, COUNT, 3)),
        (" colour != Red ", [n for n in range(COUNT) if n % 3]),
        ("colour=rED", range(0, COUNT, 3)),
        ("colour=Red and price<9 OR price=10", [0, 3, 6, 10]),
        ("group_id=g2", [4, 5]),
        (filters.one_of("group_id", ["g0", "G1"]), [0, 1]),
        (["price>=3", "price<6"], [3, 4, 5]),
        (["price>3", "price<=6"], [4, 5, 6]),
        ("price=7.0", [7]),
        ("price=-0", [0]),
        (filters.one_of("price", range(30, 5000)), range(30, COUNT)),
        ("sale=TRUE", range(5)),
        ("sizes=42", range(0, COUNT, 2)),
        ("sizes==M", range(1, COUNT, 2)),
        (filters.between("price", 58), [58, 59]),
        (filters.one_of("price", [1, 2, 300]), [1, 2]),
        (filters.any_of("price=9", filters.negated(filters.equals("sale", False))), [*range(5), 9]),
    ],
)
def test_filters(stocked, where, expected):
    assert numbers(stocked, where) == set(expected)


def test_cluster_scope_and_filter(stocked):
    clusters = {int(p.id[1:]): p.cluster for p in stocked.products()}
    members = {n for n in clusters if clusters[n] == clusters[20]}
    assert 1 < len(members) < COUNT
    assert numbers(stocked, filters.in_clusters(clusters[20])) == members
    assert numbers(stocked, f"cluster={clusters[20]}") == members
    options = {"same_cluster": True, "all_variants": True, "page_size": 100}
    expected = {f"p{n}" for n in members}
    assert set(ids(stocked.recommend("p20", **options))) == expected - {"p20"}
    assert set(ids(stocked.recommend(image=photo(20), **options))) == expected


def nested(levels):
    return filters.negated(nested(levels - 1)) if levels else "price=1"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"where": "Color=Red"}, "no product has an attribute 'Color'; did you mean 'colour'"),
        ({"where": "price=cheap"}, "'price' needs a number, not 'cheap'"),
        ({"where": "price<nan"}, "'price' needs a number"),
        ({"where": "colour<3"}, "'colour' is of type text, not number"),
        ({"where": filters.equals("price", "3")}, "'price' is of type number, not text"),
        ({"where": filters.equals("sale", 1)}, "'sale' is of type boolean, not number"),
        ({"where": filters.between("price")}, "needs a bound"),
        ({"where": filters.in_clusters(3)}, "no cluster 3"),
        ({"where": "colour"}, "not a comparison"),
        ({"where": "é" * 50_000 + "=1"}, "no product has an attribute"),
        ({"where": "colour=" + "x" * 70_000}, "characters in a comparison"),
        ({"where": pb.Filter()}, "a filter is empty"),
        ({"where": nested(11)}, "levels of nesting"),
        ({"where": ["price=1"] * 101}, "terms in the filter"),
        ({"where": filters.one_of("price", range(10_001))}, "values in the filter"),
        ({"page_size": 1001}, "the limit is 1,000"),
        ({"page_token": "é!"}, "page token"),
        ({"diversity": float("nan")}, "from 0 to 1"),
        ({"max_distance": -1}, "0 or more"),
        ({"duplicate_distance": 1}, "needs hide_duplicates"),
        ({"crop": (0, 0, 1, 1)}, "a crop needs an image"),
        ({"image": b"both"}, "give one"),
    ],
)
def test_bad_queries_name_their_cause(stocked, options, cause):
    with pytest.raises(InvalidInputError, match=cause):
        stocked.recommend("p1", **options)


def test_bad_subjects(stocked, tiny_model):
    with pytest.raises(NotFoundError, match="'nope'"):
        stocked.recommend(like=["p1"], unlike=["nope"])
    with pytest.raises(ImageError, match="not a JPEG"):
        stocked.recommend(image=b"text")
    with pytest.raises(ImageError, match="outside"):
        stocked.recommend(image=photo(1), crop=(3, 3, 2, 2))
    with pytest.raises(ModelMismatchError):
        stocked.recommend(vector=[0] * DIMENSIONS, model_id="another")
    for values, cause in [([0] * 3, "has 3 values"), ([np.nan] * DIMENSIONS, "finite")]:
        with pytest.raises(InvalidInputError, match=cause):
            stocked.recommend(vector=values, model_id=tiny_model.id)


def test_a_batch_answers_each_query_by_itself(stocked):
    queries = [requests.recommend(key) for key in ("p1", "nope", "p2")] + [pb.RecommendRequest()]
    first, missing, third, empty = stocked.batch_recommend(queries).results
    assert (first.response, third.response) == (stocked.recommend("p1"), stocked.recommend("p2"))
    assert (missing.error.reason, empty.error.reason) == ("NOT_FOUND", "BAD_REQUEST")
    with pytest.raises(InvalidInputError, match="results asked for in the batch"):
        stocked.batch_recommend([requests.recommend("p1", page_size=1000)] * 26)


@pytest.mark.parametrize("options", [{}, {"diversity": 0.6, "hide_duplicates": True}])
def test_any_replica_continues_a_page(stocked, tiny_model, home, options):
    with serving(model=tiny_model.path, home=home, graph_cost=0, graph_candidates=4) as other:
        pages = [stocked.recommend("p20", page_size=7, **options)]
        while token := pages[-1].next_page_token:
            replica = (stocked, other)[len(pages) % 2]
            pages.append(replica.recommend("p20", page_size=7, page_token=token, **options))
    seen = [r.group_id or r.product_id for page in pages for r in page.results]
    assert len(seen) == len(set(seen)) == COUNT - 1 - 5
    with pytest.raises(InvalidInputError, match="another request"):
        stocked.recommend("p21", page_token=pages[0].next_page_token, **options)


def test_no_product_comes_twice_under_writes(shop):
    shop.upsert(product(f"p{n}", n) for n in range(20))
    first = shop.recommend("p0", page_size=5)
    shop.upsert([product(ids(first)[0], 500), product("twin", 0)])
    rest = shop.recommend("p0", page_size=100, page_token=first.next_page_token)
    assert sorted(ids(first) + ids(rest)) == sorted([f"p{n}" for n in range(1, 20)] + ["twin"])


async def test_the_async_client_gives_the_same_answers(stocked):
    async with AsyncClient(stocked.target) as client:
        options = {"like": ["p1", "p2"], "unlike": ["p3"], "where": "colour=Red"}
        assert await client.recommend(**options) == stocked.recommend(**options)
        assert len([p async for p in client.products()]) == COUNT
        with pytest.raises(NotFoundError):
            await client.recommend("nope")


def test_a_query_that_has_queued_for_half_of_its_deadline_is_refused(stocked, monkeypatch):
    moments = itertools.count(step=stocked.timeout * 0.6)
    clock = SimpleNamespace(monotonic=lambda: next(moments))
    monkeypatch.setattr("lookalike.concurrency.thread_pool.time", clock)
    with pytest.raises(OverloadedError, match="half of its deadline"):
        stocked.recommend("p0", diversity=0.5, page_size=100)
    with Client(stocked.target, timeout=2 * stocked.timeout) as patient:
        assert patient.recommend("p0", diversity=0.5, page_size=100).results


def test_queries_never_fail_during_a_full_import(tiny_model, tmp_path):
    """The import grows, replaces and so compacts the index, and builds its graph, under queries."""
    with serving(model=tiny_model.path, home=tmp_path, graph_cost=0, graph_candidates=16) as shop:
        shop.upsert(product(f"old{n}", n, kept=True) for n in range(12))
        done, answers = threading.Event(), []

        def ask():
            while not done.wait(0.002):
                try:
                    for where in ([], "kept=true"):
                        answers.append(len(set(ids(shop.recommend("old0", where=where)))))
                except Exception as error:
                    answers.append(error)

        askers = [threading.Thread(target=ask) for _ in range(2)]
        for asker in askers:
            asker.start()
        try:
            for start in range(100, 2100, 100):
                shop.upsert(product(f"new{n % 600}", n) for n in range(start, start + 100))
        finally:
            done.set()
            for asker in askers:
                asker.join()
        assert set(answers) == {10}
        assert shop.info().products == 612


def test_a_group_does_not_come_again_when_its_shown_variant_goes(shop):
    shop.upsert(product(f"p{n}", n, group=f"g{n % 3}") for n in range(9))
    first = shop.recommend(image=photo(0), page_size=1)
    shop.delete(ids(first))
    rest = shop.recommend(image=photo(0), page_token=first.next_page_token)
    assert sorted(r.group_id for r in [*first.results, *rest.results]) == ["g0", "g1", "g2"]
