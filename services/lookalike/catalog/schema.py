"""The store's tables. A change here needs a migration in `migrations/versions/`."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData()

# One row. Writers lock it first, so change numbers become visible in order, with no gaps behind
# a reader; a sequence would let a later number commit before an earlier one.
state = Table(
    "state",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("active_model", Text, nullable=False),
    Column("last_change", BigInteger, nullable=False),
    Column("previous_model", Text, nullable=False, server_default=""),
    # It is set while a rollout switches, when writes may not add images for it to embed.
    Column("next_model", Text, nullable=False, server_default=""),
    Column("store_id", Text, nullable=False, server_default=""),  # random, and kept by a restore
)

# A random id for each write, under its last change number. A restored store gives the same numbers
# out again but never the same ids, so an index can tell that its history has diverged.
history = Table(
    "history",
    metadata,
    Column("change", BigInteger, primary_key=True, autoincrement=False),
    Column("mark", Text, key="write_id", nullable=False),
    Column("written_at", Double, nullable=False),
)

# When the latest write of each thing arrived, even if it changed nothing. See `fencing.py`.
recent_writes = Table(
    "recent_writes",
    metadata,
    Column("name", Text, primary_key=True),
    Column("arrived_at", Double, nullable=False),  # seconds since 1970, on the database's clock
)

# While its write is in `history`, a deleted product stays as a tombstone with no images, so that
# every replica learns of it.
products = Table(
    "products",
    metadata,
    Column("id", Text, primary_key=True),
    Column("change", BigInteger, nullable=False, index=True, unique=True),
    Column("group_id", Text, nullable=False),
    Column("attributes", Text, nullable=False),  # JSON
    Column("annotations", Text, nullable=False, server_default="{}"),  # JSON
)

product_images = Table(
    "product_images",
    metadata,
    Column("product_id", Text, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("image_hash", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("article", BigInteger),  # See `records.junk.article_of`; null until it is worked out.
    Index("ix_product_images_article", "image_hash", "article"),
)

# `records.junk.Findings` has the same fields. An image that has no row here is an ordinary photo.
image_findings = Table(
    "image_findings",
    metadata,
    Column("image_hash", Text, primary_key=True),
    Column("kind", Text, index=True),
    Column("is_shared", Boolean, nullable=False),
    Column("is_kept", Boolean),
    Column("junk", Text),
    Column("is_spare", Boolean, nullable=False, server_default="0"),
)

# One row: the shop's rulings on whole reasons, and the fields of `records.junk.Census`.
junk_state = Table(
    "junk_state",
    metadata,
    Column("rulings", Text, nullable=False),  # JSON
    Column("products", BigInteger, nullable=False),
    Column("products_without_photo", BigInteger, nullable=False),
    Column("swatch_products", BigInteger, nullable=False),
    Column("graphic_products", BigInteger, nullable=False),
)

vectors = Table(
    "vectors",
    metadata,
    Column("image_hash", Text, primary_key=True),
    Column("model_id", Text, primary_key=True),
    Column("cluster", Integer, nullable=False),
    Column("vector", LargeBinary, nullable=False),  # little-endian float32
    Column("is_supplied", Boolean, nullable=False, server_default="0"),  # by a caller
)

# Candidates for garbage collection: images that a product has stopped using, and orphans.
released_images = Table(
    "released_images",
    metadata,
    Column("image_hash", Text, primary_key=True),
    Column("released_at", Double, nullable=False, index=True),  # seconds since 1970
)

# See `attribute_names.py`.
attribute_kinds = Table(
    "attribute_kinds",
    metadata,
    Column("name", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("products", BigInteger, nullable=False, server_default="0"),
    Column("counted_at", BigInteger, nullable=False, server_default="0"),  # a change number
)

# `rollout_store.Rollout` has the same fields.
rollouts = Table(
    "rollouts",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("model_id", Text, nullable=False),
    Column("forced", Boolean, nullable=False),
    Column("stage", Text, nullable=False),
    Column("detail", Text, nullable=False),
    Column("embedded_to", BigInteger, nullable=False),
    Column("started_at", Double, nullable=False),
)

# The search replicas that have reported during the latest rollout.
replicas = Table(
    "replicas",
    metadata,
    Column("name", Text, primary_key=True),
    Column("prepared_model", Text, nullable=False),
    Column("seen_at", Double, nullable=False),
)
