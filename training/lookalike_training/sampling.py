"""The bounded sample of a catalog that training holds in memory."""

import hashlib
import heapq
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from lookalike.errors import TrainingError
from lookalike.feeds import Photo
from lookalike.images import prepare
from lookalike.inspection import inspect_image
from lookalike.model.manifest import Preprocessing
from lookalike.records.junk import PictureKind, describe_set_aside, judge_catalog
from lookalike.terminal.progress import progress
from lookalike.tools.offline import Catalog, QueryTable
from lookalike_training.progress import say

FEWEST_PHOTOS = 10


@dataclass(frozen=True)
class Sample:
    """Different photos in an order that is as good as random, each product's side by side."""

    photos: list[Photo]
    hashes: list[str]  # the SHA-256 of each photo's file
    preprocessing: Preprocessing
    pixels: Tensor  # uint8 (photos, height, width, 3), as the extractor takes them
    teacher_pixels: Tensor | None  # the first few, as the teacher takes them

    def for_teacher(self, preprocessing: Preprocessing) -> Sample:
        assert self.teacher_pixels is not None
        seen = slice(len(self.teacher_pixels))
        return Sample(
            self.photos[seen], self.hashes[seen], preprocessing, self.teacher_pixels, None
        )


def choose(photos: Iterable[Photo], count: int) -> list[Photo]:
    """The photos whose product ids hash lowest.

    No seed is involved, so a later run, even on a catalog that has grown, picks mostly the same
    photos and finds the network's answers in the cache.
    """
    return heapq.nsmallest(
        count, photos, key=lambda photo: hashlib.sha256(photo.product_id.encode()).digest()
    )


def choose_with_queries(
    catalog: Catalog, count: int, queries: QueryTable | None
) -> tuple[list[Photo], QueryTable | None]:
    """A sample that also holds every product that the queries show, and those that can be asked."""
    if not queries:
        return choose(catalog.photos(), count), None
    wanted = {photo.product_id for photo in queries.photos}
    shown = [photo for photo in catalog.photos() if photo.product_id in wanted]
    others = choose((p for p in catalog.photos() if p.product_id not in wanted), count - len(shown))
    known = queries.of_products({photo.product_id for photo in shown}.__contains__)
    return choose([*shown, *others], len(shown) + len(others)), known


def read_sample(
    catalog: Catalog,
    chosen: list[Photo],
    preprocessing: Preprocessing,
    teacher_count: int = 0,
    teacher_preprocessing: Preprocessing | None = None,
) -> Sample:
    """The chosen photos, without copies and without what a server would set aside as junk."""
    photos: list[Photo] = []
    galleries: dict[str, tuple[Photo, dict[str, PictureKind]]] = {}  # by product
    hashes: list[str] = []
    seen: set[bytes] = set()
    # Memory is only claimed as it is written to.
    pixels = _room(len(chosen), preprocessing)
    teacher_pixels = _room(teacher_count, teacher_preprocessing) if teacher_preprocessing else None

    def decode(data: bytes) -> tuple[str, PictureKind, list[Tensor]]:
        wanted = [preprocessing]
        if teacher_preprocessing and len(photos) < teacher_count:
            wanted.append(teacher_preprocessing)
        prepared = [torch.from_numpy(prepare(data, each)) for each in wanted]
        kind = inspect_image(data, pixels=prepared[0].numpy())
        return hashlib.sha256(data).hexdigest(), kind, prepared

    with progress("Reading photos", len(chosen)) as advance:
        for batch in catalog.decoded(chosen, decode):
            advance(len(batch))
            for photo, (file_hash, kind, (own, *teachers)) in batch:
                galleries.setdefault(photo.product_id, (photo, {}))[1][file_hash] = kind
                # Sizes share a photo, whose copies would form a cluster and spoil the checks.
                if (digest := hashlib.sha256(own.numpy().data).digest()) in seen:
                    continue
                seen.add(digest)
                pixels[len(photos)] = own
                if teacher_pixels is not None and len(photos) < teacher_count:
                    teacher_pixels[len(photos)] = teachers[0]
                photos.append(photo)
                hashes.append(file_hash)
    products = [(photo.group_id, photo.attributes, kinds) for photo, kinds in galleries.values()]
    if junk := judge_catalog(products, catalog.rulings):
        say(f"{describe_set_aside(Counter(junk.values()))} To train on them, give --keep")
    used = [row for row, file_hash in enumerate(hashes) if file_hash not in junk]
    if len(used) < FEWEST_PHOTOS:
        raise TrainingError(
            f"{catalog.path} has {len(used)} different photos that can be read"
            f"{' and are not junk' if junk else ''}, and training needs at least {FEWEST_PHOTOS}"
        )
    return Sample(
        [photos[row] for row in used],
        [hashes[row] for row in used],
        preprocessing,
        _compacted(pixels, used),
        None if teacher_pixels is None else _compacted(teacher_pixels, used),
    )


def _compacted(pixels: Tensor, rows: list[int]) -> Tensor:
    """Those of the rows that it has. They move in place, since a copy would double the memory."""
    rows = [row for row in rows if row < len(pixels)]
    for place, row in enumerate(rows):
        if place != row:
            pixels[place] = pixels[row]
    return pixels[: len(rows)]


def _room(count: int, preprocessing: Preprocessing) -> Tensor:
    return torch.empty((count, preprocessing.height, preprocessing.width, 3), dtype=torch.uint8)
