"""Running the small network that `scripts/train_junk_network.py` makes."""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lookalike.images import prepare
from lookalike.images.formats import opened
from lookalike.limits import DEFAULT_LIMITS, ImageLimits
from lookalike.model.manifest import Preprocessing
from lookalike.model.sessions import Graph
from lookalike.records.junk import PictureKind

NETWORK = Path(__file__).with_name("network.onnx")
INPUT = Preprocessing(width=192, height=192)  # A file is decoded at this size, and then shrunk.
_SIDE = 96  # of the network's input
_SMALLEST = 10  # pixels a side
_CONFIDENCE = 0.9  # Setting a real photo aside does more harm than keeping some junk.


def inspect_image(
    data: bytes, limits: ImageLimits = DEFAULT_LIMITS, pixels: NDArray[np.uint8] | None = None
) -> PictureKind:
    """`pixels` are the whole picture as a model takes it. If large, they save decoding it."""
    if pixels is None or min(pixels.shape[:2]) < INPUT.width:
        pixels = prepare(data, INPUT, limits=limits)
    photo, *others = _graph()(sketch_of(pixels)[None])[0].tolist()
    if 1 - photo < _CONFIDENCE:
        return PictureKind.PHOTO
    with opened(data, limits) as image:
        side = max(image.size)
    if side == 1:  # such as a spacer GIF
        return PictureKind.PLACEHOLDER
    if side < _SMALLEST:  # Of so few pixels, only a plain colour can be judged.
        return PictureKind.SWATCH if (pixels == pixels[0, 0]).all() else PictureKind.PHOTO
    return list(PictureKind)[1 + others.index(max(others))]


def sketch_of(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The network's input, from a larger picture."""
    picture = Image.fromarray(pixels)
    if picture.size == (2 * _SIDE, 2 * _SIDE):
        return np.asarray(picture.reduce(2))  # This gives the same, several times as fast.
    return np.asarray(picture.resize((_SIDE, _SIDE), Image.Resampling.BOX))


@cache
def _graph() -> Graph:
    return Graph(NETWORK)
