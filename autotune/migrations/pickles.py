"""Loads the pickles of 5a8076b and earlier, which hold an object's private attributes and name internal classes.

A `Record` stands in for each such class, and the attributes become the arguments of the public constructor.
A class that still has its released name, such as `graph.planning.Planner`, serves only to hold its old attributes.
`import autotune` runs this module, so it imports nothing slow.
"""

import math
import struct
import sys
from types import ModuleType
from typing import Any

from autotune.common.errors import InputError

State = dict[str, Any]

#: The activations by their released numbers. 0 is a clamp and 1 a leaky ReLU, which both have constants.
ACTIVATIONS = {2: "silu", 3: "gelu", 4: "gelu_tanh", 5: "hardswish", 6: "sigmoid", 7: "tanh"}
CLAMPS = {(-math.inf, math.inf): None, (0.0, math.inf): "relu", (0.0, 6.0): "relu6"}


class Record:
    """An object of a class that is gone. Unpickling gives it the attributes that it had."""


def provide(module: str, **names: object) -> None:
    """Lets pickles find these names in a module that is gone, or in one that is already imported."""
    vars(sys.modules.setdefault(module, ModuleType(module))).update(names)


def provide_released_names() -> None:
    provide("autotune.epilogue", Activation=int)
    provide("autotune.paths", Server=Record)
    provide("autotune.problem", Limits=Record)


def convolution_arguments(state: State) -> State:
    """The arguments of a `Conv2d`, `ConvTranspose2d` or `Conv3d` that had these attributes."""
    geometry = {name: value for name, value in state["_fields"].items() if name != "transposed"}
    options = {name: state[f"_{name}"] for name in ("bias", "layout", "precision", "exact", "device")}
    activation = _activation(state.get("_activation", 0), *struct.unpack("<2f", state["_range"]))
    limits = vars(state["_limits"])
    return {"w": state["_weights"], **geometry, **options, **limits, "activation": activation, "db": _database(state)}


def model_arguments(state: State) -> State:
    """The arguments of a `Model` that had these attributes. Its external weights stayed in their folder."""
    import onnx

    planner = vars(state["_planner"])
    model, limits = vars(planner["model"]), planner["limits"]
    try:
        onnx.load_external_data_for_model(model["proto"], str(model["folder"]))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise InputError(
            f"this pickled model needs the weights that lay beside {model['path']}; put them back in {model['folder']}"
        ) from error
    options = {"precision": planner["precision"], "portable": limits.portable, "max_error": limits.max_error}
    return {"source": model["proto"], **options, "device": state["_device"], "db": _database(state)}


def _activation(number: int, first: float, second: float) -> object:
    if number == 0:
        return CLAMPS[first, second]
    return ("leaky_relu", first) if number == 1 else ACTIVATIONS[number]


def _database(state: State) -> object:
    """A file's path, or a server's URL."""
    return getattr(state["_db"], "url", state["_db"])
