"""Joins the search, the runners and the store, to tune a list of layers."""

from autotune.tuning.results import Result
from autotune.tuning.settings import Settings
from autotune.tuning.tuner import Progress, Tuner
from autotune.tuning.workshop import Workshop

__all__ = ["Progress", "Result", "Settings", "Tuner", "Workshop"]
