"""Decides which configuration serves a problem. It never starts a search."""

from autotune.selection.choice import Choice
from autotune.selection.history import History
from autotune.selection.selector import Selector

__all__ = ["Choice", "History", "Selector"]
