"""Computes a map inside the one that reads its result."""

from dataclasses import replace

from autotune.graph.expressions import nodes_of, substituted
from autotune.graph.operations import Graph, Map, Operation
from autotune.graph.passes.merging import merge_pairs
from autotune.graph.reindexing import Reindexing
from autotune.graph.tensors import Tensor, View

#: The most tensors that a fused map reads, and the most nodes in its expression. They bound its kernel's size.
MAX_INPUTS, MAX_NODES = 8, 64


def fuse_maps(producer: Operation, consumer: Map) -> Operation | None:
    if not isinstance(producer, Map) or producer.reduction:
        return None
    if any(view != producer.output for view in consumer.operands if view.tensor is producer.output.tensor):
        return None
    return _if_small(replace(consumer, value=substituted(consumer.value, {producer.output: producer.value})))


def fuse_through_view(producer: Operation, consumer: Map) -> Operation | None:
    """The same where the consumer reads a transpose, a slice or a reshaping. Only a copy is repeated by a broadcast."""
    view, *others = (one for one in consumer.operands if one.tensor is producer.output.tensor)
    if not isinstance(producer, Map) or producer.output.size != view.tensor.size or producer.reduction:
        return None
    if others or type(view) is not View or (view.distinct < view.size and not isinstance(producer.value, View)):
        return None
    reindexing = Reindexing(producer.output, producer.operands)
    shape = reindexing.split(view)
    split = {one: one.reshaped(shape) or one for one in (consumer.output, *consumer.operands)}
    if (under := reindexing.operands_under(split[view])) is None:
        return None
    value = substituted(consumer.value, {**split, view: substituted(producer.value, under)})
    return _if_small(replace(consumer, output=split[consumer.output], value=value))


def _if_small(fused: Map) -> Map | None:
    return fused if len(fused.operands) <= MAX_INPUTS and len(nodes_of(fused.value)) <= MAX_NODES else None


def fuse_unary_maps(graph: Graph) -> Graph:
    """Fuses only maps that are functions of a single tensor. That gathers the parts of each activation."""
    sources: dict[Tensor, Tensor] = {}
    for operation in graph.operations:
        own = {sources.get(tensor, tensor) for tensor in operation.inputs}
        whole = operation.output.size == operation.output.tensor.size
        if isinstance(operation, Map) and not operation.reduction and whole and len(own) == 1:
            sources[operation.output.tensor] = own.pop()

    def merge(producer: Operation, consumer: Map) -> Operation | None:
        unary = producer.output.tensor in sources and consumer.output.tensor in sources
        # A copy into another layout belongs to no node. It would keep an activation from its convolution.
        return fuse_maps(producer, consumer) if unary and consumer.origins else None

    return merge_pairs(graph, merge)
