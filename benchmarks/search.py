"""L1 top 10 beside faiss and Qdrant: recall against throughput, for one caller, in one process.

python -m benchmarks.search WORK [--count 1000000] [--recipe fast] [--plot FILE]

`--count 0` takes the real vectors in place of synthetic ones. Every index is built on the first
run and kept in WORK. "Lookalike" is all of a query but gRPC: it also applies the shop's rules
and names the products. "Its index alone" returns numbers, as the peers do. No result is remembered.
"""

import itertools
import time

import faiss
import numpy as np
from benchmarks.harness import arguments, print_table
from benchmarks.search_peers import faiss_arrangements, qdrant_arrangements
from benchmarks.synthetic import FILTERS, SOURCES, stock

from lookalike.index.approximate import SearchParams
from lookalike.index.filters import AllOf, OneOf
from lookalike.index.index import Index, IndexData
from lookalike.index.snapshots import Snapshots
from lookalike.records.products import Change, Product, StoredImage
from lookalike.search.query import Rules
from lookalike.search.ranking import find_page
from lookalike.server.settings import Settings

OURS = "Lookalike", "Its index alone"
GOAL = 0.99
SECONDS = 0.4  # at each effort; a slow arrangement is asked fewer than all of the queries
EFFORTS = (10, 16, 24, 32, 48, 64, 96, 128, 192, 256, 512, 1024)
DEFAULT = SearchParams(Settings().graph_candidates, Settings().graph_cost)


def our_arrangements(stock, folder):
    snapshots, shape = Snapshots(folder, "bench"), (stock.vectors.shape[1], 1)
    if not (data := snapshots.load(lambda _: True)):
        index, image = Index(IndexData.empty(*shape), DEFAULT), (StoredImage("0" * 64),)
        for rows in np.array_split(np.arange(len(stock.vectors)), 100):
            products = [Product(str(n), image, "", stock.attributes_of(n)) for n in rows]
            index.apply([Change(1, p, [stock.vectors[int(p.id)]]) for p in products], [], "")
        index.points.index_backlog()
        data = snapshots.save(index.data)
    index = Index(data, DEFAULT)

    def filter_at(effort, wanted):
        index.points.configure(DEFAULT._replace(candidates=effort))
        tests = tuple(OneOf(name, (value,)) for name, value in wanted.items())
        return AllOf(tests) if tests else None

    def whole(effort, wanted):
        rules = Rules(filter_at(effort, wanted))
        return lambda query: [int(hit.product_id) for hit in find_page(index, query, rules, 10)[0]]

    def alone(effort, wanted):
        test, points = filter_at(effort, wanted), index.points
        return lambda query: points.nearest(query, 10, index.filters.evaluate(test).points)[0]

    assert len(index.points) == len(stock.vectors), "a point's number must be its vector's"
    return dict(zip(OURS, (whole, alone), strict=True))


def truth(stock, wanted, file):
    """By brute force, and not by the code that is being measured."""
    if not file.exists():
        rows, heap = stock.matching(wanted), faiss.ResultHeap(len(stock.queries), 10)
        for part in np.array_split(rows, len(rows) // 2000 + 1):
            gaps = faiss.pairwise_distances(stock.queries, stock.vectors[part], faiss.METRIC_L1)
            heap.add_result(gaps, np.tile(part, (len(gaps), 1)))
        heap.finalize()
        np.save(file, heap.I)
    return np.load(file)


def curve(tuned, wanted, queries, true):
    """(recall, queries a second) at rising effort, until recall is well past the goal."""
    points, warming = [], tuned(EFFORTS[4], wanted)
    until = time.perf_counter() + 1
    for query in queries:  # brings the index into memory, and lets it prepare for the filter
        if time.perf_counter() < until:
            warming(query)
    for effort in EFFORTS:
        search, found, started = tuned(effort, wanted), [], time.perf_counter()
        while len(found) < len(queries) and time.perf_counter() < started + SECONDS:
            found.append(search(queries[len(found)]))
        rate = len(found) / (time.perf_counter() - started)
        points.append((np.mean([np.isin(*pair) for pair in zip(true, found, strict=False)]), rate))
        if points[-1][0] >= 0.995:
            break
    return points


def rate_at_goal(points):
    """The best rate at the goal or above, with a straight line drawn across the goal."""
    rates = [rate for recall, rate in points if recall >= GOAL]
    for (low, fast), (high, slow) in itertools.pairwise(points):
        if low < GOAL <= high:
            rates.append(np.interp(GOAL, [low, high], [fast, slow]))
    return float(max(rates, default=0))


def lead(curves, ours=OURS[0]):
    """Our rate at the goal over the fastest peer's."""
    rates = {name: rate_at_goal(points) for name, points in curves.items()}
    return rates[ours] / max(rate for name, rate in rates.items() if name not in OURS)


def plot(curves, title, file):
    from matplotlib.figure import Figure

    figure = Figure((10, 4), layout="constrained")
    for axes, case in zip(figure.subplots(1, 2, sharey=True), ("none", "5%"), strict=True):
        for colour, name in enumerate(curves["none"]):
            if points := curves[case].get(name):
                axes.plot(*zip(*points, strict=True), "o-", color=f"C{colour}", label=name, ms=4)
        axes.axvline(GOAL, color="grey", linewidth=0.8, linestyle=":")
        axes.set(xlabel="Recall@10", xlim=(0.9, 1.002), title=f"{title}; filter: {case}")
        axes.grid(alpha=0.25)
    figure.axes[0].set(ylabel="Queries a second, one caller", ylim=0)
    figure.axes[0].legend()
    figure.savefig(file, dpi=90)


def main():
    given = arguments(
        __doc__,
        count={"type": int, "default": 1_000_000},
        recipe={"choices": SOURCES, "default": "fast"},
        rounds={"type": int, "default": 5, "help": "the one with the median ratio is reported"},
        filters={"nargs": "+", "choices": FILTERS, "default": FILTERS},
        plot={},
    )
    (folder := given.work / f"{given.recipe}-{given.count or 'real'}").mkdir(exist_ok=True)
    goods = stock(given.work, given.count or None, given.recipe)
    sides = our_arrangements, faiss_arrangements, qdrant_arrangements
    arrangements = {name: tuned for side in sides for name, tuned in side(goods, folder).items()}
    truths = {
        case: truth(goods, wanted, folder / f"truth-{number}.npy")
        for number, (case, wanted) in enumerate(FILTERS.items())
    }
    faiss.omp_set_num_threads(1)
    curves, rows = {}, {}
    for case in given.filters:
        wanted, true = FILTERS[case], truths[case]
        rivals = {
            name: tuned
            for name, tuned in arrangements.items()
            if ("faiss" if wanted else "ACORN") not in name  # faiss has no attributes to filter by
        }
        rounds = [
            {name: curve(tuned, wanted, goods.queries, true) for name, tuned in rivals.items()}
            for _ in range(given.rounds)
        ]
        rounds.sort(key=lead)
        curves[case] = rounds[given.rounds // 2]
        rates = {name: rate_at_goal(points) or "missed" for name, points in curves[case].items()}
        search = arrangements["Lookalike"](DEFAULT.candidates, wanted)
        recall = np.mean([np.isin(t, search(q)) for t, q in zip(true, goods.queries, strict=True)])
        low, middle, high = map(lead, (rounds[0], curves[case], rounds[-1]))
        ratio = f"{middle:.1f}x ({low:.1f} to {high:.1f})"
        alone = f"{lead(curves[case], OURS[1]):.1f}x"
        rows[case] = {"Ratio": ratio, "Alone": alone, "Recall by default": f"{recall:.3f}"} | rates
    kind = "synthetic" if given.count else "real"
    title = f"{len(goods.vectors):,} {kind} vectors of `{given.recipe}`"
    print_table(f"Queries/s at recall {GOAL}; {title}; filter", rows)
    if given.plot:
        plot(curves, title, given.plot)


if __name__ == "__main__":
    main()
