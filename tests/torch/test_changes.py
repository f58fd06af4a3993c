"""A call sees the model as it is now, however it was changed."""

import copy
import ctypes
import gc
import io
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import autotune
from autotune.runtime.bound_network import BoundNetwork
from tests.torch.models import (
    Block,
    agree,
    check_every_write,
    column,
    each_interface,
    error,
    exact,
    nn,
    plain_copy,
    torch,
)

pytestmark = pytest.mark.slow


@pytest.fixture
def x():
    return torch.randn(1, 4, 8, 8)


@each_interface
def test_every_write_to_the_weights_shows(speed_up, x):
    check_every_write(*speed_up(Block()), x)


@each_interface
def test_a_write_through_an_earlier_pointer_shows_and_unchanged_weights_are_not_prepared_again(
    speed_up, x, monkeypatch
):
    (fast, model), (other, _) = speed_up(Block()), speed_up(Block())
    address = model.bn2.bias.data_ptr()
    before = agree(plain_copy(model), fast, x)
    ctypes.c_float.from_address(address).value = 9
    assert error(agree(plain_copy(model), fast, x), before) > 0.1
    with torch.no_grad():
        other(x)
        monkeypatch.setattr(BoundNetwork, "prepare", None)
        other(x)
    agree(plain_copy(model), fast, x)


@each_interface
def test_freezing_reads_the_weights_once_and_tells_models_apart(speed_up, x, monkeypatch):
    monkeypatch.setattr("xxhash.xxh3_64_intdigest", None)
    for _ in range(3):  # A later model may get the memory of an earlier one.
        fast, model = speed_up(Block(), freezing=True)
        agree(plain_copy(model), fast, x)
        agree(plain_copy(model), fast, 2 * x)
        del fast, model
        gc.collect()


@each_interface
def test_the_users_tensors_are_left_as_they_were(speed_up, x):
    fast, model = speed_up(Block())
    agree(plain_copy(model), fast, x)
    assert not any(torch._C._is_cow_tensor(tensor) for tensor in model.state_dict().values())
    model.bn1.running_mean.resize_(16).zero_()
    torch.save(model.state_dict(), saved := io.BytesIO())
    assert torch.load(io.BytesIO(saved.getvalue()))["bn1.running_mean"].tolist() == [0] * 16


@each_interface
def test_a_model_and_its_prepared_weights_are_freed(speed_up, x):
    def networks():
        gc.collect()
        return sum(type(one) is BoundNetwork for one in gc.get_objects())

    before, (fast, model) = networks(), speed_up(Block())
    with torch.no_grad():
        fast(x)
    storage = weakref.ref(model.conv1.weight.untyped_storage())
    assert networks() == before + 1
    del fast, model
    assert (networks(), storage()) == (before, None)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        block = Block()
        self.conv, self.norm, self.act = block.conv1, block.bn1, nn.LeakyReLU(0.3)
        self.eval()

    def forward(self, x):
        return self.act(self.norm(self.conv(x))) + x


def adapted(model):
    model.conv.forward = lambda x: model.conv._conv_forward(x, model.conv.weight, None) + x


CHANGES = {
    "a hook after the convolution": lambda model: model.conv.register_forward_hook(lambda _, x, y: y.abs()),
    "a hook before the activation": lambda model: model.act.register_forward_pre_hook(lambda _, x: -x[0]),
    "a hook on the model": lambda model: model.register_forward_hook(lambda _, x, y: -y),
    "a new set of hooks": lambda model: setattr(model.norm, "_forward_hooks", {0: lambda _, x, y: -y}),
    "a replaced forward": lambda model: setattr(model.norm, "forward", torch.abs),
    "the model's forward": lambda model: setattr(model, "forward", lambda x: model.conv(x) * 2),
    "an adapter": adapted,
    "another module": lambda model: setattr(model, "norm", nn.BatchNorm2d(4).eval()),
    "another class": lambda model: setattr(model.norm, "__class__", nn.Identity),
    "no statistics": lambda model: model.norm._buffers.update(running_mean=None, running_var=None),
    "training": lambda model: model.norm.train(),
    "another epsilon": lambda model: setattr(model.norm, "eps", 0.5),
    "another slope": lambda model: setattr(model.act, "negative_slope", 0.9),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_later_change_to_a_converted_model_takes_effect(change, x):
    model = Model()
    before = agree(model, converted := autotune.torch.convert(model), x)
    assert column(converted, "fused") == [["batch_norm", "leaky_relu", "residual"]]
    with torch.no_grad():
        for each in (model, converted):
            CHANGES[change](each)
        after = model(x).double()
        assert error(before, after) > 0.01
        assert max(error(converted(x), after) for _ in range(2)) < 1e-5


def test_a_patch_of_one_of_pytorchs_classes_and_a_global_hook_take_effect(x, monkeypatch):
    before = agree(model := Model(), converted := autotune.torch.convert(model), x)
    with monkeypatch.context() as patch:
        patch.setattr(nn.BatchNorm2d, "forward", lambda self, x: -x)
        assert error(agree(model, converted, x), before) > 0.1
    with nn.modules.module.register_module_forward_hook(lambda module, x, y: y + 1):
        assert error(agree(model, converted, x), before) > 0.1
    assert torch.equal(agree(model, converted, x), before)


def test_a_hook_runs_once_in_each_call_and_the_other_blocks_stay_fused(x):
    converted, seen = autotune.torch.convert(model := nn.Sequential(Block(), Block())), []
    whole = [["batch_norm", "relu"], ["batch_norm", "residual", "relu"]]
    with converted[1].bn1.register_forward_hook(lambda *_: seen.append(1)):
        for _ in range(12):
            agree(model, converted, x)
        assert column(converted, "fused") == [*whole, [], []]
    agree(model, converted, x)
    assert (column(converted, "fused"), len(seen)) == (whole * 2, 12)


def test_a_copy_runs_on_its_own_weights(x):
    converted = autotune.torch.convert(model := Block())
    agree(model, converted, x)
    duplicate, replica = copy.deepcopy(converted), converted._replicate_for_data_parallel()
    replica.conv1 = duplicate.conv1
    duplicate.conv1.weight.neg_()
    for each in (duplicate, replica):
        agree(plain_copy(duplicate), each, x)
    agree(model, converted, x)
    agree(plain_copy(duplicate), duplicate, x)
    assert column(duplicate, "fused") == column(converted, "fused") != [[], []]


def test_fx_traces_through_a_converted_models_parts(x):
    converted = autotune.torch.convert(model := nn.Sequential(Block()))
    agree(model, torch.fx.symbolic_trace(converted), x)


def test_threads_share_a_model_and_its_parts(x):
    converted = autotune.torch.convert(model := nn.Sequential(Block()))

    def one(number):
        part = ("", "0", "0.conv1", "0.bn1")[number % 4]
        return error(converted.get_submodule(part)(x * number), exact(model.get_submodule(part), x * number))

    with ThreadPoolExecutor(4) as threads:
        assert max(threads.map(one, range(1, 100))) < 1e-5
