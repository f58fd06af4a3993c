"""The options of `convert` and of the backend."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from functools import lru_cache
from typing import Any, Self

import torch

from autotune.common import paths
from autotune.common.errors import unknown
from autotune.devices.discovery import device_text
from autotune.layers.network import wrong_type
from autotune.problems.limits import Limits
from autotune.problems.precisions import FLOAT_PRECISIONS, precisions_for

LAYOUTS, LIMITS = ("nchw", "nhwc"), ("max_workspace", "max_error")
#: The precisions that each type can be computed in, the most accurate first.
PRECISIONS = {getattr(torch, name): precisions_for(name) for name in ("float32", "float16", "bfloat16")}


def memory_format_of(layout: str, dimensions: int) -> torch.memory_format:
    channels_last = {4: torch.channels_last, 5: torch.channels_last_3d} if layout == "nhwc" else {}
    return channels_last.get(dimensions, torch.contiguous_format)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `autotune.Conv2d` that say how a layer is computed, and the promise that weights are frozen."""

    layout: str | None = None
    precision: str | None = None
    max_workspace: float | None = None
    max_error: float | None = None
    portable: bool = False
    exact: bool = False
    device: str | None = None
    db: str | None = None
    freezing: bool = False

    @classmethod
    def given(cls, keywords: Mapping[str, Any]) -> Self:
        for name in keywords:
            if name not in OPTIONS:
                raise unknown("option", name, OPTIONS)
        raw = cls(**keywords)
        if raw.layout not in (None, *LAYOUTS):
            raise unknown("layout for PyTorch", raw.layout, LAYOUTS)
        if raw.precision not in (None, *FLOAT_PRECISIONS):
            raise unknown("precision", raw.precision, FLOAT_PRECISIONS)
        limits = {name: None if (one := getattr(raw.limits, name)) is None else float(one) for name in LIMITS}
        switches = {name: bool(getattr(raw, name)) for name in ("portable", "exact", "freezing")}
        device, db = None if raw.device is None else device_text(raw.device), paths.alias(raw.db) if raw.db else None
        return cls(**{**keywords, **limits, **switches, "device": device, "db": db})

    @property
    def limits(self) -> Limits:
        return Limits(self.max_workspace, self.max_error, self.portable)

    @property
    def database(self) -> paths.Location:
        return paths.from_alias(self.db)

    @property
    def insists(self) -> bool:
        """Whether they ask for something that PyTorch's kernels cannot promise, so that none may stand in."""
        return self.exact or self.portable or self.max_error is not None or self.max_workspace is not None

    def precision_of(self, dtype: torch.dtype, *, tf32: bool = False) -> str:
        """`tf32` allows that for float32, unless a precision was asked for."""
        if dtype not in PRECISIONS:
            raise wrong_type(dtype)
        allowed = PRECISIONS[dtype]
        return self.precision if self.precision in allowed else allowed[-1 if tf32 else 0]


OPTIONS = tuple(field.name for field in fields(Options))


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A converted layer's name and options. The operator takes them as JSON, so an exported graph is complete."""

    name: str
    #: Tells apart the layers of the same name in different models.
    model: str
    options: Options

    def to_json(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))

    @staticmethod
    @lru_cache(maxsize=4096)
    def from_json(text: str) -> "Settings":
        values = json.loads(text)
        return Settings(name=values["name"], model=values["model"], options=Options(**values["options"]))
