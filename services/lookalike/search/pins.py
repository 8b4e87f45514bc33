"""Products that the shop has pinned to positions in the list."""

import itertools
from typing import NamedTuple

import numpy as np

from lookalike.index.approximate import TooSlowError
from lookalike.index.filters import conjunction
from lookalike.index.hash_table import ABSENT
from lookalike.index.products import Hit
from lookalike.search.state import Search

_INLINE_PRODUCTS = 50


class PlacedPin(NamedTuple):
    position: int  # in the whole list, from 1
    row: int
    image: int
    distance: float


def place_pins(search: Search) -> list[PlacedPin]:
    """The pins that pass the filter and the exclusions, in order of position.

    A pinned group is its nearest variant that does. Call it before `Search.resume`, so that every
    page finds the same positions.
    """
    rules, products = search.rules, search.index.products
    named = [products.find(pin.product_id) for pin in rules.pins]
    choices = [
        products.variants_of(pin.product_id) if row == ABSENT else [row]
        for pin, row in zip(rules.pins, named, strict=True)
    ]
    rows = [row for choice in choices for row in choice]
    if search.inline and len(rows) > _INLINE_PRODUCTS:
        raise TooSlowError
    rows = list(filter(products.has_photo, rows))  # A result needs an image and a distance.
    passing = set(rows)
    if test := conjunction(search.scope, rules.filter):
        mask = search.index.attributes.matching(search.resolve(test), np.array(rows, np.int32))
        passing = set(itertools.compress(rows, mask.tolist()))
    key_at, group_at = products.by_id.keys.values.item, products.group_keys.values.item
    barred, kept = set(search.excluded), []
    for pin, choice in zip(rules.pins, choices, strict=True):
        allowed = [
            r for r in choice if r in passing and barred.isdisjoint((key_at(r), group_at(r)))
        ]
        if allowed:
            measured = [(*search.nearest_image(row), row) for row in allowed]
            distance, image, row = min(measured, key=lambda each: each[0])
            barred.add(key_at(row) if rules.all_variants else group_at(row))
            kept.append(PlacedPin(pin.position, row, image, distance))
    fixed = {pin.position for pin in kept}
    free = (position for position in itertools.count(1) if position not in fixed)
    return sorted(pin if pin.position else pin._replace(position=next(free)) for pin in kept)


def take_pins(search: Search, pins: list[PlacedPin], shown: int) -> list[tuple[int, Hit]]:
    """Take the pins that no earlier page has shown. Returns each with its place on this page.

    They count as results from the start, so that no product before them takes their share of a cap.
    """
    keys = search.index.products.by_id.keys.values, search.index.products.group_keys.values
    pins = [pin for pin in pins if search.excluded.isdisjoint(k.item(pin.row) for k in keys)]
    images = np.array([pin.image for pin in pins], np.int32)
    hits = search.hits(search.take(images, np.array([pin.distance for pin in pins], np.float32)))
    places = itertools.accumulate(
        (pin.position - 1 - shown for pin in pins), lambda a, b: max(a + 1, b), initial=-1
    )
    pinned = [hit._replace(is_pinned=True) for hit in hits]
    return list(zip(list(places)[1:], pinned, strict=True))
