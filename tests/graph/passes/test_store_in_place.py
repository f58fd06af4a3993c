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


@pytest.mark.parametrize("profile", ["desktop", "mobile"])
def test_the_first_and_the_last_layer_take_the_callers_images(profile):
    filtered(net := Net(), 3)
    assert storages_of(checked_steps(net, facts=replace(GPU, profile=profile))) == [(PLANES, None), (None, PLANES)]


@pytest.mark.parametrize(
    ("channels", "profile", "last"),
    [(8, "desktop", [(None, PLANES)]), (4, "mobile", [(None, PLANES)]), (3, "cpu", [(None, None), Map])],
)
def test_copies_stay_where_a_layer_would_lose_its_vectors(channels, profile, last):
    filtered(net := Net(), channels)
    assert storages_of(checked_steps(net, facts=replace(GPU, profile=profile))) == [Map, (None, None), *last]


def test_many_planes_of_few_pixels_stay_a_copy():
    (net := Net()).conv(start(net, size=(2, 3)), 8, 8)
    assert storages_of(checked_steps(net))[-2:] == [(None, None), Map]


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_a_classifier_in_half_reads_and_writes_floats(layout):
    x = (net := Net()).Relu(net.conv(net.GlobalAveragePool(net.conv(net.input(2, 3, 6, 4), 3, 16)), 16, 256))
    net.Gemm(net.Flatten(x), net.noise(16, 256), net.noise(16), transB=1)
    planner = Planner(net.model(), "fp16", Limits())
    first, *_, last = storages_of(planner.graph(planner.model.shapes(), GPU, layout).operations)
    assert (first, last) == ((PLANES, None), (None, Storage(layout, "float32")))


def detector(net):
    """Two heads on each of two levels, which are joined along the channels and then along the pixels."""
    fine = net.Relu(net.conv(net.input(2, 3, 8, 8), 3, 16, 3, 3, **PADDED))
    coarse, levels = net.Relu(net.conv(fine, 16, 16, 3, 3, strides=[2, 2], **PADDED)), []
    for x in (fine, coarse):
        boxes, classes = net.conv(x, 16, 8, 3, 3, **PADDED), net.Sigmoid(net.conv(x, 16, 24))
        levels.append(net.Reshape(net.Concat(boxes, classes, axis=1), np.array([2, 32, -1])))
    return net.Concat(*levels, axis=2)


@pytest.mark.parametrize(("layout", "profile"), [("nhwc", "desktop"), ("nchw", "desktop"), ("nhwc", "mobile")])
def test_a_detectors_heads_write_their_parts_of_the_result(layout, profile):
    detector(net := Net())
    steps = checked_steps(net, layout=layout, facts=replace(GPU, profile=profile))
    assert [(one.other_channels, one.other_pixels) for _, one in storages_of(steps)[2:]] == [
        (channels, pixels) for pixels in ((0, 16), (64, 0)) for channels in ((0, 24), (8, 0))
    ]


@pytest.mark.parametrize("profile", ["desktop", "mobile", "cpu"])
@pytest.mark.parametrize("mode", ["CRD", "DCR"])
@pytest.mark.parametrize("factor", [2, 3])
def test_a_pixel_shuffle_and_its_activation_are_part_of_a_layer(factor, mode, profile):
    x = (net := Net()).conv(start(net), 8, 8 * factor**2, 3, 3, **PADDED)
    net.conv(net.LeakyRelu(net.DepthToSpace(x, blocksize=factor, mode=mode)), 8, 8, 3, 3)
    steps = checked_steps(net, facts=replace(GPU, profile=profile))
    layers = [one for one in storages_of(steps)[1:4] if one is not Map]
    assert [source for source, _ in layers] == [None] * 3
    assert layers[1] == (None, Storage("nhwc", "float32", factor))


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
@pytest.mark.parametrize(
    ("build", "family", "layout", "launches"),
    [
        (upscaler, "matrix_skinny", "nhwc", 3),
        (upscaler, "gemm", "nhwc", 6),
        (detector, "matrix_skinny", "nhwc", 6),
        (detector, "direct", "nchw", 6),
    ],
)
def test_a_network_in_half_runs_on_a_device(build, family, layout, launches, device):
    exact, net, facts = Net(dtype=np.float64), Net(), device.facts.with_profile("desktop")
    (expected,) = ReferenceEvaluator(exact.model(build(exact))).run(None, exact.data)
    planner = Planner(net.model(build(net)), "fp16", Limits())

    def choose(layer):
        algorithm = random_configuration(family, layer.problem, facts, random.Random(0))
        return SimpleNamespace(algorithm=algorithm, plan=algorithm.plan(), source="default")

    network = lower(planner.graph(planner.model.shapes(), facts, layout), facts, choose)
    assert len(network.plan.launches) == launches
    assert error_of(time_planned(network, net.data, device).outputs[0], expected) < 1e-3


def rearranged(net, x, shape, draw):
    """The tensor after a reshape into drawn factors of its sizes, and perhaps a transposition of those."""
    factors = []
    for size in shape:
        factor = draw.choice([one for one in range(1, size + 1) if size % one == 0])
        factors += [factor, size // factor] if draw.random() < 0.4 else [size]
    order = list(range(len(factors)))
    for first in draw.choices(order[:-1], k=draw.choice([0, 0, 1, 2])):
        order[first : first + 2] = order[first + 1], order[first]
    return net.Transpose(net.Reshape(x, np.array(factors)), perm=order)


@pytest.mark.parametrize("seed", range(80))
def test_any_rearrangement_and_concatenation_keeps_its_values(seed):
    draw, net = random.Random(seed), Net()
    batch, filters, height, width = (draw.choice(sizes) for sizes in ([1, 2], [1, 3, 8, 12], [1, 4], [1, 2, 6]))
    x, shape = (
        net.input(batch, 3, height, width),
        draw.choice([(batch, filters, -1), (batch, -1), (-1, filters, width)]),
    )
    parts = (rearranged(net, net.conv(x, 3, filters), (batch, filters, height, width), draw) for _ in range(2))
    y = net.Concat(*(net.Reshape(one, np.array(shape)) for one in parts), axis=draw.randrange(len(shape)))
    facts = replace(GPU, profile=draw.choice(["desktop", "mobile"]))
    assert checked_steps(net, y, layout=draw.choice(["nchw", "nhwc"]), facts=facts)
