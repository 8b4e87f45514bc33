"""Reading a catalog's photos in order, with the work on them spread over every core."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path

from lookalike.concurrency.cores import usable_cores
from lookalike.errors import ImageError
from lookalike.feeds import DownloadCache, FeedOptions, Photo, Skipped, fetch_photos, read_photos
from lookalike.records.junk import Rulings
from lookalike.records.locations import FeedUrl

_BATCH = 16
_AHEAD_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Catalog:
    """A folder, table or feed, how to read it, and what had to be skipped."""

    path: Path | FeedUrl
    options: FeedOptions = field(default_factory=FeedOptions)
    allow_private: bool = False
    skipped: Skipped = field(default_factory=Skipped)
    strict: bool = False  # whether a number that `ingest` would refuse is an error here too
    rulings: Rulings = field(default_factory=dict)  # on what training sets aside as junk
    downloads: DownloadCache = field(default_factory=DownloadCache)  # for later passes

    def photos(self) -> Iterator[Photo]:
        return read_photos(self.path, self.skipped, self.options, strict=self.strict)

    def beside(self, table: Path) -> Catalog:
        """Another table, which shares this one's encoding and report but not its columns."""
        return Catalog(table, FeedOptions(self.options.encoding), self.allow_private, self.skipped)

    def decoded[T](
        self, photos: Iterable[Photo], decode: Callable[[bytes], T]
    ) -> Iterator[Sequence[tuple[Photo, T]]]:
        """The photos in order and in batches, decoded on every core. Bad ones are skipped."""
        with ThreadPoolExecutor(usable_cores()) as pool:
            done = self.through(photos, lambda data: pool.submit(decode, data), 2 * usable_cores())
            yield from batched(done, _BATCH, strict=False)

    def through[T](
        self, photos: Iterable[Photo], start: Callable[[bytes], Future[T]], ahead: int
    ) -> Iterator[tuple[Photo, T]]:
        """Each photo with the result of work on its file, in order. Bad ones are skipped.

        Work is started on up to `ahead` more, so that no core waits for the reader of the results.
        """
        files = fetch_photos(
            photos, self.skipped, allow_private=self.allow_private, cache=self.downloads
        )
        jobs: deque[tuple[Photo, Future[T], int]] = deque()
        held = 0
        while True:
            while len(jobs) < ahead and held < _AHEAD_BYTES and (file := next(files, None)):
                jobs.append((file[0], start(file[1]), len(file[1])))
                held += len(file[1])
            if not jobs:
                return
            photo, job, size = jobs.popleft()
            held -= size
            try:
                yield photo, job.result()
            except ImageError as error:
                self.skipped.add_photo(photo, str(error))
