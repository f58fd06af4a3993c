"""The tuning database: measurements, the rounds that confirm them, and the winners derived from both."""

from autotune.store.records import Measurement, Round, Winner
from autotune.store.store import Store

__all__ = ["Measurement", "Round", "Store", "Winner"]
