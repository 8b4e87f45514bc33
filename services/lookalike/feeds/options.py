"""What a user can say about a table that the table cannot say itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum


class Kind(StrEnum):
    TEXT = "text"
    NUMBER = "number"
    BOOLEAN = "boolean"
    LIST = "list"


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


@dataclass(frozen=True)
class FeedOptions:
    encoding: str = "utf-8"
    decimal: DecimalMark | None = None  # settles numbers such as 1,234
    kinds: Mapping[str, Kind] = field(default_factory=dict)  # column -> its type, not inferred
