"""The statements that the store runs most often, built once."""

import sqlalchemy as sa

from lookalike.catalog.schema import history, image_findings, product_images, products, vectors

_images = product_images.c
_of_model = vectors.c.model_id == sa.bindparam("model_id")
_named = products.c.id.in_(sa.bindparam("ids", expanding=True))


def _with_images(which: sa.ColumnElement[bool], order: sa.Column) -> sa.Select:
    """One statement, so that a product and its images are of the same moment."""
    junk = image_findings.c.junk
    columns = _images.image_hash, _images.source, vectors.c.cluster, vectors.c.vector, junk
    is_first = sa.func.coalesce(_images.position, 0) == 0
    attributes = sa.case((is_first, products.c.attributes))  # They come with the first image only.
    return (
        sa.select(products.c.id, products.c.change, products.c.group_id, attributes, *columns)
        .add_columns(sa.case((is_first, products.c.annotations)))
        .select_from(products)
        .outerjoin(product_images, _images.product_id == products.c.id)
        .outerjoin(vectors, (vectors.c.image_hash == _images.image_hash) & _of_model)
        .outerjoin(image_findings, image_findings.c.image_hash == _images.image_hash)
        .where(which)
        .order_by(order, _images.position)
    )


def _next(column: sa.Column, *conditions: sa.ColumnElement[bool]) -> sa.Select:
    later = sa.select(column).where(column > sa.bindparam("after"), *conditions)
    return later.order_by(column).limit(sa.bindparam("size")).correlate(None)


BY_ID = _with_images(_named, products.c.id)
PAGE = _with_images(
    products.c.id.in_(_next(_images.product_id, _images.position == 0)), products.c.id
)
CHANGES = _with_images(products.c.change.in_(_next(products.c.change)), products.c.change)
ATTRIBUTES = sa.select(products.c.id, products.c.attributes).where(_named)
_with_hash = _images.image_hash.in_(sa.bindparam("hashes", expanding=True))
DETAILS = (
    ATTRIBUTES.add_columns(_images.image_hash, _images.source)
    .outerjoin(product_images, (_images.product_id == products.c.id) & _with_hash)
    .order_by(_images.position.desc())
)
STORED = sa.select(vectors.c.image_hash).where(
    _of_model, vectors.c.image_hash.in_(sa.bindparam("hashes", expanding=True))
)
COMPUTED = STORED.where(~vectors.c.is_supplied)
STORED_VECTORS = STORED.add_columns(vectors.c.vector, vectors.c.is_supplied)
_writes = sa.select(history.c.change, history.c.write_id).limit(1)
WRITE = _writes.where(history.c.change >= sa.bindparam("change")).order_by(history.c.change)
LATEST_WRITE = _writes.order_by(history.c.change.desc())
