"""A folder or an S3 bucket that replicas share. A file appears whole, or not at all."""

import shutil
import uuid
from pathlib import Path
from typing import BinaryIO, Protocol

from lookalike.disk import sync
from lookalike.errors import InvalidInputError

_CHUNK = 8 * 2**20


class Storage(Protocol):
    """Names are relative, with `/` between their parts. Failures are `OSError`s."""

    def put(self, name: str, content: BinaryIO) -> None: ...

    def settle(self, folder: str) -> None:
        """Make what was put into that folder survive a power cut."""

    def open(self, name: str) -> BinaryIO: ...

    def exists(self, name: str) -> bool: ...

    def remove(self, name: str) -> None: ...

    def names(self) -> list[str]:
        """The files and folders at the top."""


def open_storage(location: Path | str) -> Storage:
    if isinstance(location, str) and "://" in location:
        return Bucket(location)
    return Folder(Path(location))


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def put(self, name: str, content: BinaryIO) -> None:
        path = self.path / name
        if not self.path.exists():
            self.path.mkdir(parents=True, exist_ok=True)
            sync(self.path.parent)
        path.parent.mkdir(exist_ok=True)
        draft = path.with_name(f".{uuid.uuid4().hex}")
        try:
            with draft.open("wb") as file:
                shutil.copyfileobj(content, file, _CHUNK)
            sync(draft)
            draft.replace(path)
        except OSError:
            draft.unlink(missing_ok=True)
            raise

    def settle(self, folder: str) -> None:
        sync(self.path / folder)

    def open(self, name: str) -> BinaryIO:
        return (self.path / name).open("rb")

    def exists(self, name: str) -> bool:
        return (self.path / name).exists()

    def remove(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)

    def names(self) -> list[str]:
        return sorted(entry.name for entry in self.path.glob("[!.]*"))


class Bucket:
    """Credentials come from the standard `AWS_*` variables and files, never from the URL."""

    def __init__(self, url: str) -> None:
        from pyarrow import fs

        if not url.startswith("s3://") or "@" in url:
            raise InvalidInputError(
                "a bucket is named as s3://BUCKET/PREFIX, with its credentials in "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )
        try:
            system, prefix = fs.FileSystem.from_uri(url)
        except (OSError, ValueError) as error:
            raise InvalidInputError(f"cannot use {url}: {error}") from error
        self._fs = fs
        self._files = fs.SubTreeFileSystem(prefix, system)

    def put(self, name: str, content: BinaryIO) -> None:
        with self._files.open_output_stream(name, compression=None) as file:
            shutil.copyfileobj(content, file, _CHUNK)

    def settle(self, folder: str) -> None:
        pass

    def open(self, name: str) -> BinaryIO:
        return self._files.open_input_file(name)

    def exists(self, name: str) -> bool:
        return self._files.get_file_info(name).is_file

    def remove(self, name: str) -> None:
        if self.exists(name):
            self._files.delete_file(name)

    def names(self) -> list[str]:
        top = self._fs.FileSelector("", allow_not_found=True)
        return sorted(entry.base_name for entry in self._files.get_file_info(top))
