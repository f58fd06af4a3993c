"""`convert` folds a batch norm into the convolution before it, but only where nothing else can tell."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import autotune
from tests.torch.models import agree, column, error, exact, nn, torch


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(4, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4)
        for tensor in (self.norm.weight, self.norm.bias, self.norm.running_mean, self.norm.running_var):
            nn.init.uniform_(tensor, 0.5, 2)
        self.eval()

    def forward(self, x):
        y = self.conv(x)
        y = self.norm(y)
        return y + x


class Returned(Model):
    def forward(self, x):
        x = self.conv(x)
        return self.norm(x)


class Nested(Model):
    def forward(self, x):
        return torch.relu(self.norm(self.conv(x)))


class UsedAgain(Model):
    def forward(self, x):
        y = self.conv(x)
        z = self.norm(y)
        return z + y


class Summed(Model):
    def forward(self, x):
        y = sum(map(self.conv, [x, 2 * x]))
        y = self.norm(y)
        return y + x


class Chosen(Model):
    def forward(self, x, several=True):
        twice, pair = map(self.conv, [x, 2 * x]), several
        y = (sum if pair else self.conv)(twice)
        y = self.norm(y)
        return y + x


class Shadowed(Model):
    def norm(self, y):
        return y

    def __init__(self):
        nn.Module.__init__(self)
        self._modules.update(Model()._modules)


def in_sequence():
    return nn.Sequential(*Model().children())


def twice_in_sequence():
    conv, norm = Model().children()
    return nn.Sequential(conv, norm, conv)


@pytest.fixture
def x():
    return torch.randn(1, 4, 8, 8)


def is_folded(converted):
    return column(converted, "fused") == [["batch_norm"]]


@pytest.mark.parametrize("make", [Model, Returned, Nested, in_sequence])
def test_it_is_folded_where_it_alone_gets_the_output(make, x):
    model = make()
    converted = autotune.torch.convert(model)
    for _ in range(5):  # Python specialises its instructions after a few runs.
        agree(model, converted, x)
        agree(model, converted, x)
        assert is_folded(converted)
    agree(model, pickle.loads(pickle.dumps(converted)), x)


@pytest.mark.parametrize("make", [UsedAgain, Summed, Chosen, Shadowed, twice_in_sequence])
def test_it_is_not_folded_where_the_output_may_have_another_use(make, x):
    model = make()
    agree(model, converted := autotune.torch.convert(model), x)
    assert not is_folded(converted)


def test_each_module_still_computes_its_own_result_when_called_alone(x):
    model = Model()
    agree(model, converted := autotune.torch.convert(model), x)
    agree(model.conv, converted.conv, x)
    agree(model.norm, converted.norm, x)
    assert "forward" not in vars(converted.norm)


def adapted(model):
    model.conv.forward = lambda x: model.conv._conv_forward(x, model.conv.weight, None) + x


CHANGES = {
    "a hook after the convolution": lambda model: model.conv.register_forward_hook(lambda _, x, y: y.abs()),
    "a hook before the batch norm": lambda model: model.norm.register_forward_pre_hook(lambda _, x: x[0].abs()),
    "a replaced batch norm": lambda model: setattr(model.norm, "forward", torch.abs),
    "an adapter": adapted,
    "a new set of hooks": lambda model: setattr(model.norm, "_forward_hooks", {0: lambda _, x, y: -y}),
    "another module": lambda model: setattr(model, "norm", nn.BatchNorm2d(4).eval()),
    "another class": lambda model: setattr(model.norm, "__class__", nn.Identity),
    "an attribute that hides it": lambda model: vars(model).update(norm=torch.abs),
    "no statistics": lambda model: model.norm._buffers.update(running_mean=None, running_var=None),
    "training": lambda model: model.norm.train(),
    "another epsilon": lambda model: setattr(model.norm, "eps", 0.5),
    "a write to the statistics": lambda model: model.norm.running_var.data.mul_(3),
    "a write to the weights": lambda model: model.conv.weight.data.neg_(),
    "a write through NumPy": lambda model: model.norm.running_mean.numpy().fill(3),
    "another view of the weights": lambda model: setattr(model.conv.weight, "data", model.conv.weight.data.mT),
    "new data": lambda model: setattr(model.norm.weight, "data", torch.full((4,), 3.0)),
    "a new shift": lambda model: setattr(model.norm, "bias", nn.Parameter(torch.ones(4), requires_grad=False)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_later_change_takes_effect(change, x):
    model = Model()
    agree(model, converted := autotune.torch.convert(model), x)
    with torch.no_grad():
        before = model(x)
        for each in (model, converted):
            CHANGES[change](each)
        after = model(x)
        assert error(after, before.double()) > 0.01
        assert error(converted(x), after.double()) < 1e-5


def test_threads_share_a_model(x):
    model = Model()
    converted = autotune.torch.convert(model)

    def one(number):
        part = ("", "norm")[number % 2]
        return error(converted.get_submodule(part)(x * number), exact(model.get_submodule(part), x * number))

    with ThreadPoolExecutor(4) as threads:
        assert max(threads.map(one, range(1, 200))) < 1e-5


def test_options_that_promise_something_of_the_convolution_keep_it_apart(x):
    agree(model := Model(), converted := autotune.torch.convert(model, max_error=5e-6), x)
    assert not is_folded(converted)
