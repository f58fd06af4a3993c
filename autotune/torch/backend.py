"""The backend "autotune" of `torch.compile`."""

from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import entry_points
from typing import Any

from torch import fx, nn

from autotune.common.errors import unknown
from autotune.torch import private
from autotune.torch.compiling import compile_traced
from autotune.torch.options import OPTIONS, Options
from autotune.torch.policy import Policy

NAME = "autotune"
#: The option through which `convert` and `layers` give their own policy, and do without Inductor.
POLICY = "autotune.policy"


def compile_graph(
    module: fx.GraphModule, inputs: Sequence[Any], *, mode: str | None = None, options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """Compiles a graph of Dynamo's. `options` may have those of `convert`. The others, and `mode`, are Inductor's."""
    if options and POLICY in options:
        return compile_traced(module, inputs, policy=options[POLICY])
    ours, known = _our_options(options), private.inductor.list_options()
    config = {name.replace("-", "_"): value for name, value in (options or {}).items() if name not in OPTIONS}
    for name in config.keys() - known:
        raise unknown("option", name, [*OPTIONS, *known])
    config = {**(private.inductor.list_mode_options(mode) if mode else {}), **config, "freezing": ours.freezing}
    return compile_traced(module, inputs, policy=Policy(ours, is_backend=True), config=config)


def options_of(model: nn.Module) -> Options | None:
    """The options of a model that `torch.compile` returned, if this is its backend."""
    ours = (one for one in private.backends_of(model) if getattr(one, "compiler_fn", None) is compile_graph)
    return next((_our_options(one.kwargs.get("options")) for one in ours), None)


def register() -> None:
    """Registers the backend of a checkout that is not installed. PyTorch finds any other by its entry point."""
    if NAME not in entry_points(group="torch_dynamo_backends").names:
        private.register_backend(compile_graph, NAME)


def _our_options(options: Mapping[str, Any] | None) -> Options:
    given = {name: value for name, value in (options or {}).items() if name in OPTIONS}
    return Options.given({"freezing": private.inductor_config.freezing} | given)
