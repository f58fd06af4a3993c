"""The tuning database: measurements, the final rounds that confirm them, and the winners derived from both."""

from typing import TYPE_CHECKING, Any

from autotune.store.locations import is_absent, stamp
from autotune.store.ranking import Ranking
from autotune.store.records import Ceilings, Measurement, Round, TunedSizing, TunedSizings, Winner

if TYPE_CHECKING:
    from autotune.store.store import Store

__all__ = [
    "Ceilings",
    "Measurement",
    "Ranking",
    "Round",
    "Store",
    "TunedSizing",
    "TunedSizings",
    "Winner",
    "is_absent",
    "stamp",
]


def __getattr__(name: str) -> Any:
    """Loads `Store` on first use. SQLAlchemy is slow to import, and a start from the cache may need no database."""
    if name != "Store":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from autotune.store.store import Store

    return Store
