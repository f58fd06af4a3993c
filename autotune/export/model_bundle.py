"""The files of a bundle that runs a whole network. docs/export.md describes them."""

import zlib
from collections.abc import Mapping
from typing import Any

from autotune.common.errors import InputError
from autotune.export import manifest, names, sources
from autotune.graph.lowering import PlannedNetwork
from autotune.graph.tensors import View
from autotune.plans.facts import Facts


class ModelBundle:
    def __init__(self, name: str, network: PlannedNetwork, facts: Facts) -> None:
        if not network.inputs:
            raise InputError("the model has no input, so there is nothing to run")
        self.name, self.network, self.facts = names.prefix(name), network, facts
        self.kernel_files = sources.kernel_files((step.name, step.plan) for step in network.steps)

    def files(self) -> dict[str, bytes]:
        """The C library's files and the weights, by their paths in the folder."""
        network = self.network
        weights = b"".join(array.tobytes() for array in network.weights.values())
        inserts = {
            **{"INPUT_COUNT": str(len(network.inputs)), "INPUTS": _infos(network.inputs)},
            **{"OUTPUT_COUNT": str(len(network.outputs)), "OUTPUTS": _infos(network.outputs)},
            "WEIGHTS": f"{len(weights)}, {zlib.adler32(weights)}u",
        }
        library = sources.library("model", self.name, self.facts, [network.plan], inserts)
        return library | {f"{self.name}.weights": weights}

    def manifest(self) -> dict[str, Any]:
        network = self.network
        return {
            "shared_workspace_bytes": network.plan.workspace_bytes,
            "inputs": _described(network.inputs),
            "outputs": _described(network.outputs),
            "steps": [step.report() for step in network.steps],
            **manifest.of_plan(network.plan, self.kernel_files),
        }


def _described(tensors: Mapping[str, View]) -> list[dict[str, Any]]:
    return [{"name": name, "type": view.dtype, "shape": view.shape} for name, view in tensors.items()]


def _infos(tensors: Mapping[str, View]) -> str:
    return sources.rows(
        ", ".join([*map(names.literal, (name, view.dtype, "x".join(map(str, view.shape)))), str(view.tensor.bytes)])
        for name, view in tensors.items()
    )
