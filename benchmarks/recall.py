"""Recall@10 against brute-force L1, for queries that are not in the index.

python -m benchmarks.recall WORK

The settings are the defaults. The first table has `fast`'s vectors of `small`. In the second,
queries are unlike the catalog.
"""

import csv

import numpy as np
from benchmarks.harness import arguments, data, print_table
from benchmarks.synthetic import real_vectors
from testbed.recall import RecallBench

from lookalike.index.approximate import SearchParams
from lookalike.index.filters import Compare
from lookalike.index.index import Index
from lookalike.server.settings import Settings

QUERIES = 500
DEFAULT = SearchParams(Settings().graph_candidates, Settings().graph_cost)


def under_writes(work):
    random = np.random.default_rng(0)
    vectors = random.permutation(real_vectors(work, "fast", "small"))
    # A query whose photo is also in the catalog under another id would be in the index after all.
    _, first, copies = np.unique(vectors, axis=0, return_index=True, return_counts=True)
    held_out = np.sort(first[copies == 1])[:QUERIES]
    queries, vectors = vectors[held_out], np.delete(vectors, held_out, axis=0)
    count = len(vectors)
    bench = RecallBench(vectors, queries, DEFAULT)
    print(f"{count:,} products, {vectors.shape[1]} dimensions, {len(queries)} queries")

    def report(case: str, **options: object) -> None:
        print(f"{case:42}{bench.recall(**options):.4f}", flush=True)

    report("no filter")
    for size in (count // 2, count // 20, count // 1000, 3):
        report(
            f"a filter that matches {size:,}",
            test=Compare("n", (("<", size),)),
            keep=lambda n, _, size=size: n < size,
        )
    middle = float(np.median(vectors[:, 0]))
    report(
        "a filter that matches one side, 50%",
        test=Compare("x", ((">", middle),)),
        keep=lambda _, vector: vector[0] > middle,
    )

    # New photos: each a little off another product's, so that they lie where real ones do.
    replaced = count * 3 // 10
    jitter = random.normal(0, 0.3, (replaced, vectors.shape[1])) * vectors.std(axis=0)
    bench.put(range(replaced), (vectors[:replaced][::-1] + jitter).astype(np.float32))
    report("after replacing 30%")

    bench.put(range(count, count + 1000), [vectors[-1]] * 1000)
    report("with 1,000 identical photos")
    report("the same, for queries beside that photo", queries=(3 * vectors[-1] + queries) / 4)

    bench.remove({n for n in bench.vectors if n % 20})
    report("after deleting 95%")


def unlike_the_catalog(work, recipe, name, params):
    """The catalog is one set's apparel, and later gains half of its footwear."""
    with data(name, "catalog.csv").open() as stream:
        category = {row["id"]: row["category"] for row in csv.DictReader(stream)}
    kinds = np.array([category[key] for key in np.load(work / f"{recipe}-{name}.npz")["ids"]])
    random, vectors = np.random.default_rng(0), real_vectors(work, recipe, name)
    apparel, footwear, accessories = (
        random.permutation(np.unique(vectors[kinds == kind], axis=0))
        for kind in ("Apparel", "Footwear", "Accessories")
    )
    (own, apparel), (shoes, later) = (
        np.split(each, [min(QUERIES, len(each) // 4)]) for each in (apparel, footwear)
    )
    bench, phone = RecallBench(apparel, own, params), real_vectors(work, recipe, "phone")
    queries = {"Apparel": own, "Footwear": shoes, "Accessories": accessories, "Phone photos": phone}
    recalls = {kind: bench.recall(queries=each[:QUERIES]) for kind, each in queries.items()}
    # The PCA stays that of the apparel, and the graph is given the new points however few they are.
    later, points = later[: len(apparel) // 10], bench.index.points
    bench.put(range(len(apparel), len(apparel) + len(later)), later, fit=False)
    points.approximate.extend(points.vectors.values, lambda: None)
    bench.index = Index(bench.index.data, params)
    recalls["Footwear, once it is sold"] = bench.recall(queries=shoes)
    return {"Catalog": f"{len(apparel):,}"} | recalls


if __name__ == "__main__":
    work = arguments(__doc__).work
    under_writes(work)
    rows = {
        "`fast`": unlike_the_catalog(work, "fast", "small", DEFAULT),
        # By default so few would be searched by brute force.
        "`standard`": unlike_the_catalog(work, "standard", "medium", DEFAULT._replace(cost=0)),
    }
    print_table("Queries", rows)
