"""Remembered answers, beside those that are worked out afresh."""

import random

import pytest
from testbed.products import product
from testbed.servers import serving, wait_until
from testbed.tiny_model import make_model

from lookalike.client import requests
from lookalike.errors import NotFoundError
from lookalike.search.answer_cache import AnswerCache
from lookalike.transport import search_service


@pytest.fixture
def searches(monkeypatch):
    asked, recommend = [], search_service.recommend
    monkeypatch.setattr(search_service, "recommend", lambda *a: asked.append(1) or recommend(*a))
    return asked


def test_an_answer_is_worked_out_once_and_never_outlives_a_write(shop, searches):
    """`BatchRecommend` remembers nothing, so it is the oracle."""
    chance = random.Random(0)
    shop.upsert(product(f"p{n}", n, price=n) for n in range(20))
    options = [{}, {"where": "price<12"}, {"return_attributes": True}, {"page_size": 3}]
    for step in range(25):
        for each in options:
            wanted = shop.batch_recommend([requests.recommend("p0", **each)]).results[0].response
            searches.clear()
            assert shop.recommend("p0", **each) == shop.recommend("p0", **each) == wanted
            assert len(searches) == 1
        key = f"p{chance.randrange(1, 20)}"
        shop.upsert([product(key, chance.randrange(99), price=step / 2 + 0.1)])
        if step % 3 == 0:
            shop.delete([key])
    shop.delete(["p0"])
    with pytest.raises(NotFoundError):
        shop.recommend("p0")


def test_an_answer_does_not_outlive_its_model(shop, tmp_path):
    shop.upsert(product(f"p{n}", n) for n in range(20))
    other = make_model(tmp_path / "other", seed=1)
    assert shop.recommend("p0").model_id != other.id
    shop.publish_model(other.path.iterdir())
    shop.activate_model(other.id, force=True)
    wait_until(lambda: shop.info().model_id == other.id)
    assert shop.recommend("p0").model_id == other.id


def test_a_size_of_zero_remembers_nothing(tiny_model, tmp_path, searches):
    with serving(model=tiny_model.path, home=tmp_path, answer_cache_bytes=0) as shop:
        shop.upsert(product(f"p{n}", n) for n in range(3))
        assert shop.recommend("p0") == shop.recommend("p0") and len(searches) == 2


def test_it_is_bounded_and_drops_an_answer_that_a_write_overtook():
    cache, keys = AnswerCache(100_000), [b"%d" % n for n in range(1000)]
    for key in keys:
        assert cache.get(key, 1) is None
        cache.put(key, 1, bytes(600))
    assert 100 < sum(cache.get(key, 1) is not None for key in keys) < 100_000 / 600
    cache.put(b"large", 1, bytes(5000))
    assert cache.get(b"large", 1) is None
    assert cache.get(b"slow", 1) is None and cache.get(b"other", 2) is None
    cache.put(b"slow", 1, b"old")
    assert cache.get(b"slow", 2) is None
