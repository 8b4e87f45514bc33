"""Add whether a close-up stands beside a photo of its product."""

import sqlalchemy as sa
from alembic import op

revision = "spare_close_ups"
down_revision = "junk"


def upgrade() -> None:
    column = sa.Column("is_spare", sa.Boolean, nullable=False, server_default="0")
    op.add_column("image_findings", column)
