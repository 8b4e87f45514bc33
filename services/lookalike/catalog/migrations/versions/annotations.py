"""Add the products' annotations."""

import sqlalchemy as sa
from alembic import op

revision = "annotations"
down_revision = "3"


def upgrade() -> None:
    column = sa.Column("annotations", sa.Text, nullable=False, server_default="{}")
    op.add_column("products", column)
