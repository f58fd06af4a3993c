"""What `convert` puts on a module with convolutions inside, so that a call of it runs as a traced graph."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from types import FunctionType
from typing import Any

import torch
from torch import nn

from autotune.common.errors import AutotuneError
from autotune.selection.warning import warn_once
from autotune.torch import private
from autotune.torch.backend import NAME, POLICY
from autotune.torch.operator import listing
from autotune.torch.options import Options
from autotune.torch.policy import Policy

_numbers = itertools.count()


class TunedModule:
    """Takes a module's calls, as `nn.Module.compile` would. Saved models name this class.

    Dynamo traces the module, and notices any change to it but a new hook, a patch of one of PyTorch's own classes, and
    in PyTorch 2.11 a module that is given another class. Those are watched here. A module with a hook inside runs
    eagerly, and its children are traced one by one.
    """

    __module__ = "autotune.torch"

    def __init__(self, module: nn.Module, options: Mapping[str, Any]) -> None:
        self._module, self._options = module, Options.given(options)
        self._traced: Callable[..., Any] | None = None
        self._is_current: Callable[[], bool] = bool
        self._had_grad = False
        self._modules: list[nn.Module] = []
        vars(module)[private.COMPILED_CALL] = self  # PyTorch leaves this attribute out of a pickle or a copy.

    def __reduce__(self) -> tuple[Any, ...]:
        return TunedModule, (self._module, asdict(self._options))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        module = self._module
        if torch.compiler.is_dynamo_compiling() or private.is_observed():
            return private.call_with_hooks(module, *arguments, **keywords)
        if not self._is_current():
            self._survey()
        if self._traced is None or private.has_hooks(self._modules):
            return private.call_with_hooks(module, *arguments, **keywords)
        is_other_mode = torch.is_grad_enabled() != self._had_grad
        if is_other_mode and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
            with torch.set_grad_enabled(self._had_grad):  # Dynamo cannot trace another graph during a capture.
                return self(*arguments, **keywords)
        self._had_grad = torch.is_grad_enabled()
        try:
            return self._traced(module, *arguments, **keywords)
        except AutotuneError:
            self._is_current = bool  # Dynamo would never trace this function again.
            raise
        except private.DynamoError as error:
            reason = str(error).partition("\n")[0]
        except RuntimeError as error:
            if private.REFUSED_UNDER_FX not in str(error):
                raise
            return private.call_with_hooks(module, *arguments, **keywords)
        result = private.call_with_hooks(module, *arguments, **keywords)  # A fault in the call is raised from here.
        self._traced = None
        warn_once(f"PyTorch cannot trace {type(module).__name__} ({reason:.200}), so its parts run one by one")
        return result

    def replicate(self) -> nn.Module:
        """A copy for `nn.DataParallel`, which must run its own `forward` on its own weights."""
        replica = getattr(type(self._module), private.REPLICATE)(self._module)
        del vars(replica)[private.COMPILED_CALL]
        return replica

    def _survey(self) -> None:
        modules = self._modules = list(self._module.modules())
        tables, kinds = list(map(private.children_of, modules)), list({type(module) for module in modules})

        def classes_and_methods() -> object:
            return list(map(type, modules)), [(kind.forward, kind.__call__) for kind in kinds]

        before = list(map(dict, tables)), classes_and_methods()
        self._traced = traced_call(replace(listing.get() or Policy(self._options)))
        self._is_current = lambda: (tables, classes_and_methods()) == before


def traced_call(policy: Policy) -> Callable[..., Any]:
    """A function that calls a module through Dynamo and our compiler."""

    def call(module: nn.Module, /, *arguments: Any, **keywords: Any) -> Any:
        return private.call_with_hooks(module, *arguments, **keywords)

    # Dynamo keeps only a few graphs for each code object, and takes sizes that differ for one name to be dynamic.
    own = FunctionType(call.__code__.replace(co_name=f"call{next(_numbers)}"), call.__globals__)
    compiled: Callable[..., Any] = torch.compile(own, backend=NAME, options={POLICY: policy})
    return compiled
