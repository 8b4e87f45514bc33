"""The catalog store: the only truth. Every method is one transaction, durable when it returns."""

import json
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from typing import Any

import sqlalchemy as sa

from lookalike.catalog.database import transaction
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
    product_images,
    products,
    released_images,
    state,
    vectors,
)
from lookalike.errors import InvalidInputError, LookalikeError, ModelMismatchError, NotFoundError
from lookalike.limits import Limits, require_at_most
from lookalike.vectors import from_bytes, to_bytes

_SWEEP_BATCH = 200  # images removed while writers wait
_ATTRIBUTES = sa.select(products.c.id, products.c.attributes).where(
    products.c.id.in_(sa.bindparam("ids", expanding=True))
)


class Store:
    """The catalog as one model sees it. Safe for many threads and many processes."""

    def __init__(self, engine: sa.Engine, model_id: str, limits: Limits) -> None:
        self._engine = engine
        self.model_id = model_id
        self._limits = limits
        self._turn = threading.Lock()  # SQLite's own way to wait for its lock is to sleep
        with transaction(engine) as connection:
            never_written = state.c.last_change == 0
            connection.execute(state.update().where(never_written).values(active_model=model_id))
            self._require_active(connection.execute(sa.select(state.c.active_model)).scalar_one())

    def write(
        self, batch: Sequence[Product], embedded: Mapping[str, Embedded], *, merge: bool = False
    ) -> tuple[list[Outcome | LookalikeError], int]:
        """Store products; `embedded` has, by hash, those of their images that are new.

        Returns what became of each, and the change number at which all that is visible.
        """
        with self._locked() as (connection, last):
            before = self._get(connection, [product.id for product in batch])
            held = self._held(connection, _hashes(batch))
            available = held | embedded.keys()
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
            fresh = (_hashes(changed.values()) & embedded.keys()) - held
            _insert(connection, vectors, [self._vector_row(h, embedded[h]) for h in fresh])
            used = {(n, kind_of(v)) for p in changed.values() for n, v in scalars(p.attributes)}
            _insert(connection, attribute_kinds, [{"name": n, "kind": k} for n, k in used - kinds])
            dropped = _hashes(before[key] for key in changed if key in before) | embedded.keys()
            return outcomes, self._replace(connection, changed.values(), dropped, last)

    def delete(self, ids: Sequence[str]) -> tuple[list[str], int]:
        """The ids that existed, and the change number at which they are gone."""
        with self._locked() as (connection, last):
            before = self._get(connection, ids)
            gone = [Product(key) for key in before]
            return list(before), self._replace(connection, gone, _hashes(before.values()), last)

    def sweep(self, released_before: float, remove_copy: Callable[[str], None]) -> bool:
        """Forget some images that no product has used since then. Returns whether more wait."""
        due = sa.select(released_images.c.image_hash).limit(_SWEEP_BATCH)
        with self._locked() as (connection, _):
            hashes = set(
                connection.scalars(due.where(released_images.c.released_at <= released_before))
            )
            unused = hashes - self._used(connection, hashes)
            connection.execute(vectors.delete().where(vectors.c.image_hash.in_(unused)))
            connection.execute(
                released_images.delete().where(released_images.c.image_hash.in_(hashes))
            )
            # Under the lock, so that no writer can take an image up between the check and this.
            for image_hash in unused:
                remove_copy(image_hash)
        return len(hashes) == _SWEEP_BATCH

    def get(self, ids: Sequence[str]) -> dict[str, Product]:
        with transaction(self._engine) as connection:
            return self._get(connection, ids)

    def attributes(self, ids: Sequence[str]) -> dict[str, Attributes]:
        """Less than `get` reads, since queries wait for it."""
        with transaction(self._engine) as connection:
            rows = connection.execute(_ATTRIBUTES, {"ids": ids})
            return {key: json.loads(text) for key, text in rows}

    def page(self, after_id: str, size: int) -> list[Product]:
        """The next products in order of id."""
        first_image = (product_images.c.position == 0) & (product_images.c.product_id > after_id)
        order = product_images.c.product_id
        ids = sa.select(order).where(first_image).order_by(order).limit(size).correlate(None)
        with transaction(self._engine) as connection:
            changes = self._read(connection, products.c.id.in_(ids), products.c.id)
            return [change.product for change in changes]

    def changes(self, after: int, size: int) -> list[Change]:
        """The next products in order of their latest change, deleted ones included."""
        order = products.c.change
        numbers = sa.select(order).where(order > after).order_by(order).limit(size).correlate(None)
        with transaction(self._engine) as connection:
            return self._read(connection, order.in_(numbers), order)

    def held(self, hashes: Collection[str]) -> set[str]:
        """Those of the images that have a vector."""
        with transaction(self._engine) as connection:
            return self._held(connection, hashes)

    def is_used(self, image_hash: str) -> bool:
        with transaction(self._engine) as connection:
            return bool(self._used(connection, [image_hash]))

    def attribute_kinds(self) -> set[tuple[str, Kind]]:
        with transaction(self._engine) as connection:
            return self._kinds(connection)

    @contextmanager
    def _locked(self) -> Iterator[tuple[sa.Connection, int]]:
        """A transaction that excludes all other writers, and the last change number."""
        lock = state.update().values(last_change=state.c.last_change)
        with self._turn, transaction(self._engine) as connection:
            row = connection.execute(lock.returning(*state.c)).one()
            self._require_active(row.active_model)
            yield connection, row.last_change

    def _require_active(self, active: str) -> None:
        if active != self.model_id:
            raise ModelMismatchError(
                f"this catalog was built with model {active}, not {self.model_id}; serve it with "
                "that model, or choose a new --home (or --database) and ingest again"
            )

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
        connection.execute(state.update().values(last_change=last + len(batch)))
        return last + len(batch)

    def _get(self, connection: sa.Connection, ids: Sequence[str]) -> dict[str, Product]:
        changes = self._read(connection, products.c.id.in_(ids), products.c.id)
        return {change.product.id: change.product for change in changes if change.vectors}

    def _read(
        self, connection: sa.Connection, which: sa.ColumnElement[bool], order: sa.Column
    ) -> list[Change]:
        """One statement, so that a product and its images are of the same moment."""
        images = product_images.c
        ours = (vectors.c.image_hash == images.image_hash) & (vectors.c.model_id == self.model_id)
        rows = connection.execute(
            sa.select(
                *products.c, images.image_hash, images.source, vectors.c.cluster, vectors.c.vector
            )
            .select_from(products)
            .outerjoin(product_images, images.product_id == products.c.id)
            .outerjoin(vectors, ours)
            .where(which)
            .order_by(order, images.position)
        ).all()
        changes = []
        for (key, number, group, attributes), own in groupby(rows, lambda r: r[:4]):
            pictures = [row[4:] for row in own if row[4] is not None]
            if any(vector is None for *_, vector in pictures):
                raise ModelMismatchError(f"{key!r} has no vector of model {self.model_id}")
            stored = tuple(StoredImage(image_hash, source) for image_hash, source, *_ in pictures)
            cluster = pictures[0][2] if pictures else 0
            product = Product(key, stored, group, json.loads(attributes), cluster)
            changes.append(Change(number, product, [from_bytes(p[3]) for p in pictures]))
        return changes

    def _held(self, connection: sa.Connection, hashes: Collection[str]) -> set[str]:
        ours = sa.select(vectors.c.image_hash).where(vectors.c.model_id == self.model_id)
        return set(connection.scalars(ours.where(vectors.c.image_hash.in_(hashes))))

    def _used(self, connection: sa.Connection, hashes: Collection[str]) -> set[str]:
        column = product_images.c.image_hash
        return set(connection.scalars(sa.select(column).distinct().where(column.in_(hashes))))

    def _kinds(self, connection: sa.Connection) -> set[tuple[str, Kind]]:
        return {(name, kind) for name, kind in connection.execute(sa.select(attribute_kinds))}

    def _vector_row(self, image_hash: str, embedded: Embedded) -> dict[str, Any]:
        return {
            "image_hash": image_hash,
            "model_id": self.model_id,
            "cluster": embedded.cluster,
            "vector": to_bytes(embedded.vector),
        }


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
