import csv

import pyarrow.parquet as pq
import pytest
from testbed.products import product
from testbed.servers import serving

from lookalike.cli import main


def export(shop, out, *options) -> int:
    with pytest.raises(SystemExit) as exit:
        main(["export", "--out", str(out), *options, "--target", shop.target])
    return exit.value.code


def test_every_product_gets_what_recommend_gives(tiny_model, tmp_path):
    with serving(model=tiny_model.path, home=tmp_path / "home", max_batch_results=10) as shop:
        shop.upsert([product(f"{n:03}", n, group=str(n // 2), price=n) for n in range(12)])
        assert export(shop, tmp_path / "out.parquet", "-n", "3", "--where", "price<9") == 0
        expected = [
            (one.id, one.cluster, rank, result.product_id, result.distance, tiny_model.id)
            for one in shop.products()
            for rank, result in enumerate(shop.recommend(one.id, where="price<9").results[:3], 1)
        ]
    rows = pq.read_table(tmp_path / "out.parquet").to_pylist()
    assert [tuple(row.values())[:6] for row in rows] == expected
    assert len(expected) == 36


def test_rules_are_relative_to_each_group(shop, tmp_path, capsys):
    shop.upsert(
        product(f"p{n}", n, group=f"g{n // 2}", gender="FM"[n // 2 % 2], price=10 + n, tags=["a"])
        for n in range(10)
    )
    rules = ["--same=gender", "--cheaper=price", "--attribute=price", "--attribute=tags"]
    assert export(shop, tmp_path / "out.csv", "--by-group", "--pin=p0", *rules) == 0
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["product_id"] for row in rows] == ["g0", "g1", "g2", "g3", "g4", "g4"]
    assert rows[0]["empty_reason"] == "no product matches cheaper(price)"
    assert [*rows[4].values()][-3:] == ["True", "10", '["a"]']
    assert "2 of them have none" in capsys.readouterr().err


def test_a_lone_product_keeps_its_row_and_its_id_stays_text(shop, tmp_path):
    shop.upsert([product("=1+1", 1)])
    assert export(shop, tmp_path / "out.csv") == 0
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert (row["product_id"], row["rank"], row["recommended_id"]) == ("'=1+1", "", "")


def test_a_failed_export_leaves_the_old_file(shop, tmp_path, capsys):
    shop.upsert([product("a", 1)])
    (tmp_path / "out.csv").write_text("yesterday's")
    assert export(shop, tmp_path / "out.csv", "--where", "colour=Red") == 1
    assert "colour" in capsys.readouterr().err
    assert (tmp_path / "out.csv").read_text() == "yesterday's"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["home", "out.csv"]
