"""Turns a layer's keys, however they were spelled, into a Problem."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

from autotune.common.errors import InputError, unknown
from autotune.layers.layer import Layer
from autotune.layers.pruning import sparsity_from
from autotune.problems.axis import Axis, TransposedAxis
from autotune.problems.block import BLOCK_KEYS, WIDE_KEYS, BlockProblem, QuantizedBlockProblem
from autotune.problems.convolution import SIZE_KEYS, Problem
from autotune.problems.epilogue import Epilogue, Residual, activation_named
from autotune.problems.image_filter import IMAGE_KEYS, ImageProblem, centred_padding
from autotune.problems.product import PRODUCT_KEYS, ProductProblem
from autotune.problems.quantized import QUANTIZED_KEYS, QuantizedProblem
from autotune.problems.transposed import TransposedProblem
from autotune.problems.tunable import DENSE

#: The keys that a matrix product has too.
SHARED_KEYS = ("name", "batch", "activation", "residual", "count", "precision", "layout")
LAYER_KEYS = (
    *(*SHARED_KEYS, "in_channels", "out_channels", *SIZE_KEYS, "kernel", "stride", "dilation", "padding", "groups"),
    *("padding_mode", "transposed", "output_padding", "sparsity", "input_type", *IMAGE_KEYS, *PRODUCT_KEYS),
    *BLOCK_KEYS,
    *WIDE_KEYS,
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
    if product := not fields.keys().isdisjoint(PRODUCT_KEYS):
        fields = _as_convolution(fields)
    transposed, precision = _switch("transposed", fields.get("transposed", False)), fields.get("precision", "fp32")
    if quantized := _word(precision) == "int8":
        if product or transposed or "image_type" in fields:
            raise InputError("int8 is for forward convolutions; use another precision for this layer")
        types: dict[str, Any] = {key: _word(fields.pop(key)) for key in QUANTIZED_KEYS if key in fields}
    elif "input_type" in fields:
        raise InputError("input_type is for int8 layers; add precision: int8, or leave it out")
    image = _image_format(fields)
    if "depth" in fields and (transposed or image):
        raise InputError(f"{'an image filter' if image else 'a transposed layer'} is 2-D; leave depth out")
    if transposed and image:
        raise InputError("an image filter is not transposed; leave that out")
    if image and "kernel" in fields:
        implied = dict.fromkeys(("in_channels", "out_channels", "groups"), fields.get("in_channels", 1))
        padding = centred_padding(_per_axis("kernel", fields["kernel"], 2))
        fields = implied | {"padding": padding, "layout": "nhwc"} | fields
    if missing := [key for key in REQUIRED if key not in fields]:
        raise InputError(f"missing {', '.join(missing)}; a layer needs {', '.join(REQUIRED)}")
    if (block := _block(fields)) and (transposed or image):
        raise InputError("a block is not transposed or an image filter; leave that out")
    kinds = {ProductProblem: product, ImageProblem: image, TransposedProblem: transposed, BlockProblem: block}
    kind = next((kind for kind, is_given in kinds.items() if is_given), Problem)
    return (partial(QuantizedBlockProblem if block else QuantizedProblem, **types) if quantized else kind)(
        batch=integer("batch", fields.get("batch", 1)),
        in_channels=integer("in_channels", fields["in_channels"]),
        out_channels=integer("out_channels", fields["out_channels"]),
        groups=integer("groups", fields.get("groups", 1)),
        axes=_axes(fields, transposed),
        padding_mode=_word(fields.get("padding_mode", "zeros")),
        epilogue=_epilogue(fields),
        precision=_word(precision),
        layout=_word(fields.get("layout", "nchw")),
        sparsity=sparsity_from(fields.get("sparsity", DENSE)),
        **image,
        **block,
    )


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


def _as_convolution(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A matrix product's keys, as those of the 1×1 convolution that computes it."""
    if stray := [key for key in fields if key not in (*PRODUCT_KEYS, *SHARED_KEYS)]:
        raise InputError(f"a matrix product has no {stray[0]}; leave it out")
    if missing := [key for key in PRODUCT_KEYS[1:] if key not in fields]:
        raise InputError(f"missing {', '.join(missing)}; a matrix product needs {', '.join(PRODUCT_KEYS[1:])}")
    matrices, rows, inner, columns = sizes = [integer(key, fields.get(key, 1)) for key in PRODUCT_KEYS]
    if min(sizes) < 1:
        raise InputError(f"{PRODUCT_KEYS[sizes.index(min(sizes))]} must be 1 or more, not {min(sizes)}")
    channels = {"in_channels": matrices * inner, "out_channels": matrices * rows, "groups": matrices}
    return {**fields, **channels, "height": 1, "width": columns, "kernel": 1}


def _image_format(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The members that only an `ImageProblem` has. They are none for another layer."""
    if "image_type" not in fields:
        if stray := [key for key in IMAGE_KEYS if key in fields]:
            also = " and int8 layers" * (stray[0] in QUANTIZED_KEYS)
            raise InputError(f"{stray[0]} is for image filters{also}; add an image_type, or leave it out")
        return {}
    image, output = fields["image_type"], fields.get("output_type", fields["image_type"])
    separable = _switch("separable", fields.get("separable", False))
    return {"image_type": _word(image), "output_type": _word(output), "separable": separable}


def _block(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The members that only a `BlockProblem` has. They are none for another layer."""
    if fields.keys().isdisjoint(BLOCK_KEYS + WIDE_KEYS):
        return {}
    if missing := [key for key in BLOCK_KEYS if key not in fields]:
        raise InputError(f"missing {', '.join(missing)}; a block needs {', '.join(BLOCK_KEYS)}")
    block, inner = (tuple(re.findall(r"\w+", _word(fields[key]))) for key in ("block", "inner_activations"))
    return {
        "block": block,
        "wide_channels": integer("wide_channels", fields["wide_channels"]),
        "inner_activations": inner,
        **{key: _switch(key, fields.get(key, False)) for key in WIDE_KEYS},
    }


def _epilogue(fields: Mapping[str, Any]) -> Epilogue:
    activation, residual = (_word(fields.get(key)) for key in ("activation", "residual"))
    places = {place.name.lower(): place for place in Residual}
    places |= {word: Residual.BEFORE if on else Residual.NONE for word, on in SWITCH_WORDS.items()}
    if residual not in places:
        raise InputError(f"residual must be before or after the activation, or none, not {fields['residual']!r:.60}")
    return Epilogue(activation_named(None if activation == "none" else activation)[0], places[residual])


def _integers(key: str, value: object) -> tuple[int, ...]:
    """Parses a number, a list of them, or text such as `3x3` or `(3, 3)`."""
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


def _axes(fields: Mapping[str, Any], transposed: bool) -> tuple[Axis, ...]:
    size = [integer(key, fields[key]) for key in SIZE_KEYS if key in fields]
    sizes = size, *(_per_axis(key, fields.get(key, 1), len(size)) for key in ("kernel", "stride", "dilation"))
    padding, more = fields.get("padding", 0), _per_axis("output_padding", fields.get("output_padding", 0), len(size), 0)
    axes = tuple(map(TransposedAxis, *sizes, (0, 0), (0, 0), more) if transposed else map(Axis, *sizes))
    if any(more) and not transposed:
        raise InputError("output_padding is for transposed layers; add transposed: true, or leave it out")
    if _word(padding) == "same":
        return tuple(axis.padded_to_same() for axis in axes)
    pads = _pads(padding, len(axes))
    return tuple(replace(axis, before=pads[i], after=pads[len(axes) + i]) for i, axis in enumerate(axes))


def _pads(value: object, axes: int) -> tuple[int, ...]:
    """The amounts before each axis, and then those after."""
    word = _word(value) if isinstance(value, str) else ""
    numbers = (0,) if word == "valid" else () if word.isalpha() else _integers("padding", value)
    if len(numbers) not in (1, axes, 2 * axes):
        raise InputError(f"padding takes a number, [{AXES[axes]}], [{SIDES[axes]}], same or valid, not {value!r:.60}")
    return numbers * (2 * axes // len(numbers))
