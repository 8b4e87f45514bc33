"""Which of a model's graphs run on which device."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lookalike.model.fixed_shapes import Plan, first_sound
from lookalike.model.folder import Model
from lookalike.model.manifest import (
    CLUSTERING,
    ENCODER,
    EXTRACTOR,
    FUSED,
    FUSED_FLOAT16,
    FUSED_INT8,
    Preprocessing,
)
from lookalike.model.sessions import Device, Graph, Run

BATCH: dict[Device, int] = {"cpu": 8, "cuda": 32}  # photos in a run, by default
_CLUSTERING_BATCH = 256


class Embedder:
    """Prepared pixels, uint8 (n, height, width, 3), to vectors (n, dimensions), the fastest way."""

    def __init__(
        self, model: Model, device: Device = "cpu", threads: int = 1, batch_size: int | None = None
    ) -> None:
        self.device = device
        self.preprocessing = model.manifest.preprocessing
        self.batch_size = batch_size or BATCH[device]
        self._run: Run
        if device == "cuda":
            trial = trial_pictures(self.preprocessing)
            wanted = reference(model, threads)(trial)
            graphs = first_sound(gpu_plans(model), device, self.batch_size, trial, wanted)
            self.plan, self._run = graphs.plan, graphs
        else:
            self.plan = _listed(model, FUSED_INT8, "int8") or _exact(model)
            self._run = _on_cpu(self.plan.files, threads)

    def __call__(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        return self._run(pixels)


def reference(model: Model, threads: int = 1) -> Run:
    """What defines a model's vectors: its unreduced graphs, on the CPU."""
    return _on_cpu(_exact(model).files, threads)


def load_clustering(model: Model, device: Device = "cpu", threads: int = 1) -> Run:
    """Vectors (n, dimensions) to the probability of each cluster (n, clusters)."""
    on_cpu = Graph(model.path / CLUSTERING, threads)
    if device == "cpu":
        return on_cpu
    trial = np.array([cluster.centroid for cluster in model.clusters()], np.float32)
    plans = [Plan([model.path / CLUSTERING], "float32")]
    return first_sound(plans, device, _CLUSTERING_BATCH, trial, on_cpu(trial))


def gpu_plans(model: Model) -> list[Plan]:
    """From the fastest to the surest. The int8 graph is made of kernels that only CPUs have.

    Graphs that are not fused are never captured: older ones hold an operator, GatherND, whose
    replay would read host memory that has been freed.
    """
    plans = [
        _listed(model, FUSED_FLOAT16, "float16", capture=True),
        _listed(model, FUSED_FLOAT16, "float16"),
        _listed(model, FUSED, "float32", capture=True),
        _exact(model),
    ]
    return [plan for plan in plans if plan]


def trial_pictures(size: Preprocessing) -> NDArray[np.uint8]:
    """Two pictures of soft colours on white, the same everywhere."""
    patches = np.full((2, 8, 8, 3), 255, np.uint8)
    patches[:, 1:-1, 2:-2] = np.random.default_rng(0).integers(0, 256, (2, 6, 4, 3))
    pictures = (Image.fromarray(each).resize((size.width, size.height)) for each in patches)
    return np.stack([np.asarray(picture) for picture in pictures])


def _listed(model: Model, name: str, precision: str, capture: bool = False) -> Plan | None:
    """A file that merely lies in the folder has passed no checksum, and is not the model's."""
    is_listed = name in model.manifest.checksums
    return Plan([model.path / name], precision, capture) if is_listed else None


def _exact(model: Model) -> Plan:
    if fused := _listed(model, FUSED, "float32"):
        return fused
    # Before there were fused graphs, quantizing replaced these two.
    is_int8 = model.manifest.evidence.get("int8", {}).get("applied")
    return Plan([model.path / EXTRACTOR, model.path / ENCODER], "int8" if is_int8 else "float32")


def _on_cpu(files: Sequence[Path], threads: int) -> Run:
    graphs = [Graph(file, threads) for file in files]
    return lambda pixels: reduce(lambda rows, graph: graph(rows), graphs, pixels)
