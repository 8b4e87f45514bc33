"""Writing networks as ONNX graphs, and checking that the graphs compute the same."""

import logging
import warnings
from pathlib import Path

import onnx
import onnx_ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from lookalike.cores import usable_cores
from lookalike.errors import TrainingError
from lookalike.model.manifest import (
    BATCH_AXIS,
    CLUSTERING,
    ENCODER,
    EXTRACTOR,
    FUSED,
    FUSED_FLOAT16,
)
from lookalike.model.sessions import Graph
from lookalike_training.export.float16 import in_float16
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
    pixels = pixels[:_CHECKED]
    errors, values = {}, {"pixels": pixels}
    for name, network, given, made in stages:
        # Weights are kept apart, so that the fused graphs can share them.
        weights = None if name == CLUSTERING else Path(name).with_suffix(".weights").name
        export_graph(network.cpu().eval(), values[given][:2], folder / name, (given, made), weights)
        with torch.no_grad():
            values[made] = network(values[given])
        errors[name] = _checked(folder / name, values[given], values[made])
    fuse(folder)
    errors[FUSED] = _checked(folder / FUSED, pixels, values["vectors"])
    return errors


def fuse(folder: Path) -> None:
    """Join the folder's extractor and encoder. The new files hold no copy of the weights."""
    extractor, encoder = (
        onnx.load(folder / name, load_external_data=False) for name in (EXTRACTOR, ENCODER)
    )
    encoder = onnx.compose.add_prefix(encoder, "encoder.", rename_outputs=False)
    link = [(extractor.graph.output[0].name, encoder.graph.input[0].name)]
    for name, first in ((FUSED, extractor), (FUSED_FLOAT16, in_float16(extractor))):
        if first is not None:
            graph = onnx.compose.merge_graphs(first.graph, encoder.graph, link)
            fused = onnx.helper.make_model(
                graph, opset_imports=extractor.opset_import, ir_version=extractor.ir_version
            )
            onnx.save(fused, folder / name)


def _checked(file: Path, inputs: Tensor, wanted: Tensor) -> float:
    got = torch.from_numpy(Graph(file, threads=usable_cores())(inputs.numpy()))
    error = float((got - wanted).norm(dim=1).max() / wanted.norm(dim=1).mean())
    if not error <= _TOLERANCE:
        raise TrainingError(
            f"{file.name} differs from PyTorch by {error:.2g}, which is over {_TOLERANCE}; "
            "this network does not export faithfully, so try another --extractor"
        )
    return error


def export_graph(
    network: nn.Module,
    example: Tensor,
    file: Path,
    names: tuple[str, str] = ("input", "output"),
    weights: str | None = None,
) -> None:
    """`example` needs two rows, or the batch size is taken to be fixed.

    `weights` names a file for them beside the graph.
    """
    for chatty in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            (example,),
            input_names=names[:1],
            output_names=names[1:],
            dynamic_shapes=({0: torch.export.Dim(BATCH_AXIS)},),
            opset_version=20,
            verbose=False,
        )
    assert program is not None
    # The notes hold stack traces, and so the paths of the machine that trained.
    ClearMetadataAndDocStringPass()(program.model)
    onnx_ir.save(program.model, file, external_data=weights)
