"""Replaces each convolution that we should run, with its epilogue, by the operator."""

import dataclasses
import hashlib

import torch
from torch import fx
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx.experimental.symbolic_shapes import statically_known_true

from autotune.common.errors import InputError
from autotune.layers.network import TRANSPOSED_3D, wrong_type
from autotune.runtime.choosing import LayerChoices
from autotune.torch.assigning import Assignment, Call, assign
from autotune.torch.backend.constants import Constants
from autotune.torch.backend.fold_batch_norm import FOLDED
from autotune.torch.backend.fuse_epilogue import Fusion, fusion_after
from autotune.torch.backend.fuse_padding import input_and_geometry
from autotune.torch.backend.memory_format import layout_for_graph
from autotune.torch.backend.nodes import add_node, aten, convolutions, is_on_our_devices, replace, value
from autotune.torch.backend.tracking import GraphLayer
from autotune.torch.layer import new_layer
from autotune.torch.operator import convolution as our_operator
from autotune.torch.problems import allows_tf32, as_images, problem_of
from autotune.torch.settings import PRECISIONS, Options, Settings, memory_format_of


class TakeOver:
    def __init__(self, graph: fx.Graph, constants: Constants, options: Options) -> None:
        self._graph, self._constants = graph, constants
        runnable = [node for node in convolutions(graph) if not _refusal(node)]
        x, weight = map(value, runnable[0].args[:2]) if runnable else (None, None)
        self.layout = layout_for_graph(as_images(x, weight), weight, options) if runnable else None
        self._options = dataclasses.replace(options, layout=self.layout)
        # It is the same in every process, so that Inductor finds the rewritten graph in its cache.
        signature = graph.python_code("self").src, [str(value(node)) for node in constants.inputs]
        self._model = hashlib.sha256(repr(signature).encode()).hexdigest()[:16]
        self.layers: list[GraphLayer] = []
        #: The nodes whose memory format may have changed.
        self.changed: set[fx.Node] = set()

    def run(self) -> None:
        for node in convolutions(self._graph):
            name, source, folded = _name(node), self._constants.source_of(node.args[1]), node.meta.get(FOLDED, [])
            fusion = fusion_after(node)
            settings = Settings(
                name=name,
                model=f"{self._model} {node.name}",
                options=self._options,
                compiled=True,
                activation=fusion.activation,
                residual_last=fusion.residual_last,
            )
            if left := self._why_left(fusion, settings):
                self._leave(node)
                self.layers.append(GraphLayer(name, source, folded, left))
            else:
                self._replace(fusion, settings.to_json())
                self.layers.append(GraphLayer(name, source, folded + fusion.names, settings.to_json()))

    def _why_left(self, fusion: Fusion, settings: Settings) -> Assignment | None:
        """With dynamic shapes the operator decides, for each size that comes."""
        node = fusion.nodes[0]
        if reason := _refusal(node):
            return Assignment(reason)
        source, geometry = input_and_geometry(node)
        x, weight = value(source), value(node.args[1])
        sizes = *x.shape, *weight.shape, *geometry.stride, *geometry.padding, *geometry.dilation, geometry.groups
        if self._options.insists or not all(isinstance(size, int) for size in (*sizes, *geometry.output_padding)):
            return None
        precision = self._options.precision_of(x.dtype, tf32=allows_tf32(x.device))
        try:
            problem = problem_of(as_images(x, weight).shape, weight.shape, geometry, precision, str(self.layout))
        except InputError as error:
            return Assignment(str(error))
        operands = {"has_bias": node.args[2] is not None, "has_residual": fusion.residual is not None}
        with unset_fake_temporarily():
            assignment = assign(Call(problem=problem, device=x.device, settings=settings, **operands), LayerChoices())
        return None if assignment.kernels else assignment

    def _leave(self, node: fx.Node) -> None:
        """Inductor gets it with its weights folded and, if it is of our kind, in the graph's memory format."""
        x, weight, bias, *geometry = node.args
        memory_format = torch.contiguous_format
        with self._graph.inserting_before(node):
            if self.layout and not _refusal(node) and value(weight).dim() > 3:
                memory_format = memory_format_of(self.layout, value(weight).dim())
                x = add_node(self._graph, aten.contiguous.default, x, memory_format=memory_format)
            elif FOLDED not in node.meta:
                return
            if self._constants.has_all(weight, bias):
                weight, bias = self._constants.hoist(weight, memory_format), bias and self._constants.hoist(bias)
        node.args = x, weight, bias, *geometry
        self.changed.add(node)

    def _replace(self, fusion: Fusion, settings: str) -> None:
        graph, constants, node, last = self._graph, self._constants, fusion.nodes[0], fusion.nodes[-1]
        (padded, weight, bias), (x, geometry) = node.args[:3], input_and_geometry(node)
        is_row, memory_format = (
            value(weight).dim() == 3,
            memory_format_of(str(self.layout), max(4, value(weight).dim())),
        )

        def in_format(tensor: fx.Node) -> fx.Node:
            images = add_node(graph, aten.unsqueeze.default, tensor, 2) if is_row else tensor
            return add_node(graph, aten.contiguous.default, images, memory_format=memory_format)

        with graph.inserting_before(last):
            if constants.has_all(weight, bias):
                # With dynamic shapes cuDNN may run it for some sizes, and reads the weights in the input's format.
                weight = constants.hoist(weight, torch.contiguous_format if is_row else memory_format)
                bias = bias and constants.hoist(bias)
                constants.layers.append((weight, bias))
            operands = in_format(x), weight, bias, fusion.residual and in_format(fusion.residual)
            call = graph.call_function(our_operator, (*operands, *geometry, settings))
            call.meta["val"] = value(last).unsqueeze(2) if is_row else value(last)
            replace(fusion.nodes, add_node(graph, aten.squeeze.dim, call, 2) if is_row else call)
        if padded is not x and not padded.users:
            graph.erase_node(padded)
        self.changed.add(call)
        new_layer(settings)


def _refusal(node: fx.Node) -> str | None:
    x, weight = map(value, node.args[:2])
    *_, transposed, _, _ = node.args
    if weight.dim() > 4 and transposed:
        return TRANSPOSED_3D
    if x.dtype not in PRECISIONS:
        return str(wrong_type(x.dtype))
    if not is_on_our_devices(node):
        return f"its tensors are on {x.device}, which is neither the CPU nor an NVIDIA card"
    return "its input is empty" if statically_known_true(x.numel() * weight.numel() == 0) else None


def _name(node: fx.Node) -> str:
    """That of the innermost module, within whatever the graph was traced from."""
    path, _ = next(reversed(node.meta.get("nn_module_stack", {}).values()), ("", None))
    return str(path.partition("].")[2] or node.name)
