"""Turning a model's extractor and encoder into int8, if their neighbours survive it."""

import logging
import tempfile
from pathlib import Path
from typing import Any

import torch
from onnxruntime import quantization
from torch import Tensor

from lookalike.cores import usable_cores
from lookalike.model.manifest import ENCODER, EXTRACTOR
from lookalike.model.runtime import Graph
from lookalike_training.compute import in_batches
from lookalike_training.neighbours import nearest, overlap
from lookalike_training.progress import say

_CALIBRATION, _CHECKED = 256, 512  # photos
_LEAST_KEPT = 0.9


class _Batches(quantization.CalibrationDataReader):
    def __init__(self, name: str, rows: Tensor) -> None:
        self._batches = ({name: batch.numpy()} for batch in rows.split(16))

    def get_next(self) -> dict | None:
        return next(self._batches, None)


def quantize(folder: Path, pixels: Tensor) -> dict[str, Any]:
    """Replace the folder's graphs, or leave them if too many neighbours change. Says which.

    The ranges are fixed here, so a vector never depends on the rest of its batch.
    """
    pixels = pixels[: _CALIBRATION + _CHECKED]
    features = _run(folder / EXTRACTOR, pixels)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        small = Path(scratch)
        for name, input_name, rows in (
            (EXTRACTOR, "pixels", pixels),
            (ENCODER, "features", features),
        ):
            logging.disable(logging.WARNING)  # it advises on every graph, through the root logger
            try:
                quantization.quantize_static(
                    folder / name,
                    small / name,
                    _Batches(input_name, rows[:_CALIBRATION]),
                    op_types_to_quantize=["Conv", "Gemm", "MatMul", "Relu", "MaxPool"],
                    activation_type=quantization.QuantType.QUInt8,
                    per_channel=True,
                    reduce_range=True,  # 7-bit weights cannot overflow on processors without VNNI
                )
            finally:
                logging.disable(logging.NOTSET)
        before = _run(folder / ENCODER, features[-_CHECKED:])
        after = _run(small / ENCODER, _run(small / EXTRACTOR, pixels[-_CHECKED:]))
        own = torch.arange(len(before))
        kept = overlap(nearest(after, after, 5, own), nearest(before, before, 5, own))
        if kept >= _LEAST_KEPT:
            for name in (EXTRACTOR, ENCODER):
                (small / name).replace(folder / name)
        else:
            say(f"int8 would keep only {kept:.0%} of the neighbours, so the model stays float32.")
    return {"neighbours_kept": kept, "applied": kept >= _LEAST_KEPT}


def _run(file: Path, rows: Tensor) -> Tensor:
    graph = Graph(file, threads=usable_cores())
    return in_batches(lambda batch: torch.from_numpy(graph(batch.numpy())), rows, 16)
