"""The files that commands write: refused before the work if need be, and whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lookalike.errors import InvalidInputError


def require_output(file: Path, *suffixes: str) -> None:
    """The ending also keeps a slip from overwriting some other kind of file."""
    if file.suffix.lower() not in suffixes:
        endings = " or ".join(suffixes)
        raise InvalidInputError(f"cannot write {file}: its name must end in {endings}")
    require_creatable(file)
    with _explained(file):
        if file.is_dir():
            raise InvalidInputError(f"cannot write {file}: it is a folder; name a file")
    if not file.parent.is_dir():
        raise InvalidInputError(f"cannot write {file}: there is no folder {file.parent}; make it")


def require_creatable(path: Path) -> None:
    """That `path` and the folders that lead to it could be made. None of them is."""
    with _explained(path):
        nearest = next(folder for folder in path.absolute().parents if folder.exists())
        tempfile.TemporaryFile(dir=nearest).close()


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Yield a path in a scratch folder, which becomes `file` only if the block succeeds."""
    with (
        _explained(file),
        tempfile.TemporaryDirectory(dir=file.parent, prefix=".draft-") as scratch,
    ):
        draft = Path(scratch, f"draft{file.suffix.lower()}")
        yield draft
        draft.replace(file)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInputError(f"cannot write {path}: {error.strerror or error}") from error
