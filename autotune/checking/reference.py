"""The reference convolution: as a Plan for the whole output, and in float64 for single points of it."""

import dataclasses
import math
import struct
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from autotune.algorithms import sources
from autotune.algorithms.builder import CONSTANTS, RESIDUAL, TENSORS, plain_items, plain_launch
from autotune.checking.noise import Noise
from autotune.plans.facts import Facts
from autotune.plans.plan import Argument, Buffer, Launch, Plan, Program, Role
from autotune.problems.convolution import PADDING_MODES, Problem
from autotune.problems.epilogue import Activation, ActivationConstants, Residual
from autotune.problems.precisions import STORAGE_TYPES

#: The most multiply-adds that one launch gives each compute unit of a GPU. Windows resets a GPU that is busy with one
#: launch for 2 s, and phones and Macs have such watchdogs too. This takes 0.2 s even at 0.1 billion a second.
LAUNCH_PRODUCTS = 2**24


def _steps(problem: Problem, depth: int, channels: int, height: int, width: int) -> tuple[int, ...]:
    """The distances between slices, and then between images, channels, rows and columns."""
    plane = height * width
    if problem.layout == "nhwc":
        return plane * channels, depth * plane * channels, 1, width * channels, channels
    return plane, channels * depth * plane, depth * plane, width, 1


def reference_plan(problem: Problem, facts: Facts) -> Plan:
    """Its output is float32 at every precision."""
    plan, count, epilogue = _sums(problem, facts), problem.elements["output"], problem.epilogue
    residual = [Buffer(RESIDUAL, Role.INPUT, count * problem.element_bytes)] if epilogue.residual else []
    size = count, problem.out_channels, problem.out_height * problem.out_width, problem.layout == "nc4hw4"
    values = struct.pack("<2i", epilogue.activation, epilogue.residual), struct.pack("<4I", *size)
    arguments: tuple[Argument, ...] = ("output", RESIDUAL if residual else "bias", CONSTANTS, *values)
    launch = plain_launch(_program(problem, facts), "reference_epilogue", count, facts, *arguments)
    return Plan((*plan.buffers, *residual), (), (*plan.launches, launch))


def _program(problem: Problem, facts: Facts) -> Program:
    defines = {**problem.number_type.defines, **_kind_defines(problem), **sources.device_defines(facts)}
    return sources.program("checking/reference.cl", defines)


def _kind_defines(problem: Problem) -> sources.Defines:
    return {
        "TRANSPOSED": problem.transposed,
        "PADDING_MODE": PADDING_MODES.index(problem.padding_mode),
        "IMAGE": bool(problem.image),
        "SEPARABLE": bool(problem.image and problem.image.separable),
        "INPUT_TYPE": STORAGE_TYPES[problem.type_of("input")],
    }


def _sums(problem: Problem, facts: Facts) -> Plan:
    """The convolution and the bias."""
    if problem.layout == "nc4hw4":
        return _between_relayouts(problem, facts)
    inputs = problem.in_channels, problem.height, problem.width
    outputs = problem.out_channels, problem.out_height, problem.out_width
    z = problem.z
    (in_slice, *in_steps), (out_slice, *out_steps) = (
        _steps(problem, z.size, *inputs),
        _steps(problem, z.outputs, *outputs),
    )
    sizes: list[Sequence[int]] = [
        *((problem.batch, *inputs), in_steps, (problem.batch, *outputs), out_steps),
        *(problem.kernel, problem.stride, problem.dilation, problem.padding[:2]),
        *((z.size, z.outputs, in_slice, out_slice), (z.kernel, z.stride, z.dilation, z.front), (problem.groups,)),
    ]
    arguments: tuple[Argument, ...] = (*TENSORS, *(struct.pack(f"<{len(numbers)}i", *numbers) for numbers in sizes))
    program, count, most = _program(problem, facts), problem.elements["output"], _launch_outputs(problem, facts)
    launches = (
        plain_launch(program, "reference", min(most, count - first), facts, *arguments, struct.pack("<I", first))
        for first in range(0, count, most)
    )
    return Plan(_tensors(problem), (), tuple(launches))


def _launch_outputs(problem: Problem, facts: Facts) -> int:
    """The most outputs of one launch, in whole work-groups for every compute unit. A CPU has no watchdog."""
    if facts.own.profile == "cpu":
        return problem.elements["output"]
    items = plain_items(facts)
    return facts.compute_units * items * max(1, LAUNCH_PRODUCTS // (items * problem.depth))


def _tensors(problem: Problem) -> tuple[Buffer, ...]:
    return tuple(
        Buffer(name, role, 4 * problem.elements[name] if name == "output" else problem.bytes_of(name))
        for name, role in TENSORS.items()
    )


def _between_relayouts(problem: Problem, facts: Facts) -> Plan:
    """The reference in NCHW, on copies of the tensors."""
    planar = _sums(dataclasses.replace(problem, layout="nchw"), facts)
    program = sources.program("checking/relayout.cl", problem.number_type.defines)

    def relayout(kernel: str, tensor: str, buffers: tuple[str, str], *size: int) -> Launch:
        sizes = struct.pack("<4i", problem.batch, *size)
        return plain_launch(program, kernel, problem.elements[tensor], facts, *buffers, sizes)

    x, _, _, y = planar.buffers
    launches = (
        relayout("from_quads", "input", ("input", "x"), problem.in_channels, problem.height, problem.width),
        *(
            dataclasses.replace(one, arguments=("x", "weights", "bias", "y", *one.arguments[4:]))
            for one in planar.launches
        ),
        relayout("to_quads", "output", ("y", "output"), problem.out_channels, problem.out_height, problem.out_width),
    )
    return Plan(
        (*_tensors(problem), Buffer("x", Role.SCRATCH, x.size), Buffer("y", Role.SCRATCH, y.size)), (), launches
    )


def exact_activation(
    x: NDArray[np.float64], activation: Activation, constants: ActivationConstants
) -> NDArray[np.float64]:
    functions: dict[Activation, Callable[[], NDArray[np.float64]]] = {
        Activation.CLAMP: lambda: np.clip(x, constants.low, constants.high),
        Activation.LEAKY_RELU: lambda: np.where(x > 0, x, (constants.slope or 0) * x),
        Activation.SILU: lambda: x / 2 * (1 + np.tanh(x / 2)),
        Activation.GELU: lambda: x / 2 * np.vectorize(math.erfc)(-x / math.sqrt(2)),
        Activation.GELU_TANH: lambda: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
        Activation.HARDSWISH: lambda: x * np.clip(x + 3, 0, 6) / 6,
        Activation.SIGMOID: lambda: (1 + np.tanh(x / 2)) / 2,
        Activation.TANH: lambda: np.tanh(x),
    }
    return functions[activation]()


def _inputs_under(problem: Problem, axis: int, output: int, taps: NDArray[np.int64]) -> NDArray[np.int64]:
    """Along an axis, the input that each tap brings to an output. It is negative where there is none."""
    spatial = problem.spatial
    stride, reach = spatial.stride[axis], taps * spatial.dilation[axis] - spatial.padding[axis]
    if problem.transposed:
        return np.where((output - reach) % stride, -1, (output - reach) // stride)
    at, size = output * stride + reach, problem.input_size[axis]
    if problem.padding_mode == "reflect":
        period = max(1, 2 * (size - 1))
        return np.minimum(at % period, -at % period)
    return {"zeros": at, "replicate": np.clip(at, 0, size - 1), "circular": at % size}[problem.padding_mode]


def _weights_at(problem: Problem, weights: Noise, coordinates: list[NDArray[np.int64]]) -> NDArray[np.float64]:
    *_, r, s = coordinates
    if problem.image and problem.image.separable:
        return weights.at(r) * weights.at(problem.kernel[0] + s)
    return weights.at(np.ravel_multi_index((r, s) if problem.image else coordinates, problem.weights_shape))


def exact_output(problem: Problem, tensors: Mapping[str, Noise], index: int, constants: ActivationConstants) -> float:
    """One output, by its flat index."""
    place = [int(coordinate) for coordinate in np.unravel_index(index, problem.output_shape)]
    if problem.layout == "nc4hw4":
        place[1] = 4 * place[1] + place.pop()
    n, k, *position = (place[0], place[-1], *place[1:-1]) if problem.layout == "nhwc" else place
    if k >= problem.out_channels:
        return 0.0
    c, *taps = np.indices((problem.group_channels, *problem.spatial.kernel)).reshape(-1, problem.depth)
    under = [_inputs_under(problem, axis, output, taps[axis]) for axis, output in enumerate(position)]
    inside = np.all([(at >= 0) & (at < size) for at, size in zip(under, problem.input_size, strict=True)], axis=0)

    channels = k // problem.group_filters * problem.group_channels + c
    coordinates: list[NDArray[np.int64]] = [np.full_like(c, n), channels, *under]
    if problem.layout == "nhwc":
        coordinates.append(coordinates.pop(1))
    elif problem.layout == "nc4hw4":
        coordinates = [coordinates[0], channels // 4, *under, channels % 4]
    pixels = np.ravel_multi_index([axis[inside] for axis in coordinates], problem.input_shape)
    planes = (channels, np.full_like(c, k % problem.group_filters)) if problem.transposed else (np.full_like(c, k), c)
    weights = _weights_at(problem, tensors["weights"], [axis[inside] for axis in (*planes, *taps)])
    total = tensors["input"].at(pixels) @ weights + tensors["bias"].at(np.array([0 if problem.image else k]))[0]
    epilogue = problem.epilogue
    residual = float(tensors[RESIDUAL].at(np.array([index]))[0]) if epilogue.residual else 0.0
    before, after = (residual, 0.0) if epilogue.residual == Residual.BEFORE else (0.0, residual)
    return float(exact_activation(np.array(total + before), epilogue.activation, constants)) + after
