"""A product page's rules through a real server. `test_against_model.py` has their combinations."""

import numpy as np
import pytest
from testbed.products import ids, product
from testbed.servers import serving
from testbed.tiny_model import photo

from lookalike.client import filters, requests
from lookalike.errors import InvalidInputError
from lookalike.v1 import search_pb2 as pb

COUNT = 90
CATEGORIES = ["Women > Bottoms > Shorts", "Women/Bottoms", "Women > Bottomsup", "Men > Bottoms"]


@pytest.fixture(scope="module")
def stocked(tiny_model, tmp_path_factory):
    """Products 0 to 9 are pairs of variants. Tests must not change the catalog."""
    with serving(model=tiny_model.path, home=tmp_path_factory.mktemp("home")) as client:
        client.upsert(
            product(
                f"p{n}",
                n,
                group=f"g{n // 2}" if n < 10 else "",
                gender=["female", "Male"][n % 2],
                availability="in_stock" if n % 3 else "out of stock",
                category=CATEGORIES[n % 4],
                size=["S/M", "S", "T-Shirt", "-5", "5"][n % 5],
                brand=f"b{n % 9}",
                price=(100 + n) / 100 if n else None,
                released=f"2024-03-{n % 28 + 1:02}" + "T23:00:00Z" * (n % 2),
            )
            for n in range(COUNT)
        )
        yield client


def numbers(response):
    return [int(key[1:]) for key in ids(response)]


@pytest.mark.parametrize(
    ("where", "holds"),
    [
        ("gender=Female", lambda n: n % 2 == 0),
        (filters.equals("gender", "MALE"), lambda n: n % 2),
        ("availability=In Stock", lambda n: n % 3),
        ("availability=out-of-stock", lambda n: n % 3 == 0),
        ("category=women>bottoms", lambda n: n % 4 < 2),
        ("category=Women/Bottoms/Shorts", lambda n: n % 4 == 0),
        ("category=Bottoms", lambda n: False),
        ("size=s", lambda n: n % 5 == 1),
        ("size=t shirt OR size=5", lambda n: n % 5 in (2, 4)),
        ("released=2024-03-02", lambda n: n % 28 == 1),
        ("released<=2024-03-02", lambda n: n % 28 <= 1),
        ("released>2024-03-26", lambda n: n % 28 > 25),
        ("released>=2024-03-28T20:00-03:00", lambda n: n % 28 == 27),
        (filters.same("gender"), lambda n: n % 2 == 0),
        ("same(category, 1) AND NOT same(brand)", lambda n: n % 4 < 3 and n % 9 != 1),
        (filters.within("price", 10), lambda n: 0 < n <= 21),
        (filters.cheaper(), lambda n: 0 < n < 10),
    ],
)
def test_filters_find_what_a_shopkeeper_means(stocked, where, holds):
    page = stocked.recommend("p10", where=where, all_variants=True, page_size=COUNT)
    assert sorted(numbers(page)) == [n for n in range(COUNT) if n != 10 and holds(n)]


def test_a_basket_hides_all_variants(stocked):
    page = stocked.recommend("p20", exclude=["p0", "g1"], exclude_variants=True, page_size=COUNT)
    assert {result.group_id for result in page.results} == {"", "g2", "g3", "g4"}


def test_a_fallback_fills_the_page_and_says_so(stocked):
    page = stocked.recommend("p13", where=["cheaper(price)", "price>=1.1"], fallback="same(gender)")
    assert sorted(numbers(page)[:3]) == [10, 11, 12] and all(n % 2 for n in numbers(page)[3:])
    assert [result.fallback for result in page.results] == [False] * 3 + [True] * 7


def test_pins_take_their_positions_if_they_pass_the_filter(stocked):
    page = stocked.recommend("p20", where="same(gender)", pins=["gone", "p31", "p32", ("g1", 4)])
    pinned = {n: result.product_id for n, result in enumerate(page.results, 1) if result.pinned}
    assert pinned == {1: "p32", 4: "p2"}


def test_boosts_move_only_good_matches(stocked):
    plain = stocked.recommend("p20", page_size=COUNT)
    near, far = numbers(plain)[3], numbers(plain)[-1]
    for n, is_first in ((near, True), (far, False)):
        boosted = stocked.recommend("p20", boost=[(f"price={(100 + n) / 100}", 1)] * 5)
        assert (numbers(boosted)[0] == n) == is_first and far not in numbers(boosted)
    for by, period in (("price", COUNT), ("released", 28)):
        high, low = (numbers(stocked.recommend("p20", boost={by: w})) for w in (1, -1))
        assert np.mod(high, period).mean() > np.mod(low, period).mean()


def test_caps_hold_over_all_pages(stocked):
    first = stocked.recommend("p20", caps={"brand": 2})
    rest = stocked.recommend("p20", caps={"brand": 2}, page_token=first.next_page_token)
    assert sorted(n % 9 for n in numbers(first) + numbers(rest)) == sorted([*range(9)] * 2)
    assert not rest.next_page_token


@pytest.mark.parametrize("rules", [{"diversity": 0.5}, {"boost": {"price": 1}, "diversity": 1}])
def test_the_first_ten_do_not_depend_on_the_page_size(stocked, rules):
    for n in range(10, 20):
        pages = [ids(stocked.recommend(f"p{n}", page_size=s, **rules)) for s in (4, 10, 30, 80)]
        assert all(page == pages[-1][: len(page)] for page in pages)


def test_min_score_keeps_just_the_results_that_reach_it(stocked):
    results = stocked.recommend("p20", page_size=30).results
    assert 1 > results[0].score > results[-1].score > 0
    for count in (1, 7, 30):
        page = stocked.recommend("p20", min_score=results[count - 1].score, page_size=COUNT)
        assert page.results == results[:count]


def test_results_carry_chosen_attributes_and_urls_without_secrets(database, tiny_model, tmp_path):
    sources = {
        "https://me:secret@looks.example/a.jpg?sig=secret#secret": "https://looks.example/a.jpg",
        "http://looks.example/b.jpg;jsessionid=secret": "http://looks.example/b.jpg",
        "/home/secret/c.jpg": "",
    }
    products = [product(f"p{n}", 50 + n, 0, group="g", title="T", cost=1) for n in range(3)]
    for each, source in zip(products, sources, strict=True):
        each.images[0].source, each.images[1].source = "https://looks.example/other.jpg", source
    place = {"database": database} if isinstance(database, str) else {}
    query = requests.recommend(
        image=photo(0), all_variants=True, attributes=["title"], image_urls=True
    )
    with serving(model=tiny_model.path, home=tmp_path, **place) as shop:
        shop.upsert(products)
        results = shop.batch_recommend([query]).results[0].response.results
    found = {r.product_id: (r.image_url, dict(r.attributes.items())) for r in results}
    assert found == {f"p{n}": (url, {"title": "T"}) for n, url in enumerate(sources.values())}


@pytest.mark.parametrize(
    ("rules", "reason"),
    [
        ({"where": "price>1 AND gender=femal"}, "no product matches gender=femal"),
        ({"where": filters.one_of("brand", ["x", "y"])}, "no product matches brand in (x, y)"),
        ({"where": "price<1.05 AND price>1.1"}, "price<1.05 AND price>1.1, though each test"),
        ({"where": filters.within("price", 5)}, "has no price, which within(price, 5%) needs"),
        ({"where": "group_id=g0"}, "matches group_id=g0 is the query's own, a variant of it, or"),
        ({"where": "brand=x", "fallback": "brand=y"}, "filter, no product matches brand=y"),
        ({"min_score": 0.99}, "every product is below min_score; the best has 0."),
        ({"max_distance": 0.01}, "every product is beyond max_distance"),
        ({"hide_duplicates": True, "duplicate_distance": 1e9}, "is a duplicate"),
    ],
)
def test_an_empty_page_says_why(stocked, rules, reason):
    page = stocked.recommend("p0", **rules)
    assert not page.results and reason in page.empty_reason


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"where": "released>15.03.2024"}, "dates that are written as 2024-03-15"),
        ({"where": "gender=female AND colour=Red"}, "no product has an attribute 'colour'"),
        ({"where": " AND ".join(["price>1"] * 100)}, "terms in the filter"),
        ({"where": "same(gendre)"}, "did you mean 'gender'"),
        ({"where": "cheaper(brand)"}, "'brand' is of type text, not number"),
        ({"where": filters.within("price", float("inf"))}, "must be finite"),
        ({"fallback": "gendre=female"}, "did you mean 'gender'"),
        ({"fallback": pb.Filter()}, "a filter is empty"),
        ({"boost": {"price": 1.5}}, "from -1 to 1"),
        ({"boost": {"price": float("nan")}}, "from -1 to 1"),
        ({"boost": {"brand": 1}}, "'brand' is of type text, not number"),
        ({"pins": {"p2": 3, "p3": 3}}, "same position"),
        ({"pins": {"p2": 1001}}, "the limit is 1,000"),
        ({"pins": ["p2"] * 101}, "too many pins"),
        ({"caps": {"brand": 0}}, "1 or more"),
        ({"caps": {"bland": 1}}, "did you mean 'brand'"),
        ({"attributes": ["prize"]}, "did you mean 'price'"),
        ({"min_score": 80}, "from 0 to 1"),
    ],
)
def test_bad_rules_name_their_cause(stocked, rules, cause):
    with pytest.raises(InvalidInputError, match=cause):
        stocked.recommend("p1", **rules)


def test_a_photo_has_no_attributes_to_be_relative_to(stocked):
    with pytest.raises(InvalidInputError, match="needs a query by product"):
        stocked.recommend(image=photo(1), where="same(gender)")
