import shutil

import pytest
from tests.junk.pictures import chart, hash_of, swatch

from lookalike.errors import TrainingError
from lookalike.feeds import Photo
from lookalike.images import prepare
from lookalike.model.manifest import Preprocessing
from lookalike.tools.offline import Catalog
from lookalike_training.sampling import choose, read_sample

SMALL, TALL = Preprocessing(width=8, height=8), Preprocessing(width=8, height=16)


def test_a_sample_keeps_products_whole_and_survives_growth():
    def photos(count):
        return (Photo(str(n), f"{n}-{view}") for view in range(2) for n in range(count))

    chosen = choose(photos(5000), 100)
    assert [p.product_id for p in chosen[::2]] == [p.product_id for p in chosen[1::2]]
    assert len({p.source for p in chosen} & {p.source for p in choose(photos(5500), 100)}) > 80


def test_copies_count_once_and_broken_files_are_listed(sample_catalog, tmp_path):
    files = sorted((sample_catalog.parent / "images").iterdir())[:12]
    for file in files:
        shutil.copy(file, tmp_path)
        shutil.copy(file, tmp_path / f"copy-{file.name}")
    (tmp_path / "broken.jpg").write_bytes(b"not a photo")
    catalog = Catalog(tmp_path)
    sample = read_sample(catalog, list(catalog.photos()), SMALL, 5, TALL)
    assert (sample.pixels.shape, sample.teacher_pixels.shape) == ((12, 8, 8, 3), (5, 16, 8, 3))
    assert [problem.product_id for problem in catalog.skipped] == ["broken"]
    for file in files[:5]:
        (tmp_path / file.name).unlink()
        (tmp_path / f"copy-{file.name}").unlink()
    with pytest.raises(TrainingError, match=r"7 different photos .* at least 10"):
        read_sample(catalog, list(catalog.photos()), SMALL)


def test_junk_is_left_out_unless_it_is_kept(sample_catalog, tmp_path):
    shared, *files = sorted((sample_catalog.parent / "images").iterdir())[:13]
    for name, data in {"chart": chart(), "swatch": swatch("teal")}.items():
        (tmp_path / name).write_bytes(data)
    rows = ["p0,chart,", "p1,swatch,", *(f"p{n},{shared}," for n in range(4))]
    rows += [f"p{n},{file}," for n, file in enumerate(files)]
    rows += [f"size{n},{files[5]},coat" for n in range(6)]
    (table := tmp_path / "shop.csv").write_text("\n".join(["id,image,group_id", *rows]))
    catalog = Catalog(table)
    sample = read_sample(catalog, list(catalog.photos()), SMALL, 7, TALL)
    assert [photo.source for photo in sample.photos] == list(map(str, files))
    for pixels, size in ((sample.pixels, SMALL), (sample.teacher_pixels, TALL)):
        wanted = [prepare(file.read_bytes(), size).tolist() for file in files[: len(pixels)]]
        assert wanted and pixels.tolist() == wanted
    ruled = Catalog(table, rulings={"chart": True, hash_of(files[0].read_bytes()): False})
    kept = read_sample(ruled, list(ruled.photos()), SMALL).photos
    assert [photo.source for photo in kept] == list(map(str, [tmp_path / "chart", *files[1:]]))
