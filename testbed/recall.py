"""An index beside the same vectors in a dictionary, for measuring recall."""

import numpy as np
from scipy.spatial.distance import cdist

from lookalike.index.index import Index, IndexData
from lookalike.records.products import Change, Product, StoredImage
from lookalike.search.query import Rules
from lookalike.search.ranking import find_page


class RecallBench:
    """Product N has the attributes `n`, its number, and `x`, its vector's first value."""

    def __init__(self, vectors, queries, params):
        self._params = params
        self.index, self.vectors, self.queries = (
            Index(IndexData.empty(vectors.shape[1], 1), params),
            {},
            queries,
        )
        self.put(range(len(vectors)), vectors)

    def put(self, numbers, vectors, fit=True):
        changes = []
        for n, vector in zip(numbers, vectors, strict=True):
            self.vectors[n] = vector
            values = {"n": float(n), "x": float(vector[0])}
            product = Product(str(n), (StoredImage("0" * 64),), attributes=values)
            changes.append(Change(1, product, [vector]))
        self.index.apply(changes, [], "")
        if fit and self.index.points.backlog:
            self.index.points.index_backlog()
            self.index = Index(self.index.data, self._params)

    def remove(self, numbers):
        self.index.apply([Change(1, Product(str(n)), []) for n in numbers], [], "")
        self.vectors = {n: v for n, v in self.vectors.items() if n not in numbers}

    def recall(self, test=None, keep=lambda n, vector: True, queries=None):
        """Recall@10 with the filter `test`, which `keep` restates. A tie with the tenth counts."""
        kept = {str(n): vector for n, vector in self.vectors.items() if keep(n, vector)}
        places = {key: place for place, key in enumerate(kept)}
        queries = np.array(self.queries if queries is None else queries)
        shares = []
        for query, true in zip(
            queries, cdist(queries, np.array(list(kept.values())), "cityblock"), strict=True
        ):
            best = np.sort(true)[:10]
            hits, _ = find_page(self.index, query, Rules(filter=test), 10)
            found = true[[places[hit.product_id] for hit in hits]]
            np.testing.assert_allclose([hit.distance for hit in hits], found, rtol=1e-5)
            assert len({hit.product_id for hit in hits}) == len(best)
            shares.append(np.mean(found <= best[-1] * (1 + 1e-6)))
        return np.mean(shares)
