"""Gathering what the taught encoder learns from: views of the photos, and the teacher's looks."""

import numpy as np
import torch
from torch import Tensor

from lookalike.errors import TrainingError
from lookalike.feeds import Photo
from lookalike.images import prepare
from lookalike.images.alterations import altered
from lookalike.offline import Catalog
from lookalike_training.augmentation import random_views
from lookalike_training.compute import in_batches
from lookalike_training.extractors.colour import ColourHistograms
from lookalike_training.feature_cache import Remembered
from lookalike_training.run import Run

_MOST_HELD_OUT = 150


def coloured_features(student: Remembered, pixels: Tensor, title: str, run: Run) -> Tensor:
    """What `WithColour` gives, with only the network's part of it remembered."""
    return torch.cat([student.photos(pixels, title), histograms(pixels, run)], 1)


def histograms(pixels: Tensor, run: Run) -> Tensor:
    colour = ColourHistograms().to(run.device)
    return in_batches(lambda batch: colour(batch.to(run.device)), pixels, 16)


def view_features(student: Remembered, pixels: Tensor, count: int, run: Run) -> list[Tensor]:
    rng = np.random.default_rng(run.reseed("Views"))
    return [
        coloured_features(student, random_views(pixels, rng), f"View {view + 1} of {count}", run)
        for view in range(count)
    ]


def held_out_features(
    student: Remembered, catalog: Catalog, photos: list[Photo], run: Run
) -> Tensor:
    """Features (held out, alterations, f) of the first products, altered from their files."""
    count = min(max(2, len(photos) // 20), _MOST_HELD_OUT)
    while count < len(photos) // 2 and photos[count].product_id == photos[count - 1].product_id:
        count += 1

    def decode(data: bytes) -> np.ndarray:
        return np.stack([prepare(file, student.network.preprocessing) for file in altered(data)])

    read = [pixels for batch in catalog.decoded(photos[:count], decode) for _, pixels in batch]
    if len(read) < count:
        raise TrainingError("some photos could no longer be read during training; train again")
    pixels = torch.from_numpy(np.concatenate(read))
    return coloured_features(student, pixels, "Held-out photos", run).unflatten(0, (count, -1))
