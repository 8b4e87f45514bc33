"""Garbage collection of unused images, old history and the tombstones of deleted products."""

from collections.abc import Collection

import sqlalchemy as sa

from lookalike.catalog.database import SCAN_SECONDS, Database
from lookalike.catalog.image_store import ImageStore
from lookalike.catalog.schema import (
    history,
    image_findings,
    product_images,
    products,
    released_images,
    vectors,
)

_BATCH = 200  # images that are removed under one hold of the lock
_SPAN = 20_000  # changes that are scanned under one hold of the lock


def used_images(connection: sa.Connection, hashes: Collection[str]) -> set[str]:
    column = product_images.c.image_hash
    return set(connection.scalars(sa.select(column).distinct().where(column.in_(hashes))))


def delete_unused_images(database: Database, released_before: float, images: ImageStore) -> bool:
    """Delete a batch of images that no product has used since then. Returns whether more wait.

    No file is touched under the lock. A file is first trashed, and is deleted only if the store
    then still has no use for it. So however long this stalls, it deletes none that is needed.
    """
    released = released_images.c
    due = sa.select(released.image_hash).where(released.released_at <= released_before)
    with database.locked() as (connection, _):
        hashes = set(connection.scalars(due.limit(_BATCH)))
        unused = hashes - used_images(connection, hashes)
        connection.execute(vectors.delete().where(vectors.c.image_hash.in_(unused)))
        # A shop's ruling stays, in case the image comes back.
        spare = image_findings.c.image_hash.in_(unused), image_findings.c.is_kept.is_(None)
        connection.execute(image_findings.delete().where(*spare))
    if not hashes:
        return False
    # The vectors' deletion commits first. If a failure here rolled it back, a write that names an
    # image by its hash could get a product with no bytes.
    trashed = {image_hash: name for image_hash in unused if (name := images.trash(image_hash))}
    with database.locked() as (connection, _):
        unclaimed = set(connection.scalars(due.where(released.image_hash.in_(hashes))))
        connection.execute(released_images.delete().where(released.image_hash.in_(unclaimed)))
        garbage = unclaimed - used_images(connection, unclaimed)
    for image_hash, name in trashed.items():
        (images.discard if image_hash in garbage else images.restore)(name)
    return len(hashes) == _BATCH


def prune_history(database: Database, before: float) -> None:
    """Delete the writes before that time, except the last, and the tombstones that they left.

    An index that has yet to see one of those deletions loses its write id too, and is rebuilt.
    """
    change = history.c.change
    newest_old = sa.select(sa.func.max(change)).where(history.c.written_at < before)
    with database.transaction(SCAN_SECONDS) as connection:
        forgotten = change < (connection.scalar(newest_old) or 0)
        last = connection.scalar(sa.select(sa.func.max(change)).where(forgotten)) or 0
    is_deleted = ~sa.exists().where(product_images.c.product_id == products.c.id)
    for end in range(_SPAN, last + _SPAN, _SPAN):
        with database.locked() as (connection, _):
            connection.execute(history.delete().where(change <= min(end, last)))
    for start in range(0, last, _SPAN):
        within = products.c.change.between(start + 1, min(start + _SPAN, last))
        with database.locked() as (connection, _):
            connection.execute(products.delete().where(within, is_deleted))
