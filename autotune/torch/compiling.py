"""Compiles a graph of Dynamo's. AOTAutograd lowers it to ATen, with no mutation and with autocast as casts."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import fx

from autotune.graph.aten import is_convolution
from autotune.graph.aten.nodes import read_sizes_late, traced, weight_source
from autotune.graph.aten.resizing import keep_resizing_whole
from autotune.runtime.head_start import head_start
from autotune.selection.warning import warn_once
from autotune.torch import private
from autotune.torch.nodes import name_of, settings_of
from autotune.torch.places import is_nvidia
from autotune.torch.policy import Policy
from autotune.torch.stitching import with_regions
from autotune.torch.takeover import NEEDS_GRADIENTS, Takeover
from autotune.torch.verdicts import Site, Tracker, Verdict

Compiled = Callable[..., Any]
#: Inductor's settings, or None where eager PyTorch runs what we do not.
Config = Mapping[str, Any] | None


def compile_traced(module: fx.GraphModule, inputs: Sequence[Any], *, policy: Policy, config: Config = None) -> Compiled:
    calls = [node for node in module.graph.nodes if node.op == "call_function" and _convolves(node.target)]
    training = {node for node in module.graph.nodes if node.op != "placeholder" and _needs_gradients(node)}
    if training.issuperset(calls):
        return module.forward if config is None else _unchanged(module, inputs, calls, config)
    for node in training:  # The ATen nodes inherit this.
        node.meta["custom"] = {**node.meta.get("custom", {}), NEEDS_GRADIENTS: True}
    keep_resizing_whole(module.graph)
    module.recompile()
    examples = list(inputs)
    try:
        with _head_start([node.meta.get("example_value") for node in calls if node not in training], policy):
            compiled: Compiled = private.aot_autograd(
                fw_compiler=partial(_compile_aten, examples=examples, policy=policy, config=config),
                bw_compiler=lambda backward, given: private.make_boxed(_rest(backward, given, [], config)),
                partition_fn=private.min_cut_partition,
                keep_inference_input_mutations=True,
            )(module, inputs)
    finally:
        examples.clear()  # The compiled function must not keep the first call's tensors alive.
    return compiled


def _head_start(results: Sequence[Any], policy: Policy) -> AbstractContextManager[None]:
    """For a graph whose convolutions give these fake tensors. Only layers that PyTorch may keep are built now."""
    tensors = [y for y in results if isinstance(y, torch.Tensor) and (y.device.type == "cpu" or is_nvidia(y.device))]
    if not tensors or policy.lister or not policy.may_leave(device := tensors[0].device):
        return nullcontext()
    layers = [(y.dtype, y.shape[1:2]) for y in tensors]
    return head_start(layers, policy.options.device, device.index if is_nvidia(device) else None)


def _convolves(target: object) -> bool:
    name = getattr(target, "__name__", "")
    return "conv" in name and not any(word in name for word in ("convert", "pack"))


def _needs_gradients(node: fx.Node) -> bool:
    value = node.meta.get("example_value")
    return any(getattr(one, "grad_fn", None) for one in (value if isinstance(value, tuple | list) else [value]))


def _unchanged(module: fx.GraphModule, inputs: Sequence[Any], calls: Sequence[fx.Node], config: Config) -> Compiled:
    """Inductor's own result for a graph whose convolutions all need gradients, or that has none."""
    if calls:
        warn_once("the model's convolutions need gradients, so Inductor runs them; for inference, use torch.no_grad()")
    placeholders = module.graph.find_nodes(op="placeholder")
    positions = {placeholders[n]: n for n, one in enumerate(inputs) if isinstance(one, torch.nn.Parameter)}
    sources = (next((positions[one] for one in node.all_input_nodes if one in positions), None) for node in calls)
    verdict = partial(Verdict, NEEDS_GRADIENTS)
    sites = (Site(node.name, source, None, verdict) for node, source in zip(calls, sources, strict=True))
    tracker = Tracker(sites, min(positions.values(), default=None))
    compiled = private.compile_fx(module, inputs, config_patches=config)

    def run(*arguments: Any) -> Any:
        tracker.note_call(arguments)
        return compiled(*arguments)

    return run


def _compile_aten(
    module: fx.GraphModule, inputs: Sequence[Any], *, examples: Sequence[Any], policy: Policy, config: Config
) -> Compiled:
    """Gives our regions their calls, and compiles the rest. The inputs are fake tensors."""
    graph, metadata = module.graph, private.TracingContext.get().fw_metadata
    placeholders = graph.find_nodes(op="placeholder")
    static = [n for n in metadata.static_input_indices if not metadata.input_info[n].mutates_data]
    weights = {placeholders[n]: n for n in static if all(isinstance(size, int) for size in inputs[n].shape)}
    real = {node: examples[n] for node, n in weights.items() if len(examples) == len(inputs)}
    read_sizes_late(graph)

    convolutions = list(filter(is_convolution, graph.nodes))
    devices = dict.fromkeys(traced(node).device for node in convolutions)
    takeovers = {device: Takeover(graph, weights, device, policy, real) for device in devices}
    taken = {node for takeover in takeovers.values() for region in takeover.regions for node in region.part.nodes}

    def site_of(node: fx.Node) -> Site:
        verdict = partial(takeovers[traced(node).device].verdict, node)
        return Site(name_of(node), weights.get(weight_source(node, weights)), settings_of(node), verdict)

    # A converted layer that is left alone reports for itself.
    sites = [site_of(node) for node in convolutions if node in taken or not settings_of(node)]
    tracker = Tracker(() if policy.lister else sites, min(weights.values(), default=None))
    refused = [site for site in sites if policy.lister and site.verdict().runner == "pytorch"]
    outer, is_compiled = with_regions(module, takeovers.values(), for_inductor=config is not None)
    rest = _rest(outer, inputs, static, config if is_compiled else None)

    def run(*arguments: Any) -> Any:
        tracker.note_call(arguments)
        for site in refused:
            assert policy.lister
            policy.lister((site.name, site.verdict().reason), None if site.source is None else arguments[site.source])
        return rest(*arguments)

    run.takeovers = takeovers  # type: ignore[attr-defined]  # They keep the regions alive.
    return private.make_boxed(run)  # type: ignore[no-any-return]


def _rest(module: fx.GraphModule, inputs: Sequence[Any], static: list[int], config: Config) -> Compiled:
    """Compiles an ATen graph. `static` are the inputs that keep their addresses, so a CUDA graph need not copy them."""
    if config is None:
        return module.forward  # type: ignore[no-any-return]

    def compile_lowered(*arguments: Any, **keywords: Any) -> Any:
        return private.compile_fx_inner(*arguments, **keywords | {"static_input_idxs": static})

    # Inductor traces the graph again, and must not take what the first tracing noted to be about this one.
    module.meta.clear()
    context = private.TracingContext(private.TracingContext.get().fake_mode)
    with private.tracing(context), private.aot_config.patch(enable_autograd_cache=False), torch.no_grad():
        patches = {**config, "freezing": False}
        return private.compile_fx(module, inputs, inner_compile=compile_lowered, config_patches=patches)  # type: ignore[no-any-return]
