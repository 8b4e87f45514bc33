"""Create the first tables."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def _table(name: str, key: list[str], /, **columns: type[sa.types.TypeEngine]) -> sa.Table:
    return op.create_table(
        name,
        *(sa.Column(n, kind, nullable=False, autoincrement=False) for n, kind in columns.items()),
        sa.PrimaryKeyConstraint(*key),
    )


def upgrade() -> None:
    state = _table("state", ["id"], id=sa.Integer, active_model=sa.Text, last_change=sa.BigInteger)
    op.bulk_insert(state, [{"id": 1, "active_model": "", "last_change": 0}])
    _table(
        "products",
        ["id"],
        id=sa.Text,
        change=sa.BigInteger,
        group_id=sa.Text,
        attributes=sa.Text,
    )
    op.create_index("ix_products_change", "products", ["change"], unique=True)
    _table(
        "product_images",
        ["product_id", "position"],
        product_id=sa.Text,
        position=sa.Integer,
        image_hash=sa.Text,
        source=sa.Text,
    )
    op.create_index("ix_product_images_image_hash", "product_images", ["image_hash"])
    _table(
        "vectors",
        ["image_hash", "model_id"],
        image_hash=sa.Text,
        model_id=sa.Text,
        cluster=sa.Integer,
        vector=sa.LargeBinary,
    )
    _table("released_images", ["image_hash"], image_hash=sa.Text, released_at=sa.Double)
    op.create_index("ix_released_images_released_at", "released_images", ["released_at"])
    _table("attribute_kinds", ["name", "kind"], name=sa.Text, kind=sa.Text)
