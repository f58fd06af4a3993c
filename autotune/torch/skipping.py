"""Lets an output pass unchanged through the modules that were fused into it."""

import threading
from collections.abc import Iterable
from functools import partial
from typing import Any

from torch import Tensor, nn

from autotune.torch.operator import untraced

_lock = threading.Lock()


def skip(modules: Iterable[nn.Module], output: Tensor) -> None:
    """Each module's next call with `output` returns that unchanged."""
    with _lock:
        for module in modules:
            _, outputs = module.__dict__.setdefault("forward", partial(_forward, module, {})).args
            outputs[id(output)] = output


def is_skipping(forward: object) -> bool:
    return type(forward) is partial and forward.func is _forward


@untraced
def _forward(module: nn.Module, outputs: dict[int, Tensor], input: Tensor) -> Any:
    """It stands in for a module's `forward` for as long as there are `outputs` to pass through."""
    with _lock:
        if outputs.pop(id(input), None) is not None:
            if not outputs:
                del module.__dict__["forward"]
            return input
    return type(module).forward(module, input)  # It is another thread's.
