"""ATen operators on integers and booleans, and on mixed types, beside eager PyTorch. The graphs run in NumPy."""

import itertools
import math
import operator

import numpy as np
import pytest

from autotune.graph.passes import optimised
from autotune.layers.network import Unsupported
from tests.support.graphs import run_graph
from tests.torch.models import nn, torch

F = nn.functional
DTYPES = [torch.bool, torch.uint8, torch.int8, torch.int32, torch.int64, torch.float16, torch.float32]
NUMBERS = [True, 3, -2, 0.1, 2**53 + 1]


def sample(dtype, *shape, seed=0):
    """Small values with ties, and the edges of the type."""
    edges = [0.1, 0.5, -2.5, math.inf, math.nan] if dtype.is_floating_point else [2**53, 2**53 + 1, 127, 128, 2**31 - 1]
    values = torch.tensor([*range(-3, 4), *edges]).to(dtype)
    return values[torch.randint(len(values), shape, generator=torch.Generator().manual_seed(seed))]


def ours(function, *tensors):
    from torch.fx.experimental.proxy_tensor import make_fx

    from autotune.graph.aten import AtenReader

    graph = make_fx(function, tracing_mode="fake")(*tensors).graph
    graph.eliminate_dead_code()
    *nodes, output = graph.nodes
    reader = AtenReader("nchw", int, lambda node: "fp32", ())
    for node in nodes:
        (reader.input if node.op == "placeholder" else reader.add)(node)
    graph = optimised(reader.finish(output.all_input_nodes), None)
    return run_graph(graph, {name: x.numpy() for name, x in zip(graph.inputs, tensors, strict=True)})


def ending_in(function, *last):
    return lambda *tensors: function(*tensors, *last)


def agrees(function, *tensors):
    """False where PyTorch itself refuses the types."""
    try:
        expected = function(*tensors)
    except (RuntimeError, TypeError, OverflowError):
        return False
    for y, wanted in zip(
        ours(function, *tensors), expected if isinstance(expected, tuple) else [expected], strict=True
    ):
        assert (y.shape, y.dtype) == (wanted.shape, wanted.numpy().dtype), tensors
        if wanted.is_floating_point():
            limit = 8 * torch.finfo(wanted.dtype).eps
            np.testing.assert_allclose(y, wanted, limit, limit, err_msg=str(tensors))
        else:
            np.testing.assert_array_equal(y, wanted, str(tensors))
    return True


BINARY = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "eq", "lt", "ge", "xor")},
    "logical_and": torch.logical_and,
    "maximum": torch.maximum,
    "where": lambda a, b: torch.where(a > 0, a, b),
    "masked_fill": lambda a, b: a.masked_fill(a != 1, b),
    "cat": lambda a, b: torch.cat([a, b]),
}


@pytest.mark.parametrize("name", BINARY)
def test_types_are_promoted_as_in_pytorch(name):
    function, checked = BINARY[name], 0
    for first, second in itertools.combinations_with_replacement(DTYPES, 2):
        if second == torch.float16 and first in (torch.int32, torch.int64):
            continue  # PyTorch overflows where it converts the operand, and a fused expression only in its result.
        checked += agrees(function, sample(first, 40), sample(second, 40, seed=1))
    for dtype in (torch.uint8, torch.int64, torch.float16):
        checked += agrees(function, sample(dtype, 40), torch.tensor(3, dtype=torch.int32))
        for number in NUMBERS[: -1 if dtype.is_floating_point else None]:
            checked += agrees(ending_in(function, number), sample(dtype, 40))
    assert checked >= 10


UNARY = {
    "signs": lambda x: (x.sign(), x.abs(), -x, x.relu()),
    "tests": lambda x: (x.isnan(), x.isinf(), x.logical_not(), x.bool()),
    "inversion": lambda x: ~x,
    "casts": lambda x: tuple(x.clamp(0, 100).masked_fill(x != x, 1).to(dtype) + 1 for dtype in DTYPES),
    "divisions": lambda x: (x // 3, x % 3, x.fmod(2), x.div(2, rounding_mode="trunc"), x.clamp(max=9) // -2, x % -3),
    "extremes": lambda x: (x.amin(1), x.max(), *x.max(0), *x.min(-1, True)),
    "indices": lambda x: (x.argmax(), x.argmin(1), x.argmax(0, True)),
    "totals": lambda x: (x.sum(0), x.prod(1), x.any(1), x.all(), (x > 0).sum(), x.any((0, 1), True)),
    "movement": lambda x: (F.pad(x.flip(0).repeat(2, 1), (1, 2), value=1), torch.full_like(x, 1) * x),
    "windows": lambda x: (
        (x.t() * 2).flatten().unfold(0, 4, 2) * 3,
        (x * 2).unfold(0, 3, 1).sum(-1),
        x.roll((2, -7, 1), (0, -1, 1)),
    ),
    "lookups": lambda x: (
        x.gather(1, (x > 0).int().argmax(1, True)),
        x[:, x[0].long().clamp(-2, 2)],
        x[torch.arange(4, 0, -2)[:, None], (x[0] > 0).long()],
        F.embedding(x.int().clamp(0, 4), x),
        x.index_select(1, torch.arange(3)),
    ),
}


@pytest.mark.parametrize("name", UNARY)
def test_functions_of_each_type(name):
    assert sum(agrees(UNARY[name], sample(dtype, 5, 6)) for dtype in DTYPES) >= 5


@pytest.mark.parametrize(
    "function", [lambda x, i: x[i], lambda x, i: x.gather(0, i.clamp(-1, 2)), lambda x, i: i // i, lambda x, i: i % 0]
)
def test_what_could_raise_an_error_is_left_to_pytorch(function):
    with pytest.raises(Unsupported, match="PyTorch must check"):
        ours(function, torch.ones(3), torch.ones(3, dtype=torch.int64))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: (torch.addcmul(x, y, x, value=2), x.lerp(y, y), x.lerp(y, 0.7), F.glu(x), F.glu(x, 0)),
        lambda x, y: (x.abs().log2(), x.abs().log10(), x.atan2(y), x.tan(), x.sinh(), (x * 3).trunc(), x.asinh()),
        lambda x, y: (x.norm(1, 0), x.norm(3), x.norm(math.inf, -1), x.var((0, 2)), x.std(correction=0), x.prod(1)),
        lambda x, y: (F.adaptive_max_pool2d(x, (2, 4)), torch._weight_norm(x, y[:, :1, :1].contiguous())),
    ],
)
def test_functions_of_floats(function):
    assert agrees(function, *torch.randn(2, 4, 5, 6, generator=torch.Generator().manual_seed(0)))


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_grid_sample(mode):
    x, grid = torch.randn(2, 3, 5, 1 + 3 * (mode != "nearest")), torch.randn(2, 6, 7, 2)
    for padding, aligned in itertools.product(["zeros", "border", "reflection"], [False, True]):
        (y,) = ours(ending_in(F.grid_sample, mode, padding, aligned), x, grid)
        np.testing.assert_allclose(y, F.grid_sample(x, grid, mode, padding, aligned), atol=2e-5)
