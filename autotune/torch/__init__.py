"""PyTorch models on the tuned kernels: `convert`, the backend "autotune" of `torch.compile`, `layers` and `summary`.

torch.compile ─► backend ─┐                    ┌─► Region ─► graph/aten ─► one Plan, on a place
convert ─► tracing ───────┴─► ATen ─► Takeover ┴─► the rest, in Inductor or in eager PyTorch
"""

from autotune.common.errors import extra

with extra("torch"):
    import torch  # noqa: F401

from autotune.migrations import converted_models
from autotune.torch import backend
from autotune.torch.conversion import convert
from autotune.torch.layer import TunedLayer
from autotune.torch.listing import layers
from autotune.torch.reporting import summary
from autotune.torch.tracing import TunedModule

__all__ = ["TunedLayer", "TunedModule", "convert", "layers", "summary"]

backend.register()
converted_models.provide_released_names(TunedLayer)
