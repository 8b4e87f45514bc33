"""Whether one `min_score` keeps the same share of true look-alikes under different models.

python -m benchmarks.scores WORK --vectors FILE.npz...

Each file is in WORK, and holds the vectors of `medium`. The products that all of them have
are the catalog. A true look-alike is one of a product's first ten results that has its type and
its colour. For comparison, the last column applies the first model's distance at the score 0.7.
"""

import csv
from pathlib import Path

import numpy as np
from benchmarks.harness import arguments, data, print_table

from lookalike.index.index import Index, IndexData, SearchParams
from lookalike.records.products import Change, Product, StoredImage
from lookalike.search.query import Examples, Rules
from lookalike.search.ranking import find_page

SCORES = (0.3, 0.5, 0.6, 0.7, 0.8, 0.9)


def main():
    given = arguments(__doc__, vectors={"nargs": "+", "type": Path, "required": True})
    with data("medium", "catalog.csv").open() as table:
        looks = {row["id"]: (row["type"], row["colour"]) for row in csv.DictReader(table)}
    files = {path.stem: np.load(given.work / path) for path in given.vectors}
    models = {n: dict(zip(f["ids"].tolist(), f["vectors"], strict=True)) for n, f in files.items()}
    ids, rows, limit = sorted(set.intersection(*map(set, models.values()))), {}, None
    for name, vectors in models.items():
        index = Index(IndexData.empty(len(vectors[ids[0]]), 1), SearchParams(160, 120))
        image = (StoredImage("0" * 64),)
        index.apply([Change(1, Product(key, image), [vectors[key]]) for key in ids], [], "")

        def true_results(index=index, **rules):
            pages = {key: find_page(index, Examples((key,)), Rules(**rules), 10)[0] for key in ids}
            return sum(looks[hit.product_id] == looks[key] for key in ids for hit in pages[key])

        limit, whole = limit or index.score_scale().max_distance(0.7), true_results()
        rows[name] = {"True look-alikes": whole}
        rows[name] |= {str(s): f"{true_results(min_score=s) / whole:.0%}" for s in SCORES}
        rows[name]["One `max_distance`"] = f"{true_results(max_distance=limit) / whole:.0%}"
    print_table(f"Kept, of {len(ids):,} products", rows)


if __name__ == "__main__":
    main()
