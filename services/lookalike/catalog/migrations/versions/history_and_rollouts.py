"""Add the history of writes, and what a rollout records."""

import uuid

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def _column(name: str, kind: type[sa.types.TypeEngine], *, key: bool = False) -> sa.Column:
    return sa.Column(name, kind, nullable=False, primary_key=key, autoincrement=False)


def upgrade() -> None:
    for name in ("previous_model", "next_model"):
        op.add_column("state", sa.Column(name, sa.Text, nullable=False, server_default=""))
    history = op.create_table(
        "history",
        _column("change", sa.BigInteger, key=True),
        _column("mark", sa.Text),
        _column("written_at", sa.Double),
    )
    if last := op.get_bind().scalar(sa.text("SELECT last_change FROM state")):
        op.bulk_insert(history, [{"change": last, "mark": uuid.uuid4().hex, "written_at": 0.0}])
    op.create_table(
        "rollouts",
        _column("number", sa.Integer, key=True),
        _column("model_id", sa.Text),
        _column("forced", sa.Boolean),
        _column("stage", sa.Text),
        _column("detail", sa.Text),
        _column("embedded_to", sa.BigInteger),
        _column("started_at", sa.Double),
    )
    op.create_table(
        "replicas",
        _column("name", sa.Text, key=True),
        _column("prepared_model", sa.Text),
        _column("seen_at", sa.Double),
    )
