"""Where and in what precision training computes."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn

from lookalike.errors import DeviceError


def choose_device(name: str) -> torch.device:
    """`auto` takes a GPU when there is one; `cuda` insists."""
    if name == "cuda" and not torch.cuda.is_available():
        raise DeviceError("CUDA was asked for, but PyTorch finds no usable GPU")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def fast_precision(device: torch.device) -> AbstractContextManager:
    """bfloat16 where the hardware has it. Emulated, it would be slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    # Weights cast without gradients must not be kept for a later step that needs them.
    keep_casts = not torch.is_grad_enabled()
    return torch.autocast(device.type, torch.bfloat16, enabled=native, cache_enabled=keep_casts)


@torch.no_grad()
def in_batches(function: Callable[[Tensor], Tensor], rows: Tensor, size: int = 1024) -> Tensor:
    """Apply a function to many rows with bounded memory."""
    return torch.cat([function(batch).float() for batch in rows.split(size)])


class Rescale(nn.Module):
    """(x - shift) / scale, with both fixed."""

    shift: Tensor
    scale: Tensor

    def __init__(self, shift: Tensor, scale: Tensor) -> None:
        super().__init__()
        self.register_buffer("shift", shift)
        self.register_buffer("scale", scale.clamp_min(1e-8))

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.shift) / self.scale
