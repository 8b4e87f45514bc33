"""What a query is about: the vector to search around, and the catalog's products behind it."""

from typing import NamedTuple

import numpy as np

from lookalike.errors import NoPhotoError, NotFoundError
from lookalike.index.approximate import TooSlowError
from lookalike.index.hash_table import ABSENT
from lookalike.index.index import Index
from lookalike.records.vectors import Floats
from lookalike.search.query import Examples

NEGATIVE_WEIGHT = 0.5  # Rocchio's weight: how far a query moves away from its negative examples.
_INLINE_VARIANTS = 300


class Origin(NamedTuple):
    """A query's subject, as one index has it. A group stands for all of its variants."""

    vector: Floats
    viewed: list[int]  # the rows of the products to look like
    own: list[int]  # those, and the rows of the products to look unlike
    named: list[int]  # those of `own` that the query names by their own ids


def locate(index: Index, subject: Examples | Floats, inline: bool = False) -> Origin:
    """Call it under the index's lock."""
    if not isinstance(subject, Examples):
        return Origin(np.array(subject), [], [], [])  # The kernels take no read-only arrays.
    examples, named = [], []
    for key in subject.positive + subject.negative:
        if (row := index.products.find(key)) != ABSENT:
            named.append(row)
            examples.append([row])
        elif variants := index.products.variants_of(key):
            examples.append(variants)
        else:
            raise NotFoundError(f"there is no product {key[:200]!r}, and no such group")
    own = [row for rows in examples for row in rows]
    if inline and len(own) > _INLINE_VARIANTS:
        raise TooSlowError
    count = len(subject.positive)
    if not (liked := _vectors_of(index, examples[:count])):
        raise NoPhotoError(
            f"{subject.positive[0][:200]!r} has no photo to search by: all its images are set "
            "aside as junk, such as size charts and placeholders. See `lookalike junk`"
        )
    if len(examples) == 1:
        return Origin(liked[0], own, own, named)
    vector = np.mean(liked, axis=0)
    if unliked := _vectors_of(index, examples[count:]):
        vector += np.float32(NEGATIVE_WEIGHT) * (vector - np.mean(unliked, axis=0))
    return Origin(vector, [row for rows in examples[:count] for row in rows], own, named)


def vector_of(index: Index, examples: Examples) -> Floats:
    with index.lock:
        return locate(index, examples).vector


def _vectors_of(index: Index, examples: list[list[int]]) -> list[Floats]:
    """The vector of each example that has a photo."""
    shown = (list(filter(index.products.has_photo, rows)) for rows in examples)
    return [_vector_of(index, rows) for rows in shown if rows]


def _vector_of(index: Index, rows: list[int]) -> Floats:
    """A product's vector, or the mean of a group's. Sizes that share a photo count once."""
    if len(rows) == 1:
        return index.first_vector(rows[0])
    distinct = {vector.tobytes(): vector for vector in map(index.first_vector, rows)}
    return np.array(list(distinct.values())).mean(axis=0)
