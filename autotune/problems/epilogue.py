"""What follows a convolution's sums: the bias, a residual input and an activation. See kernels/epilogue.h."""

import math
import struct
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from autotune.common.errors import InputError, unknown


class Activation(IntEnum):
    """The numbers are those of kernels/common/epilogue_values.h."""

    CLAMP = 0
    LEAKY_RELU = 1
    SILU = 2
    GELU = 3
    GELU_TANH = 4
    HARDSWISH = 5
    SIGMOID = 6
    TANH = 7


class Residual(IntEnum):
    """Whether a tensor of the output's shape is added, and if so before or after the activation."""

    NONE = 0
    BEFORE = 1
    AFTER = 2


@dataclass(frozen=True)
class Epilogue:
    """The part of an epilogue that is compiled into a kernel. The bias and an activation's constants are arguments."""

    activation: Activation = Activation.CLAMP
    residual: Residual = Residual.NONE


#: The bias and a clamp, which serves for ReLU, ReLU6 and no activation. Configurations are tuned with this one.
PLAIN = Epilogue()

#: An activation as users name it: a key of `ACTIVATIONS`, ("leaky_relu", slope), or None.
ActivationName = str | tuple[str, float] | None

_FLOAT_MAX = 3.4e38


def constants(first: float = 0.0, second: float = 0.0) -> bytes:
    """The kernel argument `range`: a clamp's bounds, or a leaky ReLU's slope."""
    return struct.pack("<2f", first, second)


UNBOUNDED = constants(-math.inf, math.inf)
ACTIVATIONS = {
    "relu": (Activation.CLAMP, constants(0, math.inf)),
    "relu6": (Activation.CLAMP, constants(0, 6)),
    "leaky_relu": (Activation.LEAKY_RELU, constants(0.01)),
    "silu": (Activation.SILU, constants()),
    "gelu": (Activation.GELU, constants()),
    "gelu_tanh": (Activation.GELU_TANH, constants()),
    "hardswish": (Activation.HARDSWISH, constants()),
    "sigmoid": (Activation.SIGMOID, constants()),
    "tanh": (Activation.TANH, constants()),
}


def activation_named(name: object) -> tuple[Activation, bytes]:
    """The function to compile, and its constants."""
    match name:
        case None:
            return Activation.CLAMP, UNBOUNDED
        case str() if name in ACTIVATIONS:
            return ACTIVATIONS[name]
        case ["leaky_relu", slope]:
            if not (isinstance(slope, int | float | np.floating) and -_FLOAT_MAX < slope < _FLOAT_MAX):
                raise InputError(f"the slope of leaky_relu must be a finite number, not {slope!r:.60}")
            return Activation.LEAKY_RELU, constants(float(slope))
    raise unknown("activation", name, ACTIVATIONS)
