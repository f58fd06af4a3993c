"""Small models, and their comparison with PyTorch in float64."""

import copy
import weakref

import pytest

import autotune
from tests.helpers import error_of

torch = pytest.importorskip("torch", reason="the torch extra is not installed")
nn = torch.nn
BACKEND = autotune.torch.backend.NAME  # The import registers it in a checkout that is not installed.


class Block(nn.Module):
    """A residual block, with the in-place operations that torchvision's has."""

    def __init__(self, channels=4):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(channels, channels, 3, padding=1, bias=False), nn.BatchNorm2d(channels)
        self.conv2, self.bn2 = nn.Conv2d(channels, channels, 3, padding=1), nn.BatchNorm2d(channels)
        for norm in (self.bn1, self.bn2):
            for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
                tensor.data.uniform_(0.5, 1.5)
            norm.running_mean.sub_(1)
        self.eval()

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        y += x
        return y.relu_()


def error(y, expected):
    return error_of(y.detach().double().cpu().numpy(), expected.detach().double().cpu().numpy())


def exact(model, x):
    with torch.no_grad():
        return copy.deepcopy(model).cpu().double().eval()(x.cpu().double())


def agree(model, fast, x, budget=1e-5):
    with torch.no_grad():
        y = fast(x)
    assert (y.dtype, y.device) == (x.dtype, x.device)
    assert error(y, exact(model, x)) < budget
    return y


def compiled(model, **keywords):
    return torch.compile(model, backend=BACKEND, fullgraph=True, **keywords)


def column(model, key):
    return [row[key] for row in autotune.torch.summary(model)]


#: Both ways to speed a model up. Each gives the fast model, and the one whose weights that uses.
INTERFACES = {
    "backend": lambda model, **options: (compiled(model, options=options), model),
    "convert": lambda model, **options: (autotune.torch.convert(model, **options),) * 2,
}
each_interface = pytest.mark.parametrize("speed_up", INTERFACES.values(), ids=INTERFACES)


def _step(optimiser, **keywords):
    def write(model):
        for parameter in model.parameters():
            parameter.grad = torch.randn_like(parameter).sign()
        optimiser(model.parameters(), lr=0.02, **keywords).step()

    return write


def _through_dlpack(model):
    torch.from_dlpack(model.conv2.weight.detach()).neg_()


def _swap_tensors(model):
    weight = model.conv1.weight
    if weakref.getweakrefs(weight) and torch.__version__ < "2.13":  # Dynamo itself then stops the swap.
        weight.neg_()
        return
    torch.utils.swap_tensors(weight, nn.Parameter(-weight.detach(), weight.requires_grad))


#: Ways to change a `Block`'s weights.
WRITES = {
    "SGD": _step(torch.optim.SGD, foreach=True),
    "fused AdamW": _step(torch.optim.AdamW, fused=True),
    "a moving average": lambda model: torch._foreach_lerp_([model.conv1.weight], [-model.conv2.weight], 0.5),
    "through .data": lambda model: model.conv1.weight.data.neg_(),
    "through DLPack": _through_dlpack,
    "one value": lambda model: model.bn2.running_mean[-1].add_(3),
    "two filters swapped": lambda model: model.conv1.weight[:2].copy_(model.conv1.weight[:2].flip(0)),
    "load_state_dict": lambda model: model.load_state_dict(Block(model.conv1.in_channels).state_dict()),
    "new data": lambda model: setattr(model.bn1.weight, "data", model.bn1.weight.data * -2),
    "misaligned data": lambda model: setattr(
        model.bn1.bias, "data", model.bn1.bias.data.repeat(2)[1:][: len(model.bn1.bias)]
    ),
    "another view": lambda model: setattr(model.conv1.weight, "data", model.conv1.weight.data.mT),
    "a new parameter": lambda model: setattr(model.conv2, "weight", nn.Parameter(-model.conv2.weight, False)),
    "channels last": lambda model: model.to(memory_format=torch.channels_last).bn1.bias.neg_(),
    "swap_tensors": _swap_tensors,
}


def plain_copy(model):
    """A `Block` with the same weights, and nothing of ours."""
    plain = Block(model.conv1.in_channels)
    plain.load_state_dict(model.state_dict())
    return plain


def check_every_write(fast, model, x, budget=1e-5):
    before, errors = agree(plain_copy(model), fast, x, budget), {}
    for name, write in WRITES.items():
        with torch.no_grad():
            write(model)
            after = fast(x)
        errors[name] = error(after, exact(plain_copy(model), x)), error(before, after)
        before = after
    wrong = {name: found for name, found in errors.items() if not found[0] < budget < found[1] / 3}
    assert not wrong, wrong
