import gc
import weakref

import numpy as np
import pytest

from autotune.common.errors import AutotuneError, InputError
from tests.torch.models import error, nn, torch

from autotune.torch.derived import Derived  # isort: skip
from autotune.torch.operator import convolution  # isort: skip
from autotune.torch.settings import Options, Settings  # isort: skip

GEOMETRY = [1, 1], [1, 1, 1, 1], [1, 1], 1, [], "zeros"


def settings(**fields):
    return Settings(name="test", model="", options=Options(), **fields).to_json()


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_opcheck(memory_format):
    x = torch.randn(1, 4, 8, 8).contiguous(memory_format=memory_format)
    arguments = (
        x,
        torch.randn(4, 4, 3, 3),
        torch.randn(4),
        torch.randn(1, 4, 8, 8),
        *GEOMETRY,
        settings(activation="relu"),
    )
    assert set(torch.library.opcheck(convolution, arguments).values()) == {"SUCCESS"}
    expected = (torch.conv2d(*(one.double() for one in arguments[:3]), padding=1) + arguments[3]).relu()
    y = convolution(*arguments)
    assert error(y, expected) < 1e-5
    assert y.is_contiguous(memory_format=memory_format)


def test_operands_that_a_kernel_would_read_out_of_bounds_are_refused():
    x, weight = torch.randn(1, 4, 8, 8), torch.randn(4, 4, 3, 3)
    for operands, reason in [
        ((x, weight, torch.randn(3), None), "one value for each of 4 filters"),
        ((x[:, :3], weight, None, None), "has 3 channels"),
        ((x[0], weight, None, None), "cannot convolve"),
        ((x, weight, None, x[..., :4]), "residual"),
        ((x, weight, None, x.half()), "residual"),
        ((x.double(), weight, None, None), "float64"),
    ]:
        with pytest.raises(InputError, match=f"layer 'test'.*{reason}"):
            convolution(*operands, *GEOMETRY, settings())
    with pytest.raises(AutotuneError, match="needs gradients"):
        convolution(x, weight.requires_grad_(), None, None, *GEOMETRY, settings())


def test_dynamo_stays_out_of_a_call_from_a_frame_that_it_skips():
    x, weight = torch.randn(1, 4, 8, 8), torch.randn(4, 4, 3, 3)
    text = settings(residual_last=True)
    skipped = torch.compiler.disable(lambda x: convolution(x, weight, None, None, *GEOMETRY, text), recursive=False)
    y = torch.compile(lambda x: skipped(x) + 1, backend="eager")(x)
    assert error(y, torch.conv2d(x.double(), weight.double(), padding=1) + 1) < 1e-5


def test_a_password_stays_out_of_the_settings():
    options = Options.given({"db": "postgresql://me:secret@127.0.0.1/results"})
    text = Settings(name="test", model="", options=options).to_json()
    assert "secret" not in text
    assert "secret" in Settings.from_json(text).options.database.url


class Sum:
    """A value derived from a tensor, and how often it was computed."""

    def __init__(self, tensor):
        self.tensor, self.count, self.cache = tensor, 0, Derived()

    def __call__(self):
        return self.cache.get(None, [self.tensor], self._compute)

    def _compute(self, outdated):
        self.count += 1
        return self.tensor.double().cumsum(-1).sum().item()


def resized(tensor):
    size = tensor.untyped_storage().nbytes()
    tensor.untyped_storage().resize_(0)
    tensor.untyped_storage().resize_(size)
    tensor.fill_(3)


WRITES = {
    "in place": lambda tensor: tensor.mul_(2),
    "data": lambda tensor: tensor.data[0].add_(1),
    "new data": lambda tensor: setattr(tensor, "data", torch.randn(3, 3)),
    "other strides": lambda tensor: setattr(tensor, "data", tensor.data.t()),
    "numpy": lambda tensor: tensor.numpy().fill(5),
    "dlpack": lambda tensor: torch.from_dlpack(tensor).neg_(),
    "optimiser": lambda tensor: torch._foreach_add_([tensor], 1),
    "resized": resized,
}


@pytest.mark.parametrize("write", WRITES)
def test_every_watcher_notices_every_write_and_nothing_else(write):
    tensor = nn.Parameter(torch.randn(3, 3), requires_grad=False)
    watchers = [Sum(tensor), Sum(tensor)]
    before = watchers[0]()
    assert [watcher() for watcher in watchers * 2] == [before] * 4
    WRITES[write](tensor)
    after = tensor.double().cumsum(-1).sum().item()
    assert after != before
    assert [watcher() for watcher in watchers * 2] == [after] * 4
    assert [watcher.count for watcher in watchers] == [2, 2]


def test_memory_that_numpy_already_shares_and_inference_tensors_are_watched_too():
    array, exported = np.ones((3, 3), np.float32), torch.ones(3, 3)
    with torch.inference_mode():
        inference = torch.ones(3, 3)
        for tensor, alias in ((torch.from_numpy(array), array), (exported, exported.numpy()), (inference, inference)):
            watcher = Sum(tensor)
            assert (watcher(), watcher(), watcher.count) == (18, 18, 1)
            alias *= 2
            assert watcher() == 36


def test_a_derived_value_is_freed_with_its_source():
    source, cache = torch.ones(3), Derived()
    value = weakref.ref(cache.get(None, [source], lambda outdated: torch.ones(3)))
    assert value() is not None
    del source
    gc.collect()
    assert value() is None
