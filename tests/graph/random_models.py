"""Draws small ONNX models at random, over the opsets and the operators' attributes.

A drawing function takes a `Draw`, a tensor's name and its shape, and adds a node or a few. It need not be valid:
ONNX Runtime says which are.
"""

import math
import random

import numpy as np
from onnx import TensorProto

from autotune.graph.onnx.elementwise import COMPARISONS, UNARY
from autotune.graph.onnx.reductions import REDUCERS
from autotune.layers.onnx_file import KINDS
from tests.support.models import Net

INT32_MAX, INT64_MAX = 2**31 - 1, 2**63 - 1
SENSITIVE = ["Log", "Sqrt", "Reciprocal", "Floor", "Ceil", "Round", "Sign", "Tan", "Asin", "Acos", "Acosh", "Atanh"]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.int32, np.uint32, np.int64, np.int64, np.uint64]


class Draw(random.Random):
    def __init__(self, seed, newest_opset):
        super().__init__(seed)
        self.net = Net(self.choice([*range(7, 14), 11, 13, 17, 18, 19, 21, 22, newest_opset]))
        self.net.rng = np.random.default_rng(seed)

    def sizes(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def axis(self, rank):
        return self.randrange(-rank, rank)

    def axes(self, rank):
        return [axis - self.choice([0, rank]) for axis in self.sample(range(rank), self.randint(1, rank))]

    def some(self, **attributes):
        """Each attribute is left at its default half of the time."""
        return {name: value for name, value in attributes.items() if self.random() < 0.5}

    def operand(self, *shape):
        """A constant or a new input."""
        return self.net.noise(*shape) if self.random() < 0.6 else self.net.input(*shape)

    def given(self, array):
        """The array as a constant or as a new input."""
        return self.net.name(array) if self.random() < 0.3 else self.net.input(data=array)

    def integers(self, shape, dtype):
        """Small ones, among which ties are common, and some from the whole range of the type."""
        limits, rng = np.iinfo(dtype), self.net.rng
        small = rng.integers(max(limits.min, -3), 4, shape, dtype)
        return np.where(rng.random(shape) < 0.3, rng.integers(limits.min, limits.max, shape, dtype), small)

    def broadcasting(self, shape):
        return self.operand(*[self.choice([1, size]) for size in shape[self.randint(0, len(shape)) :]])

    def node(self, operator, x, since, settings, **attributes):
        """`settings` are attributes before the opset `since`, and inputs from then on. None leaves one out."""
        if self.net.opset < since:
            return getattr(self.net, operator)(x, **{k: v for k, v in settings.items() if v is not None}, **attributes)
        return getattr(self.net, operator)(x, *("" if one is None else one for one in settings.values()), **attributes)

    def maybe(self, value):
        return self.choice([None, value])

    def window(self, axes):
        padding = self.choice(
            [{"pads": self.sizes(2 * axes, 0, 2)}, {"auto_pad": self.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}, {}]
        )
        return padding | self.some(strides=self.sizes(axes, 1, 4), dilations=self.sizes(axes, 1, 2))


def unary(draw, x, shape):
    operator = draw.choice(sorted(UNARY.keys() - set(SENSITIVE)))
    given = draw.some(alpha=draw.uniform(0.1, 2)) if draw.random() < 0.3 else {}
    return getattr(draw.net, operator)(x, **given | (draw.some(approximate="tanh") if operator == "Gelu" else {}))


def of_fresh_noise(draw, x, shape):
    """Operators that would magnify the rounding errors of an earlier node."""
    y = getattr(draw.net, draw.choice(SENSITIVE))
    return draw.net.Add(
        x,
        y(
            np.abs(draw.net.noise(*shape)) * 3
            if draw.random() < 0.5
            else draw.net.input(data=np.abs(draw.net.noise(*shape)) * 3)
        ),
    )


def arithmetic(draw, x, shape):
    operator = draw.choice(["Add", "Sub", "Mul", "Div", "PRelu", "Min", "Max", "Sum", "Mean"])
    others = [
        draw.broadcasting(shape) for _ in range(draw.choice([0, 1, 2, 9]) if operator in "Min Max Sum Mean" else 1)
    ]
    return getattr(draw.net, operator)(
        *([x, *others] if operator == "Div" else draw.sample([x, *others], len(others) + 1))
    )


def power(draw, x, shape):
    return draw.net.Pow(x, draw.choice([0.0, 1.0, 2.0, 3.0, 4.0, np.int64(2), np.float32([2])]))


def clip(draw, x, shape):
    return draw.node("Clip", x, 11, {"min": draw.maybe(draw.uniform(-1, 0.5)), "max": draw.maybe(draw.uniform(0, 1))})


def cast(draw, x, shape):
    rounded = draw.net.Cast(draw.broadcasting(shape), to=draw.choice([TensorProto.FLOAT16, TensorProto.BFLOAT16]))
    return draw.net.Mul(x, draw.net.CastLike(rounded, x) if draw.random() < 0.5 else draw.net.Cast(rounded, to=1))


def convolution(draw, x, shape):
    axes, groups = min(len(shape) - 2, 3), draw.choice([1, shape[1]])
    weights = draw.net.noise(groups * 2, shape[1] // groups, *draw.sizes(axes, 1, 3))
    return draw.net.Conv(
        x,
        weights,
        *filter(None, [draw.maybe(draw.net.name(draw.operand(groups * 2)))]),
        group=groups,
        **draw.window(axes),
    )


def transposed(draw, x, shape):
    axes, groups = min(len(shape) - 2, 2), draw.choice([1, shape[1]])
    given = draw.window(axes) | draw.some(output_padding=draw.sizes(axes, 0, 1))
    if draw.random() < 0.3:
        strides = zip(shape[2:], given.get("strides", [1] * axes), strict=True)
        given["output_shape"] = [size * stride + draw.randint(-1, 2) for size, stride in strides]
    return draw.net.ConvTranspose(x, draw.net.noise(shape[1], 2, *draw.sizes(axes, 1, 4)), group=groups, **given)


def product(draw, x, shape):
    if len(shape) == 2 and draw.random() < 0.7:
        given = draw.some(alpha=0.5, beta=draw.choice([0.0, 2.0]), transA=1, transB=1)
        rows, depth = shape[::-1] if given.get("transA") else shape
        weights = draw.net.noise(*((3, depth) if given.get("transB") else (depth, 3)))
        return draw.net.Gemm(x, weights, *[draw.broadcasting((rows, 3))][: draw.randint(0, 1)], **given)
    if draw.random() < 0.5:
        return draw.net.MatMul(x, draw.net.noise(shape[-1], *draw.choice([(), (3,)])))
    return draw.net.MatMul(draw.net.noise(*draw.choice([(), (3,)]), shape[-2:][0]), x)


def pooling(draw, x, shape):
    operator, axes = draw.choice(["MaxPool", "AveragePool"]), len(shape) - 2
    given = (
        draw.window(axes) | draw.some(ceil_mode=1) | (draw.some(count_include_pad=1) if operator != "MaxPool" else {})
    )
    return getattr(draw.net, operator)(x, kernel_shape=draw.sizes(axes, 1, 4), **given)


def resize(draw, x, shape):
    net, given = draw.net, draw.some(mode=draw.choice(["nearest", "linear", "cubic"][: 2 + (draw.net.opset > 10)]))
    axes = draw.axes(len(shape)) if net.opset >= 18 and draw.random() < 0.4 else None
    moving = axes or range(len(shape))
    fixed = draw.choice([2, 2, 0]) * (not axes)
    scales = [
        1 if axis in range(fixed) else draw.choice([0.3, 0.5, 0.6, 0.7, 1, 1.04, 1.3, 1.5, 2, 10 / 3])
        for axis in moving
    ]
    if net.opset < 10:
        return draw.node("Upsample", x, 9, {"scales": np.float32(scales).clip(1)}, **given)
    if net.opset == 10:
        return net.Resize(x, np.float32(scales), **given)
    transformations = "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric tf_half_pixel_for_nn"
    given |= draw.some(
        coordinate_transformation_mode=draw.choice(transformations.split()),
        nearest_mode=draw.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    )
    if given.get("mode") == "cubic":
        given |= draw.some(cubic_coeff_a=-0.5, exclude_outside=1)
    if net.opset >= 18 and given.get("mode") in ("linear", "cubic"):
        given |= draw.some(antialias=1)
    none = np.float32([]) if net.opset < 13 or draw.random() < 0.3 else ""
    if draw.random() < 0.5:
        return net.Resize(x, none, np.float32(scales), axes=axes, **given)
    if axes:
        given |= draw.some(keep_aspect_ratio_policy=draw.choice(["not_larger", "not_smaller"]))
    sizes = [math.ceil(shape[axis] * scale) for axis, scale in zip(moving, scales, strict=True)]
    return net.Resize(x, none, none, sizes, axes=axes, **given)


def reduction(draw, x, shape):
    operator = draw.choice([*(f"Reduce{kind}" for kind in REDUCERS), "GlobalAveragePool", "GlobalMaxPool"])
    x = draw.net.Exp(draw.net.Tanh(x)) if operator == "ReduceLogSum" else x
    if operator.startswith("Global"):
        return getattr(draw.net, operator)(x)
    since = 13 if operator == "ReduceSum" else 18
    given = draw.some(keepdims=0) | (draw.some(noop_with_empty_axes=1) if draw.net.opset >= since else {})
    return draw.node(operator, x, since, {"axes": draw.maybe(draw.axes(len(shape)))}, **given)


def softmax(draw, x, shape):
    return getattr(draw.net, draw.choice(["Softmax", "LogSoftmax"]))(x, **draw.some(axis=draw.axis(len(shape))))


def normalisation(draw, x, shape):
    net, channels, epsilon = draw.net, shape[1], draw.uniform(0.01, 0.1)
    match draw.randrange(7):
        case 5:
            return net.LpNormalization(x, **draw.some(axis=draw.axis(len(shape)), p=1))
        case 6:
            return net.RMSNormalization(x, draw.operand(*shape[(axis := draw.axis(len(shape))) :]), axis=axis)
        case 0:
            given = draw.some(spatial=0) if net.opset < 9 else {}
            size = shape[1:] if given else shape[1:2]
            statistics = *(draw.operand(*size) for _ in range(3)), net.noise(*size) ** 2
            return net.BatchNormalization(x, *statistics, epsilon=epsilon, **given, **draw.some(momentum=0.5))
        case 1:
            return net.InstanceNormalization(x, draw.operand(channels), draw.operand(channels), epsilon=epsilon)
        case 2:
            groups = draw.choice([1, channels])
            affine = (draw.operand(channels if net.opset >= 21 else groups) for _ in range(2))
            return net.GroupNormalization(x, *affine, num_groups=groups, epsilon=epsilon)
        case 3:
            axis = draw.axis(len(shape))
            affine = (draw.operand(*shape[axis:]) for _ in range(draw.randint(1, 2)))
            return draw.choice(net.LayerNormalization(x, *affine, axis=axis, epsilon=epsilon, outputs=3))
    return net.LRN(x, size=draw.choice([1, 3, 5]), **draw.some(alpha=0.5, beta=0.6, bias=2.0))


def reshaping(draw, x, shape):
    net, rank = draw.net, len(shape)
    match draw.randrange(7):
        case 0:
            return net.Reshape(x, draw.choice([[0, -1], [-1, shape[-1]], [0, 1, -1, 1], list(shape[::-1])]))
        case 1:
            return net.Flatten(x, **draw.some(axis=draw.randint(-rank, rank)))
        case 2:
            ones = [axis - draw.choice([0, rank]) for axis in range(rank) if shape[axis] == 1]
            return draw.node("Squeeze", x, 13, {"axes": draw.maybe(ones[:2] or None)})
        case 3:
            return draw.node("Unsqueeze", x, 13, {"axes": draw.axes(rank + 2)[:2]})
        case 4:
            return net.Transpose(x, **draw.some(perm=draw.sample(range(rank), rank)))
        case 5:
            return net.Expand(
                x, [draw.choice([1, size if size > 1 else 3]) for size in (1, *shape)][draw.randint(0, 2) :]
            )
    return draw.choice([net.Identity, net.Dropout])(x)


def computed_size(draw, x, shape):
    net = draw.net
    first = net.Gather(net.Shape(x), [draw.axis(len(shape))])
    return net.Reshape(x, net.Concat(first, net.Div(net.Mul([1], net.Size(x)), first), axis=draw.choice([0, -1])))


def slicing(draw, x, shape):
    axes = draw.axes(len(shape))
    starts, ends = (
        [draw.choice([draw.randint(-9, 9), *far]) for _ in axes]
        for far in ([0, -1], [INT32_MAX, INT64_MAX, -INT64_MAX])
    )
    steps = {"steps": draw.maybe([draw.choice([1, 2, -1, -3]) for _ in axes])} if draw.net.opset >= 10 else {}
    return draw.node("Slice", x, 10, {"starts": starts, "ends": ends, "axes": draw.maybe(axes)} | steps)


def joining(draw, x, shape):
    net, axis = draw.net, draw.axis(len(shape))
    if draw.random() < 0.5:
        other = list(shape)
        other[axis] = draw.randint(1, 3)
        return net.Concat(*draw.sample([x, x, net.name(draw.operand(*other))], 2), axis=axis)
    first = draw.randint(0, shape[axis])
    split = draw.maybe([first, shape[axis] - first])
    given = {"num_outputs": 2} if net.opset >= 18 and not split else {}
    return draw.choice(draw.node("Split", x, 13, {"split": split}, axis=axis, outputs=2, **given))


def gather(draw, x, shape):
    net, axis, dtype = draw.net, draw.axis(len(shape)), draw.choice([np.int32, np.int64])
    match draw.randrange(4):
        case 0:
            sizes = [draw.randint(1, size + 2 * (own == axis % len(shape))) for own, size in enumerate(shape)]
            indices = net.rng.integers(-shape[axis], shape[axis], sizes, dtype)
            return net.GatherElements(x, draw.given(indices), axis=axis)
        case 1:
            batch = draw.randrange(len(shape)) * (net.opset >= 12)
            ends = np.array(shape[batch : draw.randint(batch + 1, len(shape))])
            indices = net.rng.integers(-ends, ends, (*shape[:batch], *draw.sizes(draw.randint(1, 2), 1, 3), len(ends)))
            return net.GatherND(x, draw.given(indices), **{"batch_dims": batch} if batch else {})
    indices = net.rng.integers(-shape[axis], shape[axis], draw.sizes(draw.randint(0, 2), 1, 3), dtype)
    return net.Gather(x, draw.given(np.asarray(indices)), axis=axis)


def rearranging(draw, x, shape):
    net, rank = draw.net, len(shape)
    match draw.randrange(4):
        case 0:
            return net.Tile(x, draw.sizes(rank, 1, 2))
        case 1:
            return net.Trilu(x, *[np.int64(draw.randint(-3, 3))][: draw.randint(0, 1)], **draw.some(upper=0))
        case 2:
            return net.CumSum(x, np.int64(draw.axis(rank)), **draw.some(exclusive=1, reverse=1))
    places = list(np.ndindex(shape[: (depth := draw.randint(1, rank))]))
    indices = np.array(draw.sample(places, draw.randint(1, len(places)))) - draw.choice([0, np.array(shape[:depth])])
    return net.ScatterND(x, indices, draw.operand(len(indices), *shape[depth:]))


def sampling(draw, x, shape):
    prefix, axes = "bi" * (draw.net.opset < 20), len(shape) - 2
    mode = draw.choice(["nearest", prefix + "linear", prefix + "cubic"])
    given = draw.some(mode=mode, padding_mode=draw.choice(["border", "reflection"]), align_corners=1)
    return draw.net.GridSample(x, draw.operand(shape[0], *draw.sizes(axes, 1, 5), axes), **given)


def mask(draw, shape):
    net, dtype = draw.net, draw.choice(INTEGERS)
    special = np.float32([0, 1, -1, np.inf, -np.inf, np.nan])[net.rng.integers(6, size=(2, *shape))]
    match draw.randrange(7):
        case 0:
            return net.IsNaN(net.input(data=special[0]))
        case 1:
            return net.IsInf(net.input(data=special[0]), **draw.some(detect_negative=0, detect_positive=0))
        case 2:
            return net.Cast(net.input(data=draw.choice([special[0], draw.integers(shape, dtype)])), to=TensorProto.BOOL)
        case 3:
            return getattr(net, draw.choice(["And", "Or", "Xor"]))(
                net.Not(mask(draw, shape)), draw.given(special[0] > 0)
            )
    first, second = special if draw.random() < 0.5 else draw.integers((2, *shape), dtype)
    return getattr(net, draw.choice(sorted(COMPARISONS)))(net.input(data=first), draw.given(second))


def choosing(draw, x, shape):
    return draw.net.Where(mask(draw, shape), *draw.sample([x, draw.net.name(draw.broadcasting(shape))], 2))


def index_of_extreme(draw, x, shape):
    """The values have ties, and no rounding errors."""
    net, values = draw.net, draw.integers(shape, np.int8).astype(draw.choice([np.float32, np.int8, np.int32, np.int64]))
    given = draw.some(axis=draw.axis(len(shape)), keepdims=0) | (
        draw.some(select_last_index=1) if net.opset > 11 else {}
    )
    return draw.choice([net.ArgMax, net.ArgMin])(net.input(data=values), **given)


def integer_arithmetic(draw, x, shape):
    net, dtype = draw.net, draw.choice(INTEGERS)
    a, b = net.input(data=draw.integers(shape, dtype)), draw.integers(shape[draw.randint(0, len(shape)) :], dtype)
    bitwise = [f"Bitwise{name}" for name in ("And", "Or", "Xor", "Not")]
    operator = draw.choice(["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Abs", "Neg", "Sign", *bitwise])
    if operator in ("Abs", "Neg", "Sign", "BitwiseNot"):
        return getattr(net, operator)(a)
    given = (
        draw.some(fmod=1) if operator == "Mod" and dtype not in (np.int64, np.uint64) else {}
    )  # It would use doubles.
    return getattr(net, operator)(a, draw.given(np.where(b == 0, dtype(7), b) if operator in "Div Mod" else b), **given)


def quantizing(draw, x, shape):
    net, axis, dtype = draw.net, draw.axis(len(shape)), draw.choice([np.int8, np.uint8, np.int16, np.uint16])
    block = draw.maybe(2) if net.opset >= 21 else None
    sizes = [-(-size // 2) if own == axis % len(shape) else size for own, size in enumerate(shape)]
    sizes, given = (sizes, {"block_size": block}) if block else (draw.choice([(), (shape[axis],)]), {})
    given |= {"axis": axis} if sizes else {}
    scale, zero_point = np.asarray(net.rng.uniform(0.01, 0.1, sizes), np.float32), draw.integers(sizes, dtype)
    parameters = [draw.given(scale), draw.given(zero_point)][: draw.randint(1, 2)]
    return net.Add(
        x, net.DequantizeLinear(net.QuantizeLinear(net.input(*shape), *parameters, **given), *parameters, **given)
    )


def integer_reduction(draw, x, shape):
    """ONNX Runtime sums integers in doubles, so a sum's terms are made small."""
    net, operator = draw.net, draw.choice(["ReduceMax", "ReduceMin", "ReduceSum", "ReduceL1", "ReduceSumSquare"])
    x = x if operator in ("ReduceMax", "ReduceMin") else net.Sign(x)
    return draw.node(operator, x, 13 if operator == "ReduceSum" else 18, {"axes": draw.axes(len(shape))})


def integer_cast(draw, x, shape):
    source, target = draw.choice(INTEGERS), np.dtype(draw.choice([*INTEGERS, np.float32]))
    fractions = draw.net.rng.uniform(-100 * (target.kind != "u"), 100, shape).astype(np.float32)
    return draw.net.Cast(draw.net.input(data=draw.choice([draw.integers(shape, source), fractions])), to=KINDS[target])


def padding(draw, x, shape):
    axes = draw.maybe(draw.axes(len(shape))) if draw.net.opset >= 18 else None
    pads = [draw.choice([0, 0, 0, 1, 2, -1]) for _ in range(2 * len(axes or shape))]
    settings = {"pads": pads, "value": draw.maybe(1.5)} | ({"axes": axes} if axes else {})
    return draw.node("Pad", x, 11, settings, **draw.some(mode=draw.choice(["reflect", "edge", "wrap"])))


def shuffling(draw, x, shape):
    y = draw.net.SpaceToDepth(draw.net.Pad(x, [0] * 6 + [size % 2 for size in shape[2:]]), blocksize=2)
    return draw.net.DepthToSpace(y, blocksize=2, **draw.some(mode="CRD"))


FUNCTIONS = [unary, of_fresh_noise, arithmetic, power, clip, cast, convolution, transposed, product, pooling, resize]
FUNCTIONS += [reduction, softmax, normalisation, reshaping, computed_size, slicing, joining, gather, padding, shuffling]
FUNCTIONS += [rearranging, sampling, choosing, quantizing]
#: These start afresh and give integers, and the next keep those exact.
INTEGER_SOURCES = [index_of_extreme, integer_arithmetic, integer_cast]
EXACT = [reshaping, slicing, gather, padding, rearranging, integer_reduction]
