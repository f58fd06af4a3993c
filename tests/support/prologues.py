"""The mobile loader's prologue beside NumPy in float64, on layers with padding and with partial quads."""

import dataclasses

import numpy as np

from autotune.algorithms import ALGORITHMS
from autotune.plans.plan import Buffer, Role
from autotune.problems.epilogue import ACTIVATIONS
from autotune.problems.prologue import AFFINE, Prologue
from tests.helpers import error_of, from_quads, reference_for, run_plan, shape, tensors, to_quads

IMAGES = {"repack": True, "image_input": True, "image_weights": True}
#: A family, a layer and a configuration.
MOBILE_CASES = [
    ("mobile_pointwise", "2,8,3,3,5,1,1,layout=nhwc", {"work_pixels": 4}),
    ("mobile_pointwise", "2,7,3,3,5,1,1,layout=nc4hw4,precision=fp16", {"work_pixels": 2, "half_run": 8}),
    ("mobile_direct", "2,6,4,3,5,3,3,pad=1,layout=nc4hw4", IMAGES),
    ("mobile_direct", "2,10,4,3,6,3,3,pad=1,groups=2,layout=nc4hw4", {"work_width": 2}),
    ("mobile_depthwise", "2,3,4,5,6,3,3,pad=1,groups=3", {"work_height": 2}),
    ("mobile_depthwise", "2,8,4,5,8,3,3,pad=1,groups=8,layout=nhwc,precision=fp16", {"repack": True}),
]


def share_of_budget(name, text, config, queue, facts):
    """The error after a scale and a shift for each image, and a ReLU, over the error that is allowed."""
    plain = shape(text)
    problem = dataclasses.replace(plain, prologue=Prologue(*ACTIVATIONS["relu"], per_image=True))
    config = config if "half" in facts.features else config | {"half_run": 0}
    plan = ALGORITHMS[name].configure(problem, config, facts).plan()
    assert len(plan.launches) == 1 + config.get("repack", 0)

    affine = np.random.default_rng(1).uniform(0.5, 1.5, problem.operands[AFFINE].extents).astype(np.float32)
    given = Buffer(AFFINE, Role.CONSTANT, affine.nbytes, affine.tobytes())
    plan = dataclasses.replace(plan, buffers=tuple(given if one.name == AFFINE else one for one in plan.buffers))
    x, w, bias = tensors(plain)
    scale, shift = affine[:, :, None, None] if plain.layout == "nhwc" else affine[..., None, None]
    unpacked = from_quads(x, plain.in_channels) if plain.layout == "nc4hw4" else x
    applied = np.maximum(unpacked.astype(np.float64) * scale + shift, 0)
    expected = reference_for(plain, to_quads(applied) if plain.layout == "nc4hw4" else applied, w, bias)
    return error_of(run_plan(queue, plain, plan, x, w, bias), expected) / plain.number_type.budget
