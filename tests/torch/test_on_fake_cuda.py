"""The operator's CUDA path, with CPU tensors and a stand-in for the driver."""

from functools import cache, partial
from types import SimpleNamespace

import pytest

import autotune
from autotune.common.errors import AutotuneError, DeviceError
from tests.support import fake_cuda
from tests.torch.models import Block, agree, column, compiled, nn, torch


@pytest.fixture
def driver(monkeypatch, cpu_device, tmp_path):
    driver = fake_cuda.install(monkeypatch, cpu_device)
    from autotune.torch import on_cuda, streams

    driver.capturing = False
    monkeypatch.setattr("autotune.torch.assigning.is_nvidia", lambda device: True)
    monkeypatch.setattr(on_cuda, "card_of", cache(on_cuda.Card))
    monkeypatch.setattr(streams, "current_stream", lambda device: 5)
    monkeypatch.setattr(streams, "can_capture", lambda device: True)
    monkeypatch.setattr(streams, "is_capturing", lambda device: driver.capturing)
    monkeypatch.setattr(streams, "allocate_lasting", streams.allocate)
    monkeypatch.setattr(streams, "SharedAcrossStreams", lambda memory: SimpleNamespace(streams={0, 5}))
    timings = {}  # Each test has its own.
    monkeypatch.setattr("autotune.torch.rival.cache", SimpleNamespace(get=timings.get, put=timings.__setitem__))
    monkeypatch.setattr("autotune.torch.backend.compiling.compile_fx", lambda module, *_, **__: module.forward)
    return driver


@pytest.fixture
def x():
    return torch.randn(1, 4, 8, 8)


def launches(driver, work):
    driver.launches.clear()
    with torch.no_grad():
        work()
    assert {stream for _, stream in driver.launches} <= {5}
    return len(driver.launches)


def test_a_3d_layer_in_bfloat16_is_timed_beside_pytorch_and_run(driver):
    model = nn.Conv3d(4, 8, 2, padding=1).to(torch.bfloat16, memory_format=torch.channels_last_3d)
    agree(model, converted := autotune.torch.convert(model), torch.randn(1, 4, 3, 4, 5).bfloat16(), 8e-3)
    assert (column(converted, "reason"), column(converted, "layout")) == (["our kernel is faster"], ["nhwc"])


def test_weights_are_prepared_once_and_again_after_a_write_or_in_a_graph(driver):
    model, x = nn.Conv2d(32, 32, 3, padding=1), torch.randn(1, 32, 8, 8)
    call = partial(converted := autotune.torch.convert(model), x)
    agree(model, converted, x)
    assert (column(converted, "runner"), column(converted, "reason")) == (["autotune"], ["our kernel is faster"])
    warm = launches(driver, call)
    for each in (model, converted):
        each.bias.data.add_(1)
    preparing = launches(driver, partial(agree, model, converted, x))
    assert 0 < warm == launches(driver, call) < preparing
    agree(model, converted, torch.randn(1 + x.numel())[1:].view_as(x))

    driver.capturing = True
    assert launches(driver, partial(agree, model, converted, x)) == preparing
    with pytest.raises(AutotuneError, match="call the model once before capturing"):
        converted(x[..., :6])


@pytest.mark.parametrize("activation", [nn.ReLU, nn.SiLU])
def test_a_graph_runs_the_modules_that_earlier_calls_fused_with_a_batch_norm(driver, x, activation):
    block = Block()
    model = nn.Sequential(block.conv1, block.bn1, activation(), block.conv2, activation())
    converted, name = autotune.torch.convert(model), activation.__name__.lower()
    for capturing in (False, False, True, False):
        driver.capturing = capturing
        agree(model, converted, x)
        assert column(converted, "fused") == [[] if capturing else ["batch_norm", name], [name]]
        assert column(converted, "runner") == ["autotune"] * 2


def test_a_capture_does_not_start_cudnn_for_a_batch_norm_that_was_folded(driver, x, monkeypatch):
    block = Block()
    converted = autotune.torch.convert(nn.Sequential(block.conv1, block.bn1))
    expected = converted(x)
    driver.capturing = True
    monkeypatch.setattr(torch, "batch_norm", lambda *_: pytest.fail("on CUDA, this goes to cuDNN"))
    torch.testing.assert_close(converted(x), expected)


def test_a_layer_that_stays_with_pytorch_still_includes_the_modules_after_it(driver, x):
    driver.ours_ms, block = 3.0, Block()
    converted = autotune.torch.convert(model := nn.Sequential(block.conv1, block.bn1, nn.LeakyReLU(0.3)))
    for _ in range(2):
        agree(model, converted, x)
        assert (column(converted, "runner"), column(converted, "fused")) == (
            ["pytorch"],
            [["batch_norm", "leaky_relu"]],
        )


def test_each_launch_goes_to_the_stream_of_its_call(driver, x, monkeypatch):
    converted = autotune.torch.convert(nn.Conv2d(4, 4, 1))
    converted(x)
    for stream in (0, 5, 5, 0):
        monkeypatch.setattr("autotune.torch.streams.current_stream", lambda device, stream=stream: stream)
        driver.launches.clear()
        converted(x)
        assert {used for _, used in driver.launches} == {stream}


def test_a_compiled_graphs_weights_are_prepared_outside_a_capture(driver):
    fast, x = compiled(model := Block(32)), torch.randn(1, 32, 8, 8)
    agree(model, fast, x)
    warm = launches(driver, partial(fast, x))
    model.bn1.bias.data.add_(1)
    agree(model, fast, x)
    driver.capturing = True
    assert launches(driver, partial(agree, model, fast, x)) == warm > 0


@pytest.mark.parametrize("speed_up", [autotune.torch.convert, compiled, partial(compiled, dynamic=True)])
def test_a_layer_stays_with_pytorch_where_that_is_faster_and_is_timed_once(driver, x, speed_up):
    driver.ours_ms, model = 3.0, Block()
    agree(model, fast := speed_up(model), x)
    assert column(fast, "reason") == ["PyTorch's kernel is faster"] * 2
    assert (column(fast, "time_us"), column(fast, "pytorch_us")) == ([500] * 2, [pytest.approx(1000 / 3)] * 2)
    assert launches(driver, partial(fast, x)) == 0

    torch.compiler.reset()
    driver.ours_ms = 0.1
    agree(model, again := speed_up(model), x)
    assert column(again, "runner") == ["pytorch"] * 2
    agree(model, insisting := autotune.torch.convert(model, max_error=1e-5), x)
    assert column(insisting, "runner") == ["autotune"] * 2


def test_without_nvidias_opencl_it_says_so_and_pytorch_runs_the_layer(driver, x, monkeypatch):
    monkeypatch.setattr("autotune.runners.cuda.gpu._uuid", lambda device: None)
    model = nn.Conv2d(4, 4, 2, padding="same")
    with pytest.warns(RuntimeWarning, match=r"container.*PyTorch runs"):
        agree(model, converted := autotune.torch.convert(model), x)
    assert "nvidia.icd" in column(converted, "reason")[0]
    with pytest.raises(DeviceError, match="OpenCL driver"):
        autotune.torch.convert(model, exact=True)(x)


def test_a_transposed_layer_is_timed_beside_pytorchs_and_runs(driver, x):
    converted = autotune.torch.convert(model := nn.ConvTranspose2d(4, 2, 2, 2, bias=False))
    agree(model, converted, x)
    assert column(converted, "reason") == ["our kernel is faster"]
    assert launches(driver, partial(converted, x)) == 2
