"""`convert` fuses an activation module into the convolution before it, but only where nothing else can tell."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import autotune
from tests.torch.models import Block, agree, column, error, exact, nn, torch

BOTH = ["batch_norm", "relu"]


class Model(nn.Module):
    fused = (BOTH,)

    def __init__(self, activation=nn.ReLU):
        super().__init__()
        block = Block()
        self.conv, self.norm, self.act = block.conv1, block.bn1, activation()
        self.eval()

    def forward(self, x):
        y = self.conv(x)
        y = self.norm(y)
        y = self.act(y)
        return y + x


class Nested(Model):
    def forward(self, x):
        return self.act(self.norm(self.conv(x)))


class NestedFirst(Model):
    def forward(self, x):
        y = self.norm(self.conv(x))
        return self.act(y)


class NestedLast(Model):
    def forward(self, x):
        y = self.conv(x)
        y = self.act(self.norm(y))
        return y + x


class NormLast(Model):
    fused = (["relu"],)

    def forward(self, x):
        return self.norm(self.act(self.conv(x)))


class UsedAgain(Model):
    fused = (["batch_norm"],)

    def forward(self, x):
        y = self.norm(self.conv(x))
        z = self.act(y)
        return z + y


class Conditional(Model):
    fused = (["batch_norm"],)

    def forward(self, x, activates=False):
        y = self.norm(self.conv(x))
        if activates:
            y = self.act(y)
        return y


class Bottleneck(Block):
    """One activation module serves twice, as in torchvision's blocks."""

    fused = BOTH, ["batch_norm"]

    def __init__(self):
        super().__init__()
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x):
        out = self.conv1(x)
        out = self.bn1(out)
        out = self.relu(out)
        out = self.conv2(out)
        out = self.bn2(out)
        out += x
        return self.relu(out)


@pytest.fixture
def x():
    return torch.randn(1, 4, 8, 8)


@pytest.mark.parametrize("make", [Model, Nested, NestedFirst, NestedLast, NormLast, UsedAgain, Conditional, Bottleneck])
def test_it_is_fused_only_where_it_alone_gets_the_output(make, x):
    model = make()
    converted = autotune.torch.convert(model)
    for _ in range(10):  # Python specialises its instructions after a few runs.
        agree(model, converted, x)
        assert column(converted, "fused") == list(model.fused)
    assert not any("forward" in vars(module) for module in converted.modules())
    assert column(converted, "shape") == [layer.problem.shape() for layer in autotune.torch.layers(converted, x)]
    agree(model, pickle.loads(pickle.dumps(converted)), x)
    agree(model, copy.deepcopy(converted), x)


class Doubled(nn.ReLU):
    def forward(self, x):
        return 2 * super().forward(x)


@pytest.mark.parametrize(
    ("activation", "fused"),
    [
        (nn.ReLU(), ["relu"]),
        (nn.ReLU6(), ["relu6"]),
        (nn.LeakyReLU(0.2), ["leaky_relu"]),
        (nn.SiLU(), ["silu"]),
        (nn.GELU(), ["gelu"]),
        (nn.GELU("tanh"), ["gelu_tanh"]),
        (nn.Hardswish(), ["hardswish"]),
        (nn.Sigmoid(), ["sigmoid"]),
        (nn.Tanh(), ["tanh"]),
        (nn.Hardtanh(), []),
        (nn.ELU(), []),
        (Doubled(), []),
    ],
    ids=str,
)
def test_each_activation_gives_pytorchs_values_and_keeps_a_nan(activation, fused, x):
    model = nn.Sequential(nn.Conv2d(4, 4, 1), activation)
    agree(model, converted := autotune.torch.convert(model), x := 10 * x)
    assert column(converted, "fused") == [fused]
    x[0, 1, 2, 3] = torch.nan
    assert torch.equal(converted(x).isnan(), model(x).isnan())


CHANGES = {
    "a hook after the batch norm": lambda model: model.norm.register_forward_hook(lambda _, x, y: -y),
    "a hook before it": lambda model: model.act.register_forward_pre_hook(lambda _, x: -x[0]),
    "a hook after it": lambda model: model.act.register_forward_hook(lambda _, x, y: -y),
    "a replaced forward": lambda model: setattr(model.act, "forward", torch.abs),
    "another module": lambda model: setattr(model, "act", nn.ReLU()),
    "another slope": lambda model: setattr(model.act, "negative_slope", 0.9),
    "training": lambda model: model.norm.train(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_later_change_takes_effect(change, x):
    model = Model(lambda: nn.LeakyReLU(0.3))
    before = agree(model, converted := autotune.torch.convert(model), x)
    with torch.no_grad():
        for each in (model, converted):
            CHANGES[change](each)
        after = model(x).double()
        assert error(before, after) > 0.01
        assert max(error(converted(x), after) for _ in range(2)) < 1e-5


def test_it_is_fused_again_once_a_hook_is_removed(x):
    converted, seen = autotune.torch.convert(model := Model()), []
    with converted.act.register_forward_pre_hook(lambda _, given: seen.append(given[0].min())):
        agree(model, converted, x)
        assert column(converted, "fused") == [["batch_norm"]]
    agree(model, converted, x)
    assert column(converted, "fused") == [BOTH]
    assert len(seen) == 1
    assert seen[0] < 0


def test_one_dimension_unbatched_inputs_and_autocast():
    model, x = nn.Sequential(nn.Conv1d(4, 4, 1), nn.ReLU()), torch.randn(1, 4, 8)
    converted = autotune.torch.convert(model)
    for given in (x[0], x[0], x, x):
        agree(model, converted, given)
    assert column(converted, "fused") == [["relu"]]
    with torch.autocast("cpu", torch.float16):
        y = converted(x)
    assert y.dtype == torch.float16
    assert error(y, exact(model, x)) < 2e-3


def test_a_compiled_call_runs_the_modules_that_eager_ones_fuse(x):
    agree(model := Model(), converted := autotune.torch.convert(model), x)
    agree(model, torch.compile(converted, backend="aot_eager", fullgraph=True), x)
    assert column(converted, "fused") == [[]]
    agree(model, torch.export.export(converted, (x,)).module(), x)


def test_threads_share_an_activation_module(x):
    converted = autotune.torch.convert(model := Bottleneck())
    with ThreadPoolExecutor(4) as threads:
        assert max(threads.map(lambda n: error(converted(x * n), exact(model, x * n)), range(1, 200))) < 1e-5
