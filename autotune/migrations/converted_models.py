"""Loads the converted PyTorch models of 5a8076b and earlier, which name internal classes."""

from typing import Any

from autotune.migrations.pickles import Record, State, provide


def provide_released_names(tuned_layer: Any) -> None:
    """Each released stand-in for a module's method becomes a `tuned_layer` as it is loaded."""

    def stand_in(method: str) -> type:
        def become(self: Any, state: State) -> None:
            options, name = state["_options"], state["_name"]
            if isinstance(options, dict):  # 7d1894e saved the keywords, and the name as "layer 'name'".
                name = name.removeprefix("layer ")[1:-1]
            self.__class__ = tuned_layer
            self.__init__(state["_module"], name, getattr(options, "__dict__", options), method, state.get("replaced"))

        return type("Released", (), {"__setstate__": become})

    provide("autotune.torch", TunedForward=stand_in("forward"))
    provide("autotune.torch.modules", TunedForward=stand_in("forward"), TunedConvForward=stand_in("_conv_forward"))
    provide("autotune.torch.settings", Options=Record)
