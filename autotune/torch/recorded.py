"""A call of a converted convolution, kept so that its repeats need only one check before their launch.

The operator's checks, the dispatcher and the caches of folded and prepared weights each take longer than a launch.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from autotune.torch import batch_norms, streams
from autotune.torch.derived import Watch, is_watchable
from autotune.torch.fusion import Fusion
from autotune.torch.guard import Guard
from autotune.torch.layer import Binding, TunedLayer
from autotune.torch.skipping import skip
from autotune.torch.weights import are_parameters, prepared_weights

#: It compares each tensor's class, type, device, shape, strides, need for gradients and dispatch keys in one call.
#: A nested tensor would end the process.
TensorGuards: Any = torch._C._dynamo.guards.TensorGuards


class RecordedCall:
    """It keeps none of the model's tensors alive."""

    def __init__(
        self,
        binding: Binding,
        operands: tuple[Tensor, Tensor, Tensor | None],
        fusion: Fusion,
        guard: Guard,
        *,
        reports_to: TunedLayer,
        forget: Callable[[], object],
    ) -> None:
        """`guard` has noted what `fusion` was decided from. With a batch norm, all the tensors must be watchable.

        `forget` is called once the folded or prepared weights that it holds are outdated.
        """
        x, weight, bias = operands
        sources, kernels = fusion.sources(weight, bias), binding.assignment.kernels
        self._binding, self._guard, self._layer = binding, guard, reports_to
        self._assignment = replace(binding.assignment, fused=fusion.names)
        self._statistics = [guard.position(one) for one in fusion.statistics if one is not None]
        self._skipped = slice(len(fusion.modules))
        self._capturable = x.device if streams.can_capture(x.device) else None
        self._tensor_guards = TensorGuards(x, *sources, dynamic_dims_sizes=None, dynamic_dims_strides=None)
        self._watch: Watch | None = None
        self._folded: tuple[Tensor, Tensor] | None = None
        self._prepared: Any = None
        if fusion.statistics or (kernels and are_parameters(weight, bias) and all(map(is_watchable, sources))):
            self._watch = Watch(sources, forget)  # It comes first, so that it misses no write.
            self._folded = batch_norms.folded(weight, bias, fusion) if fusion.statistics else None
            self._prepared = kernels and prepared_weights(kernels, *self._folded or (weight, bias))

    def repeat(self, x: Tensor, weight: Tensor, bias: Tensor | None, consumers: Sequence[Any]) -> Tensor | None:
        """For the same geometry and consumers.

        None if anything else has changed, or if a CUDA graph, which must see later writes, is being captured.
        """
        if (found := self._guard.check()) is None:
            return None
        sources = [weight] if bias is None else [weight, bias]
        for position in self._statistics:
            sources.append(found[position])
        if (self._watch and not self._watch.holds_for(sources)) or not self._tensor_guards.check(x, *sources):
            return None
        if (device := self._capturable) is not None and streams.current_stream(device) and streams.is_capturing(device):
            return None
        if self._folded:
            weight, bias = self._folded
        y = self._binding.run(x, weight, bias, None, self._prepared)
        self._layer.latest = self._assignment
        skip(consumers[self._skipped], y)
        return y
