"""How attributes' values are compared: each becomes a float64, so one kernel serves every type."""

import re
import unicodedata
from datetime import UTC, datetime
from functools import lru_cache

from lookalike.index.columns import key_of

DEEPEST_PATH = 15  # The four lowest bits of a text's number say how many parts it has.
_LONGEST_PATH = 1000  # characters
_LONGEST_CACHED = 200
_DAY_SECONDS = 86400
_HYPHEN = re.compile(r"-(?<=[^\W\d]-)(?=[^\W\d])")  # between two letters
# Elsewhere a slash is part of the value, as in the size S/M, or in a URL.
_HAS_SLASHED_PATHS = re.compile("categor|product.?type|breadcrumb", re.IGNORECASE)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]{0,13} ?(?:Z|[-+][\d:]{2,5})?)?")


def text_numbers(attribute: str, text: str) -> tuple[float, ...]:
    """The number of each leading part of a path such as `Women > Tops`, and last the text's own.

    Texts get the same number if they differ only in case, or in how their words are joined.
    """
    numbers = _numbers if len(text) > _LONGEST_CACHED else _cached_numbers
    return numbers(attribute, text)


def depth_of(number: float) -> int:
    """How many parts the text with this number has."""
    return int(number) & DEEPEST_PATH


def id_number(text: str) -> float:
    """Ids are compared exactly."""
    return float(key_of(text) >> 11)


def date_span(text: str) -> tuple[float, float] | None:
    """The first and last moment of an ISO 8601 day or time, in seconds. UTC is the default zone."""
    if not _ISO_DATE.fullmatch(text):
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    start = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return start, start + (_DAY_SECONDS - 1e-4 if len(text) == len("2024-03-15") else 0)


def _numbers(attribute: str, text: str) -> tuple[float, ...]:
    folded = unicodedata.normalize("NFC", text.casefold()).replace("_", " ")
    parts = [folded := _HYPHEN.sub(" ", folded)]
    if len(text) <= _LONGEST_PATH and "<" not in text:  # HTML is no path.
        if "/" in text and _HAS_SLASHED_PATHS.search(attribute):
            folded = folded.replace("/", ">")
        if all(map(str.strip, split := folded.split(">", DEEPEST_PATH - 1))):  # Nor is `>5`.
            parts = split
    parts = [" ".join(part.split()) for part in parts]
    depths = range(1, len(parts) + 1)
    return tuple(float(key_of(">".join(parts[:n])) >> 15 << 4 | n) for n in depths)


_cached_numbers = lru_cache(2**12)(_numbers)
