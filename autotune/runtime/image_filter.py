"""The function `filter2d`, which filters an image in its own type and layout."""

import os
from typing import Any, cast

import numpy as np
import pyopencl as cl
from numpy.typing import ArrayLike, DTypeLike, NDArray
from pyopencl.array import Array

from autotune.algorithms.builder import CONSTANTS
from autotune.common import paths
from autotune.common.errors import InputError, unknown
from autotune.layers import problem_from
from autotune.plans.outcome import Failure
from autotune.problems.convolution import PADDING_MODES, Problem
from autotune.problems.epilogue import UNBOUNDED
from autotune.problems.limits import Limits
from autotune.problems.precisions import IMAGE_TYPES
from autotune.runtime import arrays, recording
from autotune.runtime.bound_plan import BoundPlan
from autotune.runtime.choosing import checked_choice
from autotune.runtime.convolution import Kind, device_failed
from autotune.runtime.placement import Placement

#: A kernel is separable if its factors give it back within this share of its absolute sum: a few roundings of float32.
SEPARABLE_ERROR = 2.0**-21


def filter2d(
    image: Kind,
    kernel: ArrayLike,
    border: str = "reflect",
    *,
    dtype: DTypeLike | None = None,
    exact: bool = False,
    device: int | str | None = None,
    db: str | os.PathLike[str] | None = None,
) -> Kind:
    """Correlates each channel of an H×W or H×W×C image with a kernel about its centre, as OpenCV's `filter2D` does.

    The result has the image's size, and its type unless `dtype` is another. Integers are rounded to nearest, and
    saturate. A NumPy image gives a NumPy array, and a PyOpenCL one gives an array on the same queue without waiting.
    """
    arrays.check_array("image", image)
    taps = _as_taps(kernel)
    factors = separated(taps, keep_zeros=image.dtype.kind == "f")
    problem = _problem(image, taps, border, dtype, separable=factors is not None)
    x = cast(Any, image).reshape(problem.input_shape)
    if isinstance(x, Array) and x.queue is None:
        raise InputError("image has no queue; give it one with image.with_queue(queue)")
    try:
        context = Placement(device).queue_context(x.queue if isinstance(x, Array) else None)
        with context.lock:
            database = paths.database(db)
            choice = checked_choice(
                problem, context.device, Limits(), database, context.opencl, exact=exact, preparing=False
            )
            given = {"weights": taps if factors is None else factors, "bias": np.zeros(1, np.float32)}
            bindings = {name: context.upload(array) for name, array in given.items()}
            bound = BoundPlan(
                context, choice, context.common_kernels(choice.plan), {**bindings, CONSTANTS.name: bytes(UNBOUNDED)}
            )
            y: Any = bound.on_device(x, None, None) if isinstance(x, Array) else bound.on_host(x, None, None)
    except (cl.Error, Failure) as error:
        raise device_failed(error) from error
    recording.note(choice)
    result: Kind = y.reshape(image.shape)
    return result


def separated(taps: NDArray[np.float32], *, keep_zeros: bool = False) -> NDArray[np.float32] | None:
    """A column and then a row whose product is the kernel, if there are such and they save work.

    With `keep_zeros`, the product is zero exactly where the kernel is, so that the same NaNs are skipped.
    """
    kernel, sizes = taps.astype(np.float64), np.abs(taps)
    if min(taps.shape) == 1 or not sizes.any():
        return None
    row = kernel[sizes.max(axis=1).argmax()]
    # Dividing by the smallest tap keeps the factors of an integer kernel exact. The largest is best for any other.
    for pivot, allowed in ((np.where(row, np.abs(row), np.inf).argmin(), 0.0), (np.abs(row).argmax(), SEPARABLE_ERROR)):
        scale = 2 ** np.floor(np.log2(np.abs(row).max() / abs(row[pivot])))
        down, across = (kernel[:, pivot] * scale).astype(np.float32), (row / row[pivot] / scale).astype(np.float32)
        product = np.outer(down.astype(np.float64), across)
        same_zeros = not keep_zeros or np.array_equal(product == 0, kernel == 0)
        if same_zeros and np.abs(product - kernel).sum() <= allowed * np.abs(kernel).sum():
            return np.concatenate([down, across])
    return None


def _as_taps(kernel: ArrayLike) -> NDArray[np.float32]:
    try:
        given = np.asarray(arrays.on_host(kernel) if isinstance(kernel, Array) else kernel)
        with np.errstate(over="ignore"):
            taps = given.astype(np.float32, order="C", casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(f"kernel must be an array of real numbers, not {kernel!r:.60}") from None
    if taps.ndim != 2 or not taps.size:
        raise InputError(f"kernel must have rows and columns, but its shape is {taps.shape}; reshape it")
    if not np.isfinite(taps).all():
        raise InputError("kernel has a value that is not a finite float32")
    return taps


def _problem(image: Kind, taps: NDArray[np.float32], border: str, dtype: DTypeLike | None, separable: bool) -> Problem:
    if len(image.shape) not in (2, 3) or not image.size:
        raise InputError(f"image must be H×W or H×W×C and not empty, but its shape is {image.shape}")
    if border not in PADDING_MODES:
        raise unknown("border", border, PADDING_MODES)
    try:
        types = {"image": image.dtype, "dtype": np.dtype(image.dtype if dtype is None else dtype)}
    except TypeError:
        raise InputError(f"dtype must be a NumPy type, not {dtype!r:.60}") from None
    for name, given in types.items():
        if str(given) not in IMAGE_TYPES:
            raise InputError(f"{name} is {given}, and filter2d takes {', '.join(IMAGE_TYPES)}")
    fields: dict[str, object] = dict(zip(("height", "width", "in_channels"), image.shape, strict=False))
    fields |= {"image_type": types["image"], "output_type": types["dtype"], "separable": separable}
    return problem_from(fields, kernel=taps.shape, padding_mode=border)
