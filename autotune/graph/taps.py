"""Pooling, resizing and padding along one axis, as tables of the inputs that each output reads."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.graph.operations import Taps
from autotune.layers.network import Unsupported

#: The most entries that a table may have. The host needs about 40 bytes for each while it makes them.
MAX_TAPS = 2**26

#: The slope of cubic interpolation's weights at the distance 1, as in PyTorch and by default in ONNX.
CUBIC_SLOPE = -0.75
#: A place this near to the middle between two pixels is a tie, as in ONNX Runtime.
TIE = 1e-6
ROUNDINGS: dict[str, Callable[[Any], Any]] = {
    "round_prefer_floor": lambda x: np.floor(x) + (x % 1 - 0.5 > TIE),
    "round_prefer_ceil": lambda x: np.floor(x) + (x % 1 - 0.5 >= -TIE),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _check(entries: int) -> None:
    if entries > MAX_TAPS:
        raise Unsupported("its windows read more than 2^26 places along one axis")


def pooling(
    size: int,
    outputs: int,
    kernel: int,
    stride: int = 1,
    dilation: int = 1,
    padding: Sequence[int] = (0, 0),
    *,
    count_padding: bool = False,
) -> Taps:
    """The weights give each window's mean. A window that reaches past the padding, as in ceil mode, ends there."""
    _check(outputs * kernel)
    indices = np.arange(outputs)[:, None] * stride + np.arange(kernel) * dilation - padding[0]
    inside = (indices >= 0) & (indices < size)
    counted = indices < size + padding[1] if count_padding else inside
    return Taps(np.where(inside, indices, -1), 1 / np.maximum(counted.sum(axis=1, keepdims=True), 1))


def padded(size: int, padding: Sequence[int], mode: Any) -> Taps:
    """`mode` is one of `numpy.pad`. Constant padding reads no input."""
    _check(size + sum(padding))
    options = {"constant_values": -1} if mode == "constant" else {}
    return Taps(np.pad(np.arange(size), padding, mode, **options)[:, None])


def places(mode: str, size: int, outputs: int, scale: float) -> NDArray[Any]:
    """Where in the input each output of a resizing lies. The modes are ONNX's coordinate transformations.

    The arithmetic is float32 as in ONNX Runtime, so that a place between two pixels rounds the same way.
    """
    _check(2 * outputs)
    x, factor = np.arange(outputs, dtype=np.float32), np.float32(scale)
    match mode:
        case "align_corners" | "pytorch_half_pixel" if outputs == 1:
            return x
        case "half_pixel" | "pytorch_half_pixel":
            return (x + 0.5) / factor - 0.5
        case "half_pixel_symmetric":
            offset = np.float32(size / 2) * (np.float32(1) - np.float32(outputs) / (factor * np.float32(size)))
            return np.asarray(offset + (x.astype(float) + 0.5) / factor - 0.5, np.float32)
        case "align_corners":
            return x * (size - 1) / (outputs - 1)
        case "asymmetric":
            return x / factor
        case "tf_half_pixel_for_nn":
            return (x + 0.5) / factor
    raise Unsupported(f"its coordinate transformation is {mode}")


def nearest(size: int, sources: NDArray[Any], rounding: str = "floor") -> Taps:
    """Each output is the input at its place among `sources`, rounded by one of `ROUNDINGS`."""
    return Taps(ROUNDINGS[rounding](np.clip(sources, 0, size - 1))[:, None].astype(np.int64))


def linear(size: int, sources: NDArray[Any]) -> Taps:
    """Each output is interpolated between the two inputs around its place among `sources`."""
    inside = np.clip(sources, 0, size - 1)[:, None]
    indices = np.floor(inside).astype(np.int64) + np.arange(2)
    weights = 1 - np.abs(inside - indices)
    return Taps(np.where(weights > 0, indices, -1), weights)


def inner_lobe(distance: Any, slope: float = CUBIC_SLOPE) -> Any:
    """Keys' cubic weight for an input that is up to 1 away. It takes arrays or expressions."""
    return (distance * (slope + 2) - (slope + 3)) * distance * distance + 1.0


def outer_lobe(distance: Any, slope: float = CUBIC_SLOPE) -> Any:
    """Keys' cubic weight for an input that is between 1 and 2 away."""
    return (((distance - 5.0) * distance + 8.0) * distance - 4.0) * slope


def filtered(size: int, sources: NDArray[Any], slope: float | None, stretch: float, *, exclude_outside: bool) -> Taps:
    """Interpolates with a cubic filter of this slope, or else with a linear one. A `stretch` above 1 antialiases.

    Places outside the input repeat its edge, unless they are excluded.
    """
    reach = math.ceil(stretch * (1 if slope is None else 2))
    _check(2 * reach * len(sources))
    indices = np.floor(sources).astype(np.int64)[:, None] + np.arange(1 - reach, reach + 1)
    distance = np.abs(indices - sources[:, None]) / stretch
    if slope is None:
        weights = np.maximum(1 - distance, 0)
    else:
        weights = np.select([distance < 1, distance < 2], [inner_lobe(distance, slope), outer_lobe(distance, slope)])
    inside = np.clip(indices, 0, size - 1)
    weights *= (inside == indices) | (not exclude_outside)
    totals = weights.sum(axis=1, keepdims=True)
    return Taps(np.where(weights != 0, inside, -1), weights / np.where(totals, totals, 1))


def adaptive(size: int, outputs: int) -> Taps:
    """The means of PyTorch's adaptive pooling, whose windows are spread evenly and may overlap."""
    _check(size + 2 * outputs)
    starts, ends = (
        np.arange(outputs)[:, None] * size // outputs,
        -(-np.arange(1, outputs + 1)[:, None] * size // outputs),
    )
    indices = starts + np.arange((ends - starts).max())
    return Taps(np.where(indices < ends, indices, -1), 1 / (ends - starts))
