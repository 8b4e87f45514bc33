"""Filters as text."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lookalike.errors import InvalidInputError
from lookalike.index.filters import AllOf, AnyOf, Band, Filter, Not, Same, Where
from lookalike.search.where import parse_where

A, B, C = (Where(name, "=", value) for name, value in ("a1", "b2", "c3"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a=1 AND b=2", AllOf((A, B))),
        ("a=1 and b=2 or c=3", AnyOf((AllOf((A, B)), C))),
        ("a=1&&(b=2||c==3)", AllOf((A, AnyOf((B, C))))),
        ("NOT (a = 1 OR b != 2)", Not(AnyOf((A, Not(B))))),
        ("a=1 AND NOT b=2", AllOf((A, Not(B)))),
        ("a=1 and price > 2.5 and b=2", AllOf((A, Where("price", ">", "2.5"), B))),
        ("a=1 and new > 2024-03-15", AllOf((A, Where("new", ">", "2024-03-15")))),
        ("t=Black and White AND b=2", AllOf((Where("t", "=", "Black and White"), B))),
        ("(t=Red (dark) OR a=1)", AnyOf((Where("t", "=", "Red (dark)"), A))),
        ("t='x AND b=2' AND a=\"1\"", AllOf((Where("t", "=", "x AND b=2"), A))),
        ("Weight (kg)<3", Where("Weight (kg)", "<", "3")),
        ("same(Weight (kg)) OR same(path, 2)", AnyOf((Same("Weight (kg)"), Same("path", 2)))),
        ("a=1 AND cheaper(price)", AllOf((A, Band("price", (("<", 0),))))),
        ("within(price, 20%)", Band("price", ((">=", -20), ("<=", 20)))),
        ("within(price,-10%,2.5%)", Band("price", ((">=", -10), ("<=", 2.5)))),
        (" * ", AllOf(())),
    ],
)
def test_meanings(text, expected):
    assert parse_where(text) == expected


@pytest.mark.parametrize(
    "value",
    [
        *("Home and Garden > Kitchen", "Kids and Baby > 0-3 months", "Shoes > Size > 42"),
        *("Hoodies & Sweatshirts", "R AND B", "Black, White", '12"', "'90s", "(none)", "<5", ""),
        *("https://looks.example/p?id=7", "Not applicable", "Portland OR"),
    ],
)
def test_values_that_only_resemble_syntax(value):
    assert parse_where(f"a= {value}") == Where("a", "=", value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((f"a=1{gap}b=2", "several tests") for gap in (" ", ",", ", ", ";", "&", " & ", "|")),
        *((text, "several tests") for text in ("a=1 b>2", "a=1, b > 2", "a=1 same(b)")),
        ("(a=1", "closing parenthesis"),
        ("(a=1) b=2", "more after its last test"),
        ("same(a) AND", "not a comparison"),
        ("=1", "not a comparison"),
        ("within(price, 20)", "not written like"),
        ("within(price, -20%)", "not written like"),
        ("(" * 5000 + "a=1", "levels of nesting"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(text, cause):
    with pytest.raises(InvalidInputError, match=cause):
        parse_where(text)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"a1 ()=<>!'\",%", " AND ", " or ", "NOT ", "same(", "within("])))
def test_any_text_is_parsed_or_refused(pieces):
    with suppress(InvalidInputError):
        assert isinstance(parse_where("".join(pieces)), Filter)
