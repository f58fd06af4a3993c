import pytest

from autotune.common.errors import AutotuneError, InputError
from tests.torch.models import error, torch

from autotune.torch.operator import convolution  # isort: skip
from autotune.torch.options import Options, Settings  # isort: skip

pytestmark = pytest.mark.slow

GEOMETRY = [1, 1], [1, 1, 1, 1], [1, 1], 1, [], "zeros"


def settings():
    return Settings(name="test", model="", options=Options()).to_json()


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_opcheck(memory_format):
    x = torch.randn(1, 4, 8, 8).contiguous(memory_format=memory_format)
    arguments = (
        x,
        torch.randn(4, 4, 3, 3),
        torch.randn(4),
        None,
        *GEOMETRY,
        settings(),
    )
    assert set(torch.library.opcheck(convolution, arguments).values()) == {"SUCCESS"}
    expected = torch.conv2d(*(one.double() for one in arguments[:3]), padding=1)
    y = convolution(*arguments)
    assert error(y, expected) < 1e-5
    assert y.is_contiguous(memory_format=memory_format)


def test_operands_that_a_kernel_would_read_out_of_bounds_are_refused():
    x, weight = torch.randn(1, 4, 8, 8), torch.randn(4, 4, 3, 3)
    for operands, reason in [
        ((x, weight, torch.randn(3), None), "one value for each of 4 filters"),
        ((x[:, :3], weight, None, None), "has 3 channels"),
        ((x[0], weight, None, None), "cannot convolve"),
        ((x, weight, None, x), "cannot convolve"),
        ((x[..., :0], weight, None, None), "too small"),
        ((x.double(), weight, None, None), "float64"),
    ]:
        with pytest.raises(InputError, match=f"layer 'test'.*{reason}"):
            convolution(*operands, *GEOMETRY, settings())
    with pytest.raises(AutotuneError, match="needs gradients"):
        convolution(x, weight.requires_grad_(), None, None, *GEOMETRY, settings())


def test_dynamo_stays_out_of_a_call_from_a_frame_that_it_skips():
    x, weight = torch.randn(1, 4, 8, 8), torch.randn(4, 4, 3, 3)
    text = settings()
    skipped = torch.compiler.disable(lambda x: convolution(x, weight, None, None, *GEOMETRY, text), recursive=False)
    y = torch.compile(lambda x: skipped(x) + 1, backend="eager")(x)
    assert error(y, torch.conv2d(x.double(), weight.double(), padding=1) + 1) < 1e-5


def test_a_password_stays_out_of_the_settings():
    options = Options.given({"db": "postgresql://me:secret@127.0.0.1/results"})
    text = Settings(name="test", model="", options=options).to_json()
    assert "secret" not in text
    assert "secret" in Settings.from_json(text).options.database.url
