"""Add what is known of junk images. The servers inspect those that are stored already."""

import sqlalchemy as sa
from alembic import op

revision = "junk"
down_revision = "annotations"

_COUNTS = ("products", "products_without_photo", "swatch_products", "graphic_products")


def upgrade() -> None:
    op.add_column("product_images", sa.Column("article", sa.BigInteger))
    op.drop_index("ix_product_images_image_hash")
    op.create_index("ix_product_images_article", "product_images", ["image_hash", "article"])
    op.create_table(
        "image_findings",
        sa.Column("image_hash", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, index=True),
        sa.Column("is_shared", sa.Boolean, nullable=False),
        sa.Column("is_kept", sa.Boolean),
        sa.Column("junk", sa.Text),
    )
    op.execute(
        "INSERT INTO image_findings (image_hash, is_shared)"
        " SELECT DISTINCT image_hash, FALSE FROM vectors"
    )
    op.create_table(
        "junk_state",
        sa.Column("rulings", sa.Text, nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in _COUNTS),
    )
    op.execute(
        "INSERT INTO junk_state SELECT '{}', count(*), 0, 0, 0 FROM product_images"
        " WHERE position = 0"
    )
