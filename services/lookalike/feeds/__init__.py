"""Reading catalogs (folders, tables and shop feeds) and fetching the photos that they list."""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path

from lookalike.feeds.records import Photo, Product, Value
from lookalike.feeds.skipped import Skipped

__all__ = ["Photo", "Product", "Skipped", "Value", "fetch_photos", "read_photos"]


def read_photos(catalog: Path, skipped: Skipped) -> Iterator[Photo]:
    catalog = catalog.absolute()
    if catalog.is_dir():
        for file in sorted(filter(Path.is_file, catalog.rglob("*"))):
            yield Photo(file.relative_to(catalog).with_suffix("").as_posix(), str(file))
        return
    with catalog.open(encoding="utf-8-sig", newline="") as stream:
        for line, row in enumerate(csv.DictReader(stream), 2):
            yield Photo(row.pop("id"), str(catalog.parent / row.pop("image")), row, f"line {line}")


def fetch_photos(
    photos: Iterable[Photo], skipped: Skipped, *, allow_private: bool = False
) -> Iterator[tuple[Photo, bytes]]:
    for photo in photos:
        try:
            yield photo, Path(photo.source).read_bytes()
        except OSError as error:
            skipped.add_photo(photo, str(error.strerror))
