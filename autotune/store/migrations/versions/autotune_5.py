"""Adds the tuned sizings of generated kernels."""

import sqlalchemy as sa
from alembic import op

revision = "autotune_5"
down_revision = "autotune_4"


def upgrade() -> None:
    op.create_table(
        "sizings",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("device_id", sa.String(32), sa.ForeignKey("devices.id"), nullable=False),
        sa.Column("launcher", sa.String, nullable=False),
        *(sa.Column(name, sa.String(32), nullable=False) for name in ("step", "digest")),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("created_ns", "vector", "items")),
    )
