"""Processor time to prepare the photos of $LOOKALIKE_DATA/large, beside two simpler ways.

python -m benchmarks.decoding [COUNT]
"""

import io
import os
import sys
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from lookalike.feeds import Skipped, fetch_photos, read_photos
from lookalike.images import prepare
from lookalike.model.manifest import Preprocessing

SIZE = (224, 224)


def with_pillow(data: bytes, scaled: bool) -> np.ndarray:
    image = Image.open(io.BytesIO(data))
    if scaled:
        image.draft(None, SIZE)
    return np.asarray(image.convert("RGB").resize(SIZE, Image.Resampling.BILINEAR))


def main() -> None:
    skipped = Skipped()
    photos = read_photos(Path(os.environ["LOOKALIKE_DATA"], "large", "catalog.csv"), skipped)
    count = int(sys.argv[1]) if sys.argv[1:] else 100
    files = [data for _, data in fetch_photos(islice(photos, count), skipped)]
    preprocessing = Preprocessing(width=SIZE[0], height=SIZE[1])
    ways: dict[str, Callable[[bytes], np.ndarray]] = {
        "Pillow, full size": lambda data: with_pillow(data, scaled=False),
        "Pillow, scaled in the decoder": lambda data: with_pillow(data, scaled=True),
        "prepare": lambda data: prepare(data, preprocessing),
    }
    full_size = None
    for name, way in ways.items():
        started = time.process_time()
        pictures = [way(data) for data in files]
        milliseconds = (time.process_time() - started) / len(files) * 1000
        pixels = np.stack(pictures).astype(np.int16)
        full_size = pixels if full_size is None else full_size
        errors = np.abs(pixels - full_size).mean(axis=(1, 2, 3))
        print(
            f"{name:30} {milliseconds:5.1f} ms a photo; levels from full size: "
            f"mean {errors.mean():.2f}, worst photo {errors.max():.2f}"
        )


if __name__ == "__main__":
    main()
