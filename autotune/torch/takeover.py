"""Decides which nodes of an ATen graph are ours, and gathers them into regions."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial
from operator import getitem

import pyopencl as cl
import torch
from torch import SymInt, Tensor, fx

from autotune.common.errors import AutotuneError, DeviceError, InputError, MissingExtraError
from autotune.graph.aten import AtenReader, fused_names, is_convolution, is_view, operator_of
from autotune.graph.aten.nodes import sources_of, traced
from autotune.graph.blocks import Block
from autotune.graph.operations import Convolution
from autotune.graph.partition import Times, left_to_framework, partition
from autotune.plans.outcome import Failure
from autotune.runtime.convolution import device_failed
from autotune.selection import Choice, Selector
from autotune.selection.warning import warn_once
from autotune.torch import private, rival
from autotune.torch.nodes import Values, concrete, is_known, settings_of
from autotune.torch.options import Settings
from autotune.torch.places import OnCard, is_nvidia, place_for
from autotune.torch.policy import Policy
from autotune.torch.region import Planned, Region, first_use
from autotune.torch.verdicts import NOT_RUN, Verdict

#: The key in a node's `meta["custom"]` that says that its result needs gradients.
NEEDS_GRADIENTS = "it needs gradients; call the model under torch.no_grad()"
#: A matrix product with more bytes of weights and fewer rows takes no longer than checking those weights would.
MAX_WATCHED_BYTES, MIN_ROWS = 2**25, 64

Nodes = Collection[fx.Node]


class Takeover:
    """Takes what it can of the nodes on one device. `weights` are the graph's parameters and buffers.

    A view, a size, or a function of the weights alone belongs to nobody: it is computed wherever it is needed.
    `examples` are real values for some of the graph's inputs.
    """

    def __init__(self, graph: fx.Graph, weights: Nodes, device: torch.device, policy: Policy, examples: Values) -> None:
        self._nodes, self._device, self._policy = list(graph.nodes), device, policy
        # Weights that must be copied to the host in each call are prepared in each, like any other input.
        self._weights = set(weights if device.type == "cpu" or (is_nvidia(device) and self._stays_on_card()) else ())
        #: The inputs that give the values of the symbols in dynamic sizes, and the values that were traced.
        self.sizes, self._hints = private.symbols_of(graph)

        self._left: dict[fx.Node, Verdict] = {}
        self._times: dict[fx.Node, Times] = {}
        self.floating: set[fx.Node] = set()
        self._read()
        self.regions = self._partition()
        if policy.may_leave(device) and not policy.lister:
            contested = {tuple(region.part.nodes): region for region in self.regions}
            for region in self.regions:
                self._contest(region, examples)
            # A region that has lost no node keeps what was planned for it.
            self.regions = [contested.get(tuple(region.part.nodes), region) for region in self._partition()]

    def verdict(self, node: fx.Node) -> Verdict:
        """Who ran a convolution in its latest call."""
        if node in self._left:
            return self._left[node]
        region = next(region for region in self.regions if node.name in region.by_name)
        if not (planned := region.latest) or not planned.network:
            return Verdict(str(planned.error)) if planned else NOT_RUN
        if node.name not in planned.fused:
            return Verdict("it is part of a squeeze-and-excitation kernel, or of a parallel layer", "autotune")
        choice = _choices(planned)[node.name]
        times, reason = self._times.get(node), f"we have a kernel for it on {choice.algorithm.facts.name}"
        if times:
            is_faster = times.ours_us <= times.theirs_us()
            reason = "our kernel is faster" if is_faster else "leaving our graph would cost more"
        return Verdict(reason, "autotune", choice.algorithm.problem, choice, times, planned.fused[node.name])

    def _stays_on_card(self) -> bool:
        with suppress(AutotuneError):  # It is raised again, or reported, when a region needs the device.
            return isinstance(place_for(self._device, self._policy.options), OnCard)
        return True

    def _read(self) -> None:
        """Tries every node on the sizes that were traced."""
        reader = AtenReader("nchw", partial(concrete, self._hints), self._policy.precision, self._weights)
        static = set(self._weights)
        for node in self._nodes:
            if isinstance(traced(node), SymInt) and node.op == "call_function" and is_known(traced(node), self._hints):
                self.floating.add(node)
                continue
            try:
                if reason := self._refusal(node):
                    raise InputError(reason)
                reader.add(node)
            except InputError as error:
                self._left[node] = Verdict(str(error))
                continue
            if not is_convolution(node) and static.issuperset(sources_of(node)):
                static.add(node)
            if node in static or is_view(node):
                self.floating.add(node)

    def _refusal(self, node: fx.Node) -> str | None:
        policy, values = self._policy, [traced(one) for one in (node, *node.all_input_nodes)]
        if node.op != "call_function" or not isinstance(values[0], Tensor):
            return "it gives no tensor"
        if node.meta.get("custom", {}).get(NEEDS_GRADIENTS):
            return NEEDS_GRADIENTS
        if any(value.device != self._device and not value.is_meta for value in values if isinstance(value, Tensor)):
            return "its tensors are on several devices"
        if not all(is_known(value, self._hints) for value in values):
            return "its sizes depend on the data"
        if self._device.type == "meta" and not policy.lister:
            return "its tensors hold no data"
        if settings := settings_of(node):
            is_own = not policy.is_backend and (policy.lister or Settings.from_json(settings).options == policy.options)
            return None if is_own else "it was converted with options of its own"
        if not (self._device.type in ("cpu", "meta") or is_nvidia(self._device) or not policy.is_backend):
            return f"its tensors are on {self._device}, which is neither the CPU nor an NVIDIA card"
        is_product = operator_of(node) in ("mm", "addmm")
        if policy.options.insists and (is_product or (is_convolution(node) and not policy.is_backend)):
            return "the options are for convolution modules"
        if is_product and not policy.options.freezing:
            rows, weights = concrete(self._hints, values[0].shape[0]), traced(node.args[-1])
            if rows < MIN_ROWS and concrete(self._hints, weights.numel()) * weights.itemsize > MAX_WATCHED_BYTES:
                return "checking its weights would take as long as it does"
        return None

    def _partition(self) -> list[Region]:
        left = self._left.keys() | {user for node in self._left for user in node.users if user.target is getitem}
        ours, shared = set(self._nodes) - left, (list(self.sizes), self._device, self._policy)
        parts = partition(self._nodes, sources_of, ours=ours, floating=self.floating, is_worth_it=is_convolution)
        return [Region(part, [node for node in part.inputs if node in self._weights], *shared) for part in parts]

    def _contest(self, region: Region, examples: Values) -> None:
        """Leaves to PyTorch the layers that we have no kernel for, and on a card those that it runs faster."""
        timed: dict[Convolution, Verdict] = {}
        try:
            with private.without_fake_tensors(), first_use:
                graph, choices = region.graph(self._hints, region.place.device.facts), {}
                with suppress(AutotuneError):  # Each layer is then asked for by itself.
                    choices = _choices(region.planned_as_traced(graph, examples, self._hints))
                for one in graph.operations:
                    if isinstance(one, Convolution):
                        timed |= self._timed(region, one, choices.get(one.origins[0].name))
        except (AutotuneError, cl.Error, Failure) as error:
            failure = error if isinstance(error, AutotuneError) else device_failed(error)
            if isinstance(failure, DeviceError | MissingExtraError):
                warn_once(f"{failure}. Until then, PyTorch runs the convolutions.")
            elif self._policy.options.device is not None:
                raise
            self._left |= dict.fromkeys(region.part.nodes, Verdict(str(failure)))
            return
        losses = left_to_framework([verdict.times for verdict in timed.values() if verdict.times])
        for (convolution, verdict), lost in zip(timed.items(), losses, strict=True):
            if lost:
                self._leave(region, convolution, verdict)

    def _timed(self, region: Region, convolution: Convolution, choice: Choice | None) -> dict[Convolution, Verdict]:
        name, problem = convolution.origins[0].name, convolution.problem
        try:
            choice = choice or region.request.ask(Selector.select, problem)
        except DeviceError:
            raise
        except AutotuneError as error:
            self._leave(region, convolution, Verdict(str(error), problem=problem))
            return {}
        if not isinstance(region.place, OnCard) or choice.algorithm.problem.kind == "block":  # It beats single layers.
            return {}
        times = rival.times(choice, region.place, is_fused=bool(fused_names(convolution)))
        self._times[region.by_name[name]] = times
        return {convolution: Verdict("PyTorch's kernel is faster", "pytorch", problem, choice, times)}

    def _leave(self, region: Region, convolution: Convolution, verdict: Verdict) -> None:
        self._left |= {region.by_name[origin.name]: verdict for origin in convolution.origins}


def _choices(planned: Planned) -> dict[str, Choice]:
    """The kernel of each convolution, by its node's name. The layers of a block share one."""
    assert planned.network
    return {
        part.origins[0].name: step.choice
        for step in planned.network.steps
        if step.choice
        for part in (step.operation.parts if isinstance(step.operation, Block) else [step.operation])
    }
