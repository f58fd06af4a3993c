"""The tuned vector widths and work-groups of generated kernels."""

from dataclasses import replace

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import autotune
from autotune.common import paths
from autotune.graph import sizing_search
from autotune.graph.launches import generated_plan, tuned_plan
from autotune.graph.launches.sizing import ALTERNATIVES, Sizing
from autotune.graph.lowering import lower
from autotune.graph.planning import Planner
from autotune.graph.sizing_search import SizingSearch, agrees, generated_steps
from autotune.graph.timing import NetworkTimer, time_planned
from autotune.problems.limits import Limits
from autotune.store import Store, TunedSizing, upkeep
from tests.graph.test_desktop_kernels import LIMITS, channels_last, gate_of, image
from tests.helpers import GPU, error_of
from tests.support.models import Net, in_onnx_runtime


def every_kernel(net, with_gate):
    x = net.MaxPool(image(net, 2, 9, 7, 48), kernel_shape=[3, 3], pads=[1] * 4)
    x = net.Mul(gate_of(net, x, 48, 80), x) if with_gate else x
    x = net.InstanceNormalization(x, net.noise(48), net.noise(48))
    y = net.Softmax(channels_last(net, x), axis=3)
    return net.Transpose(net.Add(y, net.ReduceMean(y, [1, 2])), perm=[0, 3, 1, 2])


def graph_of(net, facts, precision=None):
    planner = Planner(net.model(), precision, Limits())
    return planner.graph(planner.model.shapes(), facts, "nhwc")


def winners_of(graph, facts, sizing):
    return {
        step.plan.digest: TunedSizing(
            step=step.plan.digest,
            digest=generated_plan(step.operation, facts, sizing=sizing).finished().digest,
            **vars(sizing),
        )
        for step in generated_steps([graph], facts)
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("profile", "precision", "sizing"),
    [
        ("desktop", None, Sizing(8, 64)),
        ("desktop", "fp16", Sizing(1, 512)),
        ("desktop", "bf16", Sizing(4, 128)),
        ("mobile", "fp16", Sizing(8, 32)),
        ("mobile", None, Sizing(1, 256)),
        *(("cpu", None, Sizing(items=items)) for items in ALTERNATIVES["cpu"]["items"][::2]),
    ],
)
def test_another_sizing_computes_the_same(profile, precision, sizing, device):
    exact, net, facts = Net(dtype=np.float64), Net(), device.facts.with_profile(profile)
    for one in (exact, net):
        every_kernel(one, with_gate=profile == "desktop")
    graph = graph_of(net, facts, precision)
    network = lower(graph, facts, None, winners=winners_of(graph, facts, sizing))
    kernels = {"map", "window", "moments", "normaliser", *["squeeze", "excite", "rows"] * (profile == "desktop")}
    assert {launch.kernel for launch in network.plan.launches} == kernels
    assert network.plan != lower(graph, facts, None).plan
    (expected,) = ReferenceEvaluator(exact.model()).run(None, exact.data)
    assert error_of(time_planned(network, net.data, device).outputs[0], expected) < 2 * LIMITS[precision]


def test_a_winner_serves_only_as_the_plan_that_was_checked():
    (net := Net()).Sigmoid(net.input(4, 1000))
    graph = graph_of(net, GPU)
    (operation,), winners = graph.operations, winners_of(graph, GPU, Sizing(items=64))
    outdated = {digest: replace(winner, digest="another") for digest, winner in winners.items()}

    def items(winners, dynamic_shape=False):
        return tuned_plan(operation, GPU, winners, dynamic_shape=dynamic_shape).finished().launches[0].items

    assert (items(winners), items(outdated), items(winners, dynamic_shape=True)) == ((64,), (256,), (256,))


def test_one_wrong_element_is_noticed():
    expected = np.random.default_rng(0).standard_normal(10**5, np.float32)
    expected[:2] = np.nan, np.inf
    assert agrees(np.nextafter(expected, np.inf), expected)
    for place, value in ((0, 0), (1, 1e30), (7, np.nan), (7, expected[7] + 1e-3)):
        (found := expected.copy())[place] = value
        assert not agrees(found, expected)
    assert not agrees(expected[:2], expected[:2])
    assert not agrees(np.array([10**9 + 1]), np.array([10**9]))


@pytest.mark.slow
def test_a_fast_kernel_that_leaves_results_out_does_not_win(device, monkeypatch):
    def cut_short(operation, facts, sizing):
        generated = generated_plan(operation, facts, sizing=sizing)
        generated._launches = [replace(one, groups=(1,) * len(one.groups)) for one in generated._launches]
        return generated

    (net := Net()).Add(net.input(64, 1000), net.noise(1000))
    (step,), times = generated_steps([graph_of(net, device.facts)], device.facts), iter(range(20, 0, -1))
    monkeypatch.setattr(sizing_search, "median_us", lambda *_: next(times))
    with device.runner() as runner:
        assert SizingSearch(runner, device.facts).fastest(step)
        monkeypatch.setattr(sizing_search, "generated_plan", cut_short)
        assert not SizingSearch(runner, device.facts).fastest(step)


@pytest.mark.slow
@pytest.mark.parametrize("is_confirmed", [True, False])
def test_a_later_model_gets_the_winners_that_the_network_confirms(is_confirmed, tmp_path, monkeypatch):
    def generated(model):
        steps = model._bind(model._place(None), model._shapes(())).steps
        return [(one.program, one.items) for step in steps if not step.choice for one in step.plan.launches]

    def network_us(self, sides):
        is_ruled = (set(ruled) <= {(one.program, one.items) for one in side.plan.launches} for (side,) in sides)
        return [110.0 if one == is_confirmed else 100.0 for one in is_ruled]

    net = Net()
    net.MaxPool(net.conv(net.input(1, 16, 24, 24), 16, 16), kernel_shape=[3, 3])
    ruled, times = generated(autotune.Model(net.model())), iter(range(200, 0, -10))
    monkeypatch.setattr(sizing_search, "median_us", lambda *_: next(times))
    monkeypatch.setattr(NetworkTimer, "time_us", network_us)
    autotune.Model(net.model()).tune(trials=1)

    later = autotune.Model(net.model())
    assert (generated(later) != ruled) == is_confirmed
    assert error_of(later(net.data["x0"]), *in_onnx_runtime(net.model(), net.data)) < 1e-5
    assert generated(autotune.Model(net.model(), db=tmp_path / "other.db")) == ruled
    upkeep.merge(Store.existing(paths.database(None)), Store.create(tmp_path / "copy.db"))
    assert generated(autotune.Model(net.model(), db=tmp_path / "copy.db")) == generated(later)
