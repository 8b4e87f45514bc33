"""One import: read, compare, fetch, send and, if asked, remove."""

import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import batched
from pathlib import Path

import tenacity

from lookalike.client import Client
from lookalike.client.retries import with_retries
from lookalike.errors import CatalogError, InvalidInputError
from lookalike.feeds import (
    DownloadPolicy,
    FeedOptions,
    Listing,
    Skipped,
    fetch_groups,
    open_catalog,
)
from lookalike.feeds.cells import column_name
from lookalike.feeds.options import ColumnType
from lookalike.ingest.changes import ProductDiff, Upsert, find_changes
from lookalike.ingest.history import History
from lookalike.ingest.ownership import Ownership
from lookalike.ingest.shard import Shard
from lookalike.ingest.sync import Removal, plan_removal
from lookalike.ingest.upload import upload
from lookalike.limits import ImageLimits
from lookalike.model.known_vectors import KnownVectors
from lookalike.records.locations import FeedUrl
from lookalike.terminal.progress import progress
from lookalike.v1 import catalog_pb2
from lookalike.v1.search_pb2 import GetInfoResponse, Limits


@dataclass(frozen=True)
class IngestOptions:
    feed: FeedOptions = field(default_factory=FeedOptions)
    downloads: DownloadPolicy = field(default_factory=DownloadPolicy)
    parallel: int = 3  # batches in flight
    refetch: bool = False  # read every image, even one that looks unchanged
    sync: bool = False
    force: bool = False
    shard: Shard = field(default_factory=Shard)
    wait: float = 0  # seconds to wait for a server that has yet to start
    vectors: KnownVectors = field(default_factory=KnownVectors)  # used if the model is the server's
    history: Path | None = None  # Keeps the listed ids; those that then leave the list are removed.
    merge: bool = False  # whether the file only adds attributes to existing products
    prefix: str = ""  # It is put before each attribute's name.
    drop: tuple[str, ...] = ()  # attributes to leave out, and to remove from the listed products
    dry_run: bool = False

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w{0,32}", self.prefix):
            raise InvalidInputError(
                f"--prefix takes up to 32 letters, digits and underscores, not {self.prefix!r}"
            )
        if self.merge and (self.refetch or self.history or self.vectors.by_hash):
            raise InvalidInputError(
                "--merge reads no images, so it takes no --refetch or --vectors"
            )


@dataclass
class Summary:
    """Counts of products. After a dry run, they are what an import would give."""

    listed: int = 0
    created: int = 0
    updated: int = 0
    unchanged: int = 0
    removed: int = 0
    withdrawn: int = 0  # Those that lost this feed's attributes, but stay for another source.
    sync_refusal: str = ""  # why nothing was removed, although `sync` was set
    plan: list[str] = field(default_factory=list)  # A dry run gives a line for each change.

    @property
    def failed(self) -> int:
        return self.listed - self.created - self.updated - self.unchanged


def ingest_catalog(
    client: Client, catalog: Path | FeedUrl, skipped: Skipped, options: IngestOptions | None = None
) -> Summary:
    """Import a catalog, and return once its products are searchable."""
    options = options or IngestOptions()
    info = with_retries.copy(stop=tenacity.stop_after_delay(options.wait))(client.info)
    if options.vectors.by_hash and options.vectors.model_id != info.model_id:
        skipped.note("vectors", "the vectors are not of the server's model, and are not used")
        options = replace(options, vectors=KnownVectors())
    feed = _feed_options(options, info)
    with open_catalog(catalog, skipped, feed) as listing:
        if not len(listing) and not (options.sync and options.force):
            raise CatalogError("it lists no products")
        merged_file = catalog.name if options.merge else None
        ownership = Ownership(listing.columns, options.prefix, feed.dropped, merged_file)
        return _Import(client, info.limits, listing, ownership, options, skipped).run()


def _feed_options(options: IngestOptions, info: GetInfoResponse) -> FeedOptions:
    """A merged column keeps the type that it has on the server, so a stock file's 1 means true."""
    prefix = options.prefix
    dropped = frozenset(column_name(name.removeprefix(prefix)) for name in options.drop)
    kinds = {
        attribute.name.removeprefix(prefix): ColumnType(attribute.types[0])
        for attribute in info.attributes
        if options.merge and attribute.name.startswith(prefix) and len(attribute.types) == 1
    }
    return replace(
        options.feed, dropped=dropped, attributes_only=options.merge, expected_kinds=kinds
    )


@dataclass
class _Import:
    client: Client
    limits: Limits
    listing: Listing
    ownership: Ownership
    options: IngestOptions
    skipped: Skipped
    summary: Summary = field(default_factory=Summary)

    def run(self) -> Summary:
        client, listing, options = self.client, self.listing, self.options
        batch_size = self.limits.batch_size
        self.summary.listed = sum(product_id in options.shard for product_id in listing.ids())
        removal = None
        if options.sync:
            removal = plan_removal(client, listing, self.ownership, options.shard, batch_size)
        history = History(options.history) if options.history and not options.dry_run else None
        if history:
            history.record(listing.products())
        with progress("Comparing" if options.dry_run else "Importing", self.summary.listed) as step:
            (self._plan if options.dry_run else self._send)(step)
        self._note_vanished()
        if removal:
            self.summary.sync_refusal = "" if options.force else removal.objection(self.skipped)
            if options.dry_run or not self.summary.sync_refusal:
                self._remove(removal)
        elif history:
            self._remove_by_history(history)
        elif not options.merge:
            self._note_hidden()
        return self.summary

    def _changes(self) -> Iterator[ProductDiff]:
        options = self.options
        products = self.listing.products(key for key in self.listing.ids() if key in options.shard)
        return find_changes(
            self.client, products, self.ownership, self.limits, self.skipped, options.refetch
        )

    def _plan(self, advance: Callable[[int], None]) -> None:
        summary = self.summary
        for change in self._changes():
            advance(1)
            if not change.stored:
                summary.created += 1
                summary.plan.append(f"create {change.product.id}")
            elif differences := change.describe():
                summary.updated += 1
                summary.plan.append(f"update {change.product.id}: {'; '.join(differences)}")
            else:
                summary.unchanged += 1

    def _send(self, advance: Callable[[int], None]) -> None:
        options = self.options
        with (
            closing(self._writes(advance)) as writes,
            closing(upload(self.client, writes, self.limits, options.parallel)) as results,
        ):
            for write, result in results:
                self._record(write, result)
                advance(1)

    def _writes(self, advance: Callable[[int], None]) -> Generator[Upsert]:
        """The products that need sending. The others are counted here."""
        limits, options, skipped = self.limits, self.options, self.skipped
        groups = ((change, change.needed) for change in self._changes())
        image_limits = ImageLimits(limits.image_bytes, limits.image_pixels)
        fetched = fetch_groups(groups, skipped, options.downloads, image_limits, ordered=False)
        for change, contents in fetched:
            write = change.complete(contents, limits.message_bytes, options.vectors, skipped)
            if write and (write.is_visible or change.has_new_annotations()):
                yield write
            else:
                self.summary.unchanged += write is not None
                advance(1)

    def _record(self, write: Upsert, result: catalog_pb2.UpsertResult) -> None:
        for position, error in sorted(result.skipped_images.items()):
            self.skipped.add_photo(write.photos[position], error.message)
        if result.outcome == catalog_pb2.UPSERT_OUTCOME_FAILED:
            if not write.photos or len(result.skipped_images) < len(write.photos):
                # Otherwise each of its images has been reported.
                self.skipped.add_product(write.place, write.message.id, result.error.message)
        elif write.is_new:  # The server calls it unchanged if the batch had to be sent again.
            self.summary.created += 1
        elif result.outcome == catalog_pb2.UPSERT_OUTCOME_UNCHANGED or not write.is_visible:
            self.summary.unchanged += 1
        else:
            self.summary.updated += 1

    def _remove(self, removal: Removal) -> None:
        summary = self.summary
        summary.removed, summary.withdrawn = len(removal.ids), len(removal.withdrawals)
        if not self.options.dry_run:
            removal.apply(self.client, self.limits.batch_size)
            return
        summary.plan += (f"remove {product_id}" for product_id in removal.ids)
        for patch in removal.withdrawals:
            summary.plan.append(f"clear {patch.id}: {', '.join(sorted(patch.attributes))}")

    def _remove_by_history(self, history: History) -> None:
        gone = history.plan_removal(
            self.client, self.listing, self.ownership, self.limits.batch_size
        )
        if not self.options.force and (objection := gone.objection(self.skipped)):
            advice = f"run `lookalike ingest` with --force --history={self.options.history}"
            self.skipped.note("history", f"{objection}; they stay. If it is meant, {advice}")
        else:
            self._remove(gone)
            history.forget_unlisted(self.listing)

    def _note_vanished(self) -> None:
        for name, count in self.ownership.vanished.items():
            self.skipped.note(
                f"vanished {name}",
                f"the column {name} has vanished from this feed, and {count:,} products keep "
                f"their old value; --drop {name} removes it",
            )

    def _note_hidden(self) -> None:
        hidden = (key for key in self.listing.hidden_ids() if key in self.options.shard)
        stored = [
            product.id
            for ids in batched(hidden, self.limits.batch_size, strict=False)
            for product in with_retries(self.client.batch_get, ids).products
            if self.ownership.has_listed(product)
        ]
        if stored:
            self.skipped.note(
                "still served",
                f"the server still recommends {len(stored):,} of the hidden products, first "
                f"{stored[0]}; --sync removes them",
            )
