"""The reference for a block: the reference convolution of each layer in turn, with float32 tensors between them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from autotune.algorithms import sources
from autotune.algorithms.builder import CONSTANTS, caller_buffers
from autotune.checking.convolution import GAINS_SCALE, SCALES, ConvolutionReference, coordinates, flat_indices
from autotune.checking.noise import Noise
from autotune.checking.patterns import Floats
from autotune.checking.reference import TOLERANCE, Reference, exact_activation, reference_of
from autotune.plans.plan import Argument, Buffer, Launch, Plan, Role
from autotune.problems.block import DEPTHWISE, BlockProblem
from autotune.problems.epilogue import RESIDUAL, Residual

#: The root mean square of an inner layer's sums, at which some reach the bound of ReLU6.
INNER_SIZE = 2.5


@dataclass(frozen=True)
class _AfterAnother(ConvolutionReference):
    """The reference of a layer whose input is another reference's output."""

    @property
    def _defines(self) -> sources.Defines:
        return {**super()._defines, "INPUT_TYPE": "float"}


@reference_of.register(BlockProblem)
@dataclass(frozen=True)
class BlockReference(Reference):
    problem: BlockProblem

    @cached_property
    def noise(self) -> Mapping[str, Noise]:
        """Each layer's weights suit the size of its input, so that the outputs are near 1 as a single layer's are."""
        scales, size = dict(SCALES), SCALES["input"] / math.sqrt(3)
        for problem, weights, bias, constants in self.problem.layers.values():
            terms = problem.group_channels * math.prod(min(axis.kernel, axis.size) for axis in problem.axes)
            sums = INNER_SIZE if constants else 1.0
            scales |= {weights: sums / size * math.sqrt(3 / terms), bias: sums * SCALES["bias"]}
            if constants:
                sample = sums * np.random.default_rng(0).standard_normal(256)
                size = round(
                    math.sqrt(np.mean(exact_activation(sample, problem.epilogue.activation, constants) ** 2)), 2
                )
        scales |= dict.fromkeys(self.problem.gains, GAINS_SCALE)
        names = (name for name in self.problem.operands if name != "output")
        return {
            name: Noise(self.problem.elements[name], seed, scales[name], self.problem.number_type)
            for seed, name in enumerate(names, start=1)
        }

    @property
    def tolerance(self) -> float:
        return TOLERANCE * len(self.problem.block)

    def plan(self) -> Plan:
        buffers = {buffer.name: buffer for buffer in caller_buffers(replace(self.problem, tensor_channels=(0, 0)))}
        launches, source = list[Launch](), "input"
        for name, (problem, weights, bias, constants) in self.problem.layers.items():
            target, role = (name, Role.SCRATCH) if constants else ("output", Role.OUTPUT)
            buffers[target] = Buffer(target, role, 4 * problem.elements["output"])
            given: dict[str, Argument] = {"input": source, "weights": weights, "bias": bias, "output": target}
            given |= {CONSTANTS.name: bytes(constants)} if constants else {}
            reference = (_AfterAnother if launches else ConvolutionReference)(problem, self.facts)
            launches += (launch.replacing(given) for launch in reference.plan().launches)
            source = target
        return Plan(tuple(buffers.values()), (), tuple(launches))

    def exact(self, index: int) -> float:
        problem, operand = self.problem, self.problem.operands["input"]
        n, k, *position = coordinates(problem.operands["output"], index)
        taps = np.indices(problem.kernel).reshape(2, -1)
        y, x = (
            at * a.stride + tap * a.dilation - a.before for a, at, tap in zip(problem.axes, position, taps, strict=True)
        )
        inside = (y >= 0) & (y < problem.height) & (x >= 0) & (x < problem.width)
        c, y, x = np.broadcast_arrays(np.arange(problem.in_channels)[:, None], y[inside], x[inside])
        # [channels][the pixels under the kernel], and one pixel after the depthwise layer.
        values = self.noise["input"].at(flat_indices(operand, np.full_like(c, n), c, y, x))
        residual = float(self.noise[RESIDUAL].at(np.array([index]))[0]) if problem.epilogue.residual else 0.0
        before, after = (residual, 0.0) if problem.epilogue.residual == Residual.BEFORE else (0.0, residual)
        for name, (layer, weights_name, bias_name, constants) in problem.layers.items():
            weights = self._values[weights_name].reshape(layer.out_channels, -1)
            bias, *gains = self._values[bias_name].reshape(-1, layer.out_channels, 1)
            sums = (weights[:, inside] * values).sum(1, keepdims=True) if name == DEPTHWISE else weights @ values
            sums = math.prod(gains, start=sums + bias) + (0.0 if constants else before)
            values = (
                exact_activation(sums, layer.epilogue.activation, constants or self.constants) if sums.size else sums
            )
        return float(values[k, 0]) + after

    @cached_property
    def _values(self) -> dict[str, Floats]:
        """All the weights and biases."""
        names = (name for layer in self.problem.layers.values() for name in (layer.weights, layer.bias))
        return {name: self.noise[name].at(np.arange(self.problem.elements[name])) for name in names}
