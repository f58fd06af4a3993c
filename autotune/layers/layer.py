"""A layer of a network: a named Problem, as every reader returns it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from autotune.problems.convolution import Problem

Weights = Callable[[], NDArray[Any] | None]


@dataclass(frozen=True)
class Layer:
    name: str
    problem: Problem
    #: How often the network repeats it.
    count: int = 1
    #: For a layer of a model: loads its weights in the problem's shape, or returns None if they cannot be read.
    weights: Weights | None = field(default=None, compare=False, repr=False)
