"""What a reader found: the layers that we can run, and why we cannot run the others."""

import dataclasses
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from autotune.common.documents import context
from autotune.common.errors import InputError
from autotune.common.wording import printable, some_of
from autotune.layers.fields import layer_from
from autotune.layers.layer import Layer, Weights
from autotune.problems.operand import MAX_ELEMENTS

MAX_LAYERS = 10_000

TOO_MANY_AXES = "it has more than three spatial dimensions"
TRANSPOSED_3D = "it is transposed and has three spatial dimensions"
INTEGER = "it computes in integers"
BACKWARD_WEIGHTS = "it computes the gradient of the weights"
TOO_LARGE = "one of its tensors has 2^31 elements or more"


class Unsupported(InputError):
    """A layer that is well formed, but that no kernel of ours computes."""


def wrong_type(name: object) -> Unsupported:
    return Unsupported(f"its type is {name}, not float32, float16 or bfloat16")


class Network:
    """The layers that a reader finds. The caller's batch, precision and layout override the layers' own."""

    def __init__(self, *, batch: int | None = None, precision: str | None = None, layout: str | None = None) -> None:
        given = {"batch": batch, "precision": precision, "layout": layout}
        self.overrides: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
        self.layers: list[Layer] = []
        #: A name and a reason for each layer that cannot be run.
        self.refused: list[tuple[str, str]] = []
        #: Whether the layers are those of a model with images in 8 bits.
        self.is_quantized = False

    @contextmanager
    def reading(self, name: str, place: str = "") -> Iterator[None]:
        """Wraps the reading of one layer. `Unsupported` leaves the layer out, and other errors get its location."""
        if len(self.layers) + len(self.refused) >= MAX_LAYERS:
            raise InputError(f"there are more than {MAX_LAYERS} layers; split the file")
        with context(place or f"layer {name!r:.60}"):
            try:
                yield
            except Unsupported as reason:
                self.refused.append((name, str(reason)))

    def add(self, fields: Mapping[str, Any], weights: Weights | None = None) -> None:
        """Adds a layer from another tool's format. One that is too large for us is `Unsupported`, not an error."""
        if any(isinstance(value, int) and value > MAX_ELEMENTS for value in fields.values()):
            raise Unsupported(TOO_LARGE)
        layer = layer_from({**fields, **self.overrides}, "")
        if max(layer.problem.elements.values()) > MAX_ELEMENTS:
            raise Unsupported(TOO_LARGE)
        self.layers.append(dataclasses.replace(layer, weights=weights))

    def repeat(self, index: int) -> None:
        self.layers[index] = dataclasses.replace(self.layers[index], count=self.layers[index].count + 1)

    def refusals(self) -> list[str]:
        """A short line for each reason."""
        names: dict[str, list[str]] = {}
        for name, reason in self.refused:
            names.setdefault(reason, []).append(name)
        return [printable(f"Left out, because {reason}: {some_of(listed)}") for reason, listed in names.items()]

    def runnable(self) -> list[Layer]:
        """The layers, with a warning for those that are left out."""
        if not self.layers:
            raise InputError(". ".join(["there is no convolution that autotune can run", *self.refusals()]))
        for line in self.refusals():
            warnings.warn(line, RuntimeWarning, stacklevel=3)
        return self.layers
