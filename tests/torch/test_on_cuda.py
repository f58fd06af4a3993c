"""Models on an NVIDIA card. `max_error` keeps a layer with our kernels, whichever are faster."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest

import autotune
from autotune.common.errors import AutotuneError
from autotune.problems.precisions import BUDGETS
from tests.torch.models import Block, agree, column, compiled, error, exact, nn, torch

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


def test_a_graph_of_a_converted_model_sees_writes_to_a_folded_batch_norm():
    model = nn.Sequential(nn.Conv2d(32, 32, 3, padding=1, bias=False), nn.BatchNorm2d(32)).cuda().eval()
    converted, x = autotune.torch.convert(model), noise(2, 32, 14, 14)
    agree(model, converted, x)
    assert column(converted, "fused") == [["batch_norm"]]
    replay = captured(converted, x)
    for each in (model, converted):
        each[1].running_mean.add_(1)
    agree(model, replay, noise(*x.shape))
    agree(model, converted, x)


@pytest.fixture(params=["autotune", "pytorch"])
def runner(request, monkeypatch):
    """Decides the timing beside PyTorch. `max_error` would keep the modules apart."""
    times = autotune.torch.rival.Times(*(1, 2) if request.param == "autotune" else (2, 1))
    monkeypatch.setattr("autotune.torch.rival.times", lambda *_, **__: times)
    return request.param


@pytest.mark.parametrize(("activation", "dtype"), [(nn.ReLU, torch.float32), (nn.SiLU, torch.float16)])
def test_fused_activations_on_other_streams_and_in_a_later_graph(runner, activation, dtype):
    block, name = Block(32), activation.__name__.lower()
    model = nn.Sequential(block.conv1, block.bn1, activation(), block.conv2, activation()).to("cuda", dtype)
    converted, x = autotune.torch.convert(model), noise(2, 32, 14, 14, dtype=dtype)
    budget = 1e-5 if dtype == torch.float32 else 3e-3
    for stream in (torch.cuda.current_stream(), torch.cuda.Stream(), torch.cuda.current_stream()):
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(10_000_000)  # A launch on any other stream would read the input too early.
            agree(model, converted, torch.randn_like(x), budget)
        assert column(converted, "fused") == [["batch_norm", name], [name]]
        assert column(converted, "runner") == [runner] * 2

    replay = captured(converted, x)
    for each in (model, converted):
        each[1].running_mean.add_(1)
        each[3].weight.data.neg_()
    agree(model, replay, torch.randn_like(x), budget)
    agree(model, converted, x, budget)
    assert converted(torch.full_like(x, torch.nan)).isnan().all()


def test_repeated_calls_skip_the_operator_and_keep_no_outdated_weights(runner, monkeypatch):
    block = Block(32)
    model, x = nn.Sequential(block.conv1, block.bn1, nn.ReLU()).cuda(), noise(2, 32, 14, 14)
    converted, allocated = autotune.torch.convert(model), []
    for _ in range(4):
        for each in (model, converted):
            each[0].weight.data = -each[0].weight.data
        agree(model, converted, x)
        gc.collect()
        allocated.append(torch.cuda.memory_allocated())
    assert allocated[-1] <= allocated[1]
    monkeypatch.setattr("autotune.torch.modules.convolution", None)
    agree(model, converted, noise(1 + x.numel())[1:].view_as(x))


def test_the_faster_kernel_runs_and_float32_keeps_its_accuracy(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    model, x = nn.Conv2d(64, 64, 3, padding=1).cuda(), noise(2, 64, 28, 28)
    agree(model, converted := autotune.torch.convert(model), x)
    (row,) = autotune.torch.summary(converted)
    assert row["runner"] == ("pytorch" if row["pytorch_us"] < row["time_us"] else "autotune")
    monkeypatch.setattr("autotune.torch.rival.times", lambda *_, **__: autotune.torch.rival.Times(2, 1))
    agree(model, converted := autotune.torch.convert(model), x)
    assert column(converted, "runner") == ["pytorch"]


def test_opcheck():
    from autotune.torch.operator import convolution
    from autotune.torch.settings import Options, Settings

    settings = Settings(name="test", model="", options=Options(**OURS), activation="silu", residual_last=True)
    x, weight, bias, residual = noise(2, 8, 9, 9), noise(8, 8, 3, 3), noise(8), noise(2, 8, 9, 9)
    arguments = x, weight, bias, residual, [1, 1], [1] * 4, [1, 1], 1, [], "zeros", settings.to_json()
    assert set(torch.library.opcheck(convolution, arguments).values()) == {"SUCCESS"}
    expected = nn.functional.silu(torch.conv2d(x.double(), weight.double(), bias.double(), padding=1)) + residual
    assert error(convolution(*arguments), expected) < 1e-5


def test_a_compiled_model_in_a_graph_sees_new_weights_after_a_call():
    model, x = Block(64).cuda().half(), noise(2, 64, 14, 14, dtype=torch.float16)
    fast = compiled(model, options=HALF)
    assert agree(model, fast, x, 2e-3).is_contiguous()
    assert column(fast, "fused") == [["batch_norm", "relu"], ["batch_norm", "residual", "relu"]]
    assert column(fast, "layout") == [layer.problem.layout for layer in autotune.torch.layers(fast, x)] == ["nhwc"] * 2
    fast = torch.no_grad()(fast)
    fast(x)
    assert "aten::rsqrt" not in operators(lambda: fast(x))

    model.bn1.bias.data.add_(1)
    replay = captured(fast, x)
    agree(model, replay, torch.randn_like(x), 2e-3)
    model.load_state_dict(Block(64).state_dict())
    fast(x)
    agree(model, replay, torch.randn_like(x), 2e-3)


def test_inductors_own_graphs_never_replay_stale_weights():
    model, x = Block(32).cuda(), noise(2, 32, 14, 14)
    fast = compiled(model, options={**OURS, "triton.cudagraphs": True})
    for _ in range(2):
        for _ in range(3):
            agree(model, fast, torch.randn_like(x))
        assert "autotune::convolution" not in operators(lambda: fast(x))
        model.conv2.weight.data.neg_()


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
