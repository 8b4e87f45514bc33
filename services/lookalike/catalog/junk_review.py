"""Keeping the store's verdicts on junk true to its products, within a writer's transaction.

A verdict depends only on what the store holds, and not on the order in which it came. The work
grows with the write, unless a verdict changes: then it grows with the products that it concerns.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import batched
from typing import Any

import sqlalchemy as sa

from lookalike.catalog.schema import image_findings, junk_state, product_images, products, vectors
from lookalike.records.junk import (
    RULED_REASONS,
    SHARING_ARTICLES,
    Census,
    Findings,
    JunkReason,
    Rulings,
    article_of,
)
from lookalike.records.products import Product

_CHUNK = 5000  # keys in one statement
_ORDINARY = Findings()
_images, _found = product_images.c, image_findings.c
_keys: sa.BindParameter[Any] = sa.bindparam("keys", expanding=True)


def _shared_query() -> sa.Select:
    """Each subquery seeks the next article in the index, so an image's many users cost nothing."""
    article = None
    for _ in range(SHARING_ARTICLES):
        uses = product_images.alias().c
        step = sa.select(sa.func.min(uses.article)).where(uses.image_hash == vectors.c.image_hash)
        step = step if article is None else step.where(uses.article > article)
        article = step.correlate(vectors).scalar_subquery()
    has_last = sa.type_coerce(article, sa.BigInteger).is_not(None)
    return sa.select(vectors.c.image_hash).where(vectors.c.image_hash.in_(_keys), has_last)


def _spare_query() -> sa.Select:
    beside, found_beside = product_images.alias(), image_findings.alias()
    has_photo = (
        sa.select(1)
        .join_from(product_images, beside, beside.c.product_id == _images.product_id)
        .outerjoin(found_beside, found_beside.c.image_hash == beside.c.image_hash)
        .where(_images.image_hash == _found.image_hash)
        .where(sa.func.coalesce(found_beside.c.kind, "photo") == "photo")
        .exists()
    )
    # The kind is no condition here, or SQLite might read every close-up through its index.
    return sa.select(_found.image_hash, sa.case((_found.kind == "close_up", has_photo))).where(
        _found.image_hash.in_(_keys)
    )


_SHARED, _SPARE = _shared_query(), _spare_query()
_STATE = sa.select(junk_state.c.rulings, *(junk_state.c[name] for name in Census._fields))
_FINDINGS = sa.select(image_findings).where(_found.image_hash.in_(_keys))
_USERS = sa.select(_images.product_id).where(_images.image_hash.in_(_keys))
_GALLERIES = (
    sa.select(_images.product_id, _images.image_hash, image_findings)
    .outerjoin_from(product_images, image_findings, _found.image_hash == _images.image_hash)
    .where(_images.product_id.in_(_keys))
)


def read_state(connection: sa.Connection) -> tuple[Census, dict[str, bool | None]]:
    """The census, and the shop's rulings on reasons."""
    rulings, *counts = connection.execute(_STATE).one()
    return Census(*counts), json.loads(rulings)


def users_of(connection: sa.Connection, hashes: Iterable[str]) -> set[str]:
    return {row[0] for row in _rows(connection, _USERS, hashes)}


class JunkReview:
    """Tell it of one transaction's changes, and then call `finish`."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._census, self._rulings = self._saved = read_state(connection)
        self._kept = self._census.kept_reasons(self._rulings)
        self._touched: set[str] = set()  # images whose products or neighbours have changed
        self._changed: set[str] = set()  # images whose verdict has changed

    def add_kinds(self, kinds: Mapping[str, str]) -> None:
        """Record what some images show."""
        self._revise({key: {"kind": kind} for key, kind in kinds.items()})

    def add_rulings(self, rulings: Rulings) -> None:
        self._rulings = self._rulings | {r: rulings[r] for r in RULED_REASONS if r in rulings}
        self._revise({k: {"is_kept": v} for k, v in rulings.items() if k not in RULED_REASONS})

    def replace_images(self, batch: Collection[Product]) -> None:
        """Write these products' rows of `product_images`."""
        ids = [product.id for product in batch]
        known = self._findings({image.hash for product in batch for image in product.images})
        galleries = [{i.hash: known[i.hash] for i in product.images} for product in batch]
        if old := self._galleries(ids):
            self._connection.execute(product_images.delete().where(_images.product_id.in_(ids)))
        self._census = self._census.plus(_lists(old.values()), -1).plus(_lists(galleries))
        self._touched.update(known, *old.values())
        rows = []
        for product, gallery in zip(batch, galleries, strict=True):
            article = article_of(product.group_id, product.attributes, gallery)
            own = {"product_id": product.id, "article": article}
            for position, (image_hash, source) in enumerate(product.images):
                rows.append(
                    {"position": position, "image_hash": image_hash, "source": source} | own
                )
        if rows:
            self._connection.execute(product_images.insert(), rows)

    def assign_articles(self, hashes: Collection[str]) -> None:
        """Work out again which article each product with one of these images is."""
        described = sa.select(products.c.id, products.c.group_id, products.c.attributes)
        update = product_images.update().where(_images.product_id == sa.bindparam("key"))
        for ids in batched(users_of(self._connection, hashes), _CHUNK, strict=False):
            galleries = self._galleries(ids)
            self._touched.update(*galleries.values())
            found = self._connection.execute(described.where(products.c.id.in_(ids)))
            rows = [
                {"key": key, "article": article_of(group, json.loads(attributes), galleries[key])}
                for key, group, attributes in found
            ]
            self._connection.execute(update, rows)

    def finish(self) -> set[str]:
        """Returns the images whose verdict has changed."""
        shared = {row[0] for row in _rows(self._connection, _SHARED, self._touched)}
        spare = {row[0] for row in _rows(self._connection, _SPARE, self._touched) if row[1]}
        self._revise({k: {"is_shared": k in shared, "is_spare": k in spare} for k in self._touched})
        # A ruling on sharing changes the census, and that can in turn change what else is kept.
        while (kept := self._census.kept_reasons(self._rulings)) != self._kept:
            concerned: sa.ColumnElement[bool] = _found.kind.in_(kept ^ self._kept)
            if JunkReason.SWATCH in kept ^ self._kept:
                concerned |= _found.is_spare
            if JunkReason.SHARED in kept ^ self._kept:
                concerned |= _found.is_shared
            self._kept = kept
            hashes = self._connection.scalars(sa.select(_found.image_hash).where(concerned))
            self._revise({key: {} for key in hashes})
        if (self._census, self._rulings) != self._saved:
            values = self._census._asdict() | {"rulings": json.dumps(self._rulings)}
            self._connection.execute(junk_state.update(), values)
        return self._changed

    def _revise(self, changes: Mapping[str, Mapping[str, Any]]) -> None:
        """Change some findings of each image, and judge it again."""
        for hashes in batched(changes, _CHUNK, strict=False):
            old = self._findings(hashes)
            judged = {key: old[key]._replace(**changes[key]).judged(self._kept) for key in hashes}
            if not (new := {key: value for key, value in judged.items() if value != old[key]}):
                continue
            self._changed |= {key for key in new if new[key].junk != old[key].junk}
            rows = [{"image_hash": k, **v._asdict()} for k, v in new.items() if v != _ORDINARY]
            with self._recounting(users_of(self._connection, new)):
                self._connection.execute(image_findings.delete().where(_found.image_hash.in_(new)))
                if rows:
                    self._connection.execute(image_findings.insert(), rows)

    @contextmanager
    def _recounting(self, ids: Collection[str]) -> Iterator[None]:
        self._count(ids, -1)
        yield
        self._count(ids, 1)

    def _count(self, ids: Collection[str], sign: int) -> None:
        for chunk in batched(ids, _CHUNK, strict=False):
            self._census = self._census.plus(_lists(self._galleries(chunk).values()), sign)

    def _findings(self, hashes: Collection[str]) -> dict[str, Findings]:
        stored = {row[0]: Findings(*row[1:]) for row in _rows(self._connection, _FINDINGS, hashes)}
        return dict.fromkeys(hashes, _ORDINARY) | stored

    def _galleries(self, ids: Iterable[str]) -> dict[str, dict[str, Findings]]:
        """The images of each of these products that exists."""
        galleries: dict[str, dict[str, Findings]] = defaultdict(dict)
        for key, image_hash, is_known, *findings in _rows(self._connection, _GALLERIES, ids):
            galleries[key][image_hash] = Findings(*findings) if is_known else _ORDINARY
        return galleries


def _lists(galleries: Iterable[Mapping[str, Findings]]) -> Iterator[list[Findings]]:
    return (list(gallery.values()) for gallery in galleries if gallery)


def _rows(connection: sa.Connection, query: sa.Select, keys: Iterable[str]) -> Iterator[Any]:
    for chunk in batched(keys, _CHUNK, strict=False):
        yield from connection.execute(query, {"keys": chunk}).all()
