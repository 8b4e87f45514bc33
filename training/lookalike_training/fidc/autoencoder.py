"""The stacked autoencoder, and the layer that assigns its codes to clusters."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from lookalike_training.fidc.equations import soft_assignment


class Autoencoder(nn.Module):
    """Mirrored, untied layers of the given widths, from the input's down to the code's.

    `decoder[-1 - i]` undoes `encoder[i]`. The code and the reconstruction are linear.
    """

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.encoder = _stack(widths)
        self.decoder = _stack(widths[::-1])


class SoftAssignment(nn.Module):
    """Codes (n, d) to the probability of each cluster (n, k)."""

    def __init__(self, centroids: Tensor) -> None:
        super().__init__()
        self.centroids = nn.Parameter(centroids)

    def forward(self, codes: Tensor) -> Tensor:
        return soft_assignment(codes.float(), self.centroids)


def _stack(widths: Sequence[int]) -> nn.Sequential:
    layers = nn.Sequential()
    for depth, (inputs, outputs) in enumerate(pairwise(widths), 2):
        linear = nn.Linear(inputs, outputs)
        nn.init.xavier_uniform_(linear.weight)
        nn.init.zeros_(linear.bias)
        layers.append(nn.Sequential(linear, nn.ReLU()) if depth < len(widths) else linear)
    return layers
