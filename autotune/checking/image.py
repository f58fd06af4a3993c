"""The reference for an image filter, whose tensors have types and ranges of their own."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from autotune.algorithms.sources import Defines
from autotune.checking.convolution import ConvolutionReference, Indices
from autotune.checking.noise import Noise
from autotune.checking.patterns import Floats, Pattern
from autotune.checking.reference import reference_of
from autotune.problems.epilogue import ActivationConstants
from autotune.problems.image_filter import ImageProblem
from autotune.problems.precisions import largest_integer

#: The outputs' standard deviation, as a share of `white`. A few in a hundred then saturate.
CONTRAST = 0.23


def white(problem: ImageProblem, tensor: str) -> int:
    """The largest value of the test image, or of its result."""
    return largest_integer(problem.operands[tensor].dtype) or 1


@reference_of.register(ImageProblem)
@dataclass(frozen=True)
class ImageReference(ConvolutionReference):
    problem: ImageProblem

    @cached_property
    def noise(self) -> Mapping[str, Noise]:
        """A random image, with weights and a bias that make the outputs scatter about half of `white`."""
        problem = self.problem
        floats, input_white, output_white = problem.number_type, white(problem, "input"), white(problem, "output")
        image = Noise(problem.elements["input"], 1, input_white, replace(floats, storage=problem.image_type))
        mean = largest_integer(problem.image_type) / 2
        deviation = (input_white - mean) / math.sqrt(3)

        weights, bias = Noise(problem.elements["weights"], 2, 1.0, floats), Noise(1, 3, 1.0, floats)
        kernel = self._kernel(weights)
        gain = CONTRAST * output_white / (deviation * float(np.linalg.norm(kernel)))
        offset = output_white / 2 - mean * gain * kernel.sum()
        return {
            "input": image,
            "weights": replace(weights, scale=math.sqrt(gain) if problem.separable else gain),
            "bias": replace(bias, scale=float(offset / bias.at(np.arange(1))[0])),
        }

    @property
    def constants(self) -> ActivationConstants:
        return ActivationConstants(low=0, high=white(self.problem, "output"))

    @property
    def tolerance(self) -> float:
        return super().tolerance * white(self.problem, "output")

    @property
    def rounding(self) -> tuple[float, float]:
        if largest_integer(self.problem.output_type):
            return 0.5, 0.0
        return (2.0**-25, 2.0**-11) if self.problem.output_type == "float16" else (0.0, 0.0)

    def patterns(self) -> Sequence[Pattern]:
        """No structured data, since a filter's only arithmetic is plain float32."""
        return []

    @property
    def _defines(self) -> Defines:
        return {**super()._defines, "IMAGE": True, "SEPARABLE": self.problem.separable}

    def _kernel(self, weights: Noise) -> Floats:
        values, taps = weights.at(np.arange(weights.count)), self.problem.kernel
        return np.outer(*np.split(values, taps[:1])) if self.problem.separable else values.reshape(taps)

    def _weights_at(self, k: int, c: Indices, taps: Sequence[Indices]) -> Floats:
        return self._kernel(self.noise["weights"])[tuple(taps)]
