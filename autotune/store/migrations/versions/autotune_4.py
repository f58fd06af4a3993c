"""Allows a problem's shape to have an epilogue, and a trial to end as inexact.

No table changes. An earlier release would take such rows for damage, and by this version it knows that they are newer.
"""

revision = "autotune_4"
down_revision = "autotune_3"


def upgrade() -> None:
    pass
