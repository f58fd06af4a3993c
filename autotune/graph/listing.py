"""Lists a quantised model's layers as they run. Which are int8, and with what epilogue, shows only in its graph."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from autotune.common.errors import InputError
from autotune.graph.operations import Convolution, Graph
from autotune.graph.passes import optimised
from autotune.layers import problem_from
from autotune.layers.files import read_network
from autotune.layers.network import Network
from autotune.problems.quantized import QUANTIZED_KEYS, QuantizedProblem


def read_as_run(
    source: str | os.PathLike[str], network: Network, input_shapes: Sequence[str] = (), sample: Path | None = None
) -> Network:
    """Does `read_network`, and gives the layers that `Model` runs in int8 their types, layout and epilogue."""
    batch = network.overrides.get("batch")
    read_network(source, network, input_shapes, sample)
    if network.is_quantized and str(network.overrides.get("precision", "int8")).lower() == "int8":
        # The batch is still an override unless the model's inputs have taken it.
        found = _int8_layers(source, input_shapes, None if "batch" in network.overrides else batch, sample)
        for index, layer in enumerate(network.layers):
            if own := found.get(layer.name):
                fields = layer.problem.shape() | {key: getattr(own, key) for key in QUANTIZED_KEYS}
                problem = problem_from(fields, precision="int8", layout=network.overrides.get("layout", own.layout))
                network.layers[index] = replace(layer, problem=replace(problem, epilogue=own.epilogue), weights=None)
    return network


def _int8_layers(
    source: str | os.PathLike[str], input_shapes: Sequence[str], batch: int | None, sample: Path | None
) -> dict[str, QuantizedProblem]:
    """A model's int8 layers, by the names of their nodes."""
    from autotune.graph.onnx import OnnxModel

    with suppress(InputError):  # A model's layers can be listed even if the model cannot run.
        model = OnnxModel(source)
        shapes = (
            {name: x.shape for name, x in model.sample(sample).items()} if sample else model.shapes(input_shapes, batch)
        )
        stages = model.stages(shapes, "nhwc", None)
        graphs = [stages] if isinstance(stages, Graph) else [one for one in stages if isinstance(one, Graph)]
        layers = (one for graph in graphs for one in optimised(graph, None).operations if isinstance(one, Convolution))
        return {
            origin.name: one.problem
            for one in layers
            if isinstance(one.problem, QuantizedProblem)
            for origin in one.origins
        }
    return {}
