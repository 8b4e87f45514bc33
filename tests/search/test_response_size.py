"""A small request cannot make the server build a huge response."""

import pytest
from testbed.products import product

from lookalike.catalog.store import CatalogStore
from lookalike.client import requests
from lookalike.errors import InvalidInputError, OverloadedError
from lookalike.limits import MIB
from lookalike.search.response_budget import ResponseBudgets


def test_a_batch_is_refused_long_before_it_has_read_all_of_its_attributes(shop, monkeypatch):
    shop.upsert(product(f"p{n}", n, text="x" * 60_000) for n in range(120))
    read, details = [], CatalogStore.details
    monkeypatch.setattr(
        CatalogStore,
        "details",
        lambda store, ids, more: read.extend(ids) or details(store, ids, more),
    )
    query = requests.recommend("p0", page_size=100, return_attributes=True)
    with pytest.raises(InvalidInputError, match="limit of 67,108,864 bytes in a response"):
        shop.batch_recommend([query] * 250)
    assert 60_000 * len(read) < 100 * MIB
    (answer,) = shop.batch_recommend([query]).results
    assert [len(result.attributes["text"]) for result in answer.response.results] == [60_000] * 100
    assert shop.info().limits.response_bytes == 64 * MIB


def test_large_responses_share_a_limit_that_small_ones_never_meet():
    budgets, large = ResponseBudgets(2 * MIB), "x" * 2 * MIB
    with budgets.for_call() as last:
        with budgets.for_call() as a, budgets.for_call() as b, budgets.for_call() as c:
            for budget in (a, b, c, last):
                budget.spend_on(large)
            with budgets.for_call() as another:
                another.spend_on("small")
                with pytest.raises(OverloadedError):
                    another.spend_on(large[:MIB])
        assert budgets.spent == 2 * MIB
