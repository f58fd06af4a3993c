"""Runs a split model with its graphs in NumPy, so that no kernel is built."""

from functools import partial
from types import SimpleNamespace

import numpy as np

from autotune.runtime.split_network import SplitNetwork
from autotune.runtime.transfers import Transfers
from tests.helpers import GPU
from tests.support.graphs import run_graph


def run_stages(planner, stages, inputs):
    """The outputs of the stages, or of the one graph, that a planner made for these inputs."""
    values = dict(inputs)
    SplitNetwork(stages, _bind).run(values, Transfers(), lambda found: SplitNetwork(planner.rest(found, GPU), _bind))
    return [values[name] for name in planner.model.outputs]


def _bind(graph):
    return SimpleNamespace(steps=(), on_host=partial(_run, graph))


def _run(graph, given):
    return list(map(np.asarray, run_graph(graph, dict(zip(graph.inputs, given, strict=True)))))
