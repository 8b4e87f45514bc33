"""A collection and the recommender together, against a dictionary and brute force."""

import asyncio
import math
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
from tests.junk.oracle import junk_of
from tests.search.oracle import COMPARISONS, Listing, Oracle, cluster_of, main_photos, named_by

from lookalike.catalog.database import open_database
from lookalike.catalog.garbage_collection import delete_unused_images
from lookalike.catalog.image_store import ImageStore
from lookalike.catalog.rollout_store import RolloutStore
from lookalike.collection import index_builder
from lookalike.collection.collection import Collection, Resources
from lookalike.collection.inputs import ImageInput
from lookalike.concurrency.thread_pool import ComputePool
from lookalike.errors import InvalidInputError, NoPhotoError, NotFoundError
from lookalike.index import calibration, filter_cache
from lookalike.index import filters as f
from lookalike.index.approximate import SearchParams
from lookalike.limits import Limits
from lookalike.model.manifest import Manifest, Preprocessing
from lookalike.records.products import ImageVector, Outcome, Product, StoredImage
from lookalike.search import ranking, reranking
from lookalike.search.query import Boost, Cap, Examples, Pin, Query, Rules
from lookalike.search.recommender import recommend
from lookalike.storage.object_store import Folder

DEPTH = 12
MANIFEST = Manifest(
    id="m", preprocessing=Preprocessing(width=1, height=1), dimensions=3, clusters=2
)
CLUSTERS = [SimpleNamespace(centroid=[value] * 3) for value in (0, 3)]
MODEL = SimpleNamespace(id=MANIFEST.id, manifest=MANIFEST, clusters=lambda: CLUSTERS)

# Few distinct values, so that shared photos and tied distances are the rule.
GROUPS = ["g", "h", "i", "p1"]
ids = st.sampled_from([f"p{n}" for n in range(20)])
any_ids = ids | st.sampled_from(GROUPS)
points = st.tuples(*[st.integers(0, 3)] * 3)
colours = st.sampled_from(["Red", "red", "Dark_blue", "dark blue", "2"])
paths = st.sampled_from(["A", "A > B", "a>b>c", "A > D", "E > B"])
prices = st.sampled_from([0.0, 8.0, 9.0, 10.0, 11.0, 12.0, 13.0, 30.0])
days = st.sampled_from(["2024-02-29", "2024-03-01", "2024-10-05"])
attributes = st.fixed_dictionaries(
    {"price": prices | prices | st.lists(prices, max_size=2)},
    optional={
        "colour": colours | st.lists(colours, max_size=2),
        "path": paths | st.lists(paths, max_size=2),
        "sale": st.booleans(),
        "new": days | days.map(lambda day: f"{day}T23:30"),
    },
)
listings = st.tuples(
    ids, st.lists(points, min_size=1, max_size=3), st.sampled_from([*GROUPS, *[""] * 6]), attributes
)
signs = st.sampled_from([*COMPARISONS])


def combined(leaves):
    return st.recursive(
        leaves,
        lambda parts: (
            st.builds(f.Not, parts)
            | st.builds(f.AllOf, st.lists(parts, max_size=2).map(tuple))
            | st.builds(f.AnyOf, st.lists(parts, max_size=3).map(tuple))
        ),
        max_leaves=3,
    )


def some(items, **options):
    return st.just(()) | st.lists(items, min_size=1, max_size=3, **options).map(tuple)


def rules_with(tests):
    pins = st.builds(Pin, any_ids, st.sampled_from([0, 0, 1, 2, 5, DEPTH]))
    capped = st.sampled_from(["colour", "path", "price", "sale", "group_id"])
    return st.builds(
        Rules,
        filter=st.none() | tests,
        same_cluster=st.sampled_from([False, False, False, True]),
        exclude_ids=some(any_ids),
        all_variants=st.booleans(),
        include_own_group=st.booleans(),
        duplicate_distance=st.sampled_from([None, None, None, 0.0, 1.0]),
        diversity=st.sampled_from([0.0, 0.0, 0.5]),
        max_distance=st.sampled_from([math.inf, math.inf, math.inf, 3.0]),
        exact=st.just(False),
        fallback=st.none() | tests.map(lambda test: f.AllOf((test,))),
        exclude_variants=st.booleans(),
        min_score=st.sampled_from([0.0, 0.0, 0.0, 0.2, 0.5]),
        boosts=some(st.builds(Boost, tests | st.just("price"), st.sampled_from([-1, 0.3, 1]))),
        pins=some(pins, unique_by=lambda pin: pin.position or pin.product_id),
        caps=some(st.builds(Cap, capped, st.integers(1, 3))),
    )


absolute = (
    st.builds(f.OneOf, st.just("colour"), st.lists(colours, min_size=1, max_size=2).map(tuple))
    | st.builds(f.OneOf, st.just("path"), st.tuples(paths))
    | st.builds(f.OneOf, st.just("group_id"), st.tuples(st.sampled_from(GROUPS)))
    | st.builds(f.OneOf, st.just("price"), st.tuples(prices))
    | st.builds(f.OneOf, st.just("sale"), st.tuples(st.booleans()))
    | st.builds(f.Compare, st.just("price"), st.tuples(st.tuples(signs, prices)))
    | st.builds(f.Where, st.just("new"), signs | st.just("="), days)
    | st.builds(f.InClusters, st.tuples(st.integers(0, 1)))
)
bands = st.sampled_from(
    [(("<", 0),), *(((">=", -n), ("<=", n)) for n in (20, 10, 0))],
).map(lambda bounds: f.Band("price", bounds))
relative = bands | st.sampled_from(
    [*map(f.Same, ["colour", "path", "price", "sale"]), f.Same("path", 1), f.Same("path", 2)]
)
examples = st.builds(Examples, st.tuples(any_ids), st.just(())) | st.builds(
    Examples, st.tuples(any_ids, any_ids), st.lists(any_ids, max_size=2).map(tuple)
)
vectors = points.map(lambda point: np.array(point, np.float32))
sizes = st.integers(1, 7)
queries = (
    st.tuples(vectors, rules_with(combined(absolute)), sizes)
    | st.tuples(examples, rules_with(relative | combined(relative | absolute)), sizes)
    | st.builds(
        lambda key, rules, band, size: (Examples((key,)), rules._replace(filter=band), size),
        *(any_ids, rules_with(relative), bands, sizes),
    )
)


def names_in(part):
    """The attributes that some rules name."""
    if isinstance(part, Boost) and isinstance(part.by, str):
        return {part.by}
    if hasattr(part, "attribute"):
        return {part.attribute} - {"group_id"}
    inner = part if isinstance(part, tuple) else getattr(part, "__dict__", {}).values()
    return set().union(*map(names_in, inner))


def kind_of(vector):
    return {(3, 3): "swatch", (2, 3): "chart", (1, 3): "close_up"}.get(tuple(vector[1:]), "photo")


def results_of(page):
    return [
        (h.product_id, h.distance, h.image_index, h.is_pinned, h.is_fallback) for h in page.hits
    ]


class Shop(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.searchers = ComputePool(1)
        self.products = {}  # id -> Listing
        self.names = set()
        self.rulings = {}  # by point or reason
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
            embedded |= {
                i.hash: ImageVector(i.vector, cluster_of(i.vector), kind=kind_of(i.vector))
                for i in images
            }
            products.append(Product(key, tuple(StoredImage(i.hash) for i in images), group, values))
            same = Outcome.UNCHANGED if after.get(key) == Listing(vectors, group, values) else None
            expected.append(same or (Outcome.UPDATED if key in after else Outcome.CREATED))
            after[key] = Listing(vectors, group, values)
        assert self.store.write(products, embedded)[0] == expected
        self.products = after
        self.names |= {name for *_, vs in batch for name, v in vs.items() if v != []}
        self.replica.catch_up()

    @rule(keys=st.lists(ids, max_size=3))
    def delete(self, keys):
        assert set(self.store.delete(keys)[0]) == set(keys) & set(self.products)
        self.products = {key: value for key, value in self.products.items() if key not in keys}
        self.replica.catch_up()

    @rule(subject=points | st.sampled_from(["swatch", "shared"]), keep=st.none() | st.booleans())
    def overrule(self, subject, keep):
        self.rulings[subject] = keep
        if not isinstance(subject, str):
            subject = ImageInput(vector=np.array(subject, np.float32)).hash
        self.store.overrule({subject: keep})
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

    @rule(queries=st.lists(queries, min_size=3, max_size=5))
    def recommend(self, queries):
        for subject, rules, size in queries:
            if not (oracle := self.oracle(subject, rules)):
                continue
            pages = [self.page(subject, rules, size, "")]
            while token := pages[-1].next_token:
                pages.append(self.page(subject, rules, size, token))
            assert [each for page in pages for each in results_of(page)] == oracle.rest()[:DEPTH]
            assert all(len(page.hits) == size for page in pages[:-1])
            assert pages[-1].hits or len(pages) == 1
            assert bool(pages[0].hits) != bool(pages[0].empty_reason)
            assert "changed during" not in pages[0].empty_reason

    @rule(query=queries, batch=st.lists(listings, max_size=4), gone=st.lists(ids, max_size=2))
    def turn_a_page_after_writes(self, query, batch, gone):
        if not (self.oracle(*query[:2]) and (first := self.page(*query, "")).next_token):
            return
        self.upsert(batch)
        self.delete(gone)
        if oracle := self.oracle(*query[:2]):
            shown = [hit.product_id for hit in first.hits], [hit.group_id for hit in first.hits]
            expected = oracle.rest(*shown)[: min(query[2], DEPTH - query[2])]
            assert results_of(self.page(*query, first.next_token)) == expected

    def page(self, *query):
        return asyncio.run(recommend(self.collection, Query(*query)))

    def oracle(self, subject, rules):
        """None if the query is at fault, in which case it must be refused."""
        own = subject.positive + subject.negative if isinstance(subject, Examples) else ()
        is_missing = not all(named_by(self.products, key) for key in own)
        listed = [(each.group, "", each.vectors) for each in self.products.values()]
        junk = frozenset(junk_of(listed, kind_of, self.rulings))
        products = {key: each._replace(junk=junk) for key, each in self.products.items()}
        if own and not (is_missing or any(main_photos(products, key) for key in subject.positive)):
            with pytest.raises(NoPhotoError):
                self.page(subject, rules, 1, "")
            return None
        if is_missing or names_in(rules) - self.names:
            with pytest.raises(NotFoundError if is_missing else InvalidInputError):
                self.page(subject, rules, 1, "")
            return None
        # A calibration that has followed no write must give the same scores.
        index = self.collection.index
        scale = calibration.Calibration(index.products, index.points).scale(1)
        assert np.array_equal(scale.knots, index.score_scale().knots)
        return Oracle(products, subject, rules, scale)


def test_any_history_gives_the_answers_of_brute_force(monkeypatch):
    monkeypatch.setattr(index_builder, "_BATCH", 4)
    monkeypatch.setattr(index_builder, "_UNSAVED_CHANGES", 2)
    monkeypatch.setattr(filter_cache, "_PATCHED_EDITS", 8)
    monkeypatch.setattr(index_builder, "_TOLERATED_DEAD_ROWS", 2)
    # These are small, so that the catalog is larger than each of them.
    monkeypatch.setattr(calibration, "_SAMPLE", 8)
    monkeypatch.setattr(reranking, "WINDOW", 3)
    monkeypatch.setattr("lookalike.search.relative._CACHED_ROWS", 25)
    monkeypatch.setattr(reranking, "_LOOSE_ROUNDS", 1)
    monkeypatch.setattr(reranking, "_USUALLY_KEPT", 1)
    monkeypatch.setattr(ranking, "_HEAD", 3)
    run_state_machine_as_test(
        Shop,
        settings=settings(
            max_examples=40,
            stateful_step_count=25,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
