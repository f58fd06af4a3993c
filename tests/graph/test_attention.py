"""Attention in each of its three ways, beside float64: on a CPU, on emulated tensor cores, and as two products."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from autotune.graph.lowering import lower
from autotune.graph.operations import Attention
from autotune.graph.passes.split_attention import MAX_SCORES
from autotune.graph.planning import Planner
from autotune.graph.timing import time_planned
from autotune.problems.limits import Limits
from autotune.runners.opencl import executable
from autotune.selection import Selector
from tests.helpers import GPU, error_of
from tests.support.compilers import ALL_TARGETS, HOPPER, scratch_bytes
from tests.support.models import Net

LIMITS = {None: 2e-6, "fp16": 1.5e-3, "bf16": 1.2e-2}


def planned(net, precision, facts):
    planner = Planner(net.model(), precision, Limits())
    return planner.graph(planner.model.shapes(), facts, "nhwc")


@pytest.fixture
def computed(device):
    """Gives a network's output and its kernels. Overruns fail its timing."""

    def run(net, way, precision, dynamic_shape=False):
        facts = device.facts
        if way == "tensor cores":
            graph = planned(net, precision, HOPPER)
            facts = facts.with_profile("desktop")
        else:
            graph = planned(net, precision, GPU if way == "products" else facts)
        selector = Selector(device, Limits(), None, None)
        network = lower(graph, facts, lambda layer: selector.select(layer.problem), dynamic_shape=dynamic_shape)
        return time_planned(network, net.data, device).outputs[0], [one.kernel for one in network.plan.launches]

    return run


def exact(build):
    build(net := Net(24, np.float64))
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(net.model()).run(None, net.data)[0]


def stored(net, *shape, scale=1.0):
    """An input that every 16-bit type holds exactly, and that is stored in the graph's own type."""
    return net.Neg(net.Neg(net.input(data=np.round(16 * net.noise(*shape)) * net.dtype(scale / 16))))


def transformer(net, tokens=37, heads=2, channels=12):
    """One projection's slices, with the scale on the query."""
    qkv = net.Transpose(stored(net, 2, tokens, 3, heads, channels), perm=[2, 0, 3, 1, 4])
    query, key, value = (net.Gather(qkv, np.int64(n)) for n in range(3))
    weights = net.Softmax(net.MatMul(net.Mul(query, 0.25), net.Transpose(key, perm=[0, 1, 3, 2])))
    net.Reshape(net.Transpose(net.MatMul(weights, value), perm=[0, 2, 1, 3]), [2, tokens, -1])


def detector(net, tokens=70, channels=8):
    """Channels come first, the values have more of them, and the weights are the second operand."""
    qkv = net.Transpose(stored(net, 1, tokens, 2, 4 * channels), perm=[0, 2, 3, 1])
    query, key, value = net.Split(qkv, [channels, channels, 2 * channels], axis=2, outputs=3)
    scores = net.Mul(net.MatMul(net.Transpose(query, perm=[0, 1, 3, 2]), key), 0.3)
    net.Transpose(net.MatMul(value, net.Transpose(net.Softmax(scores), perm=[0, 1, 3, 2])), perm=[0, 3, 1, 2])


def with_masks(net):
    """Odd sizes, keys that the heads share, a bias and a boolean mask, and the exporters' guard against NaN."""
    query, key, value = stored(net, 2, 3, 19, 5), stored(net, 2, 1, 21, 5), stored(net, 2, 1, 21, 3)
    mask = net.rng.random((2, 1, 19, 21)) < 0.6
    mask[0, 0, 3], mask[1, 0, :, :17] = False, False
    scores = net.Add(net.Div(net.Einsum(query, key, equation="bhic,bhjc->bhij"), 2.0), stored(net, 3, 19, 21))
    weights = net.Softmax(net.Where(net.input(data=mask), scores, -np.inf))
    net.MatMul(net.Where(net.IsNaN(weights), 0.0, weights), value)


def past_halves(net):
    """The scores reach a million, and the first key has none that is finite."""
    query, key = stored(net, 1, 4, 9, 16, scale=512), stored(net, 1, 2, 140, 16, scale=512)
    mask = np.zeros((9, 140), net.dtype)
    mask[:, 0] = -np.inf
    net.Attention(query, key, stored(net, 1, 2, 140, 8), mask, is_causal=1, scale=1.0)


WAYS = [("own", None), ("tensor cores", "fp16"), ("products", "fp16")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "way", "precision"),
    [
        *((build, *way) for build in (transformer, detector, with_masks, past_halves) for way in WAYS),
        (transformer, "tensor cores", "bf16"),
        (with_masks, "own", "fp16"),
    ],
)
def test_it_gives_the_exact_values(computed, build, way, precision, monkeypatch):
    monkeypatch.setattr(sys.modules["autotune.graph.passes.split_attention"], "MAX_SCORES", 3000)
    build(net := Net(24))
    found, kernels = computed(net, way, precision)
    assert error_of(found, exact(build)) < LIMITS[precision]
    assert kernels.count("attention_mma") == (way == "tensor cores") or way == "own"


@pytest.mark.slow
@pytest.mark.parametrize(("way", "precision"), WAYS)
def test_a_missing_value_spoils_what_it_does_in_a_plain_softmax(computed, way, precision):
    def build(net):
        query, key, value, mask = net.noise(3, 5, 8), net.noise(3, 8, 6), net.noise(3, 6, 8), np.zeros((5, 6))
        query[0, 1, 2], key[1, 0, 0], value[2, 0, 3], mask[4] = np.nan, np.inf, np.nan, -np.inf
        query, key, value = (net.Neg(net.input(data=one)) for one in (query, key, value))
        net.MatMul(net.Softmax(net.Add(net.MatMul(query, key), mask.astype(net.dtype))), value)

    build(net := Net(24))
    np.testing.assert_allclose(computed(net, way, precision)[0], exact(build), atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(("way", "precision"), [("own", None), ("tensor cores", "fp16")])
def test_all_lengths_share_dynamic_shape_programs(way, precision, computed, device, monkeypatch):
    if way == "own" and device.facts.profile != "cpu":
        pytest.skip("on a GPU, attention in float32 is two products")
    programs, build = set(), executable.build
    monkeypatch.setattr(executable, "build", lambda *arguments: programs.add(arguments[-1]) or build(*arguments))

    def count_after(batch, tokens):
        def attend(net):
            operands = (stored(net, batch, 2, tokens + more, 24) for more in (0, 2, 2))
            net.LayerNormalization(net.Attention(*operands), net.noise(24))

        attend(net := Net(24))
        found, kernels = computed(net, way, precision, dynamic_shape=True)
        np.testing.assert_allclose(found, exact(attend), atol=30 * LIMITS[precision])
        assert any(kernel.startswith("attention") for kernel in kernels)
        return len(programs)

    assert len({count_after(*size) for size in ((1, 9), (3, 70), (2, 32))}) == 1


@pytest.mark.parametrize("build", [transformer, detector])
def test_it_reads_slices_in_place_and_writes_what_follows_needs(build):
    build(net := Net(24))
    kinds = [type(one).__name__ for one in planned(net, "fp16", HOPPER).operations]
    assert kinds == ["Map", "Attention", "Map"]  # The maps change the types.


def test_what_only_resembles_it_stays_apart():
    def count(weights):
        net = Net()
        net.MatMul(weights(net, net.MatMul(stored(net, 2, 4, 3), stored(net, 2, 3, 4))), stored(net, 2, 4, 5))
        return sum(isinstance(one, Attention) for one in planned(net, "fp16", HOPPER).operations)

    assert count(lambda net, scores: net.Softmax(scores)) == 1
    assert count(lambda net, scores: net.Softmax(net.Transpose(scores, perm=[0, 2, 1]))) == 1
    for weights in (
        lambda net, scores: net.Softmax(scores, axis=1),
        lambda net, scores: net.LogSoftmax(scores),
        lambda net, scores: net.Mul(net.Softmax(scores), 2.0),
        lambda net, scores: net.Softmax(
            net.Expand(net.Transpose(net.Slice(scores, [0], [2], [1]), perm=[1, 0, 2]), [1, 1, 4])
        ),
        lambda net, scores: net.Slice(net.Softmax(net.Tile(scores, [1, 1, 2])), [0], [4], [2]),
    ):
        assert count(weights) == 0


def test_the_workspace_of_two_products_is_bounded():
    net = Net(24)
    net.Attention(*(net.input(1, 2, 12000, 8) for _ in range(3)), is_causal=1)
    graph = planned(net, None, GPU)
    assert max(tensor.size for one in graph.operations for tensor in one.inputs) <= MAX_SCORES


@pytest.mark.slow
@pytest.mark.parametrize(("tokens", "channels"), [(196, 36), (1024, 128)])
def test_nvidias_compiler_keeps_it_in_registers(tokens, channels):
    transformer(net := Net(24), tokens, 4, channels)
    facts = replace(ALL_TARGETS["sm_86"].facts, compute_units=1)
    _, launch, _ = lower(planned(net, "fp16", facts), facts, None).plan.launches
    assert scratch_bytes("sm_86", launch.program) == 0
