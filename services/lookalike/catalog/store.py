"""The catalog store: the source of truth. Each method is one durable transaction."""

import time
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import batched, groupby, takewhile
from operator import itemgetter
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json

from lookalike.catalog import queries
from lookalike.catalog.attribute_names import AttributeNames
from lookalike.catalog.database import Database
from lookalike.catalog.fencing import LONGEST_WRITE_SECONDS, fenced
from lookalike.catalog.garbage_collection import used_images
from lookalike.catalog.junk_review import JunkReview, users_of
from lookalike.catalog.schema import (
    attribute_kinds,
    history,
    products,
    released_images,
    state,
    vectors,
)
from lookalike.errors import InvalidInputError, LookalikeError, NotFoundError, SupersededError
from lookalike.limits import Limits
from lookalike.records.junk import Rulings, family_of
from lookalike.records.products import (
    AttributeKind,
    Change,
    ImageVector,
    Merge,
    Outcome,
    Product,
    StoredImage,
    require_annotations,
    require_attribute_bytes,
    to_json,
)
from lookalike.records.vectors import from_bytes, to_bytes

VectorsByHash = Mapping[str, ImageVector]
CLAIM_SECONDS = 2 * LONGEST_WRITE_SECONDS  # Garbage collection spares a write's images this long.
_RENUMBERED = 5000  # products in one statement


class CatalogStore:
    """The catalog as one model sees it. Safe for many threads and many processes."""

    def __init__(self, database: Database, model_id: str, limits: Limits) -> None:
        self.database = database
        self.model_id = model_id
        self._limits = limits

    def write(
        self, batch: Sequence[Product], embedded: VectorsByHash, *, merge: Merge | None = None
    ) -> tuple[list[Outcome | LookalikeError], int]:
        """Store products; `embedded` has, by hash, the vectors that are new or are corrected.

        Returns what became of each, and the change number at which all that is visible.
        """
        with self._locked([product.id for product in batch]) as (connection, row):
            used = _hashes(batch)
            if row.next_model and used - _stored(connection, row.next_model, used):
                raise SupersededError(f"model {row.next_model} is about to be the active one")
            before = self._get(connection, [product.id for product in batch])
            available = _stored(connection, self.model_id, used - embedded.keys()) | embedded.keys()
            names = AttributeNames(connection, self._limits.max_attribute_names)
            kept, replaced, corrected = _compare_vectors(connection, self.model_id, embedded)
            accepted: set[str] = set()  # the images of the products that did not fail
            changed: dict[str, Product] = {}
            outcomes: list[Outcome | LookalikeError] = []
            for product in batch:
                old = changed.get(product.id) or before.get(product.id)
                try:
                    _require_images(product, available)
                    new = self._merged(old, product, merge) if merge else product
                    names.replace(old, new)
                except (InvalidInputError, NotFoundError) as error:
                    outcomes.append(error)
                    continue
                accepted |= (own := _hashes([new]))
                if old and _is_same(old, new) and not own & corrected:
                    outcomes.append(Outcome.UNCHANGED)
                else:
                    outcomes.append(Outcome.UPDATED if old else Outcome.CREATED)
                    changed[new.id] = new
            _delete_vectors(connection, self.model_id, replaced & accepted)
            fresh = {h: embedded[h] for h in (accepted & embedded.keys()) - kept}
            _insert_vectors(connection, self.model_id, fresh)
            names.save(row.last_change)
            review = JunkReview(connection)
            review.add_kinds({h: fresh[h].kind for h in fresh.keys() - replaced})
            review.replace_images([p for p in changed.values() if _is_moved(before.get(p.id), p)])
            stale = review.finish() | (corrected & accepted)
            last = _renumber_users(connection, stale, changed, row.last_change)
            dropped = _hashes(before[key] for key in changed if key in before) | embedded.keys()
            return outcomes, self._replace(connection, changed.values(), dropped, last)

    def delete(self, ids: Sequence[str]) -> tuple[list[str], int]:
        """The ids that existed, and the change number at which they are gone."""
        with self._locked(ids) as (connection, row):
            before = self._get(connection, ids)
            names = AttributeNames(connection, self._limits.max_attribute_names)
            for product in before.values():
                names.replace(product, None)
            names.save(row.last_change)
            gone, dropped = [Product(key) for key in before], _hashes(before.values())
            (review := JunkReview(connection)).replace_images(gone)
            last = _renumber_users(connection, review.finish(), before, row.last_change)
            return list(before), self._replace(connection, gone, dropped, last)

    def overrule(self, rulings: Rulings) -> int:
        """Store a shop's rulings on junk. Returns the change number at which they apply."""
        with fenced(self.database, [f"ruling {key}" for key in rulings]) as (connection, row):
            (review := JunkReview(connection)).add_rulings(rulings)
            return _publish(connection, review, row.last_change)

    def record_kinds(self, kinds: Mapping[str, str]) -> None:
        """Store what some images show, which an earlier release stored without looking."""
        with self.database.locked() as (connection, row):
            (review := JunkReview(connection)).add_kinds(kinds)
            review.assign_articles(kinds)
            _publish(connection, review, row.last_change)

    def released(self, hashes: Collection[str]) -> set[str]:
        """Those of the images that are candidates for garbage collection."""
        column = released_images.c.image_hash
        with self.database.transaction() as connection:
            return set(connection.scalars(sa.select(column).where(column.in_(hashes))))

    def claim(self, hashes: Collection[str]) -> None:
        """Protect these images from garbage collection, since a write is about to use them."""
        theirs = released_images.update().where(released_images.c.image_hash.in_(hashes))
        with self.database.locked() as (connection, _):
            connection.execute(theirs.values(released_at=time.time() + CLAIM_SECONDS))

    def get(self, ids: Sequence[str]) -> dict[str, Product]:
        with self.database.transaction() as connection:
            return self._get(connection, ids)

    def details(self, hashes: Mapping[str, str], with_sources: bool) -> list[tuple[str, str, str]]:
        """Each product's id, its attributes as JSON, and the source of its image with that hash.

        It is faster than `get`, for the queries that wait on it.
        """
        with self.database.transaction() as connection:
            if not with_sources:
                rows = connection.execute(queries.ATTRIBUTES, {"ids": list(hashes)})
                return [(key, attributes, "") for key, attributes in rows]
            values = {"ids": list(hashes), "hashes": list(hashes.values())}
            found: dict[str, tuple[str, str, str]] = {}
            for key, attributes, image_hash, source in connection.execute(queries.DETAILS, values):
                if image_hash == hashes[key] or key not in found:
                    found[key] = key, attributes, source if image_hash == hashes[key] else ""
            return list(found.values())

    def page(self, after_id: str, size: int) -> list[Product]:
        """The next products in order of id."""
        with self.database.transaction() as connection:
            return self._products(connection, queries.PAGE, after=after_id, size=size)

    def changes(self, after: int, size: int) -> list[Change]:
        """The next products in order of their latest change, deleted ones included.

        Around a rollout they end before the first that this model has not embedded.
        """
        with self.database.transaction() as connection:
            changes = self._read(connection, queries.CHANGES, after=after, size=size)
        return list(takewhile(_is_whole, changes))

    def write_id_for(self, change: int, known: str = "") -> str:
        """The id of the write that made the change, or `known` if that write is no older.

        With no known id, it is the id of the latest write.
        """
        if known and _change_of(known) >= change:
            return known
        with self.database.transaction() as connection:
            query = queries.WRITE if known else queries.LATEST_WRITE
            return _write_id(connection.execute(query, {"change": change}).first())

    def has_write(self, write_id: str) -> bool:
        """Whether that write is in this store's history, and has not been pruned from it."""
        with self.database.transaction() as connection:
            row = connection.execute(queries.WRITE, {"change": _change_of(write_id)}).first()
        return row is not None and _write_id(row) == write_id

    def computed(self, hashes: Collection[str]) -> set[str]:
        """Those of the images that have a vector which the model made."""
        values = {"model_id": self.model_id, "hashes": list(hashes)}
        with self.database.transaction() as connection:
            return set(connection.scalars(queries.COMPUTED, values))

    def is_used(self, image_hash: str) -> bool:
        with self.database.transaction() as connection:
            return bool(used_images(connection, [image_hash]))

    def attribute_kinds(self) -> set[tuple[str, AttributeKind]]:
        with self.database.transaction() as connection:
            query = sa.select(attribute_kinds.c.name, attribute_kinds.c.kind)
            return {(name, kind) for name, kind in connection.execute(query)}

    @contextmanager
    def _locked(self, ids: Sequence[str]) -> Iterator[tuple[sa.Connection, sa.Row[Any]]]:
        with fenced(self.database, [f"product {key}" for key in ids]) as (connection, row):
            if row.active_model != self.model_id:
                raise SupersededError(f"model {self.model_id} is not the active one")
            yield connection, row

    def _merged(self, old: Product | None, patch: Product, merge: Merge) -> Product:
        if old is None:
            if merge.allow_missing and patch.images:
                return patch
            raise NotFoundError(f"there is no product {patch.id!r} to merge into")
        annotations = old.annotations | patch.annotations
        require_annotations(annotations, self._limits.max_attribute_bytes)
        attributes = old.attributes | patch.attributes
        require_attribute_bytes(attributes, self._limits.max_attribute_bytes)
        return Product(
            patch.id,
            images=patch.images or old.images,
            group_id=patch.group_id if merge.replace_group else patch.group_id or old.group_id,
            attributes=attributes,
            annotations=annotations,
        )

    def _replace(
        self, connection: sa.Connection, batch: Collection[Product], dropped: set[str], last: int
    ) -> int:
        """Give each product a new row and change number, and release the images left unused."""
        if released := dropped - _hashes(batch):
            column, now = released_images.c.image_hash, time.time()
            connection.execute(released_images.delete().where(column.in_(released)))
            rows = [{"image_hash": image_hash, "released_at": now} for image_hash in released]
            _insert(connection, released_images, rows)
        if not batch:
            return last
        ids = [product.id for product in batch]
        connection.execute(products.delete().where(products.c.id.in_(ids)))
        numbered = [_row(p) | {"change": number} for number, p in enumerate(batch, last + 1)]
        _insert(connection, products, numbered)
        return _end_write(connection, last + len(batch))

    def _get(self, connection: sa.Connection, ids: Sequence[str]) -> dict[str, Product]:
        return {p.id: p for p in self._products(connection, queries.BY_ID, ids=list(ids))}

    def _read(self, connection: sa.Connection, query: sa.Select, **values: object) -> list[Change]:
        """A product that this model has not embedded comes with fewer vectors than images."""
        rows = connection.execute(query, {"model_id": self.model_id, **values}).all()
        changes = []
        for _, same in groupby(rows, itemgetter(0)):
            own = list(same)
            key, number, group, attributes, *_, annotations = own[0]
            images: list[StoredImage] = []
            junk, clusters, known = {}, [], []
            for *_, image_hash, source, cluster, vector, reason, _ in own:
                if image_hash is None:  # The product has been deleted.
                    continue
                if reason:
                    junk[len(images)] = reason
                else:
                    clusters.append(cluster)
                images.append(StoredImage(image_hash, source))
                if vector is not None:
                    known.append(from_bytes(vector))
            product = Product(
                key,
                tuple(images),
                group,
                from_json(attributes),
                clusters[0] if clusters else own[0].cluster or 0,
                annotations=from_json(annotations),
                junk=junk,
            )
            changes.append(Change(number, product, known))
        return changes

    def _products(
        self, connection: sa.Connection, query: sa.Select, **values: object
    ) -> list[Product]:
        changes = self._read(connection, query, **values)
        if not all(map(_is_whole, changes)):
            raise SupersededError(f"model {self.model_id} is not the active one")
        return [change.product for change in changes if change.vectors]


def add_vectors(connection: sa.Connection, model_id: str, images: VectorsByHash) -> None:
    """An image that has a vector already keeps it."""
    held = _stored(connection, model_id, images.keys())
    _insert_vectors(connection, model_id, {h: images[h] for h in images.keys() - held})


def _insert_vectors(connection: sa.Connection, model_id: str, images: VectorsByHash) -> None:
    rows = [
        {"image_hash": h, "model_id": model_id, "vector": to_bytes(image.vector)}
        | {"cluster": image.cluster, "is_supplied": image.is_supplied}
        for h, image in sorted(images.items())
    ]
    _insert(connection, vectors, rows)


def _delete_vectors(connection: sa.Connection, model_id: str, hashes: set[str]) -> None:
    if hashes:
        theirs = vectors.c.model_id == model_id, vectors.c.image_hash.in_(hashes)
        connection.execute(vectors.delete().where(*theirs))


def _compare_vectors(
    connection: sa.Connection, model_id: str, images: VectorsByHash
) -> tuple[set[str], set[str], set[str]]:
    """Three sets of images: whose stored vector is kept, is replaced, and really changes.

    The model's own vectors never replace each other, since they differ only by rounding.
    """
    kept, replaced, corrected = set(), set(), set()
    values = {"model_id": model_id, "hashes": list(images)}
    for image_hash, vector, is_supplied in connection.execute(queries.STORED_VECTORS, values):
        if not (is_supplied or images[image_hash].is_supplied):
            kept.add(image_hash)
            continue
        replaced.add(image_hash)
        if vector != to_bytes(images[image_hash].vector):
            corrected.add(image_hash)
    return kept, replaced, corrected


def _renumber_users(
    connection: sa.Connection, hashes: set[str], written: Collection[str], last: int
) -> int:
    """Have replicas read the other products with these images again. Returns the last change."""
    ids = sorted(users_of(connection, hashes).difference(written))
    rows = ({"key": key, "change": number} for number, key in enumerate(ids, last + 1))
    for some in batched(rows, _RENUMBERED, strict=False):
        connection.execute(products.update().where(products.c.id == sa.bindparam("key")), some)
    return last + len(ids)


def _publish(connection: sa.Connection, review: JunkReview, last: int) -> int:
    """End a write that may have changed verdicts, but no product. Returns the last change."""
    latest = _renumber_users(connection, review.finish(), (), last)
    return _end_write(connection, latest) if latest > last else last


def _end_write(connection: sa.Connection, last: int) -> int:
    connection.execute(state.update().values(last_change=last))
    write = {"change": last, "write_id": uuid.uuid4().hex, "written_at": time.time()}
    _insert(connection, history, [write])
    return last


def _is_same(old: Product, new: Product) -> bool:
    """The rows decide, since Python takes 1 for True, but most changes show without making them."""
    if any(old.attributes.get(name) != value for name, value in new.attributes.items()):
        return False
    return old.images == new.images and _row(old) == _row(new)


def _is_moved(old: Product | None, new: Product) -> bool:
    """Whether the product's rows of images must be written, which a new price does not need."""
    if old is None or old.images != new.images:
        return True
    return family_of(old.group_id, old.attributes) != family_of(new.group_id, new.attributes)


def _write_id(row: sa.Row[Any, Any] | None) -> str:
    """With no row, the store was restored after the change was read, and no write has this id."""
    return "{}:{}".format(*row) if row else "0:lost"


def _change_of(write_id: str) -> int:
    return int(write_id.partition(":")[0] or 0)


def _stored(connection: sa.Connection, model_id: str, hashes: Collection[str]) -> set[str]:
    return set(connection.scalars(queries.STORED, {"model_id": model_id, "hashes": list(hashes)}))


def _is_whole(change: Change) -> bool:
    return len(change.vectors) == len(change.product.images)


def _row(product: Product) -> dict[str, Any]:
    return {
        "id": product.id,
        "group_id": product.group_id,
        "attributes": to_json(product.attributes),
        "annotations": to_json({key: text for key, text in product.annotations.items() if text}),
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
