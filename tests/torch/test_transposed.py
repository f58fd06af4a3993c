"""Transposed convolutions through `convert`, the backend and the operator."""

import pytest

import autotune
from tests.torch.models import agree, column, compiled, error, exact, nn, torch

from autotune.torch.geometry import Geometry, in_pytorch  # isort: skip
from autotune.torch.operator import convolution  # isort: skip
from autotune.torch.options import Options, Settings  # isort: skip

pytestmark = pytest.mark.slow


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.ConvTranspose2d(4, 6, (3, 2), 2, (1, 0), groups=2, bias=False)
        self.norm, self.line = nn.BatchNorm2d(6), nn.ConvTranspose1d(6, 2, 4, 2, 1)
        for tensor in (self.norm.weight, self.norm.bias, self.norm.running_var):
            tensor.data.uniform_(0.5, 1.5)
        self.eval()

    def forward(self, x):
        y = self.up(x, output_size=(2 * x.shape[2], 2 * x.shape[3]))
        return self.line(self.norm(y).relu().sum(2))


@pytest.fixture
def x():
    return torch.randn(1, 4, 3, 4)


def test_convert_runs_what_layers_lists(x):
    converted = autotune.torch.convert(model := Decoder())
    agree(model, converted, x)
    assert column(converted, "runner") == ["autotune"] * 2
    assert column(converted, "shape") == [layer.problem.shape() for layer in autotune.torch.layers(model, x)]
    assert column(converted, "shape")[0]["output_padding"] == [1, 0]


@pytest.mark.parametrize(("layout", "dynamic"), [("nchw", True), ("nhwc", False)])
def test_the_backend_folds_and_fuses(layout, dynamic, x, graphs):
    fast = compiled(model := Decoder(), options={"layout": layout}, dynamic=dynamic)
    agree(model, fast, x)
    assert (column(fast, "runner"), column(fast, "fused")) == (["autotune"] * 2, [["batch_norm", "relu"], []])


def test_the_operator_its_count_of_operations_and_its_rival(x):
    from torch.utils.flop_counter import FlopCounterMode

    module = nn.ConvTranspose2d(4, 6, (3, 2), 2, (1, 0), (1, 0), groups=2).requires_grad_(False)
    settings = Settings(name="test", model="", options=Options()).to_json()
    arguments = x, module.weight, module.bias, None, [2, 2], [1, 0, 1, 0], [1, 1], 2, [1, 0], "zeros", settings
    assert set(torch.library.opcheck(convolution, arguments).values()) == {"SUCCESS"}
    (layer,) = autotune.torch.layers(module, x)
    with FlopCounterMode(display=False) as ours:
        y = convolution(*arguments)
    with FlopCounterMode(display=False) as theirs:
        expected = exact(module, x)
    assert ours.get_total_flops() == theirs.get_total_flops() == layer.problem.flops
    assert (
        max(error(y, expected), error(in_pytorch(*arguments[:3], Geometry(*arguments[4:-1]), tf32=False), expected))
        < 1e-5
    )


def test_a_converted_model_is_traced_whole(x):
    converted = autotune.torch.convert(model := Decoder())
    agree(model, torch.compile(converted, backend="eager", fullgraph=True), x)
    program = torch.export.export(converted, (x,))
    assert sum("autotune" in str(node.target) for node in program.graph.nodes) == 2
    agree(model, program.module(), x)


def test_an_option_that_a_layer_cannot_meet_is_an_error(x):
    with pytest.raises(autotune.AutotuneError, match="not tuned"):
        autotune.torch.convert(nn.ConvTranspose2d(4, 2, 2, 2), exact=True)(x)
