"""Running a model's graphs with ONNX Runtime, on CUDA or the CPU."""

from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from lookalike.errors import DeviceError
from lookalike.model.folder import Model
from lookalike.model.manifest import ENCODER, EXTRACTOR

try:
    import onnxruntime as ort
except ModuleNotFoundError as missing:
    raise DeviceError(
        "ONNX Runtime is not installed; in Lookalike's folder, run `pip install '.[cpu]'`, "
        "or `pip install '.[gpu]'` for CUDA"
    ) from missing

Device = Literal["cpu", "cuda"]
_CUDA = "CUDAExecutionProvider"


class Graph:
    """One ONNX file with one input and one output. Calls may come from several threads."""

    def __init__(self, file: Path, device: Device = "cpu", threads: int = 1) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        # Spinning workers would take the cores that the decoders need.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers: list = ["CPUExecutionProvider"]
        if device == "cuda":
            if _CUDA not in ort.get_available_providers():
                raise DeviceError("CUDA needs the extra `gpu` installed in place of `cpu`")
            ort.preload_dlls()
            # With TF32, a GPU's vectors would drift from a CPU replica's.
            providers.insert(0, (_CUDA, {"use_tf32": 0}))
        self._session = ort.InferenceSession(file, options, providers)
        self._session.disable_fallback()
        # When CUDA fails to load, ONNX Runtime only logs it and carries on with the CPU.
        if device == "cuda" and _CUDA not in self._session.get_providers():
            raise DeviceError("CUDA failed to load; ONNX Runtime's message above has the cause")
        self._input = self._session.get_inputs()[0].name

    def __call__(self, batch: NDArray) -> NDArray[np.float32]:
        return self._session.run(None, {self._input: batch})[0]


class Embedder:
    """Prepared pixels, uint8 (n, height, width, 3), to vectors (n, dimensions)."""

    def __init__(self, model: Model, device: Device = "cpu", threads: int = 1) -> None:
        self._extractor = Graph(model.path / EXTRACTOR, device, threads)
        self._encoder = Graph(model.path / ENCODER, device, threads)

    def __call__(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        return self._encoder(self._extractor(pixels))
