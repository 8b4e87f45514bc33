"""Whole runs of `lookalike train`."""

import csv
import hashlib
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial.distance import cdist
from testbed.servers import serving

from lookalike.errors import TrainingError
from lookalike.model.folder import open_model
from lookalike.model.known_vectors import KnownVectors
from lookalike.model.runtime import reference
from lookalike.terminal.install_hint import install_command
from lookalike.tools.offline import Catalog, OfflineModel
from lookalike.tools.sample import draw_catalog
from lookalike_training import pipeline
from lookalike_training.export.graphs import export_checked
from lookalike_training.recipes import RECIPES, resolve
from lookalike_training.run import Run

# The first test that asks for `standard` downloads SigLIP and trains on it.
pytestmark = pytest.mark.timeout(900)


def embedded(model, table):
    catalog = Catalog(table)
    return OfflineModel(model).embed(catalog, list(catalog.photos()))


def agreement(done, attribute, count=1):
    """How often a product's nearest have its value."""
    values = np.array([photo.attributes[attribute] for photo in done.photos])
    nearest = cdist(done.vectors, done.vectors, "cityblock").argsort(1)[:, 1 : count + 1]
    return (values[nearest] == values[:, None]).mean()


def copy_photos(sample_catalog, folder, count):
    folder.mkdir()
    for file in sorted((sample_catalog.parent / "images").iterdir())[:count]:
        shutil.copy(file, folder)
    return folder


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_recipe_serves_what_it_embeds(recipe, trained, lookalike, sample_catalog, tmp_path):
    model, photos = trained(recipe), copy_photos(sample_catalog, tmp_path / "photos", 12)
    assert lookalike("embed", photos, "--model", model.path, "--out", tmp_path / "v.npz") == 0
    saved = np.load(tmp_path / "v.npz")
    assert saved["ids"].tolist() == [file.stem for file in sorted(photos.iterdir())]
    distances = np.abs(saved["vectors"] - saved["vectors"][0]).sum(1)
    wanted = distances.argsort()[1:6]
    with serving(model=model.path, home=tmp_path / "home") as client:
        assert lookalike("ingest", photos, "--target", client.target) == 0
        results = client.recommend(str(saved["ids"][0]), page_size=5).results
    assert [result.product_id for result in results] == saved["ids"][wanted].tolist()
    assert [result.cluster for result in results] == saved["clusters"][wanted].tolist()
    np.testing.assert_allclose([r.distance for r in results], distances[wanted], rtol=1e-3)


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_vector_does_not_depend_on_its_batch(recipe, trained, sample_catalog):
    model = OfflineModel(trained(recipe))
    files = sorted((sample_catalog.parent / "images").iterdir())[:3]
    pixels = np.stack([model.prepare(file.read_bytes()) for file in files])
    alone = np.concatenate([model.embedder(photo[None]) for photo in pixels])
    together = model.embedder(np.concatenate([pixels, np.zeros_like(pixels)]))[:3]
    np.testing.assert_allclose(together, alone, atol=1e-4 * np.abs(alone).max())


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_vectors_that_training_saves_are_those_of_the_served_model(
    recipe, trained, sample_catalog
):
    model = OfflineModel(trained(recipe))
    known = KnownVectors.load(model.model.path.with_suffix(".npz"))
    assert known.model_id == model.model.id
    files = [file.read_bytes() for file in sorted((sample_catalog.parent / "images").iterdir())]
    by_hash = {hashlib.sha256(file).hexdigest(): file for file in files}
    hashes = list(known.by_hash)[:4]
    # A convolutional network is quantized after training, which so has its float32 vectors.
    embed = reference(model.model) if recipe == "fidc" else model.embedder
    served = embed(np.stack([model.prepare(by_hash[key]) for key in hashes]))
    errors = np.abs(served - [known.by_hash[key] for key in hashes]).sum(1)
    assert errors.max() < 0.01 * np.abs(served[0] - served[1]).sum()


def test_standard_finds_type_and_colour_in_products_that_it_never_saw(trained, tmp_path):
    done = embedded(trained("standard"), draw_catalog(tmp_path, count=96, seed=5))
    assert agreement(done, "type", 3) > 0.85
    assert agreement(done, "colour") > 0.6  # 1 in 11 of its own type has its colour


def test_the_manifest_records_the_checks_and_no_path_of_the_trainer(trained):
    model = trained("standard")
    evidence = model.manifest.evidence
    assert set(evidence["held_out"]["scores"]) == {"the metric from views", "the raw embedding"}
    assert evidence["int8"]["neighbours_kept"] > 0.9 or not evidence["int8"]["applied"]
    assert evidence["cluster_count"]["suggested"] == model.manifest.clusters
    assert max(evidence["onnx_error"].values()) < 1e-4
    assert sum(cluster.size for cluster in model.clusters()) == 96
    assert all(cluster.size for cluster in model.clusters())
    assert not any(sys.prefix.encode() in file.read_bytes() for file in model.path.iterdir())


def test_a_dozen_photos_train_and_colour_zero_ignores_colour(lookalike, sample_catalog, tmp_path):
    photos = copy_photos(sample_catalog, tmp_path / "photos", 12)
    (photos / "torn.jpg").write_bytes(b"\xff\xd8\xff")
    same_colour = []
    for colour in (0, 3):
        out = tmp_path / f"model{colour}"
        options = "--recipe=fast", "--teacher=none", "--set=int8=false", f"--colour={colour}"
        assert lookalike("train", photos, "--out", out, *options) == 0
        same_colour.append(agreement(embedded(open_model(out), sample_catalog), "colour", 5))
    assert same_colour[1] > same_colour[0] + 0.3


def test_training_learns_from_pairs_and_scores_second_photos_and_queries(
    lookalike, small_siglip, sample_catalog, tmp_path
):
    files = sorted((sample_catalog.parent / "images").iterdir())[:40]
    rows, queries = [("id", "image")], [("id", "image", "product")]
    for file in files:
        back, snapshot = tmp_path / f"back-{file.name}", tmp_path / f"snapshot-{file.name}"
        Image.open(file).rotate(180).save(back)
        Image.open(file).rotate(5).save(snapshot)
        rows += [(file.stem, file), (file.stem, back)]
        queries.append((f"q{file.stem}", snapshot, file.stem))
    for name, content in (("shop.csv", rows), ("queries.csv", queries)):
        with (tmp_path / name).open("w", newline="") as stream:
            csv.writer(stream).writerows(content)
    options = f"--extractor={small_siglip}", "--set=int8=false", f"--queries={stream.name}"
    options += "--keep=chart", "--keep=placeholder"  # Drawings upside down can pass for those.
    assert lookalike("train", tmp_path / "shop.csv", "--out", tmp_path / "model", *options) == 0
    evidence = open_model(tmp_path / "model").manifest.evidence
    counts = evidence["held_out"]["photos"]
    assert counts["queries R@1"] == 40
    assert 0 < counts["second photo R@1"] == 40 - evidence["pairs"]
    assert "the metric from pairs" in evidence["held_out"]["scores"]


def test_the_seed_decides_and_labels_do_not(trained, lookalike, sample_catalog, tmp_path):
    with sample_catalog.open() as stream:
        rows = [(r["id"], sample_catalog.parent / r["image"]) for r in csv.DictReader(stream)]
    with (tmp_path / "bare.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([("id", "image"), *rows])
    out = tmp_path / "model"
    assert lookalike("train", stream.name, "--out", out, "--recipe=psvd", "--clusters=6") == 0
    first, second = trained("psvd").manifest.checksums, open_model(out).manifest.checksums
    assert [name for name in first if first[name] != second[name]] == ["clusters.json"]


def test_psvd_keeps_the_fewest_components_that_hold_nine_tenths(trained, sample_catalog):
    model = OfflineModel(trained("psvd"))
    done = embedded(model.model, sample_catalog)
    pixels = np.stack([model.prepare(Path(p.source).read_bytes()) for p in done.photos]) / 255
    centred = (pixels - pixels.mean(0)).reshape(len(pixels), 60 * 80 * 3)
    left, values, _ = np.linalg.svd(centred, full_matrices=False)
    kept = np.searchsorted(np.cumsum(values**2) / np.sum(values**2), 0.9) + 1
    np.testing.assert_allclose(np.abs(done.vectors), np.abs(left * values)[:, :kept], atol=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--recipe=fidc"], "and there are 96; use the recipe `standard`"),
        (["--recipe=fidc", "--teacher=none"], "without a teacher"),
        (["--recipe=psvd", "--clusters=97"], "97 clusters cannot be made of 96"),
        (["--set=views"], "--set takes NAME=VALUE"),
        (["--extractor=gradients", "--set=size=2"], "needs at least 4"),
        (["--extractor=absent.mat"], "No such file"),
        (["--recipe=accurate", "--teacher=resnet18"], "a teacher teaches one network"),
        (["--vectors=vectors.csv"], "ending in .npz"),
    ],
)
def test_refusals_leave_nothing(options, message, lookalike, sample_catalog, tmp_path, capsys):
    assert lookalike("train", sample_catalog, "--out", tmp_path / "model", *options) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_model_that_could_not_be_written_is_refused_before_training(
    lookalike, sample_catalog, capsys
):
    assert lookalike("train", sample_catalog, "--recipe=psvd", "--out", sample_catalog / "m") == 1
    assert capsys.readouterr().err.startswith("error: cannot write")


def test_training_goes_on_without_a_cache_that_cannot_be_written(
    sample_catalog, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(pipeline, "Run", partial(Run, checkpoint_seconds=0))
    changes = {"extractor": "pixels", "size": 4, "clusters": 2, "fidc.layers": "4"}
    changes |= {f"fidc.{phase}": 1 for phase in ("layer_epochs", "epochs", "joint_epochs")}
    recipe, cache = resolve("fidc", changes), sample_catalog / "cache"
    model = pipeline.train_model(Catalog(sample_catalog), tmp_path / "model", recipe, cache)
    assert model.manifest.clusters == 2
    assert "give another --cache" in capsys.readouterr().err


def test_a_graph_that_computes_something_else_is_refused(tmp_path):
    class Unfaithful(torch.nn.Module):
        def forward(self, rows):
            return rows + (1 if torch.compiler.is_exporting() else 2)

    with pytest.raises(TrainingError, match=r"extractor\.onnx differs from PyTorch"):
        export_checked(Unfaithful(), torch.ones(3, 2), tmp_path / "extractor.onnx", ("in", "out"))


def test_embedding_needs_no_torch_and_training_says_how_to_get_it(
    trained, sample_catalog, tmp_path
):
    def without_torch(*arguments):
        code = "import sys; sys.modules['torch'] = None; from lookalike.cli import main; main()"
        command = [sys.executable, "-c", code, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True).stderr

    model, out = trained("psvd").path, tmp_path / "v.npz"
    assert "Wrote 96" in without_torch("embed", sample_catalog, "--model", model, "--out", out)
    assert install_command("train") in without_torch("train", sample_catalog, "--out", "unused")
