"""The options with which a shop overrules what is set aside as junk."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from lookalike.errors import InvalidInputError
from lookalike.records.junk import RULED_REASONS, Rulings
from lookalike.storage.disk import checksum

SUBJECT_HELP = "swatch, chart, placeholder, shared, or an image's hash, file or folder."
Keep = Annotated[
    list[str] | None, typer.Option(metavar="WHAT", help=f"Never treat as junk: {SUBJECT_HELP}")
]
SetAside = Annotated[
    list[str] | None, typer.Option(metavar="WHAT", help=f"Always treat as junk: {SUBJECT_HELP}")
]


def rulings_from(
    keep: Sequence[str] | None = None, set_aside: Sequence[str] | None = None
) -> Rulings:
    kept = {subject: word for word in keep or () for subject in _subjects(word)}
    dropped = {subject for word in set_aside or () for subject in _subjects(word)}
    for subject in kept.keys() & dropped:
        raise InvalidInputError(f"{kept[subject]!r} cannot be both kept and set aside")
    return dict.fromkeys(kept, True) | dict.fromkeys(dropped, False)


def _subjects(word: str) -> Iterator[str]:
    if word in RULED_REASONS or re.fullmatch("[0-9a-f]{64}", word):
        yield word
        return
    try:
        path = Path(word)
        files = filter(Path.is_file, path.rglob("*") if word and path.is_dir() else [path])
        hashes = [checksum(file) for file in files]
    except OSError as error:
        raise InvalidInputError(f"cannot read {word!r}: {error.strerror}") from error
    if not hashes:
        raise InvalidInputError(f"{word!r} names no image; give {SUBJECT_HELP.rstrip('.')}")
    yield from hashes
