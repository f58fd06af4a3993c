"""The test data of an image filter, whose tensors have types and ranges of their own."""

import math
from dataclasses import replace

import numpy as np

from autotune.checking.noise import Noise
from autotune.problems.convolution import Problem
from autotune.problems.precisions import largest_integer

#: The outputs' standard deviation, as a share of `white`. A few in a hundred then saturate.
CONTRAST = 0.23


def white(problem: Problem, tensor: str) -> int:
    """The largest value of the test image, or of its result."""
    return largest_integer(problem.type_of(tensor)) or 1


def image_noise(problem: Problem) -> dict[str, Noise]:
    """The weights and the bias are scaled so that the outputs scatter about half of `white`."""
    assert problem.image
    floats, input_white, output_white = problem.number_type, white(problem, "input"), white(problem, "output")
    image = Noise(problem.elements["input"], 1, input_white, replace(floats, storage=problem.type_of("input")))
    mean = largest_integer(problem.type_of("input")) / 2
    deviation = (input_white - mean) / math.sqrt(3)

    weights, bias = Noise(problem.elements["weights"], 2, 1.0, floats), Noise(1, 3, 1.0, floats)
    kernel = weights.at(np.arange(weights.count))
    if problem.image.separable:
        kernel = np.outer(*np.split(kernel, problem.kernel[:1]))
    gain = CONTRAST * output_white / (deviation * float(np.linalg.norm(kernel)))
    offset = output_white / 2 - mean * gain * kernel.sum()
    return {
        "input": image,
        "weights": replace(weights, scale=math.sqrt(gain) if problem.image.separable else gain),
        "bias": replace(bias, scale=float(offset / bias.at(np.arange(1))[0])),
    }


def rounding_of(problem: Problem) -> tuple[float, float]:
    """The most that storing an image changes a value by: an amount, plus a share of the value."""
    if not problem.image:
        return 0.0, 0.0
    if largest_integer(problem.image.output_type):
        return 0.5, 0.0
    return (2.0**-25, 2.0**-11) if problem.image.output_type == "float16" else (0.0, 0.0)
