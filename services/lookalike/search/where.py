"""Filters as text, such as `colour=Red AND (price<20 OR sale=true)`.

Values need no quotation marks, so `and` and `or` join tests only where a test follows:
`category=Home and Garden > Kitchen` is one comparison.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NoReturn

from lookalike.errors import InvalidInputError
from lookalike.index.filters import AllOf, AnyOf, Band, Filter, Not, Same, Where

_DEEPEST = 30  # It protects the stack. The server's own limit is checked afterwards.
_CONNECTIVE = r"(?i:(?<=[\s)])(?:and|or)(?=[\s(])|&&|\|\|)"
_FUNCTION = r"(same|within|cheaper)\("
_NUMBER_OR_DATE = rf"\s*+[-+]?\.?\d[-+\d.:TZe\s]*+(?:$|\)|{_CONNECTIVE})"
_NAME = rf"(?:(?!{_CONNECTIVE})[^=<>])++"
_BEFORE_TEST = re.compile(
    rf"{_CONNECTIVE}(?=(?:[\s(]|NOT\b)*+(?:{_FUNCTION}|{_NAME}(?:[=<]|>=|>{_NUMBER_OR_DATE})))"
)
_AND, _OR = re.compile(r"\s*+(?:and\b|&&)", re.I), re.compile(r"\s*+(?:or\b|\|\|)", re.I)
_NOT, _OPEN, _CLOSE = re.compile(r"\s*+NOT(?=[\s(])"), re.compile(r"\s*+\("), re.compile(r"\s*+\)")
_CALL = re.compile(rf"\s*+{_FUNCTION}((?:[^()]|\([^()]*+\))*+)\)")
_COMPARISON = re.compile(r"([^=<>]*?)(!=|<=|>=|==|=|<|>)\s*+")
_QUOTED = re.compile(rf"""(?:"([^"]*+)"|'([^']*+)')(?=\s*+(?:$|\)|{_CONNECTIVE}))""")
_PERCENT = re.compile(r"[-+]?\d{1,9}(?:\.\d{1,9})? ?%")
# What is left of another test in a value, as in `a=1, b=2` and `a=1 b>2`.
_STRAY_TEST = re.compile(
    rf"[\s,;&|]\w++\s?!?[=<]|\w\s?>=|\w>[-+]?\d|[,;]\s?\w++\s?>\s?\d|\b{_FUNCTION}"
)


def parse_where(text: str) -> Filter:
    return _parsed(text)


@lru_cache(256)
def _parsed(text: str) -> Filter:
    if text.strip() == "*":
        return AllOf(())
    parser = _Parser(text.strip())
    test = parser.disjunction(0)
    if parser.place < len(parser.text):
        parser.refuse("has more after its last test; join tests with AND or OR")
    return test


class _Parser:
    """Recursive descent. AND binds more tightly than OR."""

    def __init__(self, text: str) -> None:
        self.text, self.place = text, 0
        self._open = 0  # parentheses
        self._next_connective = -1

    def refuse(self, cause: str) -> NoReturn:
        raise InvalidInputError(f"{self.text[:100]!r} {cause}")

    def disjunction(self, depth: int) -> Filter:
        def conjunction() -> Filter:
            return self._joined(_AND, AllOf, lambda: self._term(depth))

        return self._joined(_OR, AnyOf, conjunction)

    def _joined(
        self, word: re.Pattern[str], join: type[AllOf | AnyOf], part: Callable[[], Filter]
    ) -> Filter:
        parts = [part()]
        while self._take(word):
            parts.append(part())
        return join(tuple(parts)) if len(parts) > 1 else parts[0]

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.place):
            self.place = match.end()
        return match

    def _term(self, depth: int) -> Filter:
        if depth > _DEEPEST:
            self.refuse("has too many levels of nesting")
        if self._take(_NOT):
            return Not(self._term(depth + 1))
        if self._take(_OPEN):
            self._open += 1
            test = self.disjunction(depth + 1)
            self._open -= 1
            return test if self._take(_CLOSE) else self.refuse("lacks a closing parenthesis")
        if call := self._take(_CALL):
            return self._relative(call[1], *map(str.strip, call[2].split(",")))
        if not ((match := self._take(_COMPARISON)) and (attribute := match[1].strip())):
            self.refuse(
                "is not a comparison such as colour=Red; use one of =, !=, <, <=, > and >=, "
                "or same(brand), within(price, 20%) or cheaper(price)"
            )
        where = Where(attribute, "=" if match[2] in ("==", "!=") else match[2], self._value())
        return Not(where) if match[2] == "!=" else where

    def _value(self) -> str:
        if quoted := self._take(_QUOTED):
            return quoted[1] or quoted[2] or ""
        if self._next_connective < self.place:
            found = _BEFORE_TEST.search(self.text, self.place)
            self._next_connective = found.start() if found else len(self.text)
        value, level = self.text[self.place : self._next_connective], 0
        for bracket in re.finditer(r"[()]", value) if self._open else ():
            if (level := level + (1 if bracket[0] == "(" else -1)) < 0:
                value = value[: bracket.start()]
                break
        self.place += len(value)
        if _STRAY_TEST.search(value):
            self.refuse(
                "seems to hold several tests; join them with AND or OR, "
                "or put the value in quotation marks"
            )
        return value.strip()

    def _relative(self, function: str, attribute: str, *arguments: str) -> Filter:
        match function, arguments:
            case "same", ():
                return Same(attribute)
            case "same", (depth,) if re.fullmatch("[1-9][0-9]?", depth):
                return Same(attribute, int(depth))
            case "cheaper", ():
                return Band(attribute, (("<", 0.0),))
            case "within", (_,) | (_, _) if all(map(_PERCENT.fullmatch, arguments)):
                percents = [float(argument[:-1]) for argument in arguments]
                low, high = percents if len(percents) == 2 else (-percents[0], percents[0])
                if low <= high:
                    return Band(attribute, ((">=", low), ("<=", high)))
        return self.refuse(
            "is not written like same(brand), same(category, 2), within(price, 20%), "
            "within(price, -10%, 50%) or cheaper(price)"
        )
