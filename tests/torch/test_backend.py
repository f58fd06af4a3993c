"""The backend of `torch.compile`. Most tests run what is left for Inductor as it is."""

import shutil
import subprocess
import sys
import tomllib

import pytest

import autotune
from autotune.algorithms import ALGORITHMS
from autotune.selection.warning import warn_once
from tests.helpers import ROOT
from tests.torch.models import Block, agree, column, compiled, error, exact, nn, torch

functional = nn.functional
pytestmark = pytest.mark.slow


@pytest.fixture
def x():
    return torch.randn(1, 4, 8, 8)


class After(nn.Module):
    """A convolution, and a function of its output, its input and a vector for its channels."""

    def __init__(self, function):
        super().__init__()
        self.conv, self.function = nn.Conv2d(4, 4, 3, padding=1), function
        self.register_buffer("vector", torch.rand(4, 1, 1) + 0.5)

    def forward(self, x):
        return self.function(self.conv(x), x, self.vector)


def test_a_residual_block_is_two_fused_layers_and_needs_no_inductor(graphs, x):
    fast = compiled(model := Block())
    agree(model, fast, x)
    assert not graphs
    assert column(fast, "name") == ["conv1", "conv2"]
    assert column(fast, "fused") == [["batch_norm", "relu"], ["batch_norm", "residual", "relu"]]
    assert column(fast, "runner") == ["autotune"] * 2


class Rewritten(nn.Module):
    """Has sibling layers, a split that is concatenated, a norm before a layer, and a projection shortcut."""

    def __init__(self):
        super().__init__()
        self.stem, self.left, self.right = nn.Conv2d(4, 8, 1), nn.Conv2d(8, 4, 1), nn.Conv2d(8, 4, 1)
        self.norm, self.mix = nn.BatchNorm2d(8), nn.Conv2d(8, 4, 1)
        self.last, self.shortcut = nn.Conv2d(4, 16, 1), nn.Conv2d(8, 16, 1)

    def forward(self, x):
        x = self.stem(x).relu()
        y = torch.cat([x[:, :4], self.left(x) * self.right(x)], 1)
        return self.last(self.mix(self.norm(y)).relu()) + self.shortcut(x)


def test_rewritten_layers_follow_their_weights(graphs, x):
    fast = compiled(model := Rewritten().eval())
    for weights in (model.right.weight, model.norm.bias, model.shortcut.weight):
        with torch.no_grad():
            weights += 0.25
        agree(model, fast, x)
    assert column(fast, "runner") == ["autotune"] * 6
    assert [layer.problem.out_channels for layer in autotune.torch.layers(fast, x)] == [8, 8, 4, 16]


def test_an_inverted_residual_is_one_kernel_that_follows_its_weights(graphs, monkeypatch, on_a_cpu):
    monkeypatch.setattr(ALGORITHMS["cpu_block"], "is_good_default", classmethod(lambda *_: True))
    layers = nn.Conv2d(4, 20, 1), nn.BatchNorm2d(20), nn.ReLU6(), nn.Conv2d(20, 20, 3, groups=20), nn.Conv2d(20, 4, 1)
    fast, x = compiled(model := nn.Sequential(*layers).eval()), torch.randn(1, 4, 8, 8)
    agree(model, fast, x)
    with torch.no_grad():
        model[1].bias += 1
    agree(model, fast, x)
    assert column(fast, "algorithm") == ["cpu_block"] * 3
    assert [layer.problem.kind for layer in autotune.torch.layers(fast, x)] == ["2-D"] * 3 + ["block"]


def test_a_dynamic_size_that_is_needed_later_stops_no_fusion(graphs):
    model = nn.Sequential(nn.Conv2d(4, 4, 3, stride=2), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten()).eval()
    fast = compiled(model, dynamic=True)
    agree(model, fast, torch.randn(2, 4, 9, 11))
    with torch.compiler.set_stance("fail_on_recompile"):
        agree(model, fast, torch.randn(3, 4, 13, 7))
    assert (graphs, column(fast, "fused")) == ([], [["batch_norm", "relu"]])


EPILOGUES = {
    "relu6": (lambda y, x, v: functional.relu6(y * 8), ["scale", "relu6"]),
    "leaky": (lambda y, x, v: functional.leaky_relu(y, 0.2), ["leaky_relu"]),
    "gelu tanh": (lambda y, x, v: functional.gelu(4 * y, approximate="tanh"), ["scale", "gelu_tanh"]),
    "residual last": (lambda y, x, v: x + functional.dropout(functional.silu(y), training=False), ["silu", "residual"]),
    "frozen norm": (lambda y, x, v: (y - v) / v.sqrt() + v, ["shift", "scale", "shift"]),
    "other clamp": (lambda y, x, v: functional.hardtanh(y, -0.1, 0.2), ["clamp"]),
    "scaled add": (lambda y, x, v: torch.add(y, x, alpha=2), []),
    "broadcast add": (lambda y, x, v: y + x[:, :1], []),
    "scale by column": (lambda y, x, v: y * torch.cat([v, v]).flatten(), []),
    "reversed": (lambda y, x, v: v - y, ["shift"]),
    "two users": (lambda y, x, v: y.relu() + y, []),
    "itself": (lambda y, x, v: y + y, ["shift"]),
    "two activations": (lambda y, x, v: y.relu().sigmoid(), []),
    "batch statistics": (lambda y, x, v: functional.batch_norm(y, None, None, training=True), []),
}


@pytest.mark.parametrize("name", EPILOGUES)
def test_only_what_the_kernel_computes_is_fused(graphs, x, name):
    function, fused = EPILOGUES[name]
    fast = compiled(model := After(function))
    agree(model, fast, x)
    assert (column(fast, "fused"), column(fast, "runner")) == ([fused], ["autotune"])


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.line, self.norm = nn.Conv1d(4, 4, 4, padding="same"), nn.BatchNorm1d(4)
        self.taps, self.up = nn.Parameter(torch.randn(4, 4, 3, 3)), nn.ConvTranspose2d(4, 4, 1)
        self.eval()

    def forward(self, x):
        y = self.up(functional.conv2d(x, self.taps, padding=1))
        y = functional.conv2d(x, y[0, :, None, :3, :3].expand(4, 4, 3, 3), padding=1).view(1, 4, -1)
        return self.norm(self.line(y)).relu() + y


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_functional_and_1d_convolutions_run_as_layers_lists_them(graphs, x, layout):
    fast = compiled(model := Mixed(), options={"layout": layout})
    listed = [(layer.problem.shape(), layer.problem.layout) for layer in autotune.torch.layers(fast, x)]
    assert not graphs
    assert agree(model, fast, x).is_contiguous()
    rows = autotune.torch.summary(fast)
    ours = [(row["shape"], row["layout"]) for row in rows if row["runner"] == "autotune"]
    assert len(ours) == len(rows) == 4
    assert {repr(problem) for problem in ours} == {repr(problem) for problem in listed}


STRIDE_READERS = {
    "view": lambda y, x, v: y.view(-1),
    "as_strided": lambda y, x, v: y[:, 1:].as_strided((5, 7), (9, 2)),
    "complex": lambda y, x, v: torch.view_as_complex(y.view(1, 4, 8, 4, 2)).abs(),
    "attention": lambda y, x, v: functional.scaled_dot_product_attention(y, y, y),
}


@pytest.mark.parametrize("name", STRIDE_READERS)
def test_the_memory_format_is_invisible(graphs, x, name):
    model = After(STRIDE_READERS[name])
    assert agree(model, compiled(model, options={"layout": "nhwc"}), x).stride() == model(x).stride()


def test_outputs_that_share_memory_still_do(graphs, x):
    with torch.no_grad():
        whole, part = compiled(After(lambda y, x, v: (y, y[:, 1])), options={"layout": "nhwc"})(x)
    part.fill_(7)
    assert whole.is_contiguous()
    assert (whole[:, 1] == 7).all()


def test_a_buffer_that_the_graph_writes_is_no_constant(graphs, x):
    model = After(lambda y, x, v: y * v.add_(1))
    fast = compiled(model)
    for _ in range(2):
        expected = exact(model, x)
        with torch.no_grad():
            assert error(fast(x), expected) < 1e-5


def test_autocast(graphs, x):
    fast = compiled(model := nn.Sequential(Block(), nn.Linear(8, 8)))
    for dtype, budget in ((torch.float16, 2e-3), (torch.bfloat16, 2e-2)):
        with torch.inference_mode(), torch.autocast("cpu", dtype):
            y = fast(x)
        assert y.dtype == dtype
        assert error(y, exact(model, x)) < budget
        assert column(fast, "runner") == ["autotune"] * 2
    assert column(fast, "precision") == ["bf16"] * 2
    assert not graphs


def test_a_graph_that_needs_gradients_is_unchanged(graphs, x):
    fast = compiled(model := Block())
    warn_once.cache_clear()
    with pytest.warns(RuntimeWarning, match=r"need gradients.*no_grad"):
        fast(x).square().sum().backward()
    assert not any("autotune" in name for name in graphs[0])
    assert model.conv1.weight.grad.abs().sum() > 0
    assert all("needs gradients" in reason for reason in column(fast, "reason"))
    agree(model, fast, x)
    assert column(fast, "runner") == ["autotune"] * 2


@pytest.mark.parametrize("freeze", ["requires_grad", "no_grad"])
def test_a_frozen_backbone_under_a_head_that_trains_is_ours(graphs, x, freeze):
    class Classifier(nn.Module):
        def __init__(self):
            super().__init__()
            self.backbone, self.head = Block().requires_grad_(freeze == "no_grad"), nn.Conv2d(4, 2, 3)

        def forward(self, x):
            with torch.set_grad_enabled(freeze != "no_grad"):
                features = self.backbone(x)
            return self.head(features).square().sum()

    fast = compiled(model := Classifier())
    (expected,) = torch.autograd.grad(model(x), model.head.weight)
    fast(x).backward()
    assert error(model.head.weight.grad, expected) < 1e-5
    assert column(fast, "runner") == ["autotune", "autotune", "pytorch"]


def test_another_makers_gpu_keeps_a_region_with_one_copy_in_and_one_out(graphs, x, monkeypatch, on_a_cpu):
    import pyopencl as cl

    monkeypatch.setattr("autotune.runtime.queues.QueueContext.in_place", lambda *_, written: None)
    agree(model := nn.Sequential(Block(), nn.MaxPool2d(2), Block()), fast := compiled(model), x)
    copies, copy = [], cl.enqueue_copy
    monkeypatch.setattr(cl, "enqueue_copy", lambda *given: copies.append(copy(*given)))
    agree(model, fast, x)
    assert len(copies) == 2


def test_a_release_of_pytorch_that_lacks_a_private_name_is_named(monkeypatch):
    monkeypatch.setitem(autotune.torch.private.NAMES, "gone", "torch._guards:Gone")
    with pytest.raises(autotune.AutotuneError, match=r"PyTorch 2\..* has no torch\._guards\.Gone"):
        assert autotune.torch.private.gone


def test_without_a_device_it_warns_and_leaves_the_layers(graphs, x, monkeypatch):
    monkeypatch.setattr("autotune.devices.discovery.opencl_devices", tuple)
    fast = compiled(model := Block())
    with pytest.warns(RuntimeWarning, match="no OpenCL device.*PyTorch runs"):
        agree(model, fast, x)
    assert column(fast, "runner") == ["pytorch"] * 2


def test_options(graphs, x):
    with torch.no_grad():
        with pytest.raises(Exception, match="did you mean 'device'"):
            compiled(Block(), options={"devise": 0})(x)
        with pytest.raises(autotune.AutotuneError, match="not tuned"):
            compiled(Block(), options={"exact": True, "epilogue_fusion": False})(x)


@pytest.mark.skipif(not shutil.which("g++"), reason="g++, which Inductor needs, is not installed")
def test_with_inductor_and_dynamic_shapes(monkeypatch):
    # Inductor would spend most of a minute on finding the vector units and on compiling its headers.
    monkeypatch.setattr("torch._inductor.cpu_vec_isa.valid_vec_isa_list", list)
    model = nn.Sequential(Block(), nn.Threshold(1, 2), nn.Conv2d(4, 4, 1, 2), nn.Flatten())
    fast = compiled(model, dynamic=True, options={"layout": "nhwc", "cpp_cache_precompile_headers": False})
    agree(model, fast, torch.randn(2, 4, 8, 6))
    with torch.compiler.set_stance("fail_on_recompile"):
        agree(model, fast, torch.randn(3, 4, 10, 12))
    assert column(fast, "runner") == ["autotune"] * 3
    assert [shape["batch"] for shape in column(fast, "shape")] == [3] * 3


def test_the_entry_point_needs_no_import_of_ours(tmp_path):
    points = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["torch_dynamo_backends"]
    (folder := tmp_path / "example-1.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: example\nVersion: 1\n")
    (folder / "entry_points.txt").write_text(f"[torch_dynamo_backends]\nautotune = {points['autotune']}\n")
    program = f"import sys, torch; sys.path.append({str(tmp_path)!r}); print(torch._dynamo.lookup_backend('autotune'))"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT, check=True)
    assert "compile_graph" in done.stdout
