"""What the checker needs from a kind of problem: test data, and the right outputs for them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import singledispatch
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from autotune.checking.noise import Noise
from autotune.checking.patterns import Box, Floats
from autotune.plans.facts import Facts
from autotune.plans.plan import Plan
from autotune.problems.epilogue import Activation, ActivationConstants
from autotune.problems.tunable import Tunable

#: Outputs have a root mean square near 1. The clamp cuts about one in a hundred, so it is checked and hides no error.
CLAMP, LEAKY_SLOPE = ActivationConstants(low=-2.5, high=3.0), ActivationConstants(slope=0.25)
#: The absolute error that a reference kernel may have.
TOLERANCE = 2e-6


class StructuredCase(NamedTuple):
    """Data on which roundings do not average out as they do on noise."""

    name: str
    #: The relative error of plain float32 on them.
    plain_error: float
    #: The Plans that put them into the operands, and that compare the output with the exact one.
    filling: Plan
    comparison: Plan


@dataclass(frozen=True)
class Reference(ABC):
    """Test data and the right outputs for a problem. Each kind registers its subclass with `reference_of`."""

    problem: Tunable
    facts: Facts

    @property
    @abstractmethod
    def noise(self) -> Mapping[str, Noise]:
        """The contents of each operand but the output."""

    @abstractmethod
    def plan(self) -> Plan:
        """Computes the whole output, as float32 at every precision."""

    @abstractmethod
    def exact(self, index: int) -> float:
        """One output on `noise`, by its flat index and in float64. Some of these check `plan` itself."""

    def structured_cases(self) -> list[StructuredCase]:
        return []

    def _as_stored(self, expected: Floats, box: Box) -> tuple[Floats, Box]:
        """A period of a structured case's outputs as they are stored, and those of them for which it holds."""
        return expected, box

    def support_plans(self) -> list[Plan]:
        """Plans with the programs that a check needs, so that those can be built ahead."""
        return [self.noise["weights"].plan(self.facts), self.plan()]

    @property
    def constants(self) -> ActivationConstants:
        return LEAKY_SLOPE if self.problem.epilogue.activation.has_slope else CLAMP

    @property
    def tolerance(self) -> float:
        """How far an output of `plan` may lie from the exact one."""
        return TOLERANCE

    @property
    def rounding(self) -> tuple[float, float]:
        """What storing may change an output by, beyond the error budget: an amount, plus a share of the value."""
        return 0.0, 0.0


@singledispatch
def reference_of(problem: Tunable, facts: Facts) -> Reference:
    raise NotImplementedError(f"no reference is registered for {type(problem).__name__}")


def exact_activation(
    x: NDArray[np.float64], activation: Activation, constants: ActivationConstants
) -> NDArray[np.float64]:
    functions: dict[Activation, Callable[[], NDArray[np.float64]]] = {
        Activation.CLAMP: lambda: np.clip(x, constants.low, constants.high),
        Activation.LEAKY_RELU: lambda: np.where(x > 0, x, (constants.slope or 0) * x),
        Activation.SILU: lambda: x / 2 * (1 + np.tanh(x / 2)),
        Activation.GELU: lambda: x / 2 * np.vectorize(math.erfc)(-x / math.sqrt(2)),
        Activation.GELU_TANH: lambda: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
        Activation.HARDSWISH: lambda: x * np.clip(x + 3, 0, 6) / 6,
        Activation.SIGMOID: lambda: (1 + np.tanh(x / 2)) / 2,
        Activation.TANH: lambda: np.tanh(x),
        Activation.SCALE: lambda: (constants.slope or 0) * x,
    }
    return functions[activation]()
