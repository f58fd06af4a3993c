"""An autotuner for OpenCL convolution kernels, with a persistent tuning database."""

import importlib
from typing import TYPE_CHECKING, Any

from autotune.common.errors import AutotuneError
from autotune.migrations.pickles import provide_released_names

if TYPE_CHECKING:
    from autotune.api import (
        Conv2d,
        Conv3d,
        ConvTranspose2d,
        Model,
        best,
        conv2d,
        conv3d,
        conv_transpose2d,
        filter2d,
        record,
        tune,
    )

__all__ = [
    "AutotuneError",
    "Conv2d",
    "Conv3d",
    "ConvTranspose2d",
    "Model",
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
    from autotune import api

    globals()[name] = getattr(api, name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
