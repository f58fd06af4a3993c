"""Collects a Plan's buffers and launches, and supplies what all convolution kernels have in common."""

import dataclasses
import math
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

from autotune.algorithms import sources
from autotune.algorithms.dot_products import Dot
from autotune.algorithms.sources import Defines
from autotune.common import paths
from autotune.common.errors import InputError, unknown
from autotune.plans.facts import Facts
from autotune.plans.plan import Argument, Buffer, Launch, Plan, Program, Role, Variable
from autotune.problems.block import DEPTHWISE, EXPAND, PROJECT, WIDE_OUTPUT, WIDE_RESIDUAL, BlockProblem
from autotune.problems.convolution import PADDING_MODES, Problem
from autotune.problems.epilogue import RESIDUAL, UNBOUNDED
from autotune.problems.precisions import STORAGE_TYPES
from autotune.problems.prologue import AFFINE, Prologue

#: The argument that takes the bytes of `ActivationConstants`. Stored bundles know it by this name.
CONSTANTS = Variable("range")
#: The argument that says where slices of wider tensors start: see `slices.starts_argument`.
SLICE_STARTS = Variable("slice starts")
#: The arguments for a kernel's OUTPUT_PARAMETERS. Where the epilogue has a residual, `launch` adds that.
OUTPUT = ("bias", "output", CONSTANTS)
#: The work-group size of a kernel that gives each element a work-item and is not tuned: see `plain_items`.
PLAIN_ITEMS = 64
#: The bits that each value of `PlanBuilder.define_sized` takes.
SIZED_BITS = 10
#: What a quantised layer's kernels get in the place of the bias, and its bytes besides three words for each filter.
REQUANTIZATION, REQUANTIZATION_BYTES = "requantization", 128

TENSORS = {"input": Role.INPUT, "weights": Role.WEIGHTS, "bias": Role.BIAS, "output": Role.OUTPUT}


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def balanced(total: int, most: int) -> int:
    """The smallest share that covers `total` in as few shares as `most` does."""
    return ceil_div(total, ceil_div(total, most))


def overhang(*sizes: tuple[int, int]) -> float:
    """The factor by which (size, tile) pairs grow when each is rounded up to whole tiles."""
    return math.prod(round_up(size, tile) / size for size, tile in sizes)


def vector_width(*lengths: int) -> int:
    """The most elements in one aligned load or store that divide every length."""
    return math.gcd(4, *lengths)


def patch_size(problem: Problem, rows: int, columns: int) -> tuple[int, int]:
    """The rows and columns of input under a tile of outputs."""
    return (rows - 1) * problem.stride[0] + problem.span[0], (columns - 1) * problem.stride[1] + problem.span[1]


def is_pointwise(problem: Problem) -> bool:
    """Whether each output of a slice reads the input's pixel in its own place, and no other."""
    return problem.kernel == problem.stride == (1, 1) and not any(problem.padding)


def pixel_pitch(problem: Problem, channels: int) -> int:
    """The elements from one pixel to the next in a tensor with that many channels."""
    return channels if problem.layout == "nhwc" else 1


def plain_items(facts: Facts) -> int:
    return min(PLAIN_ITEMS, facts.max_work_items)


def plain_launch(program: Program, kernel: str, elements: int, facts: Facts, *arguments: Argument) -> Launch:
    """A launch with a work-item for each element, and some to spare in the last work-group."""
    items = plain_items(facts)
    return Launch(program, kernel, (ceil_div(elements, items),), (items,), arguments)


def type_defines(problem: Problem) -> dict[str, int | str]:
    """What selects the tensors' types in kernels/base.h."""
    defines: dict[str, int | str] = dict(problem.number_type.defines)
    if problem.quantized:
        source, target = (problem.operands[name].dtype for name in ("input", "output"))
        defines |= {"QUANTIZED": True, "INPUT_TYPE": STORAGE_TYPES[source], "OUTPUT_TYPE": STORAGE_TYPES[target]}
        defines |= {"FLOAT_OUTPUT": target == "float32", "OUTPUT_LEAST": -128 * (target == "int8")}
    return defines


def caller_buffers(problem: Problem) -> list[Buffer]:
    """The buffers of its operands. A block's further weights and biases have the role of weights."""
    names = {**TENSORS, **problem.operands}
    roles = TENSORS | {RESIDUAL: Role.INPUT, AFFINE: Role.INPUT, WIDE_RESIDUAL: Role.INPUT, WIDE_OUTPUT: Role.OUTPUT}
    return [Buffer(name, roles.get(name, Role.WEIGHTS), problem.operands[name].tensor.bytes) for name in names]


def _block_defines(problem: BlockProblem) -> dict[str, int | str]:
    """See kernels/common/block.h."""
    defines: dict[str, int | str] = {
        f"HAS_{name.upper()}": name in problem.block for name in (EXPAND, DEPTHWISE, PROJECT)
    }
    for name, layer in problem.layers.items():
        if layer.constants:
            low, high = struct.unpack("<2I", bytes(layer.constants))
            defines[f"{name.upper()}_GAINS"] = bool(layer.problem.gains)
            defines[f"{name.upper()}_ACTIVATION"] = int(layer.problem.epilogue.activation)
            defines[f"{name.upper()}_CONSTANTS"] = f"as_float2((uint2)({low:#x}u, {high:#x}u))"
    defines |= {"WIDE_OUTPUT": problem.wide_output, "WIDE_RESIDUAL": problem.wide_residual}
    return defines | {"WIDE_CHANNELS": problem.wide_channels}


def _prologue_defines(prologue: Prologue) -> dict[str, int | str]:
    low, high = (f"as_float({bits:#x}u)" for bits in struct.unpack("<2I", bytes(prologue.constants)))
    flags = {"PROLOGUE": True, "PROLOGUE_HAS_SHIFT": prologue.has_shift, "PROLOGUE_PER_IMAGE": prologue.per_image}
    return {**flags, "PROLOGUE_ACTIVATION": int(prologue.activation), "PROLOGUE_LOW": low, "PROLOGUE_HIGH": high}


def _layer_defines(problem: Problem, *, dynamic_shape: bool) -> dict[str, int | str]:
    sizes = problem.slices, problem.height, problem.width
    tensors = problem.operands["input"], problem.operands["output"]
    names: dict[tuple[str, ...], Sequence[int | str]] = {
        ("BATCH", "HEIGHT", "WIDTH"): ("sizes.s0", "sizes.s1", "sizes.s2") if dynamic_shape else sizes,
        ("CHANNELS", "FILTERS", "GROUPS"): (problem.in_channels, problem.out_channels, problem.groups),
        ("INPUT_TENSOR_CHANNELS", "OUTPUT_TENSOR_CHANNELS"): [one.tensor.extents[1] for one in tensors],
        ("CHANNEL_SLICES",): [any(problem.tensor_channels)],
        ("KERNEL_HEIGHT", "KERNEL_WIDTH"): problem.kernel,
        ("STRIDE_Y", "STRIDE_X"): problem.stride,
        ("DILATION_Y", "DILATION_X"): problem.dilation,
        ("PAD_TOP", "PAD_LEFT", "PAD_BOTTOM", "PAD_RIGHT"): problem.padding,
        ("NHWC", "NC4HW4"): (problem.layout == "nhwc", problem.layout == "nc4hw4"),
    }
    defines = type_defines(problem)
    for keys, values in names.items():
        defines.update(zip(keys, values, strict=True))
    if not problem.pads_with_zeros:
        defines["INPUT_PADDING_MODE"] = PADDING_MODES.index(problem.padding_mode)
    for z in problem.axes[:-2]:
        defines |= {"CONVOLUTION_3D": True, "DEPTH": z.size, "KERNEL_DEPTH": z.kernel, "STRIDE_Z": z.stride}
        defines |= {"DILATION_Z": z.dilation, "PAD_FRONT": z.before, "PAD_BACK": z.after}
    if problem.pool:
        defines |= {"POOL_KERNEL": problem.pool.kernel, "POOL_PADDING": problem.pool.padding}
    if problem.prologue:
        defines |= _prologue_defines(problem.prologue)
    return defines | _block_defines(problem) if isinstance(problem, BlockProblem) else defines


class PlanBuilder:
    def __init__(
        self, problem: Problem, facts: Facts, parameters: Defines, folder: Path, *, dynamic_shape: bool
    ) -> None:
        """Starts a Plan. Kernel files are looked for in `folder`, and then among the package's."""
        self.problem, self.dynamic_shape, self._facts, self._folder = problem, dynamic_shape, facts, folder
        self._layer = _layer_defines(problem, dynamic_shape=dynamic_shape)
        self._defines: dict[str, int | str] = {name.upper(): value for name, value in parameters.items()}
        if taken := self._defines.keys() & self._layer.keys():
            raise InputError(f"{min(taken)} is a macro of the layer; give that parameter another name")
        #: See `Algorithm.aligned`.
        self.aligned = True
        self._sized: list[int] = []
        self._options = ""
        self._buffers = [buffer for buffer in caller_buffers(problem) if buffer.name != RESIDUAL]
        self._prepare: list[Launch] = []
        self._launches: list[Launch] = []
        self._use_epilogue(problem)
        #: The arguments for a kernel's PROLOGUE_PARAMETER.
        self.affine: tuple[str, ...] = (AFFINE,) if problem.prologue else ()

    def define(self, **defines: int | str) -> None:
        """Adds to the defines, which start as the problem's sizes and the parameters in capitals."""
        self._defines.update(defines)

    def define_sized(self, **defines: int) -> None:
        """Adds defines that depend on the image size. With `dynamic_shape`, up to three are packed in `sizes.s3`."""
        for name, value in defines.items():
            if self.dynamic_shape:
                assert len(self._sized) < 3
                assert 0 <= value < 2**SIZED_BITS
                self._defines[name] = f"(sizes.s3 >> {SIZED_BITS * len(self._sized)} & {2**SIZED_BITS - 1})"
                self._sized.append(value)
            else:
                self._defines[name] = value

    def floats(self, name: str, role: Role, count: int) -> None:
        self.buffer(name, role, 4 * count)

    def buffer(self, name: str, role: Role, size: int) -> None:
        self._add(Buffer(name, role, size))

    def image(self, name: str, role: Role, width: int, height: int, lane_bytes: int) -> None:
        """Adds an `image2d_t` whose texels are four floats or four halves."""
        self._add(Buffer.image(name, role, width, height, lane_bytes))

    def constant(self, name: str, data: bytes) -> None:
        self._add(Buffer(name, Role.CONSTANT, len(data), data))

    def prepare(self, file: str | Path, *arguments: Argument, elements: int, generated: str = "") -> None:
        """Runs the kernel named like `file` once for a set of weights, with a work-item for each element."""
        path = sources.located(file, self._folder)
        program = sources.program(path, self._defines, generated=generated, options=self._options)
        self._prepare.append(plain_launch(program, Path(file).stem, elements, self._facts, *arguments))

    def prepare_requantization(self, dot: Dot) -> None:
        """Sets a quantised layer's launches up for an instruction. See kernels/common/quantization.h."""
        filters, self._options = self.problem.out_channels, dot.options
        self.define(**dot.defines(self.problem.operands["input"].dtype))
        self.buffer(REQUANTIZATION, Role.PREPARED, REQUANTIZATION_BYTES + 12 * filters)
        sizes = struct.pack("<I", filters), struct.pack("<I", self.problem.elements["weights"] // filters)
        self.prepare("common/prepare_requantization.cl", "weights", "bias", REQUANTIZATION, *sizes, elements=filters)

    def launch(
        self,
        file: str | Path,
        *arguments: Argument,
        groups: int,
        items: tuple[int, ...],
        generated: str = "",
        options: str = "",
    ) -> None:
        """Runs the kernel named like `file` in each call. Its last parameter is `sizes`."""
        path = sources.located(file, self._folder)
        program = sources.program(path, self._defines, generated=generated, options=options or self._options)
        if self.problem.quantized:
            arguments = tuple(REQUANTIZATION if argument == "bias" else argument for argument in arguments)
        if self.epilogue.residual and CONSTANTS in arguments:
            end = arguments.index(CONSTANTS) + 1
            arguments = (*arguments[:end], RESIDUAL, *arguments[end:])
        if any(self.problem.tensor_channels):
            arguments = (*arguments, SLICE_STARTS)
        # Work-groups lie along the first dimension alone, because some devices limit the others to 65535.
        grid = (groups, *(1 for _ in items[1:]))
        sized = sum(value << SIZED_BITS * place for place, value in enumerate(self._sized))
        sizes = struct.pack("<4i", self.problem.slices, self.problem.height, self.problem.width, sized)
        self._launches.append(Launch(program, Path(file).stem, grid, items, (*arguments, sizes)))

    def launch_plain(self, file: str | Path, *arguments: Argument, elements: int) -> None:
        """Does `launch` with a work-item for each element."""
        items = plain_items(self._facts)
        self.launch(file, *arguments, groups=ceil_div(elements, items), items=(items,))

    def launch_prologue(self, result: str) -> None:
        """Runs the prologue as a kernel of its own, into new scratch."""
        problem, source = self.problem, self.problem.operands["input"]
        plane = 1 if self.dynamic_shape else problem.height * problem.width
        self.define(LOAD_WIDTH=(width := vector_width(problem.in_channels if problem.layout == "nhwc" else plane)))
        self.define(PASSES=(passes := 8))  # With fewer, a GPU cannot start work-groups fast enough.
        self.buffer(result, Role.SCRATCH, source.bytes)
        file = paths.packaged("kernels") / "common/apply_prologue.cl"
        self.launch_plain(file, "input", result, AFFINE, elements=ceil_div(source.elements, width * passes))

    def launch_epilogue(self, *partials: str) -> None:
        """Runs the epilogue as a kernel of its own: on the partial sums of split-K, or else on the output."""
        problem = self.problem
        plane = problem.out_height * problem.out_width if self.aligned else 1
        width = vector_width(plane if problem.layout == "nchw" else problem.out_channels)
        if width < 4 and (self.dynamic_shape or problem.layout == "nc4hw4"):
            width = 1
        self.define(STORE_WIDTH=width)
        file = paths.packaged("kernels") / "common/finish_output.cl"
        self.launch_plain(file, *partials, *OUTPUT, elements=problem.elements["output"] // width)

    def append_epilogue(self, problem: Problem) -> None:
        """Adds the epilogue as a launch in place, after kernels that can only clamp. Those run with no bounds."""
        for number, launch in enumerate(self._launches):
            arguments = tuple(bytes(UNBOUNDED) if argument == CONSTANTS else argument for argument in launch.arguments)
            self._launches[number] = dataclasses.replace(launch, arguments=arguments)
        self._defines = {"SPLIT_K": 1}
        bias = Buffer("bias", Role.BIAS, problem.operands["bias"].bytes)
        self._buffers = [bias if one.name == "bias" else one for one in self._buffers]
        self._use_epilogue(problem)
        self.launch_epilogue()

    def include(self, plan: Plan, prefix: str, given: Mapping[str, Argument]) -> None:
        """Adds another Plan's launches. `given` replaces its caller's buffers and variables, by their names."""
        own = {buffer.name: prefix + buffer.name for buffer in plan.buffers if not buffer.role.external}
        for buffer in plan.buffers:
            if buffer.name in own:
                self._add(dataclasses.replace(buffer, name=own[buffer.name]))
        self._prepare += (launch.replacing({**own, **given}) for launch in plan.prepare)
        self._launches += (launch.replacing({**own, **given}) for launch in plan.launches)

    def finish(self) -> Plan:
        names = [buffer.name for buffer in self._buffers]
        for launch in self._prepare + self._launches:
            _check(launch, names)
        return Plan(tuple(self._buffers), tuple(self._prepare), tuple(self._launches))

    def _use_epilogue(self, problem: Problem) -> None:
        self.epilogue = epilogue = problem.epilogue
        self.define(**self._layer, EPILOGUE_ACTIVATION=int(epilogue.activation))
        self.define(EPILOGUE_RESIDUAL=int(epilogue.residual), EPILOGUE_GAINS="bias" in problem.gains)
        if epilogue.residual:
            self.buffer(RESIDUAL, Role.INPUT, self.problem.operands["output"].tensor.bytes)

    def _add(self, buffer: Buffer) -> None:
        if buffer.name in (CONSTANTS.name, *(other.name for other in self._buffers)):
            raise InputError(f"the name {buffer.name!r} is taken; give the buffer another")
        self._buffers.append(buffer)


def _check(launch: Launch, buffers: list[str]) -> None:
    """Catches a plugin's mistakes here, where the error can name them, and not when the Plan runs."""
    if not all(isinstance(count, int) and count > 0 for count in launch.groups + launch.items):
        raise InputError(f"{launch.kernel} has {launch.groups[0]!r} groups of {launch.items}; give ints above 0")
    for argument in launch.arguments:
        if not isinstance(argument, Argument):
            raise InputError(f"{launch.kernel} is given {argument!r:.60}; pass a buffer's name or a value's bytes")
        if isinstance(argument, str) and argument not in buffers:
            raise unknown(f"buffer of {launch.kernel}", argument, buffers)
