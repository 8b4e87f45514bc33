"""From a catalog to a model folder. Every recipe goes through `train_model`."""

import hashlib
import shutil
from pathlib import Path

import torch
from torch import Tensor

from lookalike.cores import usable_cores
from lookalike.errors import InvalidInputError, TrainingError
from lookalike.model.folder import Model, open_model, publishing, require_free, seal
from lookalike.model.manifest import Manifest
from lookalike.offline import Catalog
from lookalike.outputs import require_creatable
from lookalike_training.clusters.description import describe
from lookalike_training.compute import choose_device, in_batches
from lookalike_training.distillation import FEWEST_TO_DISTIL, distil_cnn_f, teachers_looks
from lookalike_training.export.graphs import export_graphs
from lookalike_training.export.int8 import add_int8
from lookalike_training.extractors import cnn_f
from lookalike_training.extractors.base import Extractor
from lookalike_training.extractors.colour import COLOUR_FEATURES, WithColour, main_histogram
from lookalike_training.extractors.loading import load_extractor
from lookalike_training.feature_cache import Remembered, fingerprint
from lookalike_training.lessons import (
    coloured_features,
    held_out_features,
    view_features,
)
from lookalike_training.look import Look
from lookalike_training.progress import say
from lookalike_training.recipes import Recipe
from lookalike_training.reductions import Reduction, by_autoencoder, by_pca, by_teaching
from lookalike_training.run import Run
from lookalike_training.sampling import Sample, read_sample
from lookalike_training.taught_encoder import Lessons


def train_model(
    catalog: Catalog, out: Path, recipe: Recipe, cache: Path, device: str = "auto"
) -> Model:
    require_creatable(out)
    require_free(out)
    kept = _usable(cache)
    run = Run(recipe.seed, choose_device(device))
    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
    taught, distil = recipe.reduction == "taught", recipe.extractor == "cnn-f"
    backbone = None if distil else load_extractor(recipe.extractor, recipe.size, stages=taught)
    teacher = None
    if recipe.teacher != "none" and (taught or distil):
        teacher = Remembered(load_extractor(recipe.teacher), kept, run.device)

    sample = read_sample(
        catalog,
        recipe.sample,
        backbone.preprocessing if backbone else cnn_f.PREPROCESSING,
        recipe.sample if distil else recipe.teacher_sample,
        teacher.network.preprocessing if teacher else None,
    )
    if recipe.clusters != "auto" and recipe.clusters > len(sample.photos):
        raise TrainingError(
            f"{recipe.clusters} clusters cannot be made of {len(sample.photos)} different photos"
        )
    say(f"Training `{recipe.name}` on {len(sample.photos):,} photos, on the {run.device.type}")
    run.evidence["photos"] = len(sample.photos)
    if kept:
        work = f"{recipe.model_dump_json()} {fingerprint(sample.pixels)}"
        run.checkpoints = kept / f"checkpoints-{hashlib.sha256(work.encode()).hexdigest()[:32]}"

    backbone = backbone or _distil(sample, teacher, recipe, run)
    student = Remembered(backbone, kept, run.device)
    if taught:
        features = coloured_features(student, sample.pixels, "Features", run)
        reduction = _teach(catalog, sample, features, student, teacher, recipe, run)
    else:
        features = student.photos(sample.pixels, "Features")
        reduce = by_pca if recipe.reduction == "pca" else by_autoencoder
        reduction = reduce(features, recipe, run)
    _publish(out, sample, backbone, features, reduction, recipe, run)
    if run.checkpoints:
        shutil.rmtree(run.checkpoints, ignore_errors=True)
    return open_model(out)


def _usable(cache: Path) -> Path | None:
    """A cache only saves time, so one that cannot be written is no reason to stop."""
    try:
        require_creatable(cache / "checkpoints")
    except InvalidInputError as error:
        say(f"Note: {error}. To be able to resume this run, give another --cache")
        return None
    return cache


def _distil(sample: Sample, teacher: Remembered | None, recipe: Recipe, run: Run) -> Extractor:
    alternatives = (
        "use the recipe `standard`, or give --extractor a pretrained model, a model folder whose "
        "CNN-F was distilled from other photos, or imagenet-vgg-f.mat"
    )
    if teacher is None or sample.teacher_pixels is None:
        raise TrainingError(f"CNN-F cannot be distilled without a teacher; {alternatives}")
    if len(sample.photos) < FEWEST_TO_DISTIL:
        raise TrainingError(
            f"distilling CNN-F needs {FEWEST_TO_DISTIL:,} different photos, and there are "
            f"{len(sample.photos):,}; {alternatives}"
        )
    looks = teachers_looks(teacher, sample.teacher_pixels, sample.pixels, run)
    return distil_cnn_f(sample.pixels, looks, recipe.distil_epochs, run)


def _teach(
    catalog: Catalog,
    sample: Sample,
    features: Tensor,
    student: Remembered,
    teacher: Remembered | None,
    recipe: Recipe,
    run: Run,
) -> Reduction:
    taught = slice(recipe.teacher_sample)
    embeddings = features[taught, : student.network.embedding_width or -COLOUR_FEATURES]
    look = teachers_look = Look(embeddings, student, recipe.colour)
    if teacher and sample.teacher_pixels is not None:
        embeddings = teacher.photos(sample.teacher_pixels[taught], "Teacher")
        teachers_look = Look(embeddings, teacher, recipe.colour)
    views = view_features(student, sample.pixels[taught], recipe.views, run)
    lessons = Lessons(
        views=torch.stack([features[taught], *views]),
        looks=teachers_look(embeddings, main_histogram(features[taught])),
        altered=held_out_features(student, catalog, sample.photos[taught], run),
    )
    return by_teaching(features, look, lessons, teachers_look.kind(embeddings), recipe, run)


def _publish(
    out: Path,
    sample: Sample,
    backbone: Extractor,
    features: Tensor,
    reduction: Reduction,
    recipe: Recipe,
    run: Run,
) -> None:
    vectors = in_batches(reduction.encoder, features)
    clusters = describe(sample.photos, vectors, in_batches(reduction.clustering, vectors))
    extractor = WithColour(backbone) if recipe.reduction == "taught" else backbone
    say("Exporting to ONNX")
    with publishing(out) as draft:
        run.evidence["onnx_error"] = export_graphs(extractor, reduction, sample.pixels, draft)
        if recipe.int8:
            run.evidence["int8"] = add_int8(draft, sample.pixels, vectors.cpu(), recipe.int8)
        if isinstance(backbone, cnn_f.CnnF):
            backbone.save(draft)
        manifest = Manifest(
            preprocessing=backbone.preprocessing,
            dimensions=vectors.shape[1],
            clusters=len(clusters),
            settings=recipe.model_dump(mode="json"),
            evidence=run.evidence,
        )
        seal(draft, manifest, clusters)
