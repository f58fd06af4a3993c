"""Algorithms turn a problem, a configuration and a device's facts into a Plan."""

from autotune.algorithms.base import Algorithm, Config, Unfit, check_size
from autotune.algorithms.registry import ALGORITHMS, algorithm_named
from autotune.algorithms.spaces import Space, overridden, packaged_spaces

__all__ = [
    "ALGORITHMS",
    "Algorithm",
    "Config",
    "Space",
    "Unfit",
    "algorithm_named",
    "check_size",
    "overridden",
    "packaged_spaces",
]
