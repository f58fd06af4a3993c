"""A convolution of 8-bit integers, and the scales and zero points that give those their values."""

import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from autotune.common.errors import InputError, unknown
from autotune.problems.convolution import Problem
from autotune.problems.epilogue import RESIDUAL
from autotune.problems.operand import Operand
from autotune.problems.tunable import Traits

BYTE_TYPES = ("uint8", "int8")
#: The keys that a quantised layer adds, each with its values. The first is the default.
QUANTIZED_KEYS = {"input_type": BYTE_TYPES, "output_type": (*BYTE_TYPES, "float32")}
#: No sum of this many products leaves int32.
MAX_PRODUCTS = 2**16
#: The start of the operand "bias": `QuantizationHeader` in kernels/common/quantization.h.
HEADER = struct.Struct("<fififi3f")
#: The range of a scale. Products and quotients of three such stay normal numbers in float32.
LEAST_SCALE, MOST_SCALE = 2.0**-42, 2.0**32


@dataclass(frozen=True, kw_only=True)
class QuantizedProblem(Problem):
    """A 2-D convolution of 8-bit activations by int8 weights, with exact sums in int32.

    Scales and zero points are no part of it. They are data, which lie with the biases: see `Quantization.packed`.
    """

    quantized = True
    can_skip_zeros = False

    precision: str = "int8"
    input_type: str = "uint8"
    #: A residual has this type too.
    output_type: str = "uint8"

    def _check_kind(self) -> None:
        super()._check_kind()
        for key, allowed in QUANTIZED_KEYS.items():
            if getattr(self, key) not in allowed:
                raise unknown(key, getattr(self, key), allowed)
        if len(self.axes) > 2 or self.layout == "nc4hw4":
            raise InputError("an int8 layer is 2-D, in nchw or nhwc; use another precision for this one")
        if self.pruned:
            raise InputError("an int8 layer runs as a dense one; leave its sparsity out")
        if self.gemm_k > MAX_PRODUCTS:
            raise InputError(
                f"a filter has {self.gemm_k} weights, and over {MAX_PRODUCTS} can overflow int32; split the channels"
            )

    @cached_property
    def operands(self) -> Mapping[str, Operand]:
        types = {"input": self.input_type, "output": self.output_type, RESIDUAL: self.output_type}
        operands = {name: replace(one, dtype=types.get(name, one.dtype)) for name, one in super().operands.items()}
        return operands | {"bias": Operand((HEADER.size // 4 + 3 * self.out_channels,), "int32")}

    @cached_property
    def traits(self) -> Traits:
        traits = super().traits
        return traits._replace(details={**traits.details, "types": (0.1, (self.input_type, self.output_type))})

    def shape(self) -> dict[str, Any]:
        types = {key: getattr(self, key) for key in QUANTIZED_KEYS}
        return super().shape() | {key: value for key, value in types.items() if value != QUANTIZED_KEYS[key][0]}

    def _words(self) -> dict[str, str]:
        return super()._words() | {"types": f"{self.input_type} to {self.output_type}"}


class RoundedSums(NamedTuple):
    """The rounding of a convolution's own result before a residual is added, where a model has one operator for each.

    The result becomes a whole number of steps of `scale`, from `low` to `high`. A scale of 0 means no rounding.
    """

    scale: float = 0.0
    low: float = -math.inf
    high: float = math.inf


UNROUNDED = RoundedSums()


@dataclass(frozen=True, eq=False)
class Quantization:
    """The scales and zero points of an int8 convolution. An integer q stands for (q - zero point) * scale.

    The weights' zero point is 0, and they have one scale or one for each filter. The output has its zero point's type
    if that is a NumPy uint8 or int8, and otherwise the input's. With `output_scale=None` it is float32. A residual has
    the output's type and, unless it is given its own, the output's scale and zero point.
    """

    __module__ = "autotune"

    input_scale: Any
    input_zero_point: Any
    weight_scale: Any
    output_scale: Any
    output_zero_point: Any = 0
    residual_scale: Any = None
    residual_zero_point: Any = None

    def __post_init__(self) -> None:
        """Keeps checked copies, so that a later change to the caller's arrays has no effect."""
        for name, value in vars(self).items():
            if value is None and name in ("output_scale", "residual_scale", "residual_zero_point"):
                continue
            checked = _scale(name, value) if name.endswith("scale") else _zero_point(name, value)
            object.__setattr__(self, name, checked)
        if self.output_scale is None and self.output_zero_point:
            raise InputError("a float32 output has no zero point; give an output_scale, or leave the zero point out")

    @property
    def likely_input_type(self) -> str:
        """The input's type, as far as its zero point tells."""
        return _type_of(self.input_zero_point, "int8" if self.input_zero_point < 0 else "uint8")

    def types(self, input_type: str) -> dict[str, str]:
        """The `QUANTIZED_KEYS` of a layer whose input has this type. Refuses zero points that do not suit them."""
        output_type = "float32" if self.output_scale is None else _type_of(self.output_zero_point, input_type)
        for tensor, dtype in {"input": input_type, "output": output_type, "residual": output_type}.items():
            zero = getattr(self, f"{tensor}_zero_point")
            if zero is None or dtype not in BYTE_TYPES:
                continue
            if _type_of(zero, dtype) != dtype or not np.iinfo(dtype).min <= zero <= np.iinfo(dtype).max:
                raise InputError(f"the {tensor} is {dtype}, so give it a zero point of that type, not {zero!r}")
        return {"input_type": input_type, "output_type": output_type}

    def packed(self, bias: ArrayLike, sums: RoundedSums = UNROUNDED, real_bias: ArrayLike = 0) -> NDArray[np.int32]:
        """A layer's operand "bias": the `HEADER`, and for each filter its bias, its scale and its `real_bias`.

        That is added after the scaling. It serves for a model's bias that is no whole number, or that could overflow.
        """
        biases = np.asarray(bias, "<i4")
        if self.weight_scale.size not in (1, biases.size):
            raise InputError(
                f"weight_scale must be one number or one for each of {biases.size} filters, "
                f"not {self.weight_scale.size}"
            )
        output = self.output_scale or 1.0, self.output_zero_point
        residual_zero_point = output[1] if self.residual_zero_point is None else self.residual_zero_point
        residual = self.residual_scale or output[0], residual_zero_point
        header = HEADER.pack(self.input_scale, self.input_zero_point, *output, *residual, *sums)
        floats = np.array([np.broadcast_to(one, biases.shape) for one in (self.weight_scale, real_bias)], "<f4")
        return np.frombuffer(header + biases.tobytes() + floats.tobytes(), np.int32)


def _scale(name: str, value: Any) -> Any:
    """One scale as a float, or the weights' as an array."""
    array, is_many = np.array(value), name == "weight_scale"
    if array.dtype.kind not in "fiu" or (array.ndim > 1 if is_many else array.size != 1):
        raise InputError(f"{name} must be a number{' or one for each filter' * is_many}, not {value!r:.60}")
    array = array.astype(np.float64)
    if not ((array >= LEAST_SCALE) & (array <= MOST_SCALE)).all():
        raise InputError(f"{name} must be from {LEAST_SCALE:.1e} to {MOST_SCALE:.1e}, not {value!r:.60}")
    return array.astype(np.float32) if is_many else array.astype(np.float32).item()


def _zero_point(name: str, value: Any) -> Any:
    """A NumPy byte, which tells its tensor's type, or else an int."""
    number = value.ravel()[0] if isinstance(value, np.ndarray) and value.size == 1 else value
    if not isinstance(number, Integral) or isinstance(number, bool) or not -128 <= int(number) <= 255:
        raise InputError(f"{name} must be one whole number that fits uint8 or int8, not {value!r:.60}")
    return number if _type_of(number, "") else int(number)


def _type_of(zero_point: object, otherwise: str) -> str:
    return zero_point.dtype.name if isinstance(zero_point, np.uint8 | np.int8) else otherwise
