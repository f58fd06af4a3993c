"""The number types that a convolution can be computed in."""

from dataclasses import dataclass
from functools import cached_property

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

#: NumPy knows this name once ml_dtypes has been imported.
BFLOAT16 = np.dtype(ml_dtypes.bfloat16).name
IMAGE_TYPES = ("uint8", "uint16", "float16", "float32")
#: The kernels' name for each of NumPy's types.
STORAGE_TYPES = {"uint8": "uchar", "uint16": "ushort", "float16": "half", "float32": "float", BFLOAT16: "bfloat"}
STORAGE_TYPES |= {"int8": "char"}


def largest_integer(storage: str) -> int:
    """The largest value of an integer type, and 0 for a floating-point one."""
    return int(np.iinfo(storage).max) if np.issubdtype(storage, np.integer) else 0


@dataclass(frozen=True, kw_only=True)
class Precision:
    #: NumPy's names for the type of the caller's tensors, and for the type in which products are summed.
    storage: str
    accumulator: str
    #: The largest error allowed, as ‖y − reference‖ / ‖reference‖.
    budget: float
    #: The error that rounding an accumulator to `storage` adds, on noise.
    storage_error: float = 0.0
    #: The bits of a mantissa that a kernel must respect in its inputs, with the leading one.
    input_bits: int = 24

    @cached_property
    def storage_bytes(self) -> int:
        return np.dtype(self.storage).itemsize

    @cached_property
    def accumulator_bytes(self) -> int:
        return np.dtype(self.accumulator).itemsize

    def rounded(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """The nearest inputs that it takes exactly."""
        mantissas, exponents = np.frexp(values)
        kept = np.ldexp(np.round(np.ldexp(mantissas, self.input_bits)), exponents - self.input_bits)
        return np.asarray(kept.astype(self.storage), np.float64)

    @property
    def defines(self) -> dict[str, int]:
        """What selects the type `element` in kernels/base.h."""
        if self.storage == BFLOAT16:
            return {"HALF": True, "BFLOAT16_TENSORS": True}
        return {"HALF": self.storage == "float16"}


FLOAT_PRECISIONS = {
    "fp32": Precision(storage="float32", accumulator="float32", budget=1e-5),
    "tf32": Precision(storage="float32", accumulator="float32", budget=1e-3, input_bits=11),
    "fp16": Precision(storage="float16", accumulator="float32", budget=2e-3, storage_error=2.1e-4, input_bits=11),
    "bf16": Precision(storage=BFLOAT16, accumulator="float32", budget=8e-3, storage_error=1.7e-3, input_bits=8),
}
#: In int8 the type is that of the weights. Sums are exact, and the budget is for the epilogue before it rounds.
PRECISIONS = FLOAT_PRECISIONS | {"int8": Precision(storage="int8", accumulator="int32", budget=2e-6)}
BUDGETS = {name: precision.budget for name, precision in PRECISIONS.items()}


def precisions_for(storage: str) -> tuple[str, ...]:
    """The precisions that take tensors of a type, the most accurate first."""
    return tuple(name for name, precision in PRECISIONS.items() if precision.storage == storage)
