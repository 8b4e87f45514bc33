"""An extractor with no weights, for icons, digits and other pictures that are all outline."""

import torch
from torch import Tensor
from torch.nn import functional

from lookalike.errors import TrainingError
from lookalike.model.manifest import Preprocessing
from lookalike_training.extractors.base import Extractor

_DIRECTIONS = 8
_SOBEL = [[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]]


class Gradients(Extractor):
    """How much edge runs in each direction, in each cell of 4x4 pixels; a vector of length 1."""

    filters: Tensor

    def __init__(self, size: int) -> None:
        if size < 4:
            raise TrainingError(f"size={size}: `gradients` needs at least 4, the side of a cell")
        super().__init__(Preprocessing(width=size, height=size))
        angles = (torch.arange(_DIRECTIONS) * 2 * torch.pi / _DIRECTIONS).view(-1, 1, 1, 1)
        across = torch.tensor(_SOBEL)
        self.register_buffer("filters", angles.cos() * across + angles.sin() * across.T)

    def forward(self, pixels: Tensor) -> Tensor:
        with torch.autocast(pixels.device.type, enabled=False):
            grey = functional.pad(pixels.float().mean(3)[:, None] / 255, [1] * 4, "replicate")
            slopes = functional.conv2d(grey, self.filters)
            steepest = (slopes.square().mean(1, keepdim=True) * 2).sqrt()
            # An edge counts only for the directions within 45 degrees of its own.
            edges = (slopes - 0.7 * steepest).relu()
            cells = functional.avg_pool2d(functional.avg_pool2d(edges, 4, 2, 1), 2)
            return functional.normalize((cells.flatten(1) + 1e-4).sqrt())
