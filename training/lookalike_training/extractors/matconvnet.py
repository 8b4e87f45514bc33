"""Importing MatConvNet's `imagenet-vgg-f.mat`, in its older and newer layout."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.io import loadmat
from scipy.io.matlab import MatReadError
from torch import Tensor

from lookalike.errors import TrainingError
from lookalike_training.extractors.cnn_f import LAYERS, SIZE, CnnF


def import_cnn_f(file: Path) -> CnnF:
    try:
        content = loadmat(str(file), simplify_cells=True, appendmat=False)
    except (OSError, ValueError, IndexError, NotImplementedError, MatReadError) as error:
        raise TrainingError(f"cannot read {file} as a MATLAB file (version 7): {error}") from error
    try:
        return _network(content)
    except KeyError as error:
        raise TrainingError(f"{file} is not MatConvNet's CNN-F: it has no {error}") from error
    except (ValueError, TypeError, RuntimeError) as error:
        raise TrainingError(f"{file} is not MatConvNet's CNN-F: {error}") from error


def _network(content: dict[str, Any]) -> CnnF:
    layers = {layer["name"]: layer for layer in content["layers"]}
    norms = [layer["param"] for layer in layers.values() if layer["type"] in ("lrn", "normalize")]
    if len(norms) != 2:
        raise ValueError(f"it has {len(norms)} response normalisation layers, not 2")
    network = CnnF(_tensor(np.stack(norms)))
    mean = _tensor(content.get("meta", content)["normalization"]["averageImage"])
    weights = {"lrn": network.get_buffer("lrn"), "mean": mean.expand(SIZE, SIZE, 3)}
    for name in LAYERS:
        layer = layers[name]
        filters, biases = layer["weights"] if "weights" in layer else _older(layer)
        shape = getattr(network, name).weight.shape
        # Height x width x in x out; reading has dropped fc7's two leading ones.
        filters = _tensor(filters)[None, None] if name == "fc7" else _tensor(filters)
        filters = filters.permute(3, 2, 0, 1)
        filters = filters.flatten(1) if len(shape) == 2 else filters
        if filters.shape != shape:
            raise ValueError(f"{name} has weights of {tuple(filters.shape)}, not {tuple(shape)}")
        weights |= {f"{name}.weight": filters, f"{name}.bias": _tensor(biases)}
    network.load_state_dict(weights)
    return network


def _older(layer: dict[str, Any]) -> tuple[Any, Any]:
    return layer["filters"], layer["biases"]


def _tensor(array: Any) -> Tensor:
    return torch.from_numpy(np.asarray(array, np.float32))
