"""Runs a layer on tensors that lie as its slices and storages say, beside the float64 reference."""

import random
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from autotune.algorithms.builder import SLICE_STARTS
from autotune.algorithms.slices import starts_argument
from autotune.problems.operand import Storage, slice_step
from tests.helpers import error_of, reference_for, run_plan, shape, tensors
from tests.support.configurations import random_configuration
from tests.support.graphs import pixel_shuffled

PLANES, FLOATS, HALF_PLANES = Storage("nchw", "float32"), Storage("nhwc", "float32"), Storage("nchw", "float16")
#: Parts of concatenations, whose pixels start at a multiple of eight or do not.
PART = Storage("nchw", "float32", other_channels=(3, 2), other_pixels=(16, 8))
ODD_PART = Storage("nchw", "float32", other_channels=(0, 5), other_pixels=(7, 2))
_HALF = ",layout=nhwc,precision=fp16"
#: They are small enough for Oclgrind.
MOBILE_CASES = [
    ("mobile_direct", "2,3,5,6,8,3,3,pad=1" + _HALF, {"storages": (PLANES, FLOATS)}),
    ("mobile_direct", "1,3,4,5,16,3,3" + _HALF, {"storages": (PLANES, Storage("nhwc", "float16", 2))}),
    ("mobile_pointwise", "2,8,3,5,10,1,1" + _HALF, {"storages": (None, ODD_PART), "tensor_channels": (24, 0)}),
    ("mobile_winograd", "2,6,5,6,10,3,3,pad=1" + _HALF, {"tensor_channels": (16, 24)}),
    ("mobile_winograd", "1,8,4,4,8,3,3,pad=1" + _HALF, {"storages": (None, PART)}),
]


def as_stored(image, operand):
    """An array in the operand's layout, as its tensor has it. All else in the tensor is NaN."""
    storage, tensor = operand.storage or Storage(operand.layout, operand.dtype), operand.tensor
    image = pixel_shuffled(np.moveaxis(image, -1, 1) if operand.layout == "nhwc" else image, storage)
    before = _first_channel(operand)
    channels = (before, tensor.extents[1] - before - image.shape[1]) if before else storage.other_channels
    image = np.pad(
        image.reshape(*image.shape[:2], -1), [(0, 0), channels, storage.other_pixels], constant_values=np.nan
    )
    return np.ascontiguousarray(image if storage.layout == "nchw" else np.moveaxis(image, 1, -1))


def _first_channel(operand):
    return slice_step(operand.extents[1], operand.dtype, operand.layout) if operand.tensor_channels else 0


def error_as_stored(problem, plan, queue):
    """The Plan's error, once it has left the rest of the output's tensor alone."""
    (_, w, bias), source, target = tensors(problem), problem.operands["input"], problem.operands["output"]
    x = np.random.default_rng(1).standard_normal(source.shape).astype(source.tensor.dtype)
    expected = as_stored(reference_for(problem, x.astype(source.dtype), w, bias), target)
    sides = {"input": source, "output": target}
    starts = starts_argument({name: _first_channel(one) * one.run // one.extents[1] for name, one in sides.items()})
    plan = replace(plan, launches=tuple(one.replacing({SLICE_STARTS.name: starts}) for one in plan.launches))
    stored = SimpleNamespace(output_shape=expected.shape, operands={"output": target.tensor})
    y = run_plan(queue, stored, plan, as_stored(x, source), w, bias).astype(np.float64)
    np.testing.assert_array_equal(np.isnan(y), np.isnan(expected))
    return error_of(np.nan_to_num(y), np.nan_to_num(expected))


def mobile_case_is_right(name, text, changes, queue, facts):
    problem = replace(shape(text), **changes)
    plan = random_configuration(name, problem, facts, random.Random(text)).plan()
    return error_as_stored(problem, plan, queue) < problem.number_type.budget
