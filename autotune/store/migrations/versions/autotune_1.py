"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "autotune_1"
down_revision = None


def _required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in types.items()]


def _id() -> sa.Column[str]:
    return sa.Column("id", sa.String(32), primary_key=True)


def _on_device() -> list[sa.Column[str]]:
    return [
        sa.Column(f"{name}_id", sa.String(32), sa.ForeignKey(f"{name}s.id"), nullable=False)
        for name in ("problem", "device")
    ]


def upgrade() -> None:
    op.create_table("devices", _id(), *_required(name=sa.String, driver=sa.String, facts=sa.JSON))
    op.create_table(
        "problems", _id(), *_required(shape=sa.JSON, precision=sa.String, layout=sa.String, sparsity=sa.String)
    )
    op.create_table(
        "measurements",
        _id(),
        *_on_device(),
        *_required(created_ns=sa.BigInteger, algorithm=sa.String, config=sa.JSON),
        *_required(digest=sa.String(32), revision=sa.String(32), status=sa.String, reason=sa.String),
        *(sa.Column(name, sa.Double) for name in ("time_us", "prepare_us", "error")),
        *_required(workspace_bytes=sa.BigInteger, prepared_bytes=sa.BigInteger, portable=sa.Boolean),
    )
    op.create_table("rounds", _id(), *_on_device(), *_required(created_ns=sa.BigInteger, unit=sa.String, times=sa.JSON))
    op.create_table(
        "winners",
        sa.Column("measurement_id", sa.String(32), sa.ForeignKey("measurements.id"), primary_key=True),
        *_on_device(),
        *_required(time_us=sa.Double, pace=sa.Double),
    )
    op.create_index("measurements_of_problem", "measurements", ["problem_id", "device_id", "status", "digest"])
    op.create_index("rounds_of_problem", "rounds", ["problem_id", "device_id"])
    op.create_index("winners_of_problem", "winners", ["problem_id", "device_id"])
