"""What release 0.1.0 (commit ef762b0) stored opens whole.

That release wrote all of `released/`, which must never be made again. It trained two `psvd` models,
served the first, rolled out the second, and deleted a product. `home/` is what it left on SQLite,
`postgresql.sql` is a dump of the same on PostgreSQL, and `answers.json` is what it then answered.
"""

import json
import shutil
import sqlite3
from pathlib import Path

import psycopg
import pytest
from google.protobuf.json_format import MessageToDict
from testbed.products import ids, product
from testbed.servers import serving, wait_until
from testbed.tiny_model import photo
from tests.junk.pictures import chart, hash_of

from lookalike import errors
from lookalike.model.folder import open_model
from lookalike.v1.catalog_pb2 import JUNK_REASON_CHART, JUNK_REASON_SHARED

RELEASED = Path(__file__).with_name("released")
ANSWERS = json.loads((RELEASED / "answers.json").read_text("utf-8"))


@pytest.fixture
def released(database, tmp_path):
    """The settings that serve a copy of it."""
    home = shutil.copytree(RELEASED / "home", tmp_path / "home")
    if isinstance(database, Path):
        return {"home": home}
    (home / "catalog.sqlite").unlink()
    with psycopg.connect(database) as connection:
        connection.execute((RELEASED / "postgresql.sql").read_text("utf-8"))
    return {"home": home, "database": database}


def approximately(value):
    """Processors round the model's sums differently."""
    if isinstance(value, dict):
        return {key: approximately(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(approximately, value))
    return pytest.approx(value, abs=1e-4) if isinstance(value, float) else value


def test_it_gives_the_releases_answers(released):
    with serving(**released) as shop:
        answers = {
            "models": shop.models(),
            "recommend": shop.recommend("hat", return_attributes=True),
            "embed": shop.embed([photo(0), photo(9)]),
            "clusters": shop.clusters(),
        }
        answers = {name: MessageToDict(answer) for name, answer in answers.items()}
        answers["products"] = [MessageToDict(each) for each in shop.products()]
        for result in answers["recommend"]["results"]:
            assert 0 <= result.pop("score", 0) < 1  # That release gave none.
        assert answers == approximately(ANSWERS)
        assert shop.image(shop.get("coat").product.images[1].hash).data == photo(1)
        assert ids(shop.recommend("hat", where="stock=true")) == ["coat"]
        assert ids(shop.recommend("hat", where="sold_out=yes")) == []
        with pytest.raises(errors.NotFoundError):
            shop.get("deleted")


def test_it_takes_writes_and_rolls_back_to_its_first_model(released):
    first = ANSWERS["models"]["previousModelId"]
    with serving(**released) as shop:
        shop.upsert([product("deleted", 3), product("new", 9)])
        shop.delete(["coat"])
        shop.activate_model(first, force=True)
        wait_until(lambda: shop.info().model_id == first)
        answer = shop.recommend(image=photo(9))
        assert sorted(ids(answer)) == ["deleted", "hat", "new", "scarf"]
        assert ids(answer)[0] == "new" and answer.results[0].distance < 1e-4
    with serving(**released) as shop:
        assert shop.recommend(image=photo(9)) == answer


def test_only_the_attribute_names_that_its_products_use_count(released):
    with serving(max_attribute_names=5, **released) as shop:
        fifth, sixth = shop.upsert([product("a", 1, fifth=1), product("b", 1, sixth=1)]).results
        assert not fifth.HasField("error") and "attribute names" in sixth.error.message


def test_its_model_folders_keep_their_ids():
    wanted = [model["id"] for model in ANSWERS["models"]["models"]]
    assert [open_model(RELEASED / "home/models" / name).id for name in wanted] == wanted


def test_junk_among_its_images_is_found(released):
    """The release's tables are given more products, which have the hat's photo and a size chart."""
    name, statements = hash_of(chart()), []
    (file := released["home"] / "images" / name[:2] / name).parent.mkdir(exist_ok=True)
    file.write_bytes(chart())
    hat = "SELECT image_hash FROM product_images WHERE product_id = 'hat' AND position = 0"
    for n in range(3):
        statements += [
            "UPDATE state SET last_change = last_change + 1",
            f"INSERT INTO products SELECT 'p{n}', last_change, 'g{n}', '{{}}' FROM state",
            f"INSERT INTO product_images VALUES ('p{n}', 0, '{name}', '')",
            f"INSERT INTO product_images VALUES ('p{n}', 1, ({hat}), '')",
        ]
    statements += [
        "INSERT INTO history SELECT last_change, 'more', 0 FROM state",
        f"INSERT INTO vectors SELECT '{name}', model_id, cluster, vector FROM vectors"
        f" WHERE image_hash = ({hat})",
    ]
    url = released.get("database")
    with (
        psycopg.connect(url) if url else sqlite3.connect(released["home"] / "catalog.sqlite") as db
    ):
        for statement in statements:
            db.execute(statement)
    db.close()
    with serving(**released) as shop:
        wait_until(lambda: not shop.junk_summary().uninspected_images)
        found = {image.reason: image.product_ids[:3] for image in shop.list_junk().images}
        assert found[JUNK_REASON_CHART] == ["p0", "p1", "p2"] and "hat" in found[JUNK_REASON_SHARED]
        wait_until(lambda: "p0" not in ids(shop.recommend(image=photo(0))))
        assert shop.junk_summary().products_without_photo == 4
