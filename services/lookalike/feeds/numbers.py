"""Numbers and prices as different countries write them."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from lookalike.feeds.options import DecimalMark

_SYMBOL = r"(?:[A-Z]{1,2})?\$|[€£¥₹₩₽₺₪₫฿₴₦₱]"
_CURRENCY = rf"{_SYMBOL}|[A-Za-z]{{3}}|kr\.?|zł|Kč|Ft|Rs\.?"
# These codes count in any column. Rarer ones, such as KGS or CUP, could as well be units.
_COMMON_CODES = (
    "AED|AUD|BRL|CAD|CHF|CNY|CZK|DKK|EUR|GBP|HKD|HUF|IDR|ILS|INR|JPY|KRW|KWD|MXN|MYR|NOK|NZD|PLN"
    "|RON|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR"
)
_AMOUNT = re.compile(
    rf"(?P<sign>[-+]?)(?:(?P<before>{_CURRENCY})\s*)?(?P<inner_sign>-?)"
    r"(?P<digits>[.,]?[0-9][0-9.,' ]*?)(?P<exponent>[eE][-+][0-9]{1,3})?"
    rf"(?:\s*(?P<after>{_CURRENCY}))?"
)
# Typographic minus signs, apostrophes and spaces.
_PLAIN = str.maketrans("\u2212\u2019\u00a0\u202f\u2009", "-'   ")
_PLAIN |= {0xFEE0 + code: code for code in range(0x21, 0x7F)}  # full-width forms
_ACCOUNTING = re.compile(r"\((.*[.,].*)\)|(.*[.,].*\d)-")  # (2.75) and 2.75- are negative
_PLAIN_NUMBER = re.compile(r"(?:0|[1-9][0-9]{0,14})(\.[0-9]{1,2})?")
_ONLY_POINT = (DecimalMark.POINT,)
_EXACT_DIGITS = 15  # A longer whole number is a code, and a float would change it.


def _grammar(mark: str, separators: str) -> re.Pattern[str]:
    # No leading zeros, which mark a code. Groups of two are India's: 1,23,456.
    grouped = rf"[1-9]\d{{0,2}}(?P<by>[{separators}])(?:\d{{2,3}}(?P=by))*\d{{3}}"
    return re.compile(rf"(?P<whole>0|[1-9]\d*|{grouped}|)(?:[{mark}](?P<fraction>\d+))?")


_GRAMMARS = {DecimalMark.POINT: _grammar(".", ",' "), DecimalMark.COMMA: _grammar(",", ".' ")}


class Amount(NamedTuple):
    readings: dict[DecimalMark, float]  # under each decimal mark that the text allows
    currency: str

    @property
    def is_ambiguous(self) -> bool:
        return len(set(self.readings.values())) > 1


@lru_cache(maxsize=2**14)
def parse_amount(text: str, is_price: bool) -> Amount | None:
    """None for anything but a number. Only in a price are any three letters a currency."""
    if plain := _PLAIN_NUMBER.fullmatch(text):  # Most numbers need none of what follows.
        return Amount(dict.fromkeys(_ONLY_POINT if plain[1] else _GRAMMARS, float(text)), "")
    if len(text) > 40 or not re.search(r"\d", text):
        return None
    text = text.translate(_PLAIN)
    if negative := _ACCOUNTING.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    match = _AMOUNT.fullmatch(text)
    if not match or (match["before"] and match["after"]):
        return None
    currency = match["before"] or match["after"] or ""
    if currency and not is_price and not re.fullmatch(f"{_SYMBOL}|{_COMMON_CODES}", currency):
        return None
    sign = "-" if "-" in (match["sign"], match["inner_sign"]) else ""
    readings = {}
    for mark, grammar in _GRAMMARS.items():
        if parts := grammar.fullmatch(match["digits"]):
            whole = re.sub(r"\D", "", parts["whole"])
            value = float(f"{sign}{whole}.{parts['fraction'] or 0}{match['exponent'] or ''}")
            if len(whole) <= _EXACT_DIGITS and math.isfinite(value):
                readings[mark] = value
    is_code = len(currency) == 3 and currency.isalpha()
    return Amount(readings, currency.upper() if is_code else currency) if readings else None
