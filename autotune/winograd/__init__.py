"""Winograd's minimal filtering: exact transform matrices, and straight-line code derived from them."""

from autotune.winograd.matrices import MAX_POINTS, Transforms, transforms
from autotune.winograd.straight_line import StraightLine, straight_line

__all__ = ["MAX_POINTS", "StraightLine", "Transforms", "straight_line", "transforms"]
