"""PyTorch models on the tuned kernels: `convert`, the backend "autotune" of `torch.compile`, `layers` and `summary`.

Both ways of running a model end in one custom operator, `autotune::convolution`.
"""

from autotune.common.errors import extra

with extra("torch"):
    import torch  # noqa: F401

from autotune.torch import backend
from autotune.torch.conversion import convert
from autotune.torch.listing import layers
from autotune.torch.modules import TunedForward as TunedForward  # Models that were saved whole name it here.
from autotune.torch.reporting import summary

__all__ = ["convert", "layers", "summary"]

backend.register()
