"""What a real server is sent."""

from collections import Counter

import numpy as np
import pytest
from redis import Redis
from testbed.image_files import encoded, scene
from testbed.products import product
from testbed.servers import redis_server, serving

from lookalike.tools.load.calls import PhotoCalls
from lookalike.tools.load.plan import Pace, Plan, Scenario, Thresholds
from lookalike.tools.load.run import measure
from lookalike.tools.load.workload import Workload, gather_workload
from lookalike.transport.search_service import SearchServicer
from lookalike.v1.embedding_pb2 import EmbedRequest


@pytest.mark.parametrize("hit_rate", [0, 0.75, 1])
def test_the_hit_rate_is_what_redis_counts(hit_rate, tiny_model, tmp_path):
    with (
        redis_server() as (url, _),
        serving(model=tiny_model.path, home=tmp_path, redis=url, redis_timeout=60) as client,
    ):
        client.upsert(product(f"p{n}", n) for n in range(8))
        cache, counts = Redis.from_url(url), []

        def count(_=None):
            stats = cache.info("stats")
            counts.append(np.array([stats["keyspace_hits"], stats["keyspace_misses"]]))

        plan = Plan(
            Scenario.EMBED, client.target, 0.5, 0, 60, processes=2, batch=4, hit_rate=hit_rate
        )
        report = measure(plan, [Pace(rate=40)], Thresholds(), announce=count)
        count()
    assert "8 of the catalog's photos" in report.material and not report.missed
    assert list(counts[-1] - counts[-2]) == [80 * hit_rate, 80 * (1 - hit_rate)]


def test_a_new_tail_changes_no_vector(shop):
    formats = ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "TIFF", "BMP"]
    photos = [encoded(scene(), name) for name in formats]
    for photo in [*photos, encoded(scene(640, 480), "JPEG", progressive=True)]:
        calls = PhotoCalls(Plan(Scenario.EMBED, "", batch=2), Workload("", photos=[photo]))
        sent = EmbedRequest.FromString(next(calls.stream(()))[1]).images
        assert len({photo, *sent}) == 3
        plain, *others = shop.embed([photo, *sent]).results
        assert plain.vector and others == [plain, plain]


def test_each_id_is_asked_once(tiny_model, tmp_path, monkeypatch):
    asked, recommend = Counter(), SearchServicer.Recommend

    async def counted(self, request, context):
        asked[request.product_id] += 1
        return await recommend(self, request, context)

    monkeypatch.setattr(SearchServicer, "Recommend", counted)
    with serving(model=tiny_model.path, home=tmp_path) as client:
        client.upsert(product(f"p{n}", n) for n in range(100))
        plan = Plan(Scenario.ID, client.target, 200, 0.1, 60, processes=2, once=True)
        report = measure(plan, [Pace(4), Pace(rate=200)], Thresholds())
    assert [step.calls for step in report.steps] == [45, 45] and not report.missed
    assert list(asked.values()).count(1) >= 90  # the other ten are the warm-up's
    for step in report.steps:
        assert step.seconds < 200 and step.throughput * step.seconds >= 45 - 1e-6


def test_the_workload_suits_the_catalog(shop):
    def workload(kind, **options):
        return gather_workload(shop, Plan(kind, shop.target, **options))

    assert len(set(workload(Scenario.IMAGE).photos)) == 48  # drawn, since the catalog is empty
    shop.upsert(product(f"p{n}", n, title=f"t{n}") for n in range(100))
    assert "by cluster" in workload(Scenario.FILTERED).description
    shop.upsert(product(f"p{n}", n, size=f"s{n % 10}", sale=n < 50) for n in range(100))
    assert "by size, which keeps about 10%" in workload(Scenario.FILTERED).description
    assert len(set(workload(Scenario.ID, ids=30).ids)) == 30


@pytest.mark.parametrize("wanted", [5, 100])
def test_products_without_a_photo_are_not_asked_about(shop, wanted):
    shop.upsert(product(f"p{n}", n) for n in range(20))
    junk = [p.images[0].hash for p in shop.products() if p.id not in ("p1", "p2")]
    shop.overrule_junk(junk, keep=False)
    workload = gather_workload(shop, Plan(Scenario.ID, shop.target, ids=wanted))
    assert sorted(workload.ids) == ["p1", "p2"]
