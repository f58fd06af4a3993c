"""Computes a map inside the one that reads its result."""

from dataclasses import replace

from autotune.graph.expressions import nodes_of, substituted
from autotune.graph.operations import Graph, Map, Operation
from autotune.graph.passes.merging import merge_pairs
from autotune.graph.tensors import Tensor

#: The most tensors that a fused map reads, and the most nodes in its expression. They bound its kernel's size.
MAX_INPUTS, MAX_NODES = 8, 64


def fuse_maps(producer: Operation, consumer: Map) -> Operation | None:
    if not isinstance(producer, Map) or producer.reduction:
        return None
    if any(view != producer.output for view in consumer.operands if view.tensor is producer.output.tensor):
        return None
    fused = replace(consumer, value=substituted(consumer.value, {producer.output: producer.value}))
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
