"""Snapshots: an index's data in one file, which is memory-mapped copy-on-write.

Processes that map one file share its pages, and what each changes stays its own. The file holds
the columns, each followed by room to grow; then `IndexData` as JSON; then that text's length.
Its name is MODEL-FORMAT-CHANGE-SHA256.
"""

import fcntl
import mmap
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import structlog
from pydantic import TypeAdapter

from lookalike.index.columns import Column
from lookalike.index.index import IndexData
from lookalike.storage.disk import checksum
from lookalike.storage.object_store import Folder, ObjectStore
from lookalike.telemetry import metrics

log = structlog.get_logger()

_FORMAT = 7  # Raise it with any change to `IndexData`; older files are then ignored.
_JSON = TypeAdapter(IndexData)
_PAGE = 4096
_SPARE_ROWS = 4096  # A column has room for this many more rows, and for an eighth more.
_KEPT_MODELS = 3


class Snapshots:
    """One model's snapshots. They are derived data, so a failure is logged and costs only time."""

    def __init__(self, folder: Path, model_id: str, shared: ObjectStore | None = None) -> None:
        self._folder = folder
        self._model_id = model_id
        self._shared = shared
        self._name = re.compile(rf"{model_id}-{_FORMAT}-\d{{20}}-[0-9a-f]{{64}}")

    def load(self, is_usable: Callable[[str], bool], after: int = 0) -> IndexData | None:
        """The newest intact snapshot beyond change `after` whose write id is usable."""
        for files in (self._local, self._fetched):
            try:
                for file in files(after):
                    if (data := _read(file)) and is_usable(data.write_id):
                        return data
                    log.warning("discarding a damaged or outdated snapshot", file=file.name)
                    metrics.snapshot_failures.inc()
                    file.unlink(missing_ok=True)
            except OSError as error:
                _log_failure("read", error)
        return None

    def save(self, data: IndexData) -> IndexData | None:
        """Returns the same data, mapped from the new file. Call it under `try_lock`."""
        partial = self._folder / "partial"
        try:
            _write(partial, data)
            prefix = f"{self._model_id}-{_FORMAT}-{data.change:020}"
            file = self._folder / f"{prefix}-{checksum(partial)}"
            partial.chmod(0o444)  # A change in place would reach every process that maps it.
            partial.replace(file)
            mapped = _map(file)
            # hnswlib cannot map a file, and the graph is in its memory already.
            mapped.points.approximate.graph = data.points.approximate.graph
            self._prune(file)
        except OSError as error:
            _log_failure("write", error)
            return None
        finally:
            if partial.exists():
                partial.unlink()
        self._share(file)
        return mapped

    @contextmanager
    def try_lock(self) -> Iterator[bool]:
        """Yields whether this process may build one now; those that share the folder take turns."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            lock = (self._folder / "lock").open("a")
        except OSError:  # Then nobody can save, and `save` will say why.
            yield True
            return
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                yield False
            else:
                yield True

    def _newest_first(self, names: list[str], after: int) -> list[str]:
        ours = sorted(filter(self._name.fullmatch, names), reverse=True)
        return [name for name in ours if int(name.split("-")[2]) > after]

    def _local(self, after: int) -> list[Path]:
        names = [file.name for file in self._folder.glob("*")]
        return [self._folder / name for name in self._newest_first(names, after)]

    def _fetched(self, after: int) -> Iterator[Path]:
        """Only a replica that starts with nothing downloads one; the others build theirs faster."""
        if self._shared and not after:
            for name in self._newest_first(self._shared.names(), after):
                with self._shared.open(name) as source:
                    Folder(self._folder).put(name, source)
                yield self._folder / name

    def _prune(self, kept: Path) -> None:
        files = sorted(self._folder.glob("*-*"), key=lambda file: -file.stat().st_mtime)
        others = [file for file in files if not file.name.startswith(self._model_id)]
        for file in {*files} - {kept, *others[: _KEPT_MODELS - 1]}:
            file.unlink(missing_ok=True)

    def _share(self, file: Path) -> None:
        if self._shared:
            try:
                earlier = [n for n in self._shared.names() if n.startswith(f"{self._model_id}-")]
                with file.open("rb") as source:
                    self._shared.put(file.name, source)
                for name in {*earlier} - {file.name}:
                    self._shared.remove(name)
            except OSError as error:
                _log_failure("share", error)


def _log_failure(verb: str, error: OSError) -> None:
    log.warning(f"cannot {verb} a snapshot", cause=str(error))
    metrics.snapshot_failures.inc()


def _write(path: Path, data: IndexData) -> None:
    def place(item: Column | np.ndarray) -> list[Any]:
        """A plain array has no room to grow, and its flag `mutable` is None."""
        values, mutable = (item.values, item.mutable) if isinstance(item, Column) else (item, None)
        spare = 0 if mutable is None else len(values) // 8 + _SPARE_ROWS
        shape, start = (len(values) + spare, *values.shape[1:]), spans[-1][1] if spans else 0
        end = start + int(np.prod(shape)) * values.itemsize
        spans.append((values, end + -end % _PAGE))
        return [values.dtype.str, shape, start, len(values), mutable]

    spans: list[tuple[np.ndarray, int]] = []  # each column's values, and where its room ends
    text = _JSON.dump_json(data, context=place)
    path.unlink(missing_ok=True)
    with path.open("wb") as file:
        for values, end in spans:
            file.write(values.reshape(-1).view(np.uint8).data)
            # The room is written out, since touching a mapped hole on a full tmpfs raises SIGBUS.
            while missing := end - file.tell():
                file.write(bytes(min(missing, 256 * _PAGE)))
        file.write(text + len(text).to_bytes(8, "little"))


def _read(file: Path) -> IndexData | None:
    return _map(file) if file.name.endswith(checksum(file)) else None


def _map(file: Path) -> IndexData:
    def view(layout: list[Any]) -> Column | np.ndarray:
        dtype, shape, start, length, mutable = layout
        if mutable is None:
            return np.ndarray(shape, dtype, read_once, start)
        return Column(np.ndarray(shape, dtype, memory, start), length, mutable)

    with file.open("rb") as stream:
        # Plain arrays are read once. With a mapping of their own, they then leave memory.
        memory, read_once = (
            mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY) for _ in range(2)
        )
    text = memory[-8 - int.from_bytes(memory[-8:], "little") : -8]
    return _JSON.validate_json(text, context=view)
