"""Fuses the addition of another tensor into a convolution's epilogue, before or after its activation."""

from dataclasses import replace

from autotune.graph.expressions import Call
from autotune.graph.operations import Convolution, Map, Operation
from autotune.graph.passes.merging import read_in_place
from autotune.graph.tensors import View
from autotune.problems.epilogue import Residual


def fuse_residual(producer: Operation, consumer: Map) -> Operation | None:
    if not (isinstance(producer, Convolution) and (sums := read_in_place(producer, consumer))) or producer.residual:
        return None
    match consumer.value:
        case Call("add", (View() as first, View() as second)) if (first == sums) != (second == sums):
            other = second if first == sums else first
        case _:
            return None
    if other != sums.of(other.tensor) or other.dtype != sums.dtype:
        return None
    epilogue = replace(producer.problem.epilogue, residual=Residual.BEFORE if producer.is_linear else Residual.AFTER)
    output = producer.output.of(consumer.output.tensor)
    return replace(
        producer, output=output, residual=output.of(other.tensor), problem=replace(producer.problem, epilogue=epilogue)
    )
