"""An autotuner for OpenCL convolution kernels, with a persistent tuning database."""

import importlib
from typing import TYPE_CHECKING, Any

from autotune.common.errors import AutotuneError
from autotune.migrations.pickles import provide_released_names

if TYPE_CHECKING:
    from autotune.api import best, tune
    from autotune.problems.quantized import Quantization
    from autotune.runtime import Conv2d, Conv3d, ConvTranspose2d, Model, conv2d, conv3d, conv_transpose2d, filter2d
    from autotune.runtime.recording import record

__all__ = [
    "AutotuneError",
    "Conv2d",
    "Conv3d",
    "ConvTranspose2d",
    "Model",
    "Quantization",
    "best",
    "conv2d",
    "conv3d",
    "conv_transpose2d",
    "filter2d",
    "record",
    "tune",
]

provide_released_names()


def __getattr__(name: str) -> Any:
    """Loads the library on first use, so that the workers and `--help` start quickly."""
    if name in ("plugin", "search", "torch"):
        return importlib.import_module(f"autotune.{name}")
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module("autotune.api" if name in ("best", "tune") else "autotune.runtime")
    globals()[name] = getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
