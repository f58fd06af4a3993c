"""Layers that read and write where a copy beside them would."""

import random
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from autotune.graph.lowering import lower
from autotune.graph.operations import Convolution, Map
from autotune.graph.planning import Planner
from autotune.graph.timing import time_planned
from autotune.problems.limits import Limits
from autotune.problems.operand import Storage
from tests.helpers import GPU, error_of
from tests.support.configurations import random_configuration
from tests.support.models import Net
from tests.support.rewrites import PADDED, checked_steps, start

PLANES = Storage("nchw", "float32")


def storages_of(steps):
    return [one.problem.storages if isinstance(one, Convolution) else type(one) for one in steps]


def filtered(net, channels):
    return net.conv(net.Relu(net.conv(net.input(2, channels, 6, 4), channels, 16, 3, 3)), 16, channels, 3, 3, **PADDED)


def test_the_first_and_the_last_layer_take_the_callers_images():
    filtered(net := Net(), 3)
    assert storages_of(checked_steps(net)) == [(PLANES, None), (None, PLANES)]


@pytest.mark.parametrize(("channels", "profile"), [(8, "desktop"), (3, "cpu"), (3, "mobile")])
def test_copies_stay_where_a_layer_would_lose_its_vectors(channels, profile):
    filtered(net := Net(), channels)
    steps = checked_steps(net, facts=replace(GPU, profile=profile))
    assert storages_of(steps) == [Map, (None, None), (None, None), Map]


def test_a_classifier_in_half_writes_floats():
    (net := Net()).Gemm(net.Flatten(net.GlobalAveragePool(start(net))), net.noise(10, 8), net.noise(10), transB=1)
    planner = Planner(net.model(), "fp16", Limits())
    graph = planner.graph(planner.model.shapes(), GPU, "nhwc")
    assert storages_of(graph.operations)[-1] == (None, Storage("nhwc", "float32"))


@pytest.mark.parametrize("profile", ["desktop", "cpu"])
@pytest.mark.parametrize("mode", ["CRD", "DCR"])
@pytest.mark.parametrize("factor", [2, 3])
def test_a_pixel_shuffle_and_its_activation_are_part_of_a_layer(factor, mode, profile):
    x = (net := Net()).conv(start(net), 8, 8 * factor**2, 3, 3, **PADDED)
    net.conv(net.LeakyRelu(net.DepthToSpace(x, blocksize=factor, mode=mode)), 8, 8, 3, 3)
    steps = checked_steps(net, facts=replace(GPU, profile=profile))
    assert storages_of(steps)[1:-1] == [(None, None), (None, Storage("nhwc", "float32", factor)), (None, None)]


@pytest.mark.parametrize("mode", ["CRD", "DCR"])
def test_a_last_pixel_shuffle_goes_into_the_callers_planes(mode):
    (net := Net()).Sigmoid(net.DepthToSpace(net.conv(start(net), 8, 48, 3, 3), blocksize=4, mode=mode))
    assert storages_of(checked_steps(net))[-1] == (None, Storage("nchw", "float32", 4))


def test_other_rearrangements_stay_copies():
    x = (net := Net()).conv(net.Transpose(net.input(2, 3, 6, 6), perm=[0, 1, 3, 2]), 3, 4, 3, 3)
    net.Transpose(net.Reshape(x, np.array([2, 2, 2, 4, 4])), perm=[0, 1, 3, 2, 4])
    assert storages_of(checked_steps(net)) == [Map, (None, None), Map]


def test_a_layer_with_a_residual_or_a_second_reader_keeps_its_layout():
    x = (net := Net()).input(2, 3, 6, 4)
    net.Add(net.conv(net.Relu(net.conv(x, 3, 8, 3, 3, **PADDED)), 8, 3, 3, 3, **PADDED), x)
    assert storages_of(checked_steps(net)) == [Map, (None, None), (None, None), Map]


def upscaler(net):
    x = net.Relu(net.conv(net.SpaceToDepth(net.input(2, 3, 12, 8), blocksize=2), 12, 16, 3, 3, **PADDED))
    x = net.LeakyRelu(net.DepthToSpace(net.conv(x, 16, 64, 3, 3, **PADDED), blocksize=2, mode="CRD"))
    return net.DepthToSpace(net.conv(x, 16, 12, 3, 3, **PADDED), blocksize=2)


@pytest.mark.slow
@pytest.mark.parametrize(("family", "launches"), [("matrix_skinny", 3), ("gemm", 6)])
def test_a_network_in_half_runs_on_a_device(family, launches, device):
    exact, net, facts = Net(dtype=np.float64), Net(), device.facts.with_profile("desktop")
    (expected,) = ReferenceEvaluator(exact.model(upscaler(exact))).run(None, exact.data)
    planner = Planner(net.model(upscaler(net)), "fp16", Limits())

    def choose(layer):
        algorithm = random_configuration(family, layer.problem, facts, random.Random(0))
        return SimpleNamespace(algorithm=algorithm, plan=algorithm.plan(), source="default")

    network = lower(planner.graph(planner.model.shapes(), facts, "nhwc"), facts, choose)
    assert len(network.plan.launches) == launches
    assert error_of(time_planned(network, net.data, device).outputs[0], expected) < 1e-3
