"""A collection and the recommender together, against a dictionary and brute force."""

import asyncio
import math
import operator
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from lookalike.catalog.database import open_database
from lookalike.catalog.garbage_collection import delete_unused_images
from lookalike.catalog.image_store import ImageStore
from lookalike.catalog.rollout_store import RolloutStore
from lookalike.collection import index_builder
from lookalike.collection.collection import Collection, Resources
from lookalike.collection.inputs import ImageInput
from lookalike.concurrency.thread_pool import ComputePool
from lookalike.errors import InvalidInputError, NotFoundError
from lookalike.index import filter_cache
from lookalike.index import filters as f
from lookalike.index.columns import key_of
from lookalike.index.ivf import SearchParams
from lookalike.limits import Limits
from lookalike.model.manifest import Manifest, Preprocessing
from lookalike.records.products import ImageVector, Outcome, Product, StoredImage
from lookalike.search.query import Examples, Query, Rules
from lookalike.search.recommender import recommend
from lookalike.storage.object_store import Folder

DEPTH = 12
MANIFEST = Manifest(
    id="m", preprocessing=Preprocessing(width=1, height=1), dimensions=3, clusters=2
)
CLUSTERS = [SimpleNamespace(centroid=[value] * 3) for value in (0, 3)]
MODEL = SimpleNamespace(id=MANIFEST.id, manifest=MANIFEST, clusters=lambda: CLUSTERS)
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

# Few distinct values, so that shared photos and tied distances are the rule.
ids = st.sampled_from([f"p{n}" for n in range(20)])
points = st.tuples(*[st.integers(0, 3)] * 3)
colours = st.sampled_from(["Red", "Blue", "2"])
prices = st.integers(0, 3).map(float)
attributes = st.fixed_dictionaries(
    {},
    optional={
        "colour": colours | st.lists(colours, max_size=2),
        "price": prices | st.lists(prices, max_size=2),
        "sale": st.booleans(),
    },
)
listings = st.tuples(
    ids, st.lists(points, min_size=1, max_size=3), st.sampled_from(["", "", "g", "h"]), attributes
)
tests = st.recursive(
    st.builds(f.OneOf, st.just("colour"), st.lists(colours, min_size=1, max_size=2).map(tuple))
    | st.builds(f.OneOf, st.just("price"), st.tuples(prices))
    | st.builds(f.OneOf, st.just("sale"), st.tuples(st.booleans()))
    | st.builds(
        f.Compare, st.just("price"), st.tuples(st.tuples(st.sampled_from([*COMPARISONS]), prices))
    )
    | st.builds(f.InClusters, st.tuples(st.integers(0, 1))),
    lambda parts: (
        st.builds(f.Not, parts)
        | st.builds(f.AllOf, st.lists(parts, max_size=2).map(tuple))
        | st.builds(f.AnyOf, st.lists(parts, max_size=3).map(tuple))
    ),
    max_leaves=4,
)
all_rules = st.builds(
    Rules,
    filter=st.none() | tests,
    same_cluster=st.sampled_from([False, False, False, True]),
    exclude_ids=st.lists(ids, max_size=2).map(tuple),
    all_variants=st.booleans(),
    include_own_group=st.booleans(),
    duplicate_distance=st.sampled_from([None, None, 0.0, 1.0]),
    diversity=st.sampled_from([0.0, 0.0, 0.5]),
    max_distance=st.sampled_from([math.inf, math.inf, 3.0]),
)
subjects = (
    points.map(lambda point: np.array(point, np.float32))
    | st.builds(Examples, st.tuples(ids))
    | st.builds(Examples, st.tuples(ids, ids), st.lists(ids, max_size=2).map(tuple))
)


def cluster_of(vector):
    return int(vector[0] >= 2)


def l1(a, b):
    return float(np.abs(np.subtract(a, b)).sum())


def names_in(test):
    parts = [test.filter] if isinstance(test, f.Not) else getattr(test, "filters", [])
    return {getattr(test, "attribute", None)}.union(*map(names_in, parts)) - {None}


def passes(test, vectors, attributes):
    value = attributes.get(getattr(test, "attribute", None), [])
    values = value if isinstance(value, list) else [value]
    match test:
        case None:
            return True
        case f.OneOf(_, wanted):
            return any(value in wanted for value in values)
        case f.Compare(_, ((sign, bound),)):
            return any(COMPARISONS[sign](value, bound) for value in values)
        case f.InClusters(numbers):
            return cluster_of(vectors[0]) in numbers
        case f.Not(part):
            return not passes(part, vectors, attributes)
    combine = all if isinstance(test, f.AllOf) else any
    return combine(passes(part, vectors, attributes) for part in test.filters)


class Shop(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.searchers = ComputePool(1)
        self.products = {}  # id -> (vectors, group, attributes)
        self.names = set()
        self.open()

    def open(self):
        self.database = open_database(Path(self.folder.name, "catalog.sqlite"))
        RolloutStore(self.database).adopt(MANIFEST.id)
        unused = dict.fromkeys(
            ("images", "registry", "embedding", "thumbnail_pool", "shared_snapshots")
        )
        resources = Resources(
            self.database,
            clustering=self,
            limits=Limits(max_depth=DEPTH),
            search_params=SearchParams(128, 200),
            search_pool=self.searchers,
            snapshot_folder=Path(self.folder.name),
            poll_seconds=1,
            **unused,
        )
        self.collection = Collection(MODEL, resources)
        self.store, self.replica = self.collection.store, self.collection.replica
        self.replica.catch_up()

    def teardown(self):
        self.database.close()
        self.searchers.shutdown()
        self.folder.cleanup()

    async def assign(self, vectors, model_id):
        return [cluster_of(vector) for vector in vectors]

    @initialize(batch=st.lists(listings, min_size=15, max_size=30))
    def stock(self, batch):
        self.upsert(batch)

    @rule(batch=st.lists(listings, max_size=6))
    def upsert(self, batch):
        products, embedded, expected, after = [], {}, [], dict(self.products)
        for key, vectors, group, values in batch:
            images = [ImageInput(vector=np.array(vector, np.float32)) for vector in vectors]
            embedded |= {i.hash: ImageVector(i.vector, cluster_of(i.vector)) for i in images}
            products.append(Product(key, tuple(StoredImage(i.hash) for i in images), group, values))
            same = Outcome.UNCHANGED if after.get(key) == (vectors, group, values) else None
            expected.append(same or (Outcome.UPDATED if key in after else Outcome.CREATED))
            after[key] = vectors, group, values
        assert self.store.write(products, embedded)[0] == expected
        self.products = after
        self.names |= {name for *_, vs in after.values() for name, v in vs.items() if v != []}
        self.replica.catch_up()

    @rule(keys=st.lists(ids, max_size=3))
    def delete(self, keys):
        assert set(self.store.delete(keys)[0]) == set(keys) & set(self.products)
        self.products = {key: value for key, value in self.products.items() if key not in keys}
        self.replica.catch_up()

    @rule()
    def restart(self):
        self.database.close()
        self.open()

    @rule()
    def rebuild_and_sweep(self):
        self.replica.rebuild_if_due()
        delete_unused_images(self.database, math.inf, ImageStore(Folder(Path(self.folder.name))))

    @invariant()
    def index_has_every_product(self):
        assert len(self.replica.index) == len(self.products)

    @rule(
        queries=st.lists(st.tuples(subjects, all_rules, st.integers(1, 7)), min_size=3, max_size=5)
    )
    def recommend(self, queries):
        for subject, rules, size in queries:
            own = [*subject.positive, *subject.negative] if isinstance(subject, Examples) else []
            if set(own) - set(self.products) or names_in(rules.filter) - self.names:
                is_missing = set(own) - set(self.products)
                with pytest.raises(NotFoundError if is_missing else InvalidInputError):
                    asyncio.run(self.pages(subject, rules, size))
                continue
            pages = asyncio.run(self.pages(subject, rules, size))
            found = [(h.product_id, h.distance, h.image_index) for page in pages for h in page]
            assert found == self.brute_force(subject, own, rules)
            assert all(len(page) == size for page in pages[:-1])
            assert pages[-1] or len(pages) == 1

    async def pages(self, subject, rules, size):
        pages, token = [], ""
        while token or not pages:
            page = await recommend(self.collection, Query(subject, rules, size, token))
            pages.append(page.hits)
            token = page.next_token
        return pages

    def brute_force(self, subject, own, rules):
        query = subject
        if own:
            query = np.mean([self.products[key][0][0] for key in subject.positive], axis=0)
            if subject.negative:
                away = np.mean([self.products[key][0][0] for key in subject.negative], axis=0)
                query = query + (query - away) / 2
        own_groups = set() if rules.include_own_group else {self.products[key][1] for key in own}
        ranked = []
        for key, (vectors, group, values) in self.products.items():
            distance, image = min((l1(query, vector), n) for n, vector in enumerate(vectors))
            if (
                key not in (*own, *rules.exclude_ids)
                and group not in own_groups - {""}
                and passes(rules.filter, vectors, values)
                and distance <= rules.max_distance
                and not (rules.same_cluster and cluster_of(vectors[0]) != cluster_of(query))
            ):
                ranked.append((distance, key_of(key), key, image, group, vectors[image]))
        units = {}
        for distance, _, key, image, group, vector in sorted(ranked):
            unit = key if rules.all_variants or not group else ("group", group)
            units.setdefault(unit, (key, distance, image, vector))
        own_vectors = [vector for key in own for vector in self.products[key][0]]
        left, chosen = list(units.values()), []
        while len(chosen) < DEPTH:
            if rules.duplicate_distance is not None:
                seen = own_vectors + [c[3] for c in chosen]
                left = [
                    c for c in left if all(l1(c[3], v) > rules.duplicate_distance for v in seen)
                ]
            if not left:
                break
            gaps = [min((l1(c[3], other[3]) for other in chosen), default=0) for c in left]
            costs = [
                (1 - rules.diversity) * c[1] - rules.diversity * gap
                for c, gap in zip(left, gaps, strict=True)
            ]
            chosen.append(left.pop(int(np.argmin(costs))))
        return [c[:3] for c in chosen]


def test_any_history_gives_the_answers_of_brute_force(monkeypatch):
    monkeypatch.setattr(index_builder, "_BATCH", 4)
    monkeypatch.setattr(index_builder, "_UNSAVED_CHANGES", 2)
    monkeypatch.setattr(filter_cache, "_PATCHED_EDITS", 8)
    monkeypatch.setattr(index_builder, "_TOLERATED_DEAD_ROWS", 2)
    run_state_machine_as_test(
        Shop,
        settings=settings(
            max_examples=40,
            stateful_step_count=25,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
