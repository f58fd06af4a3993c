"""3-D convolutions through `convert`, the backend and the operator."""

import pytest

import autotune
from tests.torch.models import agree, column, compiled, error, exact, nn, torch

from autotune.torch.geometry import Geometry, in_pytorch  # isort: skip
from autotune.torch.operator import convolution  # isort: skip
from autotune.torch.options import Options, Settings  # isort: skip


class Video(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv3d(3, 8, (3, 2, 3), (1, 2, 1), (2, 0, 1), padding_mode="reflect")
        self.mix, self.norm = nn.Conv3d(8, 8, (2, 3, 1), padding="same", groups=8), nn.BatchNorm3d(8)
        for tensor in (self.norm.weight, self.norm.bias, self.norm.running_var):
            tensor.data.uniform_(0.5, 1.5)
        self.eval()

    def forward(self, x):
        y = self.stem(x)
        return (self.norm(self.mix(y)) + y).relu()


@pytest.fixture
def x():
    return torch.randn(1, 3, 4, 6, 5)


pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Using padding='same'")]


def listed(model, x):
    return [layer.problem.shape() for layer in autotune.torch.layers(model, x)]


def test_convert_runs_what_layers_lists_and_keeps_the_memory_format(x):
    converted, x = autotune.torch.convert(model := Video()), x.contiguous(memory_format=torch.channels_last_3d)
    agree(model, converted, x)
    assert column(converted, "runner") == ["autotune"] * 2
    assert column(converted, "shape") == listed(model, x)
    assert converted(x).is_contiguous(memory_format=torch.channels_last_3d)


@pytest.mark.parametrize(("layout", "dynamic"), [("nchw", True), ("nhwc", False)])
def test_the_backend_folds_and_fuses(layout, dynamic, x, graphs):
    fast = compiled(model := Video(), options={"layout": layout}, dynamic=dynamic)
    agree(model, fast, x)
    assert column(fast, "runner") == ["autotune"] * 2
    assert column(fast, "fused") == [[], ["batch_norm", "residual", "relu"]]
    assert column(fast, "shape") == listed(fast, x)


def test_the_operator_and_its_rival(x):
    module = Video().stem.requires_grad_(False)
    settings = Settings(name="test", model="", options=Options()).to_json()
    arguments = x, module.weight, module.bias, None, [1, 2, 1], [2, 0, 1] * 2, [1] * 3, 1, [], "reflect", settings
    assert set(torch.library.opcheck(convolution, arguments).values()) == {"SUCCESS"}
    for y in (convolution(*arguments), in_pytorch(*arguments[:3], Geometry(*arguments[4:-1]), tf32=False)):
        assert error(y, exact(module, x)) < 1e-5
