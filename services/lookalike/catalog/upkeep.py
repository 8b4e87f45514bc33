"""Removing from the store what nothing needs any longer."""

from collections.abc import Callable, Collection

import sqlalchemy as sa

from lookalike.catalog.database import Database
from lookalike.catalog.schema import history, product_images, released_images, vectors

_BATCH = 200  # removed while writers wait


def used_images(connection: sa.Connection, hashes: Collection[str]) -> set[str]:
    column = product_images.c.image_hash
    return set(connection.scalars(sa.select(column).distinct().where(column.in_(hashes))))


def sweep_images(
    database: Database, released_before: float, remove_copy: Callable[[str], None]
) -> bool:
    """Forget some images that no product has used since then. Returns whether more wait."""
    released = released_images.c
    due = sa.select(released.image_hash).where(released.released_at <= released_before)
    with database.locked() as (connection, _):
        hashes = set(connection.scalars(due.limit(_BATCH)))
        unused = hashes - used_images(connection, hashes)
        connection.execute(vectors.delete().where(vectors.c.image_hash.in_(unused)))
    if not hashes:
        return False
    # Only now the copies: had a failure among them brought vectors back, a write that names an
    # image by its hash would get a product with no bytes.
    with database.locked() as (connection, _):
        unclaimed = set(connection.scalars(due.where(released.image_hash.in_(hashes))))
        connection.execute(released_images.delete().where(released.image_hash.in_(unclaimed)))
        # Under the lock, so that no writer can take an image up between the check and this.
        for image_hash in (unused & unclaimed) - used_images(connection, unused):
            remove_copy(image_hash)
    return len(hashes) == _BATCH


def shorten_history(database: Database, before: float) -> None:
    """Forget the writes that another had followed by then."""
    with database.transaction() as connection:
        older = sa.select(sa.func.max(history.c.change)).where(history.c.written_at < before)
        connection.execute(history.delete().where(history.c.change < older.scalar_subquery()))
