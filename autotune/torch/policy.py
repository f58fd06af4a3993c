"""What differs between the backend, `convert` and `layers` once a graph has been traced."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, fx

from autotune.graph.aten import is_convolution
from autotune.graph.aten.nodes import traced
from autotune.layers import Layer
from autotune.torch.options import Options
from autotune.torch.places import is_nvidia


@dataclass(frozen=True, eq=False)
class Policy:
    """Dynamo reuses a graph only for an equal policy, so each is equal only to itself."""

    options: Options
    #: Whether it is the backend's, which follows PyTorch's TF32 setting and leaves converted layers to themselves.
    is_backend: bool = False
    #: With one, PyTorch runs everything. It is told each layer that we would run, or else its name and the reason
    #: why not, and any tensor of the model that the weights come from.
    lister: Callable[[Layer | tuple[str, str], Tensor | None], None] | None = None

    def may_leave(self, tensors: torch.device) -> bool:
        """Whether PyTorch may run a layer in our place. Off CUDA, a converted one is meant for the OpenCL device."""
        return not self.options.insists and (self.is_backend or is_nvidia(tensors))

    def allows_tf32(self, tensors: torch.device) -> bool:
        """Whether a float32 convolution may use TF32 just now."""
        return self.is_backend and is_nvidia(tensors) and torch.backends.cudnn.conv.fp32_precision == "tf32"

    def precision(self, node: fx.Node) -> str:
        """The precision of a convolution or of a matrix product."""
        device, matmul = traced(node).device, torch.backends.cuda.matmul.fp32_precision == "tf32"
        tf32 = self.allows_tf32(device) if is_convolution(node) else matmul and is_nvidia(device)
        return self.options.precision_of(traced(node).dtype, tf32=tf32)
