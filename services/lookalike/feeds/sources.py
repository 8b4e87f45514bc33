"""Turning what a table says about an image into a URL or an absolute path."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from lookalike.feeds.cells import as_list, spelled_list
from lookalike.feeds.records import Cell
from lookalike.feeds.skipped import Skipped
from lookalike.records.locations import FeedUrl

_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+):(?=//)|(data):", re.IGNORECASE)
_URL = r"(?:https?:)?//"
_ENDING = r"\.(?:jpe?g|png|webp|avif|hei[cf]|gif|tiff?|bmp)"
_REFERENCE = re.compile(rf"{_URL}\S+|.*{_ENDING}", re.IGNORECASE)
_BETWEEN_URLS = re.compile(rf"[,|;\s](?={_URL})", re.IGNORECASE)  # A URL may hold commas itself.
_BETWEEN_NAMES = re.compile(rf"({_ENDING})\s*[,|;\n]", re.IGNORECASE)


def is_reference(text: str) -> bool:
    """Whether the text looks like a URL or the name of an image file."""
    return bool(_REFERENCE.fullmatch(text))


def split_references(cell: Cell, column: str) -> Iterator[str]:
    """The images that one cell names."""
    for text in (isinstance(cell, str) and spelled_list(cell)) or as_list(cell):
        if "://" in text or text.startswith("//"):
            parts = _BETWEEN_URLS.split(text)
            parts = [part.rstrip(",|; \t\n") for part in parts]
        elif column == "images" or column.startswith("additional"):
            parts = re.split("[,|;\n]", text)
        else:  # A file's name may hold commas too, so it ends only after its extension.
            parts = _BETWEEN_NAMES.sub("\\1\n", text).split("\n")
        yield from filter(None, (part.strip() for part in parts))


@dataclass(frozen=True)
class ImageLocator:
    """A shop feed usually comes from someone else, so it is `confined` to its own folder.

    A plain table may point anywhere. What a user might not expect of either is noted. A catalog
    that was downloaded names no file at all: its references are relative to its URL.
    """

    base: Path | FeedUrl  # A folder is absolute, without links.
    image_base: Path | FeedUrl | None  # If given, it takes the place of `base`.
    confined: bool
    skipped: Skipped

    def locate(self, references: list[str], place: str, product_id: str) -> list[str]:
        """The sources of the references that may be read. The others are reported."""
        sources = []
        for reference in references:
            try:
                sources.append(self._locate(reference, place))
            except ValueError as error:
                self.skipped.add_product(place, product_id, str(error))
        return sources

    def _locate(self, reference: str, place: str) -> str:
        if reference.startswith("//"):
            return f"https:{reference}"
        if match := _SCHEME.match(reference):
            scheme = (match[1] or match[2]).lower()
            if scheme not in ("http", "https"):
                raise ValueError(f"the image is a {scheme}: address, not a path or an http(s) URL")
            return scheme + reference[len(scheme) :]
        path = reference.replace("\\", "/")
        if isinstance(self.image_base, FeedUrl):
            return _below(self.image_base, path)
        if isinstance(self.image_base, Path):
            return self._locate_file(self._folder, path.lstrip("/"), place)
        if isinstance(self.base, FeedUrl):
            url = urljoin(self.base.address, path)
            if not url.startswith(("http://", "https://")):
                raise ValueError("a downloaded catalog may name only http(s) URLs and their paths")
            return url
        return self._locate_file(self.base, path, place)

    @cached_property
    def _folder(self) -> Path:
        return Path(os.path.realpath(str(self.image_base)))

    def _locate_file(self, base: Path, path: str, place: str) -> str:
        if "\0" in path:
            raise ValueError("the image's path holds a NUL character")
        parent, name = os.path.split(path)
        folder, is_inside = _resolve(base, parent)
        if self.confined or isinstance(self.base, FeedUrl):
            if not Path(os.path.realpath(folder / name)).is_relative_to(base):
                raise ValueError(
                    f"a shop feed may name no file outside its folder or --image-base ({path})"
                )
            self.skipped.note("local", f"the feed names local files, first in {folder} ({place})")
        elif not is_inside:
            self.skipped.note(
                "outside", f"the table names files outside its folder, first in {folder} ({place})"
            )
        return f"{folder}{os.sep}{name}"


def _below(base: FeedUrl, path: str) -> str:
    """The path within the base, even if it begins with a slash, as Magento's do."""
    parts = urlsplit(base.address)
    folder = parts.path.rstrip("/") + "/"
    path, _, query = path.removeprefix(folder).lstrip("/").replace("#", "%23").partition("?")
    return parts._replace(path=folder + path, query=query or parts.query, fragment="").geturl()


@lru_cache(maxsize=1024)
def _resolve(base: Path, relative: str) -> tuple[Path, bool]:
    folder = Path(os.path.realpath(base / relative))
    return folder, folder.is_relative_to(base)
