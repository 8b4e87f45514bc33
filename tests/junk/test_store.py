"""The store's verdicts after any history are those of the catalog that it then holds."""

import math
import random
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
import sqlalchemy as sa
from tests.junk.oracle import junk_of

from lookalike.catalog import junk_listing, junk_review
from lookalike.catalog.database import open_database
from lookalike.catalog.garbage_collection import delete_unused_images
from lookalike.catalog.image_store import ImageStore
from lookalike.catalog.rollout_store import RolloutStore
from lookalike.catalog.store import CatalogStore
from lookalike.limits import Limits
from lookalike.records.junk import judge_catalog
from lookalike.records.products import ImageVector, Product, StoredImage
from lookalike.storage.object_store import Folder


def kind_of(name):
    return name.partition("-")[0]


def write(store, listed):
    """`listed` is a product's group, title and images, by id."""
    batch = [
        Product(key, tuple(map(StoredImage, images)), group, {"title": f"{word} {key}"})
        for key, (group, word, images) in listed.items()
    ]
    names = {name for *_, images in listed.values() for name in images}
    store.write(batch, {n: ImageVector(np.zeros(2, np.float32), 0, kind=kind_of(n)) for n in names})


def set_aside(store):
    return {p.images[n].hash: why for p in store.page("", 1000) for n, why in p.junk.items()}


@pytest.fixture
def store(database):
    with closing(open_database(database)) as opened:
        yield CatalogStore(opened, RolloutStore(opened).adopt("model"), Limits())


def test_any_history_gives_the_verdicts_of_its_end_and_replicas_learn_of_them(
    store, tmp_path, monkeypatch
):
    monkeypatch.setattr(junk_review, "_CHUNK", 4)
    chance, database = random.Random(0), store.database
    names = [f"{kind}-{n}" for kind in ("photo", "swatch") for n in range(7)]
    names += ["chart-0", "close_up-0", "close_up-1"]
    held, rulings, replica, seen, outcomes = {}, {}, {}, 0, set()
    for _ in range(150):
        keys = [f"p{chance.randrange(14)}" for _ in range(chance.randint(1, 3))]
        if (luck := chance.random()) < 0.65:
            listed = {
                key: (
                    chance.choice(["", "", "g", "h"]),
                    chance.choice("ab"),
                    chance.choices(names, k=chance.randint(1, 3)),
                )
                for key in keys
            }
            write(store, listed)
            held |= listed
        elif luck < 0.8:
            store.delete(keys)
            held = {key: value for key, value in held.items() if key not in keys}
            delete_unused_images(database, math.inf, ImageStore(Folder(tmp_path)))
        else:
            subject = chance.choice([*names[::4], "swatch", "chart", "shared"])
            rulings[subject] = chance.choice([True, False, None, None])
            store.overrule({subject: rulings[subject]})

        wanted = junk_of(list(held.values()), kind_of, rulings)
        for seen, product, _ in store.changes(seen, 1000):  # noqa: B007, B020
            replica[product.id] = product.junk
        for key, (*_, images) in held.items():
            assert replica[key] == {n: wanted[i] for n, i in enumerate(images) if i in wanted}
        whole = [(g, {"title": w}, {i: kind_of(i) for i in own}) for g, w, own in held.values()]
        assert judge_catalog(whole, rulings) == wanted
        totals = junk_listing.totals(database)
        assert totals.images == Counter(wanted.values())
        without_photo = sum(set(images) <= set(wanted) for *_, images in held.values())
        assert totals.census[:2] == (len(held), without_photo)
        listed = junk_listing.list_images(database, "", 100, kept=False)
        assert {i.hash: (i.reason, sorted(i.product_ids)) for i in listed} == {
            name: (why, sorted(key for key in held if name in held[key][2]))
            for name, why in wanted.items()
        }
        outcomes |= {*wanted.values(), ("fabrics", "swatch" in totals.census.kept_reasons({}))}
    assert len(outcomes) == 6  # The history met every reason but one, and both sorts of shop.


def test_variants_that_share_a_photo_are_not_junk_but_unrelated_products_are(store):
    write(store, {f"size{n}": ("", "coat", ["photo-coat"]) for n in range(12)})
    write(store, {f"colour{n}": ("", "hat", ["photo-hat", f"swatch-{n}"]) for n in range(5)})
    write(store, {f"variant{n}": ("g", "", [f"photo-{n}", "photo-detail"]) for n in range(5)})
    write(store, {word: ("", word, ["photo-shopfront"]) for word in "abcd"})
    photos = {name: why for name, why in set_aside(store).items() if kind_of(name) == "photo"}
    assert photos == {"photo-shopfront": "shared"}


def test_a_poster_shop_keeps_its_graphics_but_not_the_one_that_they_share(store):
    write(store, {str(n): ("", "", [f"placeholder-{n}", "chart-sizes"]) for n in range(19)})
    assert len(set_aside(store)) == 20
    write(store, {"last": ("", "", ["chart-map"])})
    assert set_aside(store) == {"chart-sizes": "shared"}


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_write_costs_no_more_when_thousands_have_its_chart(store):
    steps = Counter()

    def add(first, count):
        numbers = range(first, first + count)
        write(store, {str(n): (f"g{n}", "", [f"photo-{n}", "chart-0"]) for n in numbers})

    def count_steps(connection, *_):
        connection.set_progress_handler(lambda: steps.update([stage]), 10)

    stage = "stocking"
    sa.event.listen(store.database.engine, "checkout", count_steps)
    for first, count, stage in [(0, 9, ""), (9, 1, "few"), (10, 2000, ""), (2010, 1, "many")]:  # noqa: B007
        add(first, count)
    assert 0 < steps["many"] < 2 * steps["few"]
