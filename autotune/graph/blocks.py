"""Makes one operation of the convolutions of a block, such as an inverted residual.

This comes after all other passes, when kernels are selected, since it depends on what is measured on the device.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import starmap
from typing import Any

from autotune.common.errors import InputError
from autotune.graph.operations import Convolution, Graph, Operation
from autotune.graph.tensors import Tensor, View, views_of
from autotune.problems.block import (
    BLOCKS,
    DEPTHWISE,
    INNER_ACTIVATIONS,
    WIDE_OUTPUT,
    WIDE_RESIDUAL,
    BlockProblem,
    QuantizedBlockProblem,
)

_NAMES = {activation: name for name, activation in INNER_ACTIVATIONS.items()}


@dataclass(frozen=True, kw_only=True, eq=False)
class Block(Convolution):
    """Some convolutions in a row. It has the first one's input, and all else of the last."""

    problem: BlockProblem
    parts: tuple[Convolution, ...]

    @property
    def parameters(self) -> dict[str, View]:
        """The weights and the biases of its parts, by the names of its operands."""
        pairs = zip(self.problem.layers.values(), self.parts, strict=True)
        return {
            name: view
            for layer, part in pairs
            for name, view in zip((layer.weights, layer.bias), views_of(part.weights, part.bias), strict=True)
        }

    @property
    def operands(self) -> tuple[View, ...]:
        return *super().operands, *self.parameters.values(), *filter(None, [self.parts[0].residual])

    @property
    def wide_views(self) -> dict[str, View | None]:
        """The first layer's result and its residual, where those are operands of the block."""
        return (
            {WIDE_OUTPUT: self.parts[0].output, WIDE_RESIDUAL: self.parts[0].residual}
            if self.problem.wide_output
            else {}
        )

    @property
    def results(self) -> tuple[Tensor, ...]:
        return (self.parts[0].output.tensor,) * self.problem.wide_output + super().results


def fuse_blocks(graph: Graph, is_wanted: Callable[[Block], bool]) -> Graph:
    """Takes the wanted blocks in the order of `BLOCKS`. Each runs where its last layer did."""
    operations: dict[Operation, Operation] = {one: one for one in graph.operations}
    blocks = filter(None, starmap(_block, _chains(graph)))
    for block in sorted(blocks, key=lambda one: (one.problem.wide_output, BLOCKS.index(one.problem.block))):
        if all(operations.get(part) is part for part in block.parts) and is_wanted(block):
            for part in block.parts[:-1]:
                del operations[part]
            operations[block.parts[-1]] = block
    return replace(graph, operations=tuple(operations.values()))


def _chains(graph: Graph) -> Iterator[tuple[tuple[Convolution, ...], bool]]:
    """Convolutions with static weights that each read the one before, and whether the first's result must be stored.

    Only in a pair may others read that result too, and only after the second layer.
    """
    uses = Counter(view.tensor for one in graph.operations for view in (*one.operands, one.output))
    uses.update(view.tensor for view in graph.outputs.values())
    convolutions = [
        one
        for one in graph.operations
        if isinstance(one, Convolution)
        and one.output.tensor not in graph.static
        and all(view.tensor in graph.static for view in views_of(one.weights, one.bias))
    ]
    readers = {one.input: one for one in convolutions if uses[one.input.tensor] == 2}
    following = {one: readers[one.output] for one in convolutions if one.output in readers}
    yield from (((one, after, following[after]), False) for one, after in following.items() if after in following)
    yield from (((one, after), one.residual is not None) for one, after in following.items())
    first_readers = {tensor: one for one in reversed(graph.operations) for tensor in one.inputs}
    by_output = {one.output: one for one in convolutions if one not in following}
    for after in convolutions:
        wide = after.input.tensor
        is_read_once = sum(view.tensor is wide for view in after.operands) == 1
        if after.input in by_output and first_readers[wide] is after and is_read_once:
            yield (by_output[after.input], after), True


def _block(parts: Sequence[Convolution], stores_wide: bool) -> Block | None:
    """The block with exactly these layers, or None. Two 1×1 layers must have a wider tensor between them."""
    first, last = parts[0].problem, parts[-1].problem
    inner = tuple(_NAMES.get((one.problem.epilogue.activation, one.constants), "") for one in parts[:-1])
    depthwise = [one.problem.groups > 1 for one in parts]
    form = next((block for block in BLOCKS if [name == DEPTHWISE for name in block] == depthwise), None)
    if not form or (DEPTHWISE not in form and first.out_channels <= first.in_channels):
        return None
    if stores_wide and first.tensor_channels[1]:
        return None
    unsliced = [replace(one.problem, tensor_channels=(0, 0)) for one in parts]
    biases = *(f"{name}_bias" for name in form[:-1]), "bias"
    types: dict[str, Any] = {"input_type": parts[0].input.dtype, "output_type": parts[-1].output.dtype}
    with suppress(InputError):
        problem = (partial(QuantizedBlockProblem, **types) if last.quantized else BlockProblem)(
            batch=first.batch,
            in_channels=first.in_channels,
            wide_channels=first.out_channels,
            out_channels=last.out_channels,
            block=form,
            inner_activations=inner,
            wide_output=stores_wide,
            wide_residual=parts[0].residual is not None,
            precision=last.precision,
            layout=last.layout,
            epilogue=last.epilogue,
            gains=tuple(bias for bias, one in zip(biases, parts, strict=True) if one.problem.gains),
            axes=parts[depthwise.index(True) if DEPTHWISE in form else 0].problem.axes,
            tensor_channels=(first.tensor_channels[0], last.tensor_channels[1]),
        )
        if [layer.problem for layer in problem.layers.values()] == unsliced:
            kept = {key: getattr(parts[-1], key) for key in ("output", "weights", "bias", "constants", "residual")}
            origins = tuple(dict.fromkeys(origin for one in parts for origin in one.origins))
            return Block(problem=problem, parts=tuple(parts), input=parts[0].input, origins=origins, **kept)
    return None
