"""Turns a layer's keys, however they were spelled, into a Problem."""

import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

from autotune.common.errors import InputError, unknown
from autotune.layers.layer import Layer
from autotune.layers.pruning import sparsity_from
from autotune.problems.convolution import DENSE, SHAPE_KEYS, TRANSPOSED_KEYS, Pair, Problem
from autotune.problems.depth_axis import DepthAxis
from autotune.problems.epilogue import Epilogue, Residual, activation_named
from autotune.problems.image_format import IMAGE_KEYS, ImageFormat, centred_padding

LAYER_KEYS = (
    "name",
    *SHAPE_KEYS,
    "depth",
    "padding_mode",
    *TRANSPOSED_KEYS,
    *IMAGE_KEYS,
    "activation",
    "residual",
    "count",
    "precision",
    "layout",
    "sparsity",
)
REQUIRED = ("in_channels", "out_channels", "height", "width", "kernel")
ALIASES = {"kernel_size": "kernel"}
SWITCH_WORDS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
#: By the number of axes.
AXES = {2: "height, width", 3: "depth, height, width"}
SIDES = {2: "top, left, bottom, right", 3: "front, top, left, back, bottom, right"}


def canonical(fields: Iterable[tuple[str, Any]], aliases: Mapping[str, str] = ALIASES) -> dict[str, Any]:
    """The fields with their keys in lower case and aliases resolved. An unknown or repeated key is an error."""
    result: dict[str, Any] = {}
    for spelled, value in fields:
        key = str(spelled).strip().lower()
        key = aliases.get(key, key)
        if key not in LAYER_KEYS and key not in aliases:
            raise unknown("key", spelled, [*LAYER_KEYS, *aliases])
        if key in result:
            raise InputError(f"{key} is given twice; remove one")
        result[key] = value
    return result


def layer_from(fields: Mapping[str, Any], default_name: str) -> Layer:
    name, count = fields.get("name") or default_name, integer("count", fields.get("count", 1))
    if not isinstance(name, str):
        raise InputError(f"name must be text, not {name!r:.60}")
    if count < 1:
        raise InputError(f"count must be 1 or more, not {count}")
    return Layer(name, problem_from(fields), count)


def problem_from(fields: Mapping[str, Any], **more: Any) -> Problem:
    fields = {**fields, **more}
    if (image := _image_format(fields)) and "kernel" in fields:
        implied = dict.fromkeys(("in_channels", "out_channels", "groups"), fields.get("in_channels", 1))
        fields = implied | {"padding": centred_padding(_pair("kernel", fields["kernel"])), "layout": "nhwc"} | fields
    if missing := [key for key in REQUIRED if key not in fields]:
        raise InputError(f"missing {', '.join(missing)}; a layer needs {', '.join(REQUIRED)}")
    depth_axis, fields = _split_depth(fields) if "depth" in fields else (None, fields)
    height, width = integer("height", fields["height"]), integer("width", fields["width"])
    kernel, stride, dilation = (_pair(key, fields.get(key, 1)) for key in ("kernel", "stride", "dilation"))
    transposed, padding = _switch("transposed", fields.get("transposed", False)), fields.get("padding", 0)
    output_padding = _pair("output_padding", fields.get("output_padding", 0), least=0)
    if transposed and _word(padding) == "same":
        padding, output_padding = _same_transposed(kernel, stride, dilation, output_padding)
    top, left, bottom, right = _padding(padding, (height, width), kernel, stride, dilation)
    return Problem(
        batch=integer("batch", fields.get("batch", 1)),
        in_channels=integer("in_channels", fields["in_channels"]),
        out_channels=integer("out_channels", fields["out_channels"]),
        height=height,
        width=width,
        kernel=kernel,
        stride=stride,
        dilation=dilation,
        padding=(top, left, bottom, right),
        padding_mode=_word(fields.get("padding_mode", "zeros")),
        groups=integer("groups", fields.get("groups", 1)),
        transposed=transposed,
        output_padding=output_padding,
        depth_axis=depth_axis,
        image=image,
        epilogue=_epilogue(fields),
        precision=_word(fields.get("precision", "fp32")),
        layout=_word(fields.get("layout", "nchw")),
        sparsity=sparsity_from(fields.get("sparsity", DENSE)),
    )


def size_fields(size: Sequence[int]) -> dict[str, int]:
    """The keys for an input's size along two axes or three."""
    return dict(zip(AXES[len(size)].split(", "), size, strict=True))


def integer(key: str, value: object) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    if isinstance(value, str) and (match := re.fullmatch(r"\s*([+-]?[0-9]{1,18})(\.0*)?\s*", value)):
        return int(match[1])
    raise InputError(f"{key} must be a whole number, not {value!r:.60}")


def _word(value: object) -> str:
    return str(value).strip().lower()


def _switch(key: str, value: object) -> bool:
    if _word(value) not in SWITCH_WORDS:
        raise InputError(f"{key} must be true or false, not {value!r:.60}")
    return SWITCH_WORDS[_word(value)]


def _image_format(fields: Mapping[str, Any]) -> ImageFormat | None:
    if "image_type" not in fields:
        if stray := [key for key in IMAGE_KEYS if key in fields]:
            raise InputError(f"{stray[0]} is for image filters; add an image_type, or leave it out")
        return None
    image, output = fields["image_type"], fields.get("output_type", fields["image_type"])
    return ImageFormat(_word(image), _word(output), _switch("separable", fields.get("separable", False)))


def _epilogue(fields: Mapping[str, Any]) -> Epilogue:
    activation, residual = (_word(fields.get(key)) for key in ("activation", "residual"))
    places = {place.name.lower(): place for place in Residual}
    places |= {word: Residual.BEFORE if on else Residual.NONE for word, on in SWITCH_WORDS.items()}
    if residual not in places:
        raise InputError(f"residual must be before or after the activation, or none, not {fields['residual']!r:.60}")
    return Epilogue(activation_named(None if activation == "none" else activation)[0], places[residual])


def _integers(key: str, value: object) -> tuple[int, ...]:
    """A number, a list of them, or text such as `3x3` or `(3, 3)`."""
    if isinstance(value, str):
        value = re.split("[xX×,]", value.strip("() "))
    return tuple(integer(key, part) for part in (value if isinstance(value, list | tuple) else [value]))


def _per_axis(key: str, value: object, axes: int, least: int = 1) -> tuple[int, ...]:
    numbers = _integers(key, value)
    if len(numbers) not in (1, axes):
        raise InputError(f"{key} takes a number or [{AXES[axes]}], not {value!r:.60}")
    if min(numbers) < least:
        raise InputError(f"{key} must be {least} or more, not {min(numbers)}")
    return numbers * (axes // len(numbers))


def _pair(key: str, value: object, least: int = 1) -> Pair:
    rows, columns = _per_axis(key, value, 2, least)
    return rows, columns


def _split_depth(fields: Mapping[str, Any]) -> tuple[DepthAxis, dict[str, Any]]:
    """A 3-D layer's depth axis, and its fields with only the other two."""
    size = [integer(key, fields[key]) for key in ("depth", "height", "width")]
    kernel, stride, dilation = (_per_axis(key, fields.get(key, 1), 3) for key in ("kernel", "stride", "dilation"))
    front, top, left, back, bottom, right = _padding(fields.get("padding", 0), size, kernel, stride, dilation)
    planar = {
        "kernel": kernel[1:],
        "stride": stride[1:],
        "dilation": dilation[1:],
        "padding": (top, left, bottom, right),
    }
    return DepthAxis(size[0], kernel[0], stride[0], dilation[0], front, back), {**fields, **planar}


def _same_transposed(kernel: Pair, stride: Pair, dilation: Pair, output_padding: Pair) -> tuple[list[int], Pair]:
    """The padding and the output padding with which the output is the input's size times the stride."""
    axes = zip(kernel, stride, dilation, output_padding, strict=True)
    excess = [(taps - 1) * gap + 1 + more - step for taps, step, gap, more in axes]
    rows, columns = (max(0, total) for total in excess)
    down, across = (more - min(0, total) for more, total in zip(output_padding, excess, strict=True))
    return [rows // 2, columns // 2, rows - rows // 2, columns - columns // 2], (down, across)


def _padding(
    value: object, size: Sequence[int], kernel: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> tuple[int, ...]:
    """The amounts before each axis, and then those after."""
    word, axes = value.strip().lower() if isinstance(value, str) else "", len(size)
    if word == "valid":
        return (0,) * 2 * axes
    if word == "same":
        totals = [
            max(0, (n - 1) // step * step + (taps - 1) * gap + 1 - n)
            for n, taps, step, gap in zip(size, kernel, stride, dilation, strict=True)
        ]
        return *(total // 2 for total in totals), *(total - total // 2 for total in totals)
    numbers = () if word.isalpha() else _integers("padding", value)
    if len(numbers) not in (1, axes, 2 * axes):
        raise InputError(f"padding takes a number, [{AXES[axes]}], [{SIDES[axes]}], same or valid, not {value!r:.60}")
    return numbers * (2 * axes // len(numbers))
