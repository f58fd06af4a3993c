"""Runs the rewrites on a graph, and hands the result to Inductor."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._functorch import config as aot_config
from torch._guards import TracingContext, tracing
from torch._inductor import list_mode_options, list_options
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch.utils import _pytree as pytree

from autotune.common.errors import unknown
from autotune.torch.assigning import Assignment
from autotune.torch.backend.constants import Constants
from autotune.torch.backend.fold_batch_norm import fold_batch_norm
from autotune.torch.backend.memory_format import hide_memory_format
from autotune.torch.backend.nodes import value
from autotune.torch.backend.sizes import read_sizes_late
from autotune.torch.backend.take_over import TakeOver
from autotune.torch.backend.tracking import GraphLayer, Tracker
from autotune.torch.problems import is_convolution
from autotune.torch.settings import OPTIONS, Options

NEEDS_GRADIENTS = Assignment("its graph needs gradients; call the model under torch.no_grad()")


def inductor_config(mode: str | None, options: Mapping[str, Any]) -> dict[str, Any]:
    config = {name.replace("-", "_"): setting for name, setting in options.items()}
    for name in config:
        if name not in list_options():
            raise unknown("option", name, [*OPTIONS, *list_options()])
    return {**(list_mode_options(mode) if mode else {}), **config}


def needs_gradients(module: fx.GraphModule) -> bool:
    """Of Dynamo's graph."""
    results = (node.meta.get("example_value") for node in module.graph.nodes if node.op != "placeholder")
    return any(isinstance(one, Tensor) and one.grad_fn is not None for one in pytree.tree_leaves(list(results)))


def compile_unchanged(module: fx.GraphModule, inputs: Sequence[Any], config: dict[str, Any]) -> Callable[..., Any]:
    placeholders = module.graph.find_nodes(op="placeholder")
    parameters = [position for position, one in enumerate(inputs) if isinstance(one, torch.nn.Parameter)]
    sources = {placeholders[position]: position for position in parameters}
    calls = (node for node in module.graph.nodes if node.op == "call_function" and is_convolution(node.target))
    weights = {node: [sources[one] for one in node.all_input_nodes if one in sources] for node in calls}
    layers = [GraphLayer(node.name, next(iter(found), None), [], NEEDS_GRADIENTS) for node, found in weights.items()]
    tracker, compiled = Tracker(layers, parameters), compile_fx(module, inputs, config_patches=config)

    def run(*arguments: Any) -> Any:
        tracker.note_call(arguments)
        return compiled(*arguments)

    return run


def compile_rewritten(
    module: fx.GraphModule, inputs: Sequence[Any], *, options: Options, config: dict[str, Any]
) -> Callable[[list[Any]], Any]:
    """Of an ATen graph, on fake inputs."""
    context = TracingContext.get()
    static, graph = list(context.fw_metadata.static_input_indices), module.graph
    with context.fake_mode:
        read_sizes_late(graph)
        constants = Constants(graph, static)
        fold_batch_norm(graph, constants)
        take_over = TakeOver(graph, constants, options)
        take_over.run()
        hide_memory_format(graph, take_over.changed)
        constants.hoist_casts()
    values, kept = constants.split(module)

    examples = [inputs[position] for position in kept] + [value(node) for node in constants.hoisted]
    fixed = [new for new, old in enumerate(kept) if old in static] + list(range(len(kept), len(examples)))
    # Inductor would move the convolutions that it is left with to channels-last, and back again for ours.
    own = {"freezing": False} | ({"layout_optimization": False} if take_over.layout == "nchw" else {})
    compiled, tracker = _inductor(module, examples, fixed, config | own), Tracker(take_over.layers, static)

    def run(arguments: list[Any]) -> Any:
        tracker.note_call(arguments)
        given = [arguments[position] for position in kept] + values.for_inputs(arguments)
        return compiled(*given)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def _inductor(module: fx.GraphModule, inputs: list[Any], fixed: list[int], config: dict[str, Any]) -> Any:
    """`fixed` are the inputs that keep their addresses, which Inductor's CUDA graphs then do not copy."""

    def compile_lowered(*arguments: Any, **keywords: Any) -> Any:
        return compile_fx_inner(*arguments, **keywords | {"static_input_idxs": fixed})

    # Inductor traces the graph again, and must not take what the first tracing noted to be about this one.
    module.meta.clear()
    with tracing(TracingContext(TracingContext.get().fake_mode)), aot_config.patch(enable_autograd_cache=False):
        return compile_fx(module, inputs, inner_compile=compile_lowered, config_patches=config)
