"""Running the small network that `scripts/train_junk_network.py` makes."""

import math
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
CLASSES = PictureKind.PHOTO, PictureKind.SWATCH, PictureKind.CHART, PictureKind.PLACEHOLDER
_SIDE = 96  # of the network's input
_SMALLEST = 10  # pixels a side
# How sure the network must be that a picture is no photo. Setting a product's only photo aside
# does more harm than keeping some junk, and pale jewellery on white comes near a placeholder.
_SURE = {PictureKind.SWATCH: 0.95, PictureKind.CHART: 0.7, PictureKind.PLACEHOLDER: 0.85}
# Swatches tend to be square, and smaller than photos. For a square picture of up to so many pixels
# a side, these are the least probabilities that make it a swatch, and a close-up.
_SQUARES = ((128, 0.5, 0.02), (320, 0.9, 0.05), (math.inf, 0.9, 0.5))
_LEAST = min(least for *_, least in _SQUARES)


def inspect_image(
    data: bytes, limits: ImageLimits = DEFAULT_LIMITS, pixels: NDArray[np.uint8] | None = None
) -> PictureKind:
    """`pixels` are the whole picture as a model takes it. If large, they save decoding it."""
    if pixels is None or min(pixels.shape[:2]) < INPUT.width:
        pixels = prepare(data, INPUT, limits=limits)
    chances = dict(zip(CLASSES, _graph()(sketch_of(pixels)[None])[0].tolist(), strict=True))
    if (doubt := 1 - chances.pop(PictureKind.PHOTO)) < _LEAST:
        return PictureKind.PHOTO
    with opened(data, limits) as image:
        shorter, side = sorted(image.size)
    if side == 1:  # such as a spacer GIF
        return PictureKind.PLACEHOLDER
    if side < _SMALLEST:  # Of so few pixels, only a plain colour can be judged.
        return PictureKind.SWATCH if (pixels == pixels[0, 0]).all() else PictureKind.PHOTO
    if doubt >= _SURE[kind := max(chances, key=chances.__getitem__)]:
        return kind
    if shorter >= 0.9 * side:
        _, swatch, close_up = next(row for row in _SQUARES if side <= row[0])
        if (chance := chances[PictureKind.SWATCH]) >= close_up:
            return PictureKind.SWATCH if chance >= swatch else PictureKind.CLOSE_UP
    return PictureKind.PHOTO


def sketch_of(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The network's input, from a larger picture."""
    picture = Image.fromarray(pixels)
    if picture.size == (2 * _SIDE, 2 * _SIDE):
        return np.asarray(picture.reduce(2))  # This gives the same, several times as fast.
    return np.asarray(picture.resize((_SIDE, _SIDE), Image.Resampling.BOX))


@cache
def _graph() -> Graph:
    return Graph(NETWORK)
