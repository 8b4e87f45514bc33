"""What every extractor is, and the simplest one."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lookalike.model.manifest import Preprocessing


class Extractor(nn.Module):
    """Maps pixels (n, height, width, 3), from 0 to 255 and of any type, to features (n, f)."""

    def __init__(self, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.preprocessing = preprocessing
        # How many leading features are the embedding proper, where others follow it.
        self.embedding_width: int | None = None

    def read_text(self, texts: list[str]) -> Tensor | None:
        """The texts' unit vectors among the images' embeddings, if this network has such."""
        return None


class Pixels(Extractor):
    """The pixels themselves, from 0 to 1."""

    def forward(self, pixels: Tensor) -> Tensor:
        return pixels.float().flatten(1) / 255


class Normalise(nn.Module):
    """Pixels to a network's input (n, 3, height, width). `mean` and `std` are on a 0-1 scale."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(mean).view(1, -1, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(std).view(1, -1, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std
