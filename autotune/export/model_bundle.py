"""The files of a bundle that runs a whole network. docs/reference/bundles.md describes them."""

import logging
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from autotune.common.errors import InputError, MissingExtraError
from autotune.export import checks, manifest, names, sources
from autotune.export.steps import WeightsFile, divided, undivided
from autotune.export.tables import Tables, Whole
from autotune.export.targets import Target
from autotune.graph.operations import Graph
from autotune.graph.tensors import View
from autotune.layers.network import Unsupported
from autotune.plans.facts import Facts

log = logging.getLogger("autotune")


class SizedModel(Protocol):
    """A model with one size of its inputs."""

    def graph(self, facts: Facts) -> Graph: ...

    def reference(self, inputs: Mapping[str, NDArray[Any]], changed: checks.Change) -> Sequence[NDArray[Any]]:
        """Its outputs, computed without our kernels, with its inputs and weights `changed`."""


class ModelBundle:
    def __init__(self, name: str, sizes: Sequence[SizedModel], targets: Sequence[Target]) -> None:
        self.name, self.targets, self._tables = names.prefix(name), targets, Tables()
        first = sizes[0].graph(targets[0].facts)
        if not first.inputs:
            raise InputError("the model has no input, so there is nothing to run")
        #: The first size on the first target. The manifest's launches and the kernels' files are of this alone.
        self.network = undivided(first, targets[0])
        self.kernel_files = sources.kernel_files((step.name, step.plan) for step in self.network.steps)
        self._weights = WeightsFile(self.network.weights)
        #: For each size, its inputs and its outputs. And for each size and target, what the manifest says of it.
        self.sizes, self.plans = list[dict[str, Any]](), list[dict[str, Any]]()
        self._infos: list[tuple[str, str]] = []
        self._rows = [self._add_size(model, None if number else first) for number, model in enumerate(sizes)]

    def _add_size(self, model: SizedModel, graph: Graph | None) -> list[str]:
        graph = graph or model.graph(self.targets[0].facts)
        check, rows = _recorded(graph, model), []
        for number, target in enumerate(self.targets):
            network = divided(model.graph(target.facts) if number else graph, target, self._weights)
            verified = target.is_verified(network.layers)
            whole = Whole(network.tensors, check, graph.checks)
            rows.append(self._tables.target(target, network.steps, verified=verified, whole=whole))
            self.plans += [manifest.of_target(target, verified) | {"size": len(self.sizes), "steps": network.reports}]
        outputs = checks.own_outputs(graph)
        self.sizes.append(
            {"inputs": _described(graph.inputs), "outputs": _described(outputs), "faults": list(graph.checks)}
        )
        self._infos.append((_infos(graph.inputs), _infos(outputs)))
        return rows

    @property
    def workspace_bytes(self) -> int:
        return self.network.plan.workspace_bytes

    def files(self) -> dict[str, bytes]:
        """The C library's files and the weights, by their paths in the folder."""
        first, weights = self.sizes[0], bytes(self._weights.data)
        inserts = {
            **{"INPUT_COUNT": str(len(first["inputs"])), "INPUTS": self._infos[0][0]},
            **{"OUTPUT_COUNT": str(len(first["outputs"])), "OUTPUTS": self._infos[0][1]},
            "SIZE_COUNT": str(len(self.sizes)),
            "SIZES": sources.rows(f"{{{inputs}}}, {{{outputs}}}" for inputs, outputs in self._infos),
            "WEIGHTS": f"{len(weights)}, {zlib.adler32(weights)}u",
        }
        library = sources.library("model", self.name, self._tables.header(self._rows), inserts)
        return library | {f"{self.name}.weights": weights}

    def manifest(self) -> dict[str, Any]:
        return {
            "shared_workspace_bytes": self.workspace_bytes,
            **self.sizes[0],
            "steps": self.plans[0]["steps"],
            **manifest.of_plan(self.network.plan, self.kernel_files),
            **{"sizes": self.sizes, "plans": self.plans},
        }


def _recorded(graph: Graph, model: SizedModel) -> checks.Recording:
    try:
        with np.errstate(all="ignore"):
            return checks.of_network(graph, model.reference)
    except (Unsupported, MissingExtraError) as reason:
        log.warning("the bundle will check only the model's convolutions and matrix products, because %s", reason)
        return checks.of_network(graph, None)


def _described(tensors: Mapping[str, View]) -> list[dict[str, Any]]:
    return [{"name": name, "type": view.dtype, "shape": view.shape} for name, view in tensors.items()]


def _infos(tensors: Mapping[str, View]) -> str:
    return sources.rows(
        ", ".join([*map(names.literal, (name, view.dtype, "x".join(map(str, view.shape)))), str(view.tensor.bytes)])
        for name, view in tensors.items()
    )
