"""Scales that would take half-precision weights out of their range, if they were only multiplied into them."""

import pytest

from tests.torch.models import agree, column, compiled, each_interface, nn, torch

pytestmark = pytest.mark.slow
BUDGET = 2e-3
FORMS = {
    "after": lambda conv, x, scale: conv(x) * scale,
    "computed": lambda conv, x, scale: scale.abs() * conv(x),
    "divided": lambda conv, x, scale: conv(x) / (6e4 + scale),
    "addcmul": lambda conv, x, scale: torch.addcmul(scale, conv(x), scale),
    "before": lambda conv, x, scale: conv(conv(x).relu() * scale),
}


class Scaled(nn.Module):
    def __init__(self, scale, form="after"):
        super().__init__()
        self.conv, self.form = nn.Conv2d(8, 8, 3, bias=False), FORMS[form]
        self.scale = nn.Parameter(torch.full((8, 1, 1), scale))
        self.half().eval()

    def forward(self, x):
        return self.form(self.conv, x, self.scale)


def noise(size):
    return (size * torch.randn(1, 8, 8, 8)).half()


def normalised(gain, variance):
    model = nn.Sequential(nn.Conv2d(8, 8, 3, bias=False), nn.BatchNorm2d(8)).half().eval()
    nn.init.constant_(model[1].weight, gain)
    model[1].running_var.fill_(variance)
    return model


@pytest.mark.parametrize("form", FORMS)
def test_a_tiny_scale_loses_no_digits(form, graphs):
    agree(model := Scaled(1e-6, form), compiled(model), noise(5000), BUDGET)


@each_interface
def test_a_huge_scale_does_not_overflow(speed_up, graphs):
    model = Scaled(3e4)
    model.conv.weight.data *= 100
    agree(model, speed_up(model)[0], noise(1e-3), BUDGET)


@each_interface
@pytest.mark.parametrize(("gain", "variance", "size"), [(1e-3, 6e4, 500), (6e4, 1e-3, 1e-3)])
def test_scales_may_become_extreme_after_the_first_call(gain, variance, size, speed_up, graphs):
    fast, own = speed_up(model := normalised(1, 4))
    agree(model, fast, noise(1), BUDGET)
    for one in (model, own):
        one[1].weight.data.fill_(gain)
        one[1].running_var.data.fill_(variance)
    agree(model, fast, noise(size), BUDGET)
    assert column(fast, "fused") == [["batch_norm"]]


def test_a_nan_among_the_scales_stays_in_its_filter(graphs):
    model = normalised(1e-3, 6e4)
    model[1].weight.data[2] = torch.nan
    with torch.no_grad():
        y = compiled(model)(noise(500))
    assert y.isnan().any((0, 2, 3)).tolist() == [k == 2 for k in range(8)]
