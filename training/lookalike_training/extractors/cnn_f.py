"""CNN-F (Chatfield et al., 2014), up to its 4096 fc7 features."""

from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from lookalike.errors import TrainingError
from lookalike.model.manifest import Preprocessing
from lookalike_training.extractors.base import Extractor

SIZE = 224
PREPROCESSING = Preprocessing(width=SIZE, height=SIZE, resample="bicubic")
FEATURES = 4096
WEIGHTS = "cnn-f.safetensors"  # in a model folder, so that `--extractor MODEL` can reuse them
LAYERS = ("conv1", "conv2", "conv3", "conv4", "conv5", "fc6", "fc7")


class CnnF(Extractor):
    """`lrn` holds (size, kappa, alpha, beta) for the first two layers, as MatConvNet gives them.

    Distilled weights have none: their batch normalisation is folded into the layers.
    """

    mean: Tensor

    def __init__(self, lrn: Tensor | None = None) -> None:
        super().__init__(PREPROCESSING)
        self.register_buffer("mean", torch.full((SIZE, SIZE, 3), 128.0))
        self.register_buffer("lrn", lrn)
        self.conv1: nn.Module = nn.Conv2d(3, 64, 11, stride=4)
        self.conv2: nn.Module = nn.Conv2d(64, 256, 5, padding=2)
        self.conv3: nn.Module = nn.Conv2d(256, 256, 3, padding=1)
        self.conv4: nn.Module = nn.Conv2d(256, 256, 3, padding=1)
        self.conv5: nn.Module = nn.Conv2d(256, 256, 3, padding=1)
        self.fc6: nn.Module = nn.Linear(6 * 6 * 256, FEATURES)
        self.fc7: nn.Module = nn.Linear(FEATURES, FEATURES)
        self.norm1: nn.Module = nn.Identity() if lrn is None else _response_norm(*lrn[0].tolist())
        self.norm2: nn.Module = nn.Identity() if lrn is None else _response_norm(*lrn[1].tolist())
        self.eval()

    def before_activation(self, pixels: Tensor) -> Tensor:
        x = (pixels.float() - self.mean).permute(0, 3, 1, 2)
        # Rounding up equals MatConvNet's padding at the bottom and right: 54 -> 27.
        x = functional.max_pool2d(self.norm1(self.conv1(x).relu()), 3, 2, ceil_mode=True)
        x = functional.max_pool2d(self.norm2(self.conv2(x).relu()), 3, 2)
        x = self.conv5(self.conv4(self.conv3(x).relu()).relu()).relu()
        return self.fc7(self.fc6(functional.max_pool2d(x, 3, 2).flatten(1)).relu())

    def forward(self, pixels: Tensor) -> Tensor:
        return self.before_activation(pixels).relu()

    def save(self, folder: Path) -> None:
        tensors = {name: tensor.cpu().contiguous() for name, tensor in self.state_dict().items()}
        (folder / WEIGHTS).write_bytes(safetensors.torch.save(tensors))


def load_cnn_f(folder: Path) -> CnnF:
    try:
        tensors = safetensors.torch.load_file(folder / WEIGHTS)
        network = CnnF(tensors.get("lrn"))
        network.load_state_dict(tensors)
    except (safetensors.SafetensorError, RuntimeError) as error:
        raise TrainingError(f"{folder / WEIGHTS} does not hold CNN-F's weights: {error}") from error
    return network


def _response_norm(size: float, kappa: float, alpha: float, beta: float) -> nn.Module:
    """PyTorch divides alpha by the size, and MatConvNet does not."""
    return nn.LocalResponseNorm(int(size), alpha * size, beta, kappa)
