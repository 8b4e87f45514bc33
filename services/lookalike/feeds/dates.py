"""Dates as spreadsheets spell them. They become ISO text, such as 2024-03-15."""

from datetime import datetime
from functools import lru_cache

# No two-digit years: 12/14/16 may as well be three dress sizes.
SPELLINGS = (
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%B %d, %Y",
)


@lru_cache(maxsize=2**13)
def iso_date(text: str, spelling: str) -> str | None:
    try:
        return datetime.strptime(text, spelling).date().isoformat()
    except ValueError:
        return None
