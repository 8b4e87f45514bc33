"""What the training benchmarks share: the data sets, and a folder that keeps finished work."""

import argparse
import csv
import gzip
import json
import os
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import torch

from lookalike.images import prepare
from lookalike.model.folder import open_model
from lookalike.model.manifest import ENCODER
from lookalike.model.sessions import Graph
from lookalike.records.junk import RULED_REASONS
from lookalike.tools.offline import Catalog, OfflineModel
from lookalike_training.compute import in_batches
from lookalike_training.evaluation.metrics import labelled_scores
from lookalike_training.evaluation.scoring import values_of
from lookalike_training.extractors.loading import load_extractor
from lookalike_training.frozen_network import FrozenNetwork
from lookalike_training.metric_training import extract_features
from lookalike_training.recipes import SIGLIP
from lookalike_training.run import Run

CACHE = Path(os.environ.get("LOOKALIKE_TRAINING_CACHE", "~/.cache/lookalike")).expanduser()
SEEDS = (0, 1, 2)
GROUPED = {"men8": ("type", 8), "sub16": ("subcategory", 16)}  # label column, true count


def catalog(name):
    data = Path(os.environ["LOOKALIKE_DATA"])
    return data / "small" / f"{name}.csv" if name in GROUPED else data / name / "catalog.csv"


def photos_of(name):
    return list(Catalog(catalog(name)).photos())


def idx_set(name):
    """All 70,000 pictures (n, 28, 28) and labels of `MNIST` or `Fashion-MNIST`."""
    folder = Path(os.environ["LOOKALIKE_DATA"], "mnist")
    if name == "Fashion-MNIST":
        folder = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist

    def read(kind, header):
        files = (folder / f"{split}-{kind}-ubyte.gz" for split in ("train", "t10k"))
        parts = [np.frombuffer(gzip.decompress(f.read_bytes()), "u1", offset=header) for f in files]
        return np.concatenate(parts)

    return torch.from_numpy(read("images-idx3", 16).reshape(-1, 28, 28)), read("labels-idx1", 8)


class Workshop:
    """Models and figures stay in the folder, so a second run does only what is missing."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def once(self, name, measure):
        file = self.folder / f"{name}.json"
        if not file.exists():
            file.write_text(json.dumps(measure(), indent=1))
        return json.loads(file.read_text())

    def train(self, name, table, *options):
        """Run `lookalike train`. Returns the model's folder and the seconds that it took."""

        def run():
            started = time.perf_counter()
            command = ["train", table, "--out", self.folder / name, *options]
            # A benchmark's sets are trained on whole, though a digit may look like a placeholder.
            command += [f"--keep={reason}" for reason in RULED_REASONS]
            subprocess.run([sys.executable, "-m", "lookalike", *map(str, command)], check=True)
            return time.perf_counter() - started

        return self.folder / name, self.once(f"{name}.seconds", run)

    def table_of(self, name, photos):
        file = self.folder / f"{name}.csv"
        with file.open("w", newline="") as stream:
            rows = [(photo.product_id, photo.source) for photo in photos]
            csv.writer(stream).writerows([("id", "image"), *rows])
        return file


@cache
def frozen(name):
    """A large network as training exports it, with training's cache of its answers."""
    CACHE.mkdir(parents=True, exist_ok=True)
    extractor = load_extractor(name, stages=True)
    if name != SIGLIP:  # A second network is calibrated on pictures prepared for the first.
        extractor.preprocessing = frozen(SIGLIP).extractor.preprocessing
    return FrozenNetwork(extractor, True, Run(cache=CACHE))


def pixels_of(photos, size):
    files = (Path(photo.source).read_bytes() for photo in photos)
    return torch.from_numpy(np.stack([prepare(file, size) for file in files]))


def raw_siglip(photos):
    """SigLIP's own embeddings at length 1, from the int8 graph that `standard` runs."""
    network = frozen(SIGLIP)
    features = network.features(pixels_of(photos, network.extractor.preprocessing), "SigLIP")
    return torch.nn.functional.normalize(features[:, :768])


def vectors_of(folder, photos):
    """What a server with this model would give, with SigLIP's answers taken from the cache."""
    model = OfflineModel(open_model(folder))
    manifest = model.model.manifest
    pixels, settings = pixels_of(photos, manifest.preprocessing), manifest.settings
    if settings["extractor"] != SIGLIP or not manifest.evidence["int8"]["applied"]:
        return in_batches(lambda batch: torch.from_numpy(model.embedder(batch.numpy())), pixels, 16)
    names = [name for name in (SIGLIP, settings["second_extractor"]) if name != "none"]
    features = extract_features([frozen(name) for name in names], pixels, "Features")
    vectors = Graph(folder / ENCODER)(features.numpy())
    errors = np.abs(model.embedder(pixels[:4].numpy()) - vectors[:4]).sum(1)
    assert errors.max() < 0.01, f"the served graph gives other vectors, by {errors.max()}"
    return torch.from_numpy(vectors)


def embedded(model, name):
    return OfflineModel(open_model(model)).embed(Catalog(catalog(name)), photos_of(name))


def cluster_scores(model, name):
    done = embedded(model, name)
    return labelled_scores(np.array(values_of(done.photos, GROUPED[name][0])), done.clusters)


def images_a_second(embedder, pixels, seconds=4):
    embedder(pixels)
    started, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < seconds:
        count += len(embedder(pixels))
    return count / elapsed


def over_seeds(runs):
    """ACC with its range, NMI and ARI, as means."""
    accuracy = [run["ACC"] for run in runs]
    spread = f" ({min(accuracy):.3f} to {max(accuracy):.3f})" if len(runs) > 1 else ""
    means = {name: np.mean([run[name] for run in runs]) for name in ("ACC", "NMI", "ARI")}
    return means | {"ACC": f"{means['ACC']:.3f}{spread}"}


def main(description, parts):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("work", type=Path, help="a folder for models and figures")
    parser.add_argument("parts", nargs="*", help=f"by default all of: {', '.join(parts)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    for name in arguments.parts or parts:
        parts[name](Workshop(arguments.work.absolute()))
