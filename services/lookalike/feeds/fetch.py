"""Prefetching photos from disk and the web, within bounded memory."""

import stat
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from anyio.from_thread import BlockingPortal, start_blocking_portal

from lookalike.errors import DownloadError, ImageError
from lookalike.feeds.download import Downloader, DownloadPolicy
from lookalike.feeds.download_cache import DownloadCache
from lookalike.feeds.records import Photo
from lookalike.feeds.skipped import Skipped
from lookalike.images import require_image
from lookalike.limits import ImageLimits

# How far downloads may run ahead of the consumer, or of a slow download that is due first.
_AHEAD_GROUPS = 512
_AHEAD_BYTES = 128 * 2**20


def fetch_photos(
    photos: Iterable[Photo],
    skipped: Skipped,
    *,
    allow_private: bool = False,
    cache: DownloadCache | None = None,
) -> Iterator[tuple[Photo, bytes]]:
    """Each photo with its file's bytes, in order. Those that fail go to `skipped`."""
    groups = ((photo, [photo]) for photo in photos)
    policy = DownloadPolicy(allow_private=allow_private)
    fetched = fetch_groups(groups, skipped, policy, ImageLimits(), ordered=True, cache=cache)
    for photo, (data,) in fetched:
        if data is not None:
            yield photo, data


def fetch_groups[T](
    groups: Iterable[tuple[T, Sequence[Photo]]],
    skipped: Skipped,
    policy: DownloadPolicy,
    limits: ImageLimits,
    *,
    ordered: bool,
    cache: DownloadCache | None = None,
) -> Iterator[tuple[T, list[bytes | None]]]:
    """Each group's key with its photos' bytes, or None where one went to `skipped`.

    Unless `ordered`, groups overtake one whose download is slow. A URL is downloaded once in a
    call, or once in all the calls that share a `cache`.
    """
    upcoming = iter(groups)
    queue: deque[_Job[T]] = deque()
    running: list[_Job[T]] = []
    held = 0  # bytes of the finished downloads in the queue
    with _Web(policy, limits, cache or DownloadCache()) as web:
        while True:
            for job in [job for job in running if not job.unfinished()]:
                running.remove(job)
                job.size = sum(len(f.result()) for f in job.downloads.values() if not f.exception())
                held += job.size
            while (
                len(queue) < _AHEAD_GROUPS
                and held < _AHEAD_BYTES
                and sum(len(job.downloads) for job in running) < policy.concurrency
                and (group := next(upcoming, None))
            ):
                queue.append(job := _Job(*group, web.start(group[1])))
                if job.downloads:
                    running.append(job)
            if not queue:
                return
            candidates = [queue[0]] if ordered else queue
            if ready := next((job for job in candidates if job not in running), None):
                queue.remove(ready)
                held -= ready.size
                yield ready.key, [_collect(photo, ready, limits, skipped) for photo in ready.photos]
            elif all(unfinished := [job.unfinished() for job in running]):
                wait([f for futures in unfinished for f in futures], return_when=FIRST_COMPLETED)


@dataclass(eq=False)
class _Job[T]:
    key: T
    photos: Sequence[Photo]
    downloads: dict[str, Future[bytes]]  # by URL
    size: int = 0

    def unfinished(self) -> list[Future[bytes]]:
        return [future for future in self.downloads.values() if not future.done()]


class _Web(ExitStack):
    """Runs downloads on an event loop in another thread, which starts with the first URL."""

    def __init__(self, policy: DownloadPolicy, limits: ImageLimits, cache: DownloadCache) -> None:
        super().__init__()
        self._policy, self._limits, self._cache = policy, limits, cache
        self._running: dict[str, Future[bytes]] = {}

    def start(self, photos: Sequence[Photo]) -> dict[str, Future[bytes]]:
        """A URL that is being downloaded is waited for, and one that has been is in the cache."""
        urls = [photo.source for photo in photos if photo.is_remote]
        self._running = {url: job for url, job in self._running.items() if not job.done()}
        for url in urls:
            if url not in self._running:
                portal, downloader = self._loop
                self._running[url] = portal.start_task_soon(self._get, downloader, url)
        return {url: self._running[url] for url in urls}

    async def _get(self, downloader: Downloader, url: str) -> bytes:
        if (data := self._cache.get(url)) is not None:
            return data
        try:
            data = await downloader.get(url)
        except (DownloadError, ImageError) as error:
            self._cache.put(url, str(error))
            raise
        self._cache.put(url, data)
        return data

    @cached_property
    def _loop(self) -> tuple[BlockingPortal, Downloader]:
        portal = self.enter_context(start_blocking_portal())
        downloader = Downloader(self._policy, self._limits.require_bytes)
        self.callback(portal.call, downloader.close)
        return portal, downloader


def _collect[T](photo: Photo, job: _Job[T], limits: ImageLimits, skipped: Skipped) -> bytes | None:
    try:
        if photo.is_remote:
            data = job.downloads[photo.source].result()
        else:
            data = _read_file(Path(photo.source), limits)
        require_image(data)  # whatever a catalog points at, only images ever leave this process
    except (ImageError, DownloadError, UnicodeError) as error:
        skipped.add_photo(photo, str(error))
    except OSError as error:
        skipped.add_photo(photo, error.strerror or str(error))
        if isinstance(error, FileNotFoundError):
            advice = "if a table's images are on the web or in another folder, give --image-base"
            skipped.note("image base", advice)
    else:
        return data
    return None


def _read_file(path: Path, limits: ImageLimits) -> bytes:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):  # A pipe or a device might never end.
        raise ImageError("not a regular file")
    limits.require_bytes(status.st_size)
    return path.read_bytes()
