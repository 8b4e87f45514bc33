"""Moving a live catalog between models, through the API and the command."""

import asyncio
import gc
import itertools
import json
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from PIL import Image
from testbed.products import ids, product
from testbed.servers import serving, wait_until
from testbed.tiny_model import DIMENSIONS, SIDE, fuse, make_model, photo, png

from lookalike import errors
from lookalike.catalog import rollout_store
from lookalike.catalog.rollout_store import RolloutStore
from lookalike.cli import main
from lookalike.collection import collection, index_builder, manager, replica, rollout_check
from lookalike.collection import rollout as rollout_module
from lookalike.collection.manager import CollectionManager
from lookalike.collection.rollout import RolloutCoordinator
from lookalike.images import prepare
from lookalike.index.approximate import ApproximateIndex
from lookalike.model.folder import open_model, publishing, seal
from lookalike.model.runtime import Embedder
from lookalike.model.scores import is_held_out
from lookalike.v1 import model_pb2 as pb
from lookalike.v1.catalog_pb2 import Product

PRODUCTS = [product(f"p{n}", n, price=n) for n in range(30)]


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(rollout_module, "_REPORT_SECONDS", 0.02)
    monkeypatch.setattr(rollout_module, "_ROLL_CALL_SECONDS", 0.3)
    monkeypatch.setattr(rollout_store, "_IMAGES", 8)
    monkeypatch.setattr(manager, "_RETRY_SECONDS", 0.05)
    monkeypatch.setenv("LOOKALIKE_POLL_SECONDS", "0.02")


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return make_model(tmp_path_factory.mktemp("other") / "model", seed=1)


@pytest.fixture
def stocked(shop):
    shop.upsert(PRODUCTS)
    return shop


@pytest.fixture
def models(capsys):
    def run(client, *arguments):
        with pytest.raises(SystemExit) as ended:
            main(["models", *map(str, arguments), "--target", client.target])
        return ended.value.code, "".join(capsys.readouterr())

    return run


def start(client, model, force=True):
    client.publish_model(model.path.iterdir())
    return client.activate_model(model.id, force=force).rollout


def ended(client):
    wait_until(lambda: client.models().rollout.stage >= pb.ROLLOUT_STAGE_FINISHED)
    listed = client.models()
    wait_until(lambda: client.info().model_id == listed.active_model_id)
    return listed.rollout


def vectors_by(model, seeds):
    pixels = [prepare(photo(seed), model.manifest.preprocessing) for seed in seeds]
    return Embedder(model)(np.stack(pixels))


def test_no_call_fails_or_mixes_models_in_a_rollout_and_a_rollback(
    tiny_model, other, tmp_path, database, models
):
    truth = {model.id: vectors_by(model, range(2000)) for model in (tiny_model, other)}
    settings = {"home": tmp_path, "database": database if isinstance(database, str) else None}
    done, seeds = threading.Event(), itertools.count(len(PRODUCTS))

    def use(client):
        seen = set()
        while not done.wait(0.01):
            seed = next(seeds) % 2000
            assert not client.upsert([product(f"p{seed}", seed)]).results[0].HasField("error")
            assert client.get(f"p{seed}").product.id == f"p{seed}"
            for answer in (client.recommend(f"p{seed}"), client.recommend(image=photo(seed))):
                vectors = truth[answer.model_id]
                found = vectors[[int(key[1:]) for key in ids(answer)]]
                expected = np.abs(found - vectors[seed]).sum(axis=1)
                assert [r.distance for r in answer.results] == pytest.approx(expected, abs=1e-3)
                seen.add(answer.model_id)
        return seen

    with (
        serving(model=tiny_model.path, **settings) as one,
        serving(model=tiny_model.path, **settings) as two,
        ThreadPoolExecutor() as pool,
    ):
        one.upsert(PRODUCTS)
        users = [pool.submit(use, client) for client in (one, two)]
        try:
            token = one.recommend("p1").next_page_token
            assert models(one, "activate", other.path, "--force")[0] == 0
            assert one.recommend("p1", page_token=token).model_id == other.id
            assert one.embed([photo(1)]).model_id == one.clusters().model_id == other.id
            assert f"Model {tiny_model.id} is active" in models(two, "rollback")[1]
        finally:
            done.set()
        assert [user.result() for user in users] == [set(truth)] * 2
        assert ended(one).number == 2
        wait_until(lambda: one.info().products == two.info().products == len(list(one.products())))
        listed = models(one, "list")[1]
        assert f"{tiny_model.id}  active" in listed and f"{other.id}  previous" in listed


def test_a_model_that_finds_altered_photos_less_often_needs_force(tmp_path, models):
    def plain(colour):
        Image.new("RGB", (40, 40), tuple(colour)).save(file := tmp_path / "photo.png")
        return file.read_bytes()

    good = make_model(tmp_path / "good")
    blind = _scaled(good, tmp_path / "blind", 0)
    colours = itertools.product([0, 255], repeat=3)
    with serving(model=good.path, home=tmp_path / "home") as shop:
        shop.upsert(Product(id=str(c), images=[{"data": plain(c)}]) for c in colours)
        status, said = models(shop, "activate", blind.path)
        assert status == 1 and "altered R@1 is 0.125" in said and "--force" in said
        assert shop.info().model_id == good.id
        status, said = models(shop, "activate", _scaled(good, tmp_path / "as good", 2).path)
        assert status == 0 and "altered R@1" in said
        assert models(shop, "activate", blind.id, "--force")[0] == 0
        assert shop.info().model_id == blind.id


def test_a_model_that_falls_only_on_real_photos_is_refused(tmp_path, models):
    """The new model sees only green, which here says nothing about the product."""

    def plain(*colour):
        return png(np.full((8, 8, 3), colour, np.uint8))

    good = make_model(tmp_path / "good")
    green = _scaled(good, tmp_path / "green", np.tile([0, 1, 0], SIDE * SIDE)[:, None])
    keys = list(itertools.islice(filter(is_held_out, map(str, itertools.count())), 25))
    colours = itertools.product(range(10, 255, 60), repeat=2)
    colours = dict(zip(keys, colours, strict=True))
    for key, (red, blue) in colours.items():
        (tmp_path / f"{key}.png").write_bytes(plain(red, 100, blue))
    rows = [f"q{key},{key}.png,{key}" for key in keys]
    (queries := tmp_path / "q.csv").write_text("\n".join(["id,image,product", *rows, "x,x.png,x"]))
    with serving(model=good.path, home=tmp_path / "home") as shop:
        shop.upsert(
            Product(id=key, images=[{"data": plain(red, 100 + n, blue)} for n in (0, 9)])
            for key, (red, blue) in colours.items()
        )
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                rollout_check, "altered", lambda _: []
            )  # so that they cannot be the cause
            status, said = models(shop, "activate", green.path)
            assert status == 1 and "second photo R@1 is 0.000, against 1.000" in said
            shop.upsert(
                Product(id=key, images=[{"data": plain(red, 100, blue)}])
                for key, (red, blue) in colours.items()
            )
            status, said = models(shop, "activate", green.path, "--queries", queries)
            assert status == 1 and "queries R@1 is 0.040, against 1.000" in said
            assert "no such product" in said and "second photo" not in said
            assert shop.info().model_id == good.id
            assert models(shop, "activate", green.path)[0] == 0  # the queries are not kept


def test_queries_that_cannot_be_used_stop_a_rollout(stocked, tiny_model, other):
    stocked.publish_model(other.path.iterdir())
    with pytest.raises(errors.InvalidInputError, match="queries"):
        stocked.activate_model(other.id, queries=[("p1", photo(1))] * 501)
    stocked.activate_model(other.id, queries=[("p1", b"no photo"), ("absent", photo(1))])
    rollout = ended(stocked)
    assert rollout.stage == pb.ROLLOUT_STAGE_REFUSED and "no query is a readable" in rollout.detail


def test_queries_are_deleted_once_their_model_is_active(stocked, other, tmp_path):
    stocked.publish_model(other.path.iterdir())
    stocked.activate_model(other.id, force=True, queries=[("p1", photo(1))])
    (kept,) = tmp_path.rglob("queries-*")
    wait_until(lambda: not kept.exists())
    assert stocked.info().model_id == other.id


def _scaled(model, path, factor):
    """The model with its encoder's weights multiplied."""
    with publishing(path) as draft:
        for name in ("extractor.onnx", "encoder.onnx", "clustering.onnx"):
            graph = onnx.load(model.path / name)
            for weights in graph.graph.initializer if name == "encoder.onnx" else ():
                values = onnx.numpy_helper.to_array(weights) * np.float32(factor)
                weights.CopyFrom(onnx.numpy_helper.from_array(values, weights.name))
            onnx.save(graph, draft / name)
        fuse(draft)
        seal(draft, model.manifest, model.clusters())
    return open_model(path)


def test_a_rollout_resumes_where_a_stopped_server_left_it(tiny_model, other, tmp_path, monkeypatch):
    monkeypatch.setattr(rollout_store, "_SILENCE_SECONDS", 0.5)
    filled, fill, limit = [], RolloutStore.add_vectors, [2]

    def fill_some(self, rollout, gap, embedded):
        if len(filled) >= limit[0]:
            raise errors.UnavailableError("held up")
        filled.append(len(embedded))
        fill(self, rollout, gap, embedded)

    monkeypatch.setattr(RolloutStore, "add_vectors", fill_some)
    with serving(model=tiny_model.path, home=tmp_path) as shop:
        shop.upsert(PRODUCTS)
        assert start(shop, other).products_left == 30
        wait_until(lambda: shop.models().rollout.detail == "waiting: held up")
    limit[0] = 100
    with serving(model=tiny_model.path, home=tmp_path) as shop:
        assert ended(shop).stage == pb.ROLLOUT_STAGE_FINISHED
    assert sum(filled) == 30
    with serving(model=tiny_model.path, home=tmp_path) as shop:  # --model was only the first
        assert shop.recommend(image=photo(3)).results[0].product_id == "p3"
        assert shop.info().model_id == shop.embed([]).model_id == other.id


def test_a_product_without_bytes_stops_even_a_forced_rollout(stocked, tiny_model, other):
    ready = {"vector": {"values": [1] * DIMENSIONS, "model_id": tiny_model.id}}
    stocked.upsert([Product(id="bare", images=[ready])])
    start(stocked, other)
    rollout = ended(stocked)
    assert rollout.stage == pb.ROLLOUT_STAGE_REFUSED and "'bare'" in rollout.detail
    assert stocked.info().model_id == tiny_model.id
    stocked.delete(["bare"])
    start(stocked, other)
    assert ended(stocked).stage == pb.ROLLOUT_STAGE_FINISHED


def test_rollback_cancels_a_rollout_under_way(stocked, tiny_model, other, models, monkeypatch):
    assert "no model was active before" in models(stocked, "rollback")[1]
    monkeypatch.setattr(RolloutCoordinator, "_all_prepared", lambda *_: False)
    assert start(stocked, other).number == start(stocked, other).number == 1
    assert "Cancelled" in models(stocked, "rollback")[1]
    listed = json.loads(models(stocked, "list", "--json")[1])
    assert listed["rollout"]["stage"] == "ROLLOUT_STAGE_CANCELLED"
    assert listed["activeModelId"] == tiny_model.id
    assert "active already" in models(stocked, "activate", tiny_model.id)[1]


def test_a_replica_that_missed_the_rollout_refuses_until_it_has_caught_up(
    stocked, tiny_model, other, tmp_path, monkeypatch
):
    adjust, prepare_, stage = CollectionManager._reconcile, CollectionManager._load, ["away"]
    late_managers = []

    async def adjust_unless_away(self, head):
        if self in late_managers and stage[0] == "away":
            self.state = head._replace(rollout=None)
        else:
            await adjust(self, head)

    async def prepare_when_let(self, *arguments):
        while self in late_managers and stage[0] != "free":
            await asyncio.sleep(0.01)
        await prepare_(self, *arguments)

    def is_refused():
        try:
            return not late.recommend("p1")
        except errors.UnavailableError:
            return True

    monkeypatch.setattr(CollectionManager, "_reconcile", adjust_unless_away)
    monkeypatch.setattr(CollectionManager, "_load", prepare_when_let)
    with monkeypatch.context() as watching:
        init = CollectionManager.__init__
        watching.setattr(
            CollectionManager, "__init__", lambda s, *a: late_managers.append(s) or init(s, *a)
        )
        context = serving(model=tiny_model.path, home=tmp_path / "home")
        late = context.__enter__()
    try:
        start(stocked, other)
        ended(stocked)
        stocked.upsert([product("new", 99)])
        stage[0] = "back"
        wait_until(is_refused)
        stage[0] = "free"
        wait_until(lambda: not is_refused())
        assert late.recommend("new") == stocked.recommend("new")
    finally:
        context.__exit__(None, None, None)


def test_the_switch_waits_for_the_trained_index(tiny_model, other, tmp_path, monkeypatch):
    fit, fitting, allowed = ApproximateIndex.extend, threading.Event(), threading.Event()

    def fit_when_allowed(*arguments):
        fitting.set()
        allowed.wait()
        fit(*arguments)

    with serving(model=tiny_model.path, home=tmp_path, graph_cost=0) as shop:
        shop.upsert([product(f"p{n}", n) for n in range(120)])
        wait_until(lambda: not shop.info().graph_backlog)
        monkeypatch.setattr(ApproximateIndex, "extend", fit_when_allowed)
        try:
            start(shop, other)
            wait_until(fitting.is_set)
            time.sleep(1)  # in which it would have switched
            assert shop.models().rollout.stage == pb.ROLLOUT_STAGE_INDEXING
        finally:
            allowed.set()
        assert ended(shop).stage == pb.ROLLOUT_STAGE_FINISHED
        assert not shop.info().graph_backlog


def test_a_server_that_restarts_in_the_switch_builds_its_index_first(
    tiny_model, other, tmp_path, monkeypatch
):
    monkeypatch.setattr(rollout_store, "_SILENCE_SECONDS", 0.5)
    with monkeypatch.context() as patch, serving(model=tiny_model.path, home=tmp_path) as shop:
        patch.setattr(RolloutStore, "switch", lambda *_: time.sleep(0.01))
        shop.upsert(PRODUCTS)
        start(shop, other)
        wait_until(lambda: shop.models().rollout.stage == pb.ROLLOUT_STAGE_SWITCHING)
    monkeypatch.setattr(CollectionManager, "_load", lambda *_: asyncio.Event().wait())
    with serving(model=tiny_model.path, home=tmp_path) as shop:
        wait_until(lambda: shop.models().rollout.stage != pb.ROLLOUT_STAGE_SWITCHING)
        assert shop.models().rollout.stage == pb.ROLLOUT_STAGE_INDEXING
        shop.upsert([product("new", 99)])
        assert shop.recommend("new").model_id == tiny_model.id


def test_a_switch_that_keeps_failing_does_not_hold_writers(stocked, other, monkeypatch):
    tried = threading.Event()

    def fail(*_):
        tried.set()
        raise RuntimeError

    monkeypatch.setattr(rollout_module, "_REPORT_SECONDS", 0.2)
    with monkeypatch.context() as patch:
        patch.setattr(RolloutStore, "switch", fail)
        start(stocked, other)
        wait_until(tried.is_set)
        assert not stocked.upsert([product("new", 99)]).results[0].HasField("error")
    assert ended(stocked).stage == pb.ROLLOUT_STAGE_FINISHED


@pytest.mark.parametrize("step", ["loading", "building", "following", "announcing"])
def test_a_replica_outlives_an_unforeseen_failure_with_the_next_model(
    stocked, tiny_model, other, monkeypatch, step
):
    def of_other(built, *_):
        return built.store.model_id == other.id

    owner, name, is_due = {
        "loading": (collection, "Centroids", lambda *_: True),
        "building": (index_builder.IndexBuilder, "first", of_other),
        "following": (
            replica.IndexReplica,
            "catch_up",
            lambda r: r.is_ready and of_other(r._builder),
        ),
        "announcing": (manager, "_report", lambda *_: True),
    }[step]
    real, failed, threads = getattr(owner, name), threading.Event(), _replica_threads()

    def fail_once(*arguments):
        if is_due(*arguments) and not failed.is_set():
            failed.set()
            raise MemoryError
        return real(*arguments)

    monkeypatch.setattr(owner, name, fail_once)
    for seed, model in enumerate((other, tiny_model), 100):
        start(stocked, model)
        assert ended(stocked).stage == pb.ROLLOUT_STAGE_FINISHED
        stocked.upsert([product(f"p{seed}", seed)])
        assert stocked.recommend(f"p{seed}").model_id == model.id
    assert failed.is_set()
    wait_until(lambda: _replica_threads() == threads)


def _replica_threads():
    return sum(thread.name in ("index", "rebuild") for thread in threading.enumerate())


def test_force_counts_though_it_comes_while_the_model_is_scored(stocked, other, monkeypatch):
    async def score_low(*_):
        await asyncio.to_thread(stocked.activate_model, other.id, force=True)
        return {"altered R@1": [1.0, 0.0]}

    monkeypatch.setattr(rollout_module, "recalls", score_low)
    start(stocked, other, force=False)
    assert ended(stocked).stage == pb.ROLLOUT_STAGE_FINISHED


def test_a_retired_model_leaves_memory_without_the_collector(
    tiny_model, other, tmp_path, monkeypatch
):
    """A server freezes what it has at its start, and seldom collects the rest."""
    replicas, report = [], manager._report
    monkeypatch.setattr(
        manager, "_report", lambda e: replicas.append(weakref.ref(e.replica)) or report(e)
    )
    with serving(model=tiny_model.path, home=tmp_path) as shop:
        gc.freeze()
        try:
            shop.upsert(PRODUCTS)
            start(shop, other)
            ended(shop)
            wait_until(lambda: replicas[0]() is None)
        finally:
            gc.unfreeze()


def test_separate_services_load_models_on_demand_and_follow_the_active_one(
    tiny_model, other, tmp_path, capsys
):
    shared = {"models": str(tmp_path / "published")}
    with pytest.raises(SystemExit):
        main(["models", "publish", str(tiny_model.path), "--models", shared["models"]])
    assert capsys.readouterr().out.strip() == tiny_model.id
    with (
        serving("embedding", home=tmp_path / "e", **shared) as embedding,
        serving("clustering", home=tmp_path / "c", **shared) as clustering,
        serving(
            "search",
            home=tmp_path / "s",
            embedding_target=embedding.target,
            clustering_target=clustering.target,
            **shared,
        ) as search,
    ):
        search.upsert(PRODUCTS)
        start(search, other)
        ended(search)
        answer = search.recommend(image=photo(4), same_cluster=True)
        assert (answer.model_id, ids(answer)[0]) == (other.id, "p4")
        wait_until(lambda: embedding.embed([]).model_id == other.id)
        wait_until(lambda: clustering.clusters().model_id == other.id)
        old = embedding.embed([photo(4)], model_id=tiny_model.id).results[0].vector
        assert old == pytest.approx(vectors_by(tiny_model, [4])[0], abs=1e-5)


def test_only_whole_models_are_published_or_activated(shop, other, tmp_path):
    files = sorted(other.path.iterdir())
    (tmp_path / "encoder.onnx").write_bytes(b"damaged")
    with pytest.raises(errors.ModelError, match=r"the upload: encoder\.onnx fails its checksum"):
        shop.publish_model([*files, tmp_path / "encoder.onnx"])
    (tmp_path / ".hidden").write_bytes(b"x")
    with pytest.raises(errors.InvalidInputError, match="not a model file's name"):
        shop.publish_model([tmp_path / ".hidden"])
    for model_id in (other.id, "../model", ""):
        with pytest.raises(errors.ModelMismatchError, match="has no model"):
            shop.activate_model(model_id)
    shop.publish_model(files)
    (tmp_path / "home" / "models" / other.id / "encoder.onnx").write_bytes(b"damaged")
    with pytest.raises(errors.ModelError, match="fails its checksum"):
        shop.activate_model(other.id)
    shop.publish_model(files)
    assert shop.activate_model(other.id).rollout.model_id == other.id


def test_a_model_with_an_empty_file_can_be_published(shop, other, tmp_path):
    """A `psvd` model's extractor has no weights."""
    with publishing(tmp_path / "model") as folder:
        for name in other.manifest.checksums:
            (folder / name).write_bytes((other.path / name).read_bytes())
        (folder / "extractor.weights").touch()
        model_id = seal(folder, other.manifest, other.clusters())
    assert shop.publish_model((tmp_path / "model").iterdir()).model.id == model_id
