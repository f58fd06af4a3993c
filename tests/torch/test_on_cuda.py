"""Models on an NVIDIA card. `max_error` keeps a layer with our kernels, whichever are faster."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest

import autotune
from autotune.common.errors import AutotuneError
from autotune.graph.partition import Times
from autotune.problems.precisions import BUDGETS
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

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no CUDA device")]
OURS = {"max_error": BUDGETS["fp32"]}
HALF = {"max_error": BUDGETS["fp16"]}


def noise(*shape, dtype=torch.float32):
    return torch.randn(*shape, device="cuda", dtype=dtype)


def captured(model, x):
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.cuda.graph(graph):
        y = model(x)

    def replay(given):
        x.copy_(given)
        graph.replay()
        return y.clone()

    return replay


def operators(work):
    with torch.no_grad(), torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        work()
    return {event.name for event in profile.events()}


@pytest.mark.parametrize(
    ("precision", "memory_format"),
    [("fp32", torch.contiguous_format), ("tf32", torch.channels_last), ("fp16", torch.channels_last)],
)
def test_each_precision_on_noise_and_on_a_smooth_image(precision, memory_format):
    dtype, budget = torch.float16 if precision == "fp16" else torch.float32, BUDGETS[precision]
    model = nn.Conv2d(64, 64, 3, padding=1).to("cuda", dtype)
    converted = autotune.torch.convert(model, precision=precision, max_error=budget)
    smooth = nn.functional.interpolate(noise(2, 64, 4, 4).abs() * 100, scale_factor=7, mode="bicubic")
    for x in (noise(2, 64, 28, 28), smooth):
        y = agree(model, converted, x.to(dtype, memory_format=memory_format), budget)
        assert y.is_contiguous(memory_format=memory_format)
    (row,) = autotune.torch.summary(converted)
    assert (row["runner"], row["precision"]) == ("autotune", precision)
    assert (
        row["algorithm"]
        == autotune.best("2,64,28,28,64,3,3,pad=1", precision=precision, layout=row["layout"])["algorithm"]
    )


def test_a_3d_layer_in_bfloat16():
    model = nn.Conv3d(64, 64, 3, padding=1).to("cuda", torch.bfloat16, memory_format=torch.channels_last_3d)
    converted = autotune.torch.convert(model, max_error=BUDGETS["bf16"])
    agree(model, converted, noise(2, 64, 4, 14, 14, dtype=torch.bfloat16), BUDGETS["bf16"])
    assert (column(converted, "runner"), column(converted, "precision")) == (["autotune"], ["bf16"])


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (lambda: nn.Conv2d(16, 16, 3, 2, 1, groups=16), (2, 16, 15, 17)),
        (lambda: nn.Conv2d(1, 1, 5, padding=2), (1, 1, 64, 64)),
        (lambda: nn.Conv1d(6, 10, 4, padding="same"), (3, 6, 50)),
    ],
    ids=["depthwise", "filter", "1d"],
)
def test_other_families_and_misaligned_views(layer, shape):
    model, x = layer().cuda(), noise(*shape)
    converted = autotune.torch.convert(model, **OURS)
    agree(model, converted, x)
    agree(model, converted, noise(1 + x.numel())[1:].view(shape))
    assert column(converted, "runner") == ["autotune"]


def test_streams_threads_writes_and_graphs_of_a_converted_model():
    model, x = nn.Conv2d(32, 32, 3, padding=1).cuda(), noise(2, 32, 14, 14)
    converted = autotune.torch.convert(model, **OURS)
    agree(model, converted, x)
    assert not operators(lambda: converted(x)) & {"aten::copy_", "aten::equal"}

    def on_a_busy_stream(seed):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(10_000_000)  # A launch on any other stream would read the input too early.
            given = x * seed
            return error(converted(given), exact(model, given))

    torch.cuda.synchronize()
    with ThreadPoolExecutor(3) as threads:
        assert max(threads.map(on_a_busy_stream, range(2, 8))) < 1e-5

    replay = captured(converted, x)
    for each in (model, converted):
        each.weight.data.neg_()
    agree(model, replay, noise(*x.shape))
    agree(model, converted, x)
    with pytest.raises(AutotuneError, match="before capturing"):
        captured(converted, x[:1])


@each_interface
@pytest.mark.parametrize(("dtype", "budget"), [(torch.float32, 1e-5), (torch.float16, 2e-3)])
def test_every_write_to_the_weights_shows(speed_up, dtype, budget):
    fast, model = speed_up(Block(32).to("cuda", dtype))
    check_every_write(fast, model, noise(2, 32, 14, 14, dtype=dtype), budget)
    assert column(fast, "runner") == ["autotune"] * 2


@each_interface
def test_writes_by_a_graph_or_an_earlier_view_show_in_calls_and_in_replays(speed_up):
    (fast, model), x = speed_up(Block(32).cuda()), noise(2, 32, 14, 14)
    view, writing = torch.from_dlpack(model.bn1.bias.detach()), torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.cuda.graph(writing):
        model.conv1.weight.neg_()
    before = agree(plain_copy(model), fast, x)
    replay = captured(fast, x.clone())
    for write in (writing.replay, view.neg_, lambda: model.load_state_dict(Block(32).state_dict())):
        for run in (replay, fast):
            write()
            after = agree(plain_copy(model), run, x)
            assert error(after, before) > 0.01
            before = after


@each_interface
@pytest.mark.parametrize("freezing", [False, True])
def test_threads_on_busy_streams_keep_their_results(speed_up, freezing):
    (fast, model), x = speed_up(Block(32).cuda(), freezing=freezing), noise(2, 32, 14, 14)
    agree(plain := plain_copy(model), fast, x)

    def on_a_busy_stream(seed):
        with torch.cuda.stream(torch.cuda.Stream()), torch.no_grad():
            torch.cuda._sleep(10_000_000)  # A launch on any other stream would read the input too early.
            results = [(given := x * (seed + n), fast(given)) for n in range(8)]
            return max(error(y, exact(plain, given)) for given, y in results)

    torch.cuda.synchronize()
    with ThreadPoolExecutor(3) as threads:
        assert max(threads.map(on_a_busy_stream, range(2, 8))) < 1e-5
    agree(plain, captured(fast, x), torch.randn_like(x))


def test_a_model_that_is_freed_during_a_capture_does_not_spoil_it():
    models, x = [autotune.torch.convert(Block(32).cuda()) for _ in range(2)], noise(2, 32, 14, 14)
    for model in models:
        model(x)
    del model

    def call(x):
        models.pop()
        gc.collect()
        return models[0](x)

    replay = captured(call, x)
    agree(plain_copy(models[0]), replay, torch.randn_like(x))


@each_interface
def test_each_shape_that_has_run_can_be_captured(speed_up):
    fast, _ = speed_up(model := Block(32).cuda())
    inputs = noise(2, 32, 14, 14), noise(3, 32, 10, 10), noise(4, 32, 6, 6)  # The second makes the sizes dynamic.
    for x in inputs:
        agree(model, fast, x)
    for x in inputs:
        agree(model, captured(fast, x), torch.randn_like(x))


def test_a_frozen_backbone_under_a_head_that_inductor_trains():
    model, x = nn.Sequential(Block(32).requires_grad_(False), nn.Conv2d(32, 2, 1)).cuda(), noise(2, 32, 14, 14)
    (expected,) = torch.autograd.grad(model(x).square().sum(), model[1].weight)
    (fast := compiled(model))(x).square().sum().backward()
    assert error(model[1].weight.grad, expected) < 1e-4
    assert column(fast, "runner") == ["autotune", "autotune", "pytorch"]


def test_model_takes_arrays_and_cuda_tensors(tmp_path):
    pytest.importorskip("onnx", reason="the onnx extra is not installed")
    block, x = Block(32), noise(2, 32, 14, 14)
    torch.onnx.export(block, (x.cpu(),), tmp_path / "block.onnx", dynamo=False)
    model = autotune.Model(tmp_path / "block.onnx")
    agree(block, lambda x: torch.from_numpy(model(x.numpy())), x.cpu())
    agree(block, model, noise(1 + x.numel())[1:].view_as(x))
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10_000_000)
        agree(block, model, 2 * x)
    expected, streams, results = [model(x), model(-x)], [torch.cuda.Stream(), torch.cuda.Stream()], []
    torch.cuda.synchronize()
    for number in range(20):  # They share one scratch, and nothing waits for them.
        with torch.cuda.stream(streams[number % 2]):
            torch.cuda._sleep(1_000_000)
            results.append(model(-x if number % 2 else x))
    torch.cuda.synchronize()
    assert all(torch.equal(y, expected[number % 2]) for number, y in enumerate(results))
    with pytest.raises(AutotuneError, match="contiguous"):
        model(x.mT)
    cupy = pytest.importorskip("cupy", reason="CuPy is optional")
    agree(block, lambda x: torch.from_dlpack(model(cupy.from_dlpack(x))), x)


def test_the_faster_kernel_runs_and_float32_keeps_its_accuracy(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    model, x = nn.Conv2d(64, 64, 3, padding=1).cuda(), noise(2, 64, 28, 28)
    agree(model, converted := autotune.torch.convert(model), x)
    (row,) = autotune.torch.summary(converted)
    assert row["runner"] == ("pytorch" if max(row["pytorch_us"], 30) < row["time_us"] else "autotune")
    monkeypatch.setattr("autotune.torch.rival.times", lambda *_, **__: Times(200, lambda: 100))
    agree(model, converted := autotune.torch.convert(model), x)
    assert column(converted, "runner") == ["pytorch"]


def test_inductors_own_graphs_never_replay_stale_weights():
    model, x = nn.Sequential(Block(32), nn.Threshold(0, -1)).cuda(), noise(2, 32, 14, 14)
    fast = compiled(model, options={**OURS, "triton.cudagraphs": True})
    for _ in range(2):
        for _ in range(3):
            agree(model, fast, torch.randn_like(x))
        assert "autotune::region" not in operators(lambda: fast(x))
        model[0].conv2.weight.data.neg_()


def test_inductors_own_graphs_of_a_converted_model():
    model, x = nn.Conv2d(32, 32, 3, padding=1).cuda(), noise(2, 32, 14, 14)
    converted = autotune.torch.convert(model, **OURS)
    fast = torch.compile(converted, mode="reduce-overhead", fullgraph=True)
    for _ in range(4):
        agree(model, fast, torch.randn_like(x))
        for each in (model, converted):
            each.weight.data.neg_()


def test_the_backend_follows_the_tf32_setting(monkeypatch):
    model, x = nn.Sequential(nn.Conv2d(32, 32, 1), nn.ReLU()).cuda(), noise(2, 32, 14, 14)
    fast = compiled(model)
    for allowed, precision in ((True, "tf32"), (False, "fp32")):
        monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", allowed)
        agree(model, fast, x, BUDGETS[precision])
        assert column(fast, "precision") == [precision]


def test_the_backend_under_autocast_with_dynamic_shapes():
    model = nn.Sequential(nn.Conv2d(32, 32, 1), nn.BatchNorm2d(32), nn.SiLU()).cuda().eval()
    fast = compiled(model, dynamic=True)
    for x in (noise(2, 32, 14, 12), noise(3, 32, 10, 16)):
        with torch.inference_mode(), torch.autocast("cuda"):
            y = fast(x)
        assert y.dtype == torch.float16
        assert error(y, exact(model, x)) < 2e-3
        assert column(fast, "fused") == [["batch_norm", "silu"]]
