"""A converted layer repeats a call without the operator, for as long as nothing that it depends on has changed."""

import gc
import weakref

import pytest

import autotune
from autotune.common.errors import AutotuneError
from tests.torch.models import Block, agree, column, error, nn, torch

from autotune.torch.on_opencl import OpenclKernels  # isort: skip


@pytest.fixture
def x():
    return torch.randn(1, 4, 8, 8)


@pytest.fixture(params=["folded", "plain"])
def model(request):
    block = Block()
    return nn.Sequential(block.conv2, block.bn2 if request.param == "folded" else nn.Identity(), nn.ReLU())


def test_calls_that_take_turns_all_skip_the_operator(model, x, monkeypatch):
    converted = autotune.torch.convert(model)

    def calls():
        agree(model, converted, x)
        agree(model, converted, x[..., :6])
        agree(model[0], converted[0], x)
        agree(model[:2], converted[:2], x)

    calls()
    monkeypatch.setattr("autotune.torch.modules.convolution", None)
    calls()


def test_a_write_reaches_every_shape_although_another_call_noticed_it_first(model, x):
    converted = autotune.torch.convert(model)
    for _ in range(2):
        agree(model, converted, x)
        agree(model, converted, x[..., :6])
        for each in (model, converted):
            each[0].weight.data.neg_()


def test_weights_that_are_swapped_back_and_forth(model, x):
    converted, both = autotune.torch.convert(model), torch.randn(2, 4, 4, 3, 3)
    choices = [both[0], both[1], both[0].clone()]
    for data in choices * 2:
        model[0].weight.data, converted[0].weight.data = data.clone(), data
        agree(model, converted, x)


def test_weights_that_numpy_shares_are_compared_in_each_call(model, x):
    converted = autotune.torch.convert(model)
    arrays = [each[0].weight.detach().numpy() for each in (model, converted)]
    for _ in range(3):
        agree(model, converted, x)
        for array in arrays:
            array *= -1


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_unusual_inputs_of_a_known_shape(model, x):
    converted = autotune.torch.convert(model)
    for given in (x, torch._neg_view(x), x.mT, x.to(memory_format=torch.channels_last)):
        agree(model, converted, given)
        agree(model, converted, given)
    with pytest.raises(RuntimeError):
        converted(torch.nested.nested_tensor([x[0], x[0]]))
    assert error(converted(x), model(x).double()) < 1e-5
    with pytest.raises(AutotuneError, match="needs gradients"):
        converted(x.clone().requires_grad_())
    model[0].stride = converted[0].stride = [2, 2]
    agree(model, converted, x)


def test_a_batch_norm_that_comes_to_need_gradients_gets_them(x):
    block = Block()
    converted = autotune.torch.convert(nn.Sequential(block.conv1, block.bn1, nn.ReLU()))
    converted(x)
    converted[1].requires_grad_()
    assert converted(x).requires_grad
    assert column(converted, "fused") == [[]]


class Prepared(dict):
    """Unlike a dict, it can be referred to weakly."""


CHANGES = {
    "new data": lambda model: setattr(model[0].weight, "data", model[0].weight.data.clone()),
    "a new parameter": lambda model: setattr(model[0], "weight", nn.Parameter(model[0].weight.clone(), False)),
    "another type": lambda model: model.half(),
    "a write, and a call with another shape": lambda model: (model[0].bias.add_(1), model(torch.ones(1, 4, 8, 6))),
}


@pytest.mark.parametrize("change", CHANGES)
def test_outdated_weights_are_freed(change, model, x, monkeypatch):
    prepare, made = OpenclKernels.prepare, []

    def noting(*arguments, **keywords):
        made.append(weakref.ref(prepared := Prepared(prepare(*arguments, **keywords))))
        return prepared

    monkeypatch.setattr(OpenclKernels, "prepare", noting)
    converted = autotune.torch.convert(model)
    converted(x)
    if change.startswith("a write"):
        converted(x[..., :6])
    outdated = made[-1]
    assert outdated() is not None
    CHANGES[change](converted)
    gc.collect()
    assert outdated() is None


def test_a_replaced_batch_norm_is_freed(x):
    block = Block()
    converted = autotune.torch.convert(nn.Sequential(block.conv1, block.bn1))
    converted(x)
    storage = weakref.ref(converted[1].running_var.untyped_storage())
    converted[1] = nn.Identity()
    gc.collect()
    assert storage() is None
