"""Concatenations and splits with no copy, and upsampling that is folded into a convolution."""

import random
from dataclasses import replace

import numpy as np
import pytest

import autotune
from autotune.graph.lowering import layers_of
from autotune.graph.operations import Convolution, Map
from autotune.graph.planning import Planner
from autotune.problems.limits import Limits
from tests.helpers import GPU
from tests.support.graphs import run_graph
from tests.support.models import Net, in_onnx_runtime

PADDED = {"pads": [1, 1, 1, 1]}


def checked_graph(net, layout, *outputs, facts=GPU):
    """The fused graph, once it has given ONNX Runtime's values."""
    planner = Planner(model := net.model(*outputs), None, Limits())
    graph = planner.graph(planner.model.shapes(), facts, layout)
    for found, expected in zip(run_graph(graph, net.data), in_onnx_runtime(model, net.data), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)
    return graph


def maps_between_convolutions(graph):
    kinds = [type(one) for one in graph.operations if one.output.tensor not in graph.static]
    return kinds[kinds.index(Convolution) : len(kinds) - kinds[::-1].index(Convolution)].count(Map)


def split_block(net):
    parts = net.Split(net.conv(net.input(2, 8, 6, 5), 8, 16), axis=1, num_outputs=2, outputs=2)
    for _ in range(2):
        parts.append(net.Add(parts[-1], net.Relu(net.conv(parts[-1], 8, 8, 3, 3, **PADDED))))
    net.conv(net.Concat(*parts, axis=1), 32, 8)


def dense_blocks(net):
    x = net.conv(net.input(2, 8, 6, 5), 8, 8)
    for _ in range(2):
        parts = [x]
        for count in (1, 2):
            parts.append(net.Relu(net.conv(net.Concat(*parts, axis=1), 8 * count, 8, 3, 3, **PADDED)))
        x = net.Add(net.conv(net.Concat(*parts, axis=1), 24, 8), x)
    net.conv(net.Concat(x, net.MaxPool(x, kernel_shape=[3, 3], **PADDED), net.conv(x, 8, 8), axis=1), 24, 4)


def skip_connection(net):
    skip = net.Relu(net.conv(net.input(2, 8, 6, 4), 8, 8))
    coarse = net.conv(skip, 8, 8, 2, 2, strides=[2, 2])
    coarse, rest = net.Split(net.conv(coarse, 8, 16), axis=1, num_outputs=2, outputs=2)
    fine = (net.ConvTranspose(one, net.noise(8, 8, 2, 2), strides=[2, 2]) for one in (coarse, rest))
    net.conv(net.Concat(skip, *fine, axis=1), 24, 8)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("build", [split_block, dense_blocks, skip_connection])
def test_blocks_need_no_copy(build, layout):
    build(net := Net())
    graph = checked_graph(net, layout)
    assert maps_between_convolutions(graph) == 0
    assert all(layer.problem == layer.problem.whole for layer in layers_of(graph))


@pytest.mark.parametrize(
    ("layout", "channels", "copies"),
    [("nchw", (3, 8), 0), ("nhwc", (3, 3), 0), ("nhwc", (6, 10), 0), ("nhwc", (3, 8), 1)],
)
def test_a_slice_need_be_no_more_aligned_than_a_tensor_of_its_own(layout, channels, copies):
    x, (first, second) = (net := Net()).input(2, 8, 5, 3), channels
    x = net.Relu(net.conv(x, 8, first))
    net.conv(net.Concat(x, net.conv(x, first, second, 3, 3, **PADDED), axis=1), first + second, 8)
    assert maps_between_convolutions(checked_graph(net, layout, facts=replace(GPU, profile="mobile"))) == copies


@pytest.mark.parametrize("build", [split_block, dense_blocks, skip_connection])
def test_slices_on_the_device(build):
    build(net := Net())
    (expected,) = in_onnx_runtime(net.model(), net.data)
    np.testing.assert_allclose(autotune.Model(net.model())(*net.data.values()), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_residuals_move_into_tensors_as_wide_as_their_sums(layout):
    net = Net()
    x = net.Relu(net.conv(net.input(2, 8, 6, 5), 8, 8))
    for _ in range(3):
        x = net.Add(x, net.Relu(net.conv(x, 8, 8, 3, 3, **PADDED)))
    net.conv(net.Concat(x, net.MaxPool(x, kernel_shape=[3, 3], **PADDED), axis=1), 16, 8)
    assert maps_between_convolutions(checked_graph(net, layout)) == 0


def test_the_first_image_of_a_batch_is_not_taken_for_a_slice_of_channels():
    net = Net()
    x = net.Slice(net.conv(net.input(2, 8, 6, 5), 8, 8), *np.array([[0], [1], [0]]))
    net.conv(net.Concat(net.conv(x, 8, 8), net.Relu(x), axis=1), 16, 8)
    layers = [one for one in checked_graph(net, "nhwc").operations if isinstance(one, Convolution)]
    assert [one.problem.tensor_channels[0] for one in layers] == [0, 0, 0]


def test_a_group_norm_between_reshapes_stays_in_the_layout():
    net = Net()
    x = net.Reshape(net.conv(net.input(2, 4, 5, 6), 4, 12), np.array([0, 3, -1]))
    x = net.Reshape(net.InstanceNormalization(x, net.noise(3), net.noise(3)), np.array([2, 12, 5, 6]))
    net.conv(net.Relu(net.Mul(x, net.noise(12, 1, 1))), 12, 4)
    maps = [one for one in checked_graph(net, "nhwc").operations if isinstance(one, Map) and not one.reduction]
    assert sum(one.output.size == 2 * 12 * 5 * 6 for one in maps) == 1


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_an_upsampled_level_is_added_as_it_is_read(layout):
    net = Net()
    coarse = net.Resize(net.conv(net.input(2, 4, 3, 2), 4, 8), "", np.float32([1, 1, 2, 3]), mode="nearest")
    net.conv(net.Mul(coarse, net.Sigmoid(net.conv(net.input(2, 4, 6, 6), 4, 8))), 8, 4)
    kinds = [one.origins[0].operator for one in checked_graph(net, layout).operations if one.origins]
    assert kinds == ["Conv", "Conv", "Resize", "Conv"]


def random_wiring(net, draw):
    """Tensors of one image size that are split, joined, added and convolved in any order."""
    size = draw.choice([(1, 4, 4), (2, 3, 5), (2, 1, 1)])
    found = [(net.input(size[0], 8, *size[1:]), 8)]
    for _ in range(draw.randint(3, 10)):
        (x, channels), filters = draw.choice(found[-3:]), draw.choice([1, 3, 4, 8])
        match draw.choice(["conv", "conv", "residual", "concat", "concat", "split", "pool", "flip"]):
            case "conv":
                found.append((net.conv(x, channels, filters), filters))
            case "residual":
                other, width = draw.choice(found)
                found.append((net.Add(net.conv(x, channels, width), other), width))
            case "concat":
                parts = draw.choice([found[-2:], draw.choices(found, k=draw.randint(1, 3))])
                found.append((net.Concat(*(name for name, _ in parts), axis=1), sum(width for _, width in parts)))
            case "split" if channels > filters:
                sizes = [filters, channels - filters]
                found += zip(net.Split(x, np.array(sizes), axis=1, outputs=2), sizes, strict=True)
            case "flip":
                bounds = (np.array([number]) for number in (-1, -100, draw.randint(1, 3), -1))
                found.append((net.Slice(x, *bounds), channels))
            case _:
                found.append((net.AveragePool(x, kernel_shape=[3, 3], **PADDED), channels))
    return list(dict.fromkeys([found[-1][0], draw.choice(found[1:])[0]]))


@pytest.mark.parametrize("seed", range(60))
def test_any_wiring_keeps_its_values(seed):
    outputs = random_wiring(net := Net(), random.Random(seed))
    checked_graph(net, ("nchw", "nhwc")[seed % 2], *outputs)


@pytest.mark.parametrize(
    ("factors", "kernel", "attributes", "folded"),
    [
        ((2, 2), (3, 3), PADDED, True),
        ((3, 2), (5, 2), {"pads": [4, 0, 1, 1], "group": 2}, True),
        ((2, 2), (3, 3), {"pads": [3, 1, 1, 1]}, False),
        ((2, 2), (3, 3), {"strides": [2, 2]}, False),
        ((2, 1.5), (3, 3), PADDED, False),
    ],
)
def test_upsampling_before_a_convolution_is_never_stored(factors, kernel, attributes, folded):
    net = Net()
    x = net.Resize(net.conv(net.input(2, 4, 5, 6), 4, 4), "", np.float32([1, 1, *factors]), mode="nearest")
    net.Relu(net.batch_norm(net.conv(x, 4, 6, *kernel, **attributes), 6))
    assert layers_of(checked_graph(net, "nhwc"))[-1].problem.transposed == folded
