"""What a query is about: the vector to search around, and the catalog's products behind it."""

from typing import NamedTuple

import numpy as np

from lookalike.errors import NotFoundError
from lookalike.index.filter_cache import TooSlowError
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
    if len(examples) == 1:
        return Origin(_vector_of(index, own), own, own, named)
    vectors, count = np.array([_vector_of(index, rows) for rows in examples]), len(subject.positive)
    vector = vectors[:count].mean(axis=0)
    if subject.negative:
        vector += np.float32(NEGATIVE_WEIGHT) * (vector - vectors[count:].mean(axis=0))
    return Origin(vector, [row for rows in examples[:count] for row in rows], own, named)


def vector_of(index: Index, examples: Examples) -> Floats:
    with index.lock:
        return locate(index, examples).vector


def _vector_of(index: Index, rows: list[int]) -> Floats:
    """A product's vector, or the mean of a group's. Sizes that share a photo count once."""
    if len(rows) == 1:
        return index.first_vector(rows[0])
    distinct = {vector.tobytes(): vector for vector in map(index.first_vector, rows)}
    return np.array(list(distinct.values())).mean(axis=0)
