"""Catalogs of any size, sampled from a Gaussian mixture that is fitted to real vectors."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans

# The sets that each recipe has embedded. SigLIP would take hours of a CPU for `small`.
SOURCES = {"fast": ("small",), "standard": ("medium", "luma", "phone")}
_MEMBERS = 650  # real vectors a component: few and full-rank, so that it is no easier to search
QUERIES = 1000
# Attribute values that a query asks for. `kind` follows the look, so its matches lie together.
FILTERS = {
    "none": {},
    "50%": {"stock": "yes"},
    "12%, away from the query": {"kind": "k3"},
    "5%": {"brand": "b7"},
    "0.6%": {"brand": "b7", "kind": "k3"},
}


@dataclass
class Stock:
    """Vectors with three attributes, and queries that are not among them."""

    vectors: np.ndarray
    queries: np.ndarray
    attributes: dict[str, np.ndarray]

    def attributes_of(self, n):
        return {name: str(values[n]) for name, values in self.attributes.items()}

    def matching(self, wanted):
        tests = [self.attributes[name] == value for name, value in wanted.items()]
        return np.flatnonzero(np.all([np.ones(len(self.vectors), bool), *tests], axis=0))


def real_vectors(work: Path, recipe: str, name: str) -> np.ndarray:
    return np.load(work / f"{recipe}-{name}.npz")["vectors"]


def stock(work: Path, count: int | None, recipe: str = "fast") -> Stock:
    """`count` synthetic vectors, or with None the real ones. They are kept in `work`."""
    file = work / f"stock-{recipe}-{count or 'real'}.npz"
    if not file.exists():
        random = np.random.default_rng(0)
        real = np.concatenate([real_vectors(work, recipe, name) for name in SOURCES[recipe]])
        real = random.permutation(np.unique(real, axis=0))
        components = min(64, max(8, len(real) // _MEMBERS))
        parts = KMeans(components, n_init=1, random_state=0).fit_predict(real)
        vectors = real
        if count:
            drawn = random.choice(parts, count + QUERIES)
            vectors = np.empty((len(drawn), real.shape[1]), np.float32)
            for part in range(components):
                members, rows = real[parts == part], drawn == part
                vectors[rows] = random.multivariate_normal(
                    members.mean(axis=0), np.cov(members.T), rows.sum(), method="eigh"
                )
            parts = drawn
        np.savez(file, vectors=vectors, parts=parts)
    saved, random = np.load(file), np.random.default_rng(1)
    vectors, parts = saved["vectors"], saved["parts"][QUERIES:]
    attributes = {
        "stock": random.choice(["yes", "no"], len(parts)),
        "brand": random.choice([f"b{n}" for n in range(20)], len(parts)),
        "kind": np.array([f"k{n}" for n in range(8)])[parts % 8],
    }
    return Stock(vectors[QUERIES:], vectors[:QUERIES], attributes)
