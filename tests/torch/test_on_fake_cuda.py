"""The CUDA path, with CPU tensors and a stand-in for the driver."""

import dataclasses
import gc
from functools import partial
from types import SimpleNamespace
from unittest import mock

import pytest

import autotune
from autotune.common.errors import AutotuneError, DeviceError
from autotune.graph.partition import Times, left_to_framework
from autotune.plans.outcome import Failure
from autotune.problems.epilogue import Epilogue, Residual
from autotune.problems.limits import Limits
from autotune.problems.operand import Storage
from autotune.problems.prologue import Prologue
from autotune.runtime import head_start
from autotune.runtime.sizes import Sizes
from autotune.selection import Selector
from tests.helpers import shape
from tests.support import fake_cuda
from tests.support.models import Net
from tests.torch.models import (
    Block,
    agree,
    check_every_write,
    column,
    compiled,
    each_interface,
    error,
    exact,
    nn,
    plain_copy,
    torch,
)

pytestmark = pytest.mark.slow


@pytest.fixture
def driver(monkeypatch, cpu_device, graphs):
    driver = fake_cuda.install(monkeypatch, cpu_device)
    driver.stream = 5
    for name in ("places", "policy"):
        monkeypatch.setattr(f"autotune.torch.{name}.is_nvidia", lambda device: True)
    monkeypatch.setitem(vars(autotune.torch.private), "current_raw_stream", lambda index: driver.stream)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: driver.stream in driver.capturing)
    monkeypatch.setattr("autotune.torch.places.OnCard.alignment", 64)
    timings = {}  # Each test has its own.
    monkeypatch.setattr("autotune.torch.rival.cache", SimpleNamespace(get=timings.get, put=timings.__setitem__))
    return driver


@pytest.fixture
def x():
    return torch.randn(1, 4, 8, 8)


def launched(driver, fast, x):
    driver.launches.clear(), driver.replays.clear()
    with torch.no_grad():
        fast(x)
    return [name for name, _ in driver.launches]


@each_interface
def test_a_call_is_one_replay_that_prepares_the_weights_only_after_a_write(driver, speed_up, x):
    fast, model = speed_up(Block())
    agree(plain_copy(model), fast, x)
    assert column(fast, "reason") == ["our kernel is faster"] * 2
    warm = launched(driver, fast, x)
    assert (driver.replays, warm[-1]) == ([5], "fingerprint")
    model.bn2.running_var.add_(1)
    assert len(launched(driver, fast, x)) > len(warm)
    assert launched(driver, fast, x) == warm
    check_every_write(fast, model, x)

    frozen, model = speed_up(Block(), freezing=True)
    agree(plain_copy(model), frozen, x)
    assert launched(driver, frozen, x) == warm[:-1]


def test_a_change_of_any_one_weight_shows(driver):
    model, x = nn.Conv2d(96, 97, 1, bias=False), torch.ones(1, 96, 1, 1)  # Its hash takes two pieces.
    converted = autotune.torch.convert(model)
    for index in (0, 1, 2, 3, 1023, 1024, 8191, 8192, -1):
        for each in (model, converted):
            each.weight.data.view(-1)[index] += 1
        agree(model, converted, x)


@each_interface
def test_results_are_the_callers_and_inputs_may_lie_anywhere(driver, speed_up, x):
    fast, _ = speed_up(model := Block())
    inputs = [x, 2 * x, torch.randn(1 + x.numel())[1:].view_as(x), x.mT, x.repeat(1, 1, 1, 2)[..., ::2]]
    with torch.no_grad():
        results = list(map(fast, inputs))
    assert max(error(y, exact(model, given)) for given, y in zip(inputs, results, strict=True)) < 1e-5


def test_each_stream_has_a_graph_and_memory_goes_with_the_model(driver, x):
    converted = autotune.torch.convert(model := Block())
    agree(model, converted, x)
    gc.collect()
    one_stream = len(driver.allocations)
    for driver.stream in (0, 5, 5, 0):
        driver.replays.clear()
        agree(model, converted, x)
        assert driver.replays == [driver.stream]
    assert len(driver.allocations) == 2 * one_stream - 1  # Streams share only the constants.
    del converted
    gc.collect()
    assert not driver.allocations


@each_interface
def test_the_users_own_graph_sees_later_writes(driver, speed_up, x, monkeypatch):
    fast, model = speed_up(Block())
    agree(plain_copy(model), fast, x)
    pool, empty = [], torch.empty
    monkeypatch.setattr(torch, "empty", lambda *given, **more: pool.append(empty(*given, **more)) or pool[-1])
    driver.cuStreamBeginCapture(5, 0)
    with torch.no_grad():
        y = fast(x)
        with pytest.raises(AutotuneError, match="once before capturing"):
            autotune.torch.convert(model.conv1)(x)
    _, graph = driver.cuStreamEndCapture(5)
    for _ in range(2):
        driver.cuGraphLaunch(graph, 0)
        assert error(y, exact(plain_copy(model), x)) < 1e-5
        model.load_state_dict(Block().state_dict())


@pytest.mark.parametrize("speed_up", [autotune.torch.convert, compiled, partial(compiled, dynamic=True)])
def test_a_layer_stays_with_pytorch_where_that_is_faster_and_is_timed_once(driver, x, speed_up):
    driver.ours_ms, model = 3.0, Block()
    agree(model, fast := speed_up(model), x)
    assert column(fast, "reason") == ["PyTorch's kernel is faster"] * 2
    assert (column(fast, "time_us"), column(fast, "pytorch_us")) == ([500] * 2, [pytest.approx(1000 / 3)] * 2)
    assert not launched(driver, fast, x)

    torch.compiler.reset()
    driver.ours_ms = 0.1
    agree(model, again := speed_up(model), x)
    assert column(again, "runner") == ["pytorch"] * 2
    agree(model, insisting := autotune.torch.convert(model, max_error=1e-5), x)
    assert column(insisting, "runner") == ["autotune"] * 2


@each_interface
def test_a_slow_layer_splits_the_graph(driver, speed_up, x, monkeypatch):
    def times(choice, *_, **__):
        return Times(500 if choice.algorithm.problem.taps == 1 else 5, lambda: 100)

    monkeypatch.setattr("autotune.torch.rival.times", times)
    fast, _ = speed_up(model := nn.Sequential(Block(), nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4), Block()).eval())
    agree(model, fast, x)
    assert column(fast, "runner") == ["autotune"] * 2 + ["pytorch"] + ["autotune"] * 2
    launched(driver, fast, x)
    assert len(driver.replays) == 2


def test_a_product_of_two_activations_races_pytorchs_bmm(driver, x, monkeypatch):
    class Gram(nn.Conv2d):
        def forward(self, x):
            y = super().forward(x)
            return y @ y.mT + x

    raced, bmm = [], torch.bmm
    monkeypatch.setattr(torch, "bmm", lambda *operands: raced.append([one.shape for one in operands]) or bmm(*operands))
    agree(model := Gram(4, 4, 1), compiled(model), x)
    assert [(4, 8, 8), (4, 8, 8)] in raced


def test_a_layer_leaves_a_region_only_if_that_pays_for_another_launch():
    won, close, lost = (Times(ours_us, lambda: 100) for ours_us in (10, 110, 200))
    assert left_to_framework([won, close, won, lost, won]) == [False, False, False, True, False]
    assert left_to_framework([won, *[close] * 5, won]) == [False, *[True] * 5, False]
    assert left_to_framework([Times(8, lambda: 4)] * 3) == [False] * 3


def test_pytorch_is_timed_only_where_it_could_win(driver, x, monkeypatch):
    from autotune.torch import rival

    raced = []
    layers = [Times(us, lambda us=us: raced.append(us) or 100) for us in (10, 10, 10, 90, 10, 10, 10, 60, 10, 10)]
    assert (left_to_framework(layers), raced) == ([False] * 10, [90])

    driver.ours_ms = 0.1
    monkeypatch.setattr(rival, "in_pytorch", theirs := mock.Mock(wraps=rival.in_pytorch))
    agree(model := Block(), fast := compiled(model), x)
    assert not theirs.called
    assert column(fast, "pytorch_us") == [pytest.approx(1000 / 3)] * 2


def test_a_first_call_plans_again_only_for_weights_that_tracing_did_not_see(driver, x, monkeypatch):
    plans, plan = [], Sizes.plan
    monkeypatch.setattr(Sizes, "plan", lambda *given, **more: plans.append(given) or plan(*given, **more))
    agree(model := Block(), compiled(model), x)
    assert len(plans) == 1
    with torch.no_grad():
        compiled(lambda x, weights: torch.conv2d(x, weights))(x, torch.ones(4, 4, 1, 1))
    assert len(plans) == 3


def test_a_new_graph_has_its_card_probed_while_it_is_traced(driver, x, cpu_device, monkeypatch, tmp_path):
    monkeypatch.setenv("AUTOTUNE_BUILD_CACHE", str(tmp_path))
    monkeypatch.setattr(head_start, "early_workers", early := mock.MagicMock(wraps=head_start.early_workers))
    with head_start.head_start([], None, 0):  # Here the tensors' card has a number.
        device, _, probing = early.call_args.args
        assert (device.index, probing.result()) == (cpu_device.index, cpu_device)
    for _ in range(2):
        torch.compiler.reset()
        agree(model := nn.Conv2d(4, 4, 1), compiled(model), x)
    assert early.call_count == 2


def test_without_nvidias_opencl_it_says_so_and_pytorch_runs_the_layer(driver, x, monkeypatch):
    monkeypatch.setattr("autotune.runners.cuda.gpu._uuid", lambda device: None)
    model = nn.Conv2d(4, 4, 2, padding="same")
    with pytest.warns(RuntimeWarning, match=r"container.*WSL2.*PyTorch runs"):
        agree(model, converted := autotune.torch.convert(model), x)
    assert "nvidia.icd" in column(converted, "reason")[0]
    with pytest.raises(DeviceError, match="OpenCL driver"):
        autotune.torch.convert(model, exact=True)(x)


@pytest.mark.parametrize(
    ("layer", "shape", "budget"),
    [
        (lambda: nn.ConvTranspose2d(4, 2, 2, 2, bias=False), (1, 4, 8, 8), 1e-5),
        (lambda: nn.Conv3d(4, 8, 2, padding=1, padding_mode="circular").bfloat16(), (1, 4, 3, 4, 5), 8e-3),
    ],
    ids=["transposed", "3-D"],
)
def test_other_kinds_of_layer_are_timed_beside_pytorchs_and_run(driver, layer, shape, budget):
    converted = autotune.torch.convert(model := layer())
    agree(model, converted, torch.randn(shape, dtype=model.weight.dtype), budget)
    assert column(converted, "reason") == ["our kernel is faster"]


def test_a_model_runs_on_pytorchs_current_stream(driver, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch.Tensor, "get_device", lambda tensor: 0)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda ordinal: SimpleNamespace(cuda_stream=driver.stream))
    net = Net()
    model = autotune.Model(net.model(net.Neg(net.input(2, 3))), precision="fp16")
    for driver.stream, x in enumerate((torch.arange(6.0), torch.arange(7.0)[1:])):
        assert torch.equal(model(x.view(2, 3)), -x.view(2, 3))
    assert driver.replays == [0, 1]
    assert driver.waits == [(0, None), (1, 0)]


@pytest.mark.parametrize(
    "changes",
    [
        {"storages": (None, Storage("nhwc", "float32"))},
        {"storages": (Storage("nchw", "float32"), Storage("nchw", "float16", other_channels=(3, 5)))},
        {"tensor_channels": (24, 40), "epilogue": Epilogue(residual=Residual.BEFORE), "gains": ("bias",)},
        {"prologue": Prologue(per_image=True)},
    ],
)
def test_a_timed_layer_gets_tensors_of_the_sizes_that_its_plan_uses(changes, driver, cpu_device):
    """A store past the end of one would land in the user's own tensors."""
    from autotune.runtime.card import LoadedLayer
    from autotune.torch import rival
    from autotune.torch.options import Options
    from autotune.torch.places import place_for

    problem = dataclasses.replace(shape("2,8,6,6,16,1,1", precision="fp16", layout="nhwc"), **changes)
    choice = Selector(cpu_device, Limits(), None, None).select(problem)
    place = place_for(torch.device("cpu"), Options())
    assert rival.times(choice, place, is_fused=False).ours_us > 0

    short = {one.name: (64, one.size - 2) for one in choice.plan.buffers}
    with pytest.raises(Failure, match="larger than the tensor"):
        LoadedLayer(place.card, choice.plan, short, 0)
