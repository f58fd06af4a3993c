"""Each ATen operator that we run, beside PyTorch in float64. A graph that is wholly ours must need no Inductor."""

import pytest

from tests.torch.models import column, compiled, error, exact, nn, torch

pytestmark = pytest.mark.slow

F = nn.functional


class After(nn.Module):
    """A convolution, and functions of its output and of a vector for its channels."""

    def __init__(self, *functions):
        super().__init__()
        self.conv, self.functions = nn.Conv2d(4, 8, 1), functions
        self.vector, self.matrix = nn.Parameter(torch.rand(8) + 0.5), nn.Parameter(torch.randn(5, 8))

    def forward(self, x):
        y = self.conv(x)
        return [function(y, self) for function in self.functions]


def in_one_map(*functions):
    return lambda y, m: sum(function(y) * (number + 1) for number, function in enumerate(functions))


def dense_block(y, axis):
    parts = [y.tanh()]
    for _ in range(3):
        parts.append(F.max_pool2d(torch.cat(parts, axis).narrow(axis, len(parts) - 1, 3).sin(), 3, 1, 1))
    return torch.cat(parts, axis).cos()


OURS = {
    "activations": [
        in_one_map(F.relu, F.relu6, F.hardtanh, F.silu, F.gelu, lambda y: F.gelu(y, approximate="tanh"), F.hardswish),
        in_one_map(F.hardsigmoid, F.elu, F.selu, lambda y: F.celu(y, 2), F.mish, F.softsign, F.leaky_relu),
        in_one_map(F.softplus, lambda y: F.softplus(y, 2, 1), torch.tanh, torch.sigmoid, torch.erf, torch.expm1),
        lambda y, m: F.prelu(y, m.vector),
    ],
    "arithmetic": [
        in_one_map(
            torch.sin, torch.cos, torch.exp, torch.neg, lambda y: y.abs().log1p(), lambda y: y**2, lambda y: 2**y
        ),
        in_one_map(lambda y: (y * y + 1).rsqrt(), lambda y: 1 / (y.abs() + 1).sqrt(), lambda y: y.clamp(max=0.2)),
        lambda y, m: (
            torch.add(1 - y, y[:1], alpha=2).sub(y[:, :1], alpha=3).maximum(y).clamp_min(-1) / m.vector[:, None, None]
        ),
    ],
    "movement": [
        lambda y, m: torch.cat([*y.chunk(3, 1)[::-1], y[:, -3::2], y.split([5, 3], -3)[1]], 1),
        lambda y, m: torch.stack([y[0], y.unbind()[1], y[-1]], -1).permute(2, 0, 3, 1).flatten(1).t().contiguous(),
        lambda y, m: F.pixel_unshuffle(F.pixel_shuffle(y, 2).transpose(2, 3), 4),
        lambda y, m: y[:, 0].unsqueeze(1).expand(-1, 2, -1, -1).repeat(1, 1, 2, 1, 3),
        lambda y, m: F.pad(
            F.pad(F.pad(y, (1, -1, 0, 2, 1, 0), value=3), (2, 0, 1, 1), "reflect"), (0, 1, 2, 0), "replicate"
        ),
    ],
    "concatenations": [
        lambda y, m: dense_block(y, 1),
        lambda y, m: dense_block(y, 3).mean(3) + dense_block(y.relu(), -1).amax(3),
    ],
    "reductions": [
        lambda y, m: y.mean((-1, 2), True) + y.sum(1, True) + y.amax((0, 3))[:, :, None] + y.mean(),
        lambda y, m: F.adaptive_avg_pool2d(y.contiguous(memory_format=torch.channels_last), 1).flatten(1) * 2,
        lambda y, m: y.softmax(1) + y.log_softmax(-1),
        lambda y, m: F.normalize(y) + y.std(1, keepdim=True) + y.logsumexp(0) + F.rms_norm(y, [10], eps=1e-5),
    ],
    "masks and indices": [
        lambda y, m: torch.where((y > 0) & (y < 1), y, 0.5) * (y != y.abs().max()),
        lambda y, m: y.gather(1, y.argmin(1, True)) + m.vector[y.argmax(1, True)],
    ],
    "normalisations": [
        lambda y, m: F.group_norm(y, 2, m.vector, m.vector) + F.group_norm(y, 8),
        lambda y, m: F.layer_norm(y.permute(0, 2, 3, 1), [8], m.vector, m.vector),
        lambda y, m: F.instance_norm(y, weight=m.vector) + F.batch_norm(y, m.vector.detach(), m.vector.detach()),
    ],
    "pooling": [
        lambda y, m: F.max_pool2d(y, 3, 2, 1, ceil_mode=True) + F.avg_pool2d(y, 3, 2, 1, ceil_mode=True),
        lambda y, m: F.max_pool2d(y, (2, 3), dilation=2).sum() + F.avg_pool2d(y, 3, 1, 1, count_include_pad=False),
        lambda y, m: F.adaptive_avg_pool2d(y, (4, 3)),
        lambda y, m: F.max_pool3d(y[None], 2) + F.avg_pool3d(y[None], 2),
        lambda y, m: F.max_pool1d(y[0], 3),
    ],
    "resizing": [
        lambda y, m: F.interpolate(y, scale_factor=1.3) + F.interpolate(y, scale_factor=1.3, mode="bilinear"),
        lambda y, m: (
            F.interpolate(y, (13, 4), mode="nearest-exact") + F.interpolate(y, (13, 4), None, "bilinear", True)
        ),
        lambda y, m: F.interpolate(y[0], 7, mode="linear"),
        lambda y, m: F.interpolate(y, scale_factor=(1.1, 1.5), mode="bicubic"),
        lambda y, m: F.grid_sample(y, y[:, :2].permute(0, 2, 3, 1), align_corners=False),
    ],
    "products": [
        lambda y, m: F.linear(y.mean((2, 3)), m.matrix, m.vector[:5]),
        lambda y, m: F.gelu(y.permute(0, 2, 3, 1) @ m.matrix.T),
        lambda y, m: F.conv2d(y, y[0, None, :, :2, :2] * 2),
        lambda y, m: F.conv2d(y, (m.matrix.T @ m.matrix)[..., None, None]),
        lambda y, m: torch.baddbmm(m.vector[:6], y[0], y[1].mT, beta=0.5, alpha=2) + y @ y[:1].mT,
        lambda y, m: F.conv_transpose3d(y[:, :5, None], m.matrix.view(5, 2, 2, 1, 2), m.vector[:2], 2),
    ],
    "attention": [
        lambda y, m: F.scaled_dot_product_attention(y, y.sin(), y.cos(), is_causal=True, scale=0.5),
        lambda y, m: F.scaled_dot_product_attention(y, y[:, :2], y[:, 2:4], y[:, :1, :, :6] > 0.2, enable_gqa=True),
        lambda y, m: F.scaled_dot_product_attention(y[0], y[1], y[1, :, :, :3], m.vector[:6]),
        lambda y, m: (y.transpose(1, 2) @ y.permute(0, 2, 3, 1) / 3).softmax(-1) @ y.transpose(1, 2),
    ],
}


@pytest.mark.parametrize("name", OURS)
def test_it_gives_pytorchs_values_and_strides(name, graphs):
    model, x = After(*OURS[name]), torch.randn(2, 4, 6, 10)
    with torch.no_grad():
        found, eager = compiled(model)(x), model(x)
    assert not graphs
    for y, expected, same in zip(found, exact(model, x), eager, strict=True):
        assert (y.shape, y.stride()) == (same.shape, same.stride())
        assert error(y, expected) < 1e-5


OTHERS = {
    "indices": lambda y, m: F.max_pool2d(y, 2, return_indices=True)[1].to(y.dtype),
    "indices that may be out of range": lambda y, m: y.gather(1, (y > 0) * 7),
    "a divisor": lambda y, m: F.avg_pool2d(y, 2, divisor_override=3),
    "an empty part": lambda y, m: torch.cat([y[:, :0] + 1, y], 1),
    "as_strided": lambda y, m: y[:, 1:].as_strided((5, 7), (9, 2)),
    "resizing after it": lambda y, m: F.interpolate(y.cumsum(1), scale_factor=2),
    "a layer after it": lambda y, m: m.conv(y.cumsum(1)[:, :4]) + y,
}


@pytest.mark.parametrize("name", OTHERS)
def test_what_we_cannot_run_goes_to_inductor_and_the_rest_stays_ours(name, graphs):
    fast, x = compiled(model := After(OTHERS[name])), torch.randn(2, 4, 6, 10)
    with torch.no_grad():
        assert error(fast(x)[0], exact(model, x)[0]) < 1e-5
    (graph,) = graphs
    assert graph.count("autotune.region.default") == len(column(fast, "runner"))
    assert set(column(fast, "runner")) == {"autotune"}
    assert "autotune.resize.default" not in graph


def test_bytes_in_and_a_cast_rounds(graphs):
    model, x = After(lambda y, m: y.half().float() - y), torch.randint(256, (2, 6, 10, 4), dtype=torch.uint8)
    with torch.no_grad():
        (rounding,) = compiled(lambda x: model(x.permute(0, 3, 1, 2).float()))(x)
    assert not graphs
    assert 0.01 < rounding.abs().max() < 0.26
