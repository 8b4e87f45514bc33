"""Removing the products that a catalog no longer lists, unless that looks like an accident."""

from dataclasses import dataclass, field, replace
from itertools import batched

from lookalike.client import Client
from lookalike.client.retries import catalog_pages, with_retries
from lookalike.feeds import Listing, Skipped
from lookalike.ingest.ownership import Ownership
from lookalike.ingest.shard import Shard
from lookalike.v1.catalog_pb2 import Product


@dataclass(frozen=True)
class Removal:
    catalog_size: int = 0
    actor: str = "--sync"
    harmless: int = 0  # Up to this many may go, whatever their share.
    ids: list[str] = field(default_factory=list)
    withdrawals: list[Product] = field(default_factory=list)

    def add(self, stored: Product, ownership: Ownership) -> None:
        """A product that another source keeps loses only this feed's attributes."""
        if patch := ownership.withdrawal(stored):
            self.withdrawals.append(patch)
        else:
            self.ids.append(stored.id)

    def objection(self, skipped: Skipped) -> str:
        """Why these products should stay; empty if there is no reason."""
        count = len(self.ids) + len(self.withdrawals)
        what = "this feed's part of " if self.withdrawals else ""
        plan = f"{self.actor} would remove {what}{count:,} of the {self.catalog_size:,} products"
        if count and skipped.has_read_errors:
            return f"{plan}, but they may be in the rows that were not read"
        if count > max(self.catalog_size / 5, self.harmless):
            return f"{plan}, which is more than a fifth"
        return ""

    def apply(self, client: Client, batch_size: int) -> None:
        for ids in batched(self.ids, batch_size, strict=False):
            with_retries(client.delete, ids)
        for patches in batched(self.withdrawals, batch_size, strict=False):
            with_retries(client.upsert, patches, merge=True)


def plan_removal(
    client: Client, listing: Listing, ownership: Ownership, shard: Shard, batch_size: int
) -> Removal:
    """Call it before the import: a wrong feed's products must not lower the share removed.

    For the same reason only the shard's products count, since other shards may have begun.
    """
    removal, size = Removal(), 0
    for products in catalog_pages(client, batch_size):
        for product in products:
            if product.id not in shard or not ownership.has_listed(product):
                continue
            size += 1
            if product.id not in listing:
                removal.add(product, ownership)
    return replace(removal, catalog_size=size)
