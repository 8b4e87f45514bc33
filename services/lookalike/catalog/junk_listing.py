"""Reading what the store has set aside."""

from typing import NamedTuple

import sqlalchemy as sa

from lookalike.catalog.database import SCAN_SECONDS, Database
from lookalike.catalog.junk_review import read_state
from lookalike.catalog.schema import image_findings, product_images
from lookalike.records.junk import Census, JunkReason, Rulings

_NAMED_PRODUCTS = 10
_images, _found = product_images.c, image_findings.c
_is_used = sa.exists().where(_images.image_hash == _found.image_hash)


class ListedImage(NamedTuple):
    hash: str
    reason: str | None
    source: str  # as the first of its products has it
    products: int
    product_ids: list[str]  # the first few


class JunkTotals(NamedTuple):
    images: dict[str, int]  # how many are set aside, by reason
    census: Census
    rulings: Rulings  # on reasons
    uninspected: int

    @property
    def kept_reasons(self) -> set[JunkReason]:
        return self.census.kept_reasons(self.rulings)


def list_images(database: Database, after: str, size: int, kept: bool) -> list[ListedImage]:
    """The next images in order of hash: those set aside, or those that a ruling keeps."""
    wanted = _found.is_kept.is_(True) if kept else _found.junk.is_not(None)
    page = sa.select(_found.image_hash, _found.junk).where(_found.image_hash > after)
    page = page.where(wanted, _is_used).order_by(_found.image_hash).limit(size).correlate(None)
    chosen, user = page.subquery(), _images.product_id
    uses = (
        sa.select(
            chosen,
            user,
            sa.func.min(_images.source).label("source"),
            sa.func.count().over(partition_by=chosen.c.image_hash).label("products"),
            sa.func.row_number()
            .over(partition_by=chosen.c.image_hash, order_by=user)
            .label("place"),
        )
        .join_from(chosen, product_images, _images.image_hash == chosen.c.image_hash)
        .group_by(*chosen.c, user)
        .subquery()
    )
    first = sa.select(uses).where(uses.c.place <= _NAMED_PRODUCTS)
    listed: dict[str, ListedImage] = {}
    with database.transaction(SCAN_SECONDS) as connection:
        for row in connection.execute(first.order_by(uses.c.image_hash, uses.c.place)):
            image = ListedImage(row.image_hash, row.junk, row.source, row.products, [])
            listed.setdefault(image.hash, image).product_ids.append(row.product_id)
    return list(listed.values())


def totals(database: Database) -> JunkTotals:
    by_reason = sa.select(_found.junk, sa.func.count()).where(_found.junk.is_not(None), _is_used)
    waiting = sa.select(sa.func.count()).where(_found.kind.is_(None))
    with database.transaction(SCAN_SECONDS) as connection:
        images = {row[0]: row[1] for row in connection.execute(by_reason.group_by(_found.junk))}
        return JunkTotals(images, *read_state(connection), connection.execute(waiting).scalar_one())


def uninspected(database: Database, size: int) -> list[str]:
    """Some of the images that an earlier release stored, and that nobody has looked at yet."""
    waiting = sa.select(_found.image_hash).where(_found.kind.is_(None))
    with database.transaction() as connection:
        return list(connection.scalars(waiting.limit(size)))
