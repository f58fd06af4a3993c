"""A `padding_mode` through `convert` and the backend."""

import pytest

import autotune
from tests.torch.models import agree, column, compiled, nn, torch

pytestmark = pytest.mark.slow


def padded_model():
    return nn.Sequential(
        nn.Conv2d(4, 4, (2, 3), padding="same", padding_mode="reflect"),
        nn.Conv2d(4, 4, 3, padding=(1, 2), padding_mode="circular"),
        *(nn.Flatten(2), nn.ReplicationPad1d((2, 1)), nn.Conv1d(4, 4, 3)),
    )


def modes(model):
    return [shape.get("padding_mode") for shape in column(model, "shape")]


@pytest.fixture
def x():
    return torch.randn(1, 4, 5, 6)


def test_convert_runs_what_layers_lists(x):
    converted = autotune.torch.convert(model := padded_model())
    agree(model, converted, x)
    assert modes(converted) == ["reflect", "circular", "replicate"]
    assert column(converted, "shape") == [layer.problem.shape() for layer in autotune.torch.layers(model, x)]


def test_the_backend_fuses_the_padding_that_layers_lists(x, graphs):
    fast = compiled(model := padded_model(), options={"layout": "nchw"})
    agree(model, fast, x)
    assert modes(fast) == ["reflect", None, "replicate"]
    assert column(fast, "shape") == [layer.problem.shape() for layer in autotune.torch.layers(fast, x)]
    assert not [name for name in graphs[0] if "_pad" in name]


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
def test_the_result_has_pytorchs_strides(mode, x):
    model, x = nn.Conv2d(4, 2, 1, padding=1, padding_mode=mode), x.contiguous(memory_format=torch.channels_last)
    assert agree(model, autotune.torch.convert(model), x).stride() == model(x).stride()


def test_a_converted_model_is_traced_whole(x):
    converted = autotune.torch.convert(model := padded_model())
    agree(model, torch.compile(converted, backend="eager", fullgraph=True), x)
    program = torch.export.export(converted, (x,))
    assert sum("autotune" in str(node.target) for node in program.graph.nodes) == 3
    agree(model, program.module(), x)
