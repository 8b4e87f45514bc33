"""The catalog store: the only truth. Every method is one transaction, durable when it returns."""

import json
import time
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby, takewhile
from typing import Any

import sqlalchemy as sa

from lookalike.catalog import queries
from lookalike.catalog.database import Database
from lookalike.catalog.records import (
    Attributes,
    Change,
    Embedded,
    Kind,
    Outcome,
    Product,
    StoredImage,
    kind_of,
    require_attributes,
    scalars,
    to_json,
)
from lookalike.catalog.schema import (
    attribute_kinds,
    history,
    product_images,
    products,
    released_images,
    state,
    vectors,
)
from lookalike.catalog.upkeep import used_images
from lookalike.errors import InvalidInputError, LookalikeError, NotFoundError, SupersededError
from lookalike.limits import Limits, require_at_most
from lookalike.vectors import from_bytes, to_bytes

_CLAIM_SECONDS = 3600  # longer than any write takes


class Store:
    """The catalog as one model sees it. Safe for many threads and many processes."""

    def __init__(self, database: Database, model_id: str, limits: Limits) -> None:
        self._database = database
        self.model_id = model_id
        self._limits = limits

    def write(
        self, batch: Sequence[Product], embedded: Mapping[str, Embedded], *, merge: bool = False
    ) -> tuple[list[Outcome | LookalikeError], int]:
        """Store products; `embedded` has, by hash, those of their images that are new.

        Returns what became of each, and the change number at which all that is visible.
        """
        with self._locked() as (connection, row):
            used = _hashes(batch)
            if row.next_model and used - _held(connection, row.next_model, used):
                raise SupersededError(f"model {row.next_model} is about to be the active one")
            before = self._get(connection, [product.id for product in batch])
            available = _held(connection, self.model_id, used - embedded.keys()) | embedded.keys()
            kinds = self._kinds(connection)
            names = {name for name, _ in kinds}
            changed: dict[str, Product] = {}
            outcomes: list[Outcome | LookalikeError] = []
            for product in batch:
                old = changed.get(product.id) or before.get(product.id)
                try:
                    _require_images(product, available)
                    new = self._merged(old, product) if merge else product
                    self._admit_names(new, names)
                except (InvalidInputError, NotFoundError) as error:
                    outcomes.append(error)
                    continue
                if old and _row(old) == _row(new) and old.images == new.images:
                    outcomes.append(Outcome.UNCHANGED)
                else:
                    outcomes.append(Outcome.UPDATED if old else Outcome.CREATED)
                    changed[new.id] = new
            fresh = _hashes(changed.values()) & embedded.keys()
            add_vectors(connection, self.model_id, {h: embedded[h] for h in fresh})
            given = {(n, kind_of(v)) for p in changed.values() for n, v in scalars(p.attributes)}
            _insert(connection, attribute_kinds, [{"name": n, "kind": k} for n, k in given - kinds])
            dropped = _hashes(before[key] for key in changed if key in before) | embedded.keys()
            return outcomes, self._replace(connection, changed.values(), dropped, row.last_change)

    def delete(self, ids: Sequence[str]) -> tuple[list[str], int]:
        """The ids that existed, and the change number at which they are gone."""
        with self._locked() as (connection, row):
            before = self._get(connection, ids)
            gone, dropped = [Product(key) for key in before], _hashes(before.values())
            return list(before), self._replace(connection, gone, dropped, row.last_change)

    def claim(self, hashes: Collection[str]) -> None:
        """Keep the sweep from these images, which a write is about to rely on."""
        theirs = released_images.c.image_hash.in_(hashes)
        with self._database.transaction() as connection:
            is_released = connection.scalar(sa.select(sa.exists().where(theirs)))
        if is_released:
            with self._database.locked() as (connection, _):
                until = time.time() + _CLAIM_SECONDS
                connection.execute(released_images.update().where(theirs).values(released_at=until))

    def get(self, ids: Sequence[str]) -> dict[str, Product]:
        with self._database.transaction() as connection:
            return self._get(connection, ids)

    def attributes(self, ids: Sequence[str]) -> dict[str, Attributes]:
        """Less than `get` reads, since queries wait for it."""
        with self._database.transaction() as connection:
            rows = connection.execute(queries.ATTRIBUTES, {"ids": ids})
            return {key: json.loads(text) for key, text in rows}

    def page(self, after_id: str, size: int) -> list[Product]:
        """The next products in order of id."""
        with self._database.transaction() as connection:
            return self._products(connection, queries.PAGE, after=after_id, size=size)

    def changes(self, after: int, size: int) -> list[Change]:
        """The next products in order of their latest change, deleted ones included.

        Around a rollout they end before the first that this model has not embedded.
        """
        with self._database.transaction() as connection:
            changes = self._read(connection, queries.CHANGES, after=after, size=size)
        return list(takewhile(_is_whole, changes))

    def marks(self, *changes: int) -> list[str]:
        """The mark of the write that made each change, or none if there was no such write."""
        with self._database.transaction() as connection:
            return [(n and connection.scalar(queries.MARK, {"change": n})) or "" for n in changes]

    def held(self, hashes: Collection[str]) -> set[str]:
        """Those of the images that have a vector."""
        with self._database.transaction() as connection:
            return _held(connection, self.model_id, hashes)

    def is_used(self, image_hash: str) -> bool:
        with self._database.transaction() as connection:
            return bool(used_images(connection, [image_hash]))

    def attribute_kinds(self) -> set[tuple[str, Kind]]:
        with self._database.transaction() as connection:
            return self._kinds(connection)

    @contextmanager
    def _locked(self) -> Iterator[tuple[sa.Connection, sa.Row[Any]]]:
        with self._database.locked() as (connection, row):
            if row.active_model != self.model_id:
                raise SupersededError(f"model {self.model_id} is not the active one")
            yield connection, row

    def _merged(self, old: Product | None, patch: Product) -> Product:
        if old is None:
            raise NotFoundError(f"there is no product {patch.id!r} to merge into")
        attributes = old.attributes | patch.attributes
        require_attributes(attributes, self._limits.max_attribute_bytes)
        return replace(
            patch,
            images=patch.images or old.images,
            group_id=patch.group_id or old.group_id,
            attributes=attributes,
        )

    def _admit_names(self, product: Product, names: set[str]) -> None:
        if new := {name for name, _ in scalars(product.attributes)} - names:
            limit = self._limits.max_attribute_names
            require_at_most(len(names) + len(new), limit, "attribute names in the catalog")
            names |= new

    def _replace(
        self, connection: sa.Connection, batch: Collection[Product], dropped: set[str], last: int
    ) -> int:
        """Give each product a new row and change number, and note the images left behind."""
        if released := dropped - _hashes(batch):
            column, now = released_images.c.image_hash, time.time()
            connection.execute(released_images.delete().where(column.in_(released)))
            rows = [{"image_hash": image_hash, "released_at": now} for image_hash in released]
            _insert(connection, released_images, rows)
        if not batch:
            return last
        ids = [product.id for product in batch]
        connection.execute(products.delete().where(products.c.id.in_(ids)))
        connection.execute(product_images.delete().where(product_images.c.product_id.in_(ids)))
        numbered = [_row(p) | {"change": number} for number, p in enumerate(batch, last + 1)]
        _insert(connection, products, numbered)
        images = [
            {"product_id": p.id, "position": n, "image_hash": image.hash, "source": image.source}
            for p in batch
            for n, image in enumerate(p.images)
        ]
        _insert(connection, product_images, images)
        last += len(batch)
        connection.execute(state.update().values(last_change=last))
        write = {"change": last, "mark": uuid.uuid4().hex, "written_at": time.time()}
        _insert(connection, history, [write])
        return last

    def _get(self, connection: sa.Connection, ids: Sequence[str]) -> dict[str, Product]:
        return {p.id: p for p in self._products(connection, queries.BY_ID, ids=list(ids))}

    def _read(self, connection: sa.Connection, query: sa.Select, **values: object) -> list[Change]:
        """A product that this model has not embedded comes with fewer vectors than images."""
        rows = connection.execute(query, {"model_id": self.model_id, **values}).all()
        changes = []
        for (key, number, group, attributes), own in groupby(rows, lambda r: r[:4]):
            pictures = [row[4:] for row in own if row[4] is not None]
            stored = tuple(StoredImage(image_hash, source) for image_hash, source, *_ in pictures)
            cluster = pictures[0][2] if pictures else 0
            product = Product(key, stored, group, json.loads(attributes), cluster)
            known = [from_bytes(p[3]) for p in pictures if p[3] is not None]
            changes.append(Change(number, product, known))
        return changes

    def _products(
        self, connection: sa.Connection, query: sa.Select, **values: object
    ) -> list[Product]:
        changes = self._read(connection, query, **values)
        if not all(map(_is_whole, changes)):
            raise SupersededError(f"model {self.model_id} is not the active one")
        return [change.product for change in changes if change.vectors]

    def _kinds(self, connection: sa.Connection) -> set[tuple[str, Kind]]:
        return {(name, kind) for name, kind in connection.execute(sa.select(attribute_kinds))}


def add_vectors(connection: sa.Connection, model_id: str, images: Mapping[str, Embedded]) -> None:
    """Those that the store holds already keep their first vector."""
    rows = [
        {"image_hash": h, "model_id": model_id, "cluster": cluster, "vector": to_bytes(vector)}
        for h in sorted(images.keys() - _held(connection, model_id, images.keys()))
        for vector, cluster in [images[h]]
    ]
    _insert(connection, vectors, rows)


def _held(connection: sa.Connection, model_id: str, hashes: Collection[str]) -> set[str]:
    return set(connection.scalars(queries.HELD, {"model_id": model_id, "hashes": list(hashes)}))


def _is_whole(change: Change) -> bool:
    return len(change.vectors) == len(change.product.images)


def _row(product: Product) -> dict[str, Any]:
    return {
        "id": product.id,
        "group_id": product.group_id,
        "attributes": to_json(product.attributes),
    }


def _hashes(batch: Iterable[Product]) -> set[str]:
    return {image.hash for product in batch for image in product.images}


def _require_images(product: Product, available: set[str]) -> None:
    for image in product.images:
        if image.hash not in available:
            raise NotFoundError(f"the catalog holds no image {image.hash}; send its bytes")


def _insert(connection: sa.Connection, table: sa.Table, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(table.insert(), rows)
