"""Writing networks as ONNX graphs, and checking that the graphs compute the same."""

import logging
import warnings
from pathlib import Path

import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from lookalike.cores import usable_cores
from lookalike.errors import TrainingError
from lookalike.model.manifest import CLUSTERING, ENCODER, EXTRACTOR
from lookalike.model.runtime import Graph
from lookalike_training.reductions import Reduction

_TOLERANCE = 1e-3  # of an output's length
_CHECKED = 7  # photos


def export_graphs(
    extractor: nn.Module, reduction: Reduction, pixels: Tensor, folder: Path
) -> dict[str, float]:
    """Returns each graph's largest error against PyTorch, relative to the output's length."""
    stages = (
        (EXTRACTOR, extractor, "pixels", "features"),
        (ENCODER, reduction.encoder, "features", "vectors"),
        (CLUSTERING, reduction.clustering, "vectors", "probabilities"),
    )
    errors, inputs = {}, pixels[:_CHECKED]
    for name, network, input_name, output_name in stages:
        export_graph(network.cpu().eval(), inputs[:2], folder / name, (input_name, output_name))
        with torch.no_grad():
            wanted = network(inputs)
        got = torch.from_numpy(Graph(folder / name, threads=usable_cores())(inputs.numpy()))
        errors[name] = float((got - wanted).norm(dim=1).max() / wanted.norm(dim=1).mean())
        if not errors[name] <= _TOLERANCE:
            raise TrainingError(
                f"{name} differs from PyTorch by {errors[name]:.2g}, which is over {_TOLERANCE}; "
                "this network does not export faithfully, so try another --extractor"
            )
        inputs = wanted
    return errors


def export_graph(
    network: nn.Module, example: Tensor, file: Path, names: tuple[str, str] = ("input", "output")
) -> None:
    """`example` needs two rows, or the batch size is taken to be fixed."""
    for chatty in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            (example,),
            input_names=names[:1],
            output_names=names[1:],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            opset_version=20,
            verbose=False,
        )
    assert program is not None
    # The notes hold stack traces, and so the paths of the machine that trained.
    ClearMetadataAndDocStringPass()(program.model)
    program.save(file)
