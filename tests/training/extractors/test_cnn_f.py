"""CNN-F against a NumPy forward pass, on weight files written here in MatConvNet's layouts."""

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.io import savemat

from lookalike.errors import TrainingError
from lookalike.model.sessions import Graph
from lookalike_training.export.graphs import export_graph
from lookalike_training.extractors.loading import load_extractor

# name, filters' shape, stride, padding
CONVOLUTIONS = [
    ("conv1", (11, 11, 3, 64), 4, 0),
    ("conv2", (5, 5, 64, 256), 1, 2),
    ("conv3", (3, 3, 256, 256), 1, 1),
    ("conv4", (3, 3, 256, 256), 1, 1),
    ("conv5", (3, 3, 256, 256), 1, 1),
    ("fc6", (6, 6, 256, 4096), 1, 0),
    ("fc7", (1, 1, 4096, 4096), 1, 0),
]
SIZE, KAPPA, ALPHA, BETA = LRN = (5, 2, 1e-4, 0.75)
PIXELS = np.random.default_rng(1).integers(0, 256, (2, 224, 224, 3), np.uint8)


@pytest.fixture(scope="module")
def weights():
    rng = np.random.default_rng(0)
    found = {"mean": rng.uniform(100, 140, (224, 224, 3)).astype("f")}
    for name, shape, _, _ in CONVOLUTIONS:
        filters = rng.standard_normal(shape, "f") * np.float32((2 / np.prod(shape[:3])) ** 0.5)
        found[name] = filters, rng.standard_normal((1, shape[3]), "f")
    return found


def forward(weights, photo):
    """Height x width x channels throughout, as MatConvNet computes."""
    x = photo - weights["mean"]
    for name, shape, stride, pad in CONVOLUTIONS:
        filters, biases = weights[name]
        x = np.pad(x, ((pad, pad), (pad, pad), (0, 0)))
        patches = sliding_window_view(x, shape[:2], (0, 1))[::stride, ::stride]
        x = np.maximum(np.tensordot(patches, filters, ((3, 4, 2), (0, 1, 2))) + biases, 0)
        if name in ("conv1", "conv2"):
            squares = np.pad(x**2, ((0, 0), (0, 0), (SIZE // 2, SIZE // 2)))
            x = x / (KAPPA + ALPHA * sliding_window_view(squares, SIZE, 2).sum(-1)) ** BETA
        if name == "conv1":
            x = np.pad(x, ((0, 1), (0, 1), (0, 0)))
        if name in ("conv1", "conv2", "conv5"):
            x = sliding_window_view(x, (3, 3), (0, 1))[::2, ::2].max((3, 4))
    return x.ravel()


def write(file, weights, older=False):
    def cells(items):
        array = np.empty((1, len(items)), object)
        for place, item in enumerate(items):
            array[0, place] = item
        return array

    layers = []
    for name in (name for name in weights if name != "mean"):
        filters, biases = weights[name]
        held = (
            {"biases": biases, "filters": filters} if older else {"weights": cells(weights[name])}
        )
        layers += [{"type": "conv", **held, "name": name}, {"name": f"relu{name}", "type": "relu"}]
        if name in ("conv1", "conv2"):
            kind = "normalize" if older else "lrn"
            layers.append({"name": f"norm{name[-1]}", "type": kind, "param": np.array(LRN)})
    mean = {"normalization": {"averageImage": weights["mean"], "imageSize": [224, 224, 3]}}
    savemat(file, {"layers": cells(layers), **(mean if older else {"meta": mean})})
    return str(file)


@pytest.mark.parametrize("older", [False, True])
def test_both_layouts_give_the_features_of_a_numpy_pass(weights, older, tmp_path, capsys):
    network = load_extractor(write(tmp_path / "imagenet-vgg-f.mat", weights, older))
    assert "non-commercial" in capsys.readouterr().err
    wanted = np.stack([forward(weights, photo) for photo in PIXELS])
    assert wanted.shape == (2, 4096)
    assert wanted.std() > 1
    np.testing.assert_allclose(network(torch.from_numpy(PIXELS)).detach(), wanted, atol=0.01)
    if not older:
        network.save(tmp_path)
        export_graph(load_extractor(str(tmp_path)), torch.from_numpy(PIXELS), tmp_path / "f.onnx")
        np.testing.assert_allclose(Graph(tmp_path / "f.onnx")(PIXELS), wanted, atol=0.01)


def test_other_files_are_refused_with_the_cause(weights, tmp_path):
    file, first = tmp_path / "net.mat", {name: weights[name] for name in ("mean", "conv1", "conv2")}
    with pytest.raises(TrainingError, match="has no 'conv3'"):
        load_extractor(write(file, first))
    with pytest.raises(TrainingError, match=r"conv1 has weights of \(256, 64, 5, 5\)"):
        load_extractor(write(file, first | {"conv1": weights["conv2"]}))
    file.write_text("<html>Not found</html>")
    with pytest.raises(TrainingError, match=r"cannot read .* as a MATLAB file"):
        load_extractor(str(file))
