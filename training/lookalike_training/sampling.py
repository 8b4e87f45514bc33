"""The bounded sample of a catalog that training holds in memory."""

import hashlib
import heapq
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from lookalike.errors import TrainingError
from lookalike.feeds import Photo
from lookalike.images import prepare
from lookalike.model.manifest import Preprocessing
from lookalike.offline import Catalog
from lookalike.progress import progress

FEWEST_PHOTOS = 10


@dataclass(frozen=True)
class Sample:
    """Different photos in an order that is as good as random, each product's side by side."""

    photos: list[Photo]
    pixels: Tensor  # uint8 (photos, height, width, 3), as the extractor takes them
    teacher_pixels: Tensor | None  # the first few, as the teacher takes them


def choose(photos: Iterable[Photo], count: int) -> list[Photo]:
    """The photos whose product ids hash lowest.

    No seed is involved, so a later run, even on a catalog that has grown, picks mostly the same
    photos and finds the teacher's answers in the cache.
    """
    return heapq.nsmallest(
        count, photos, key=lambda photo: hashlib.sha256(photo.product_id.encode()).digest()
    )


def read_sample(
    catalog: Catalog,
    count: int,
    preprocessing: Preprocessing,
    teacher_count: int = 0,
    teacher_preprocessing: Preprocessing | None = None,
) -> Sample:
    chosen = choose(catalog.photos(), count)
    photos: list[Photo] = []
    seen: set[bytes] = set()
    # Memory is only claimed as it is written to.
    pixels = _room(len(chosen), preprocessing)
    teacher_pixels = _room(teacher_count, teacher_preprocessing) if teacher_preprocessing else None

    def decode(data: bytes) -> list[Tensor]:
        wanted = [preprocessing]
        if teacher_preprocessing and len(photos) < teacher_count:
            wanted.append(teacher_preprocessing)
        return [torch.from_numpy(prepare(data, each)) for each in wanted]

    with progress("Reading photos", len(chosen)) as advance:
        for batch in catalog.decoded(chosen, decode):
            advance(len(batch))
            for photo, (own, *teachers) in batch:
                # Sizes share a photo, whose copies would form a cluster and spoil the checks.
                if (digest := hashlib.sha256(own.numpy().data).digest()) in seen:
                    continue
                seen.add(digest)
                pixels[len(photos)] = own
                if teacher_pixels is not None and len(photos) < teacher_count:
                    teacher_pixels[len(photos)] = teachers[0]
                photos.append(photo)
    if len(photos) < FEWEST_PHOTOS:
        raise TrainingError(
            f"{catalog.path} has {len(photos)} different photos that can be read, "
            f"and training needs at least {FEWEST_PHOTOS}"
        )
    used = slice(len(photos))
    return Sample(photos, pixels[used], None if teacher_pixels is None else teacher_pixels[used])


def _room(count: int, preprocessing: Preprocessing) -> Tensor:
    return torch.empty((count, preprocessing.height, preprocessing.width, 3), dtype=torch.uint8)
