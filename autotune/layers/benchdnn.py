"""oneDNN's benchdnn descriptors, such as `mb64ic256ih56oc256oh56kh3ph1n"vgg_19:conv3_2*3"`."""

import math
import re
from collections.abc import Mapping
from typing import Any

from autotune.common.errors import InputError, unknown
from autotune.layers.benchdnn_words import tokens
from autotune.layers.fields import integer
from autotune.layers.network import BACKWARD_WEIGHTS, INTEGER, TRANSPOSED_3D, Network, Unsupported, wrong_type
from autotune.layers.transposed import backward_data, with_output_size
from autotune.problems.axis import Axis, TransposedAxis
from autotune.problems.convolution import size_fields

KEYS = ("g", "mb", "ic", "oc", *(kind + axis for kind in "iokspd" for axis in "dhw"))
#: How a descriptor begins. No shape in our own form does, and no YAML layers file.
START = re.compile(rf"['\"]?({'|'.join(KEYS)})-?\d+_?[a-z]+-?\d", re.IGNORECASE)
TYPES = {"f32": "fp32", "f16": "fp16", "bf16": "bf16"}
CHANNELS_LAST = ("axb", "acb", "acdb", "acdeb", "nwc", "nhwc", "ndhwc")
#: benchdnn's drivers, each of which is chosen by an option such as `--conv`.
DRIVERS = {
    *("binary", "bnorm", "brgemm", "concat", "conv", "deconv", "eltwise", "gnorm", "graph", "ip", "lnorm", "lrn"),
    *("matmul", "pool", "prelu", "reduction", "reorder", "resampling", "rnn", "shuffle", "softmax", "sum", "zeropad"),
}


def recognises(text: str) -> bool:
    driver = "conv"
    for _, token in tokens(text):
        if token.startswith("--batch=") or not token.startswith("-"):
            return driver != "conv" or bool(START.match(token) or token.startswith("--batch="))
        driver = token[2:] if token[2:] in DRIVERS else driver
    return False


def read(text: str, network: Network) -> None:
    """Reads benchdnn's descriptors. An option holds for those after it, until `--reset` or the next command."""
    options = {"driver": "conv"}
    for line, token in tokens(text):
        if token == "--reset":
            options = {"driver": options["driver"]}
        elif token.startswith("--batch="):
            raise InputError(f"line {line}: {token!r:.60} includes another file; read that file itself")
        elif token.startswith("--"):
            key, _, value = token[2:].partition("=")
            options |= {"driver": key} if key in DRIVERS else {key: value.strip("'\"")}
        elif not re.fullmatch(r"-v\d*", token):  # The verbosity is the only short option.
            sizes, name, count = _split(token)
            with network.reading(name, f"line {line}, layer {name!r:.60}"):
                network.add(fields_of(sizes, options) | {"name": name, "count": count})


def fields_of(sizes: str, options: Mapping[str, str]) -> dict[str, Any]:
    """A layer's keys, from a descriptor without its name and from benchdnn's options."""
    if options["driver"] not in ("conv", "deconv"):
        raise Unsupported(f"{options['driver']} is not a convolution")
    fields, direction = _shape(sizes, options["driver"] == "deconv"), (options.get("dir") or "FWD").upper()
    if "FWD" not in direction and "BWD_D" not in direction:
        raise Unsupported(BACKWARD_WEIGHTS)
    return (fields if "FWD" in direction else backward_data(fields)) | _chosen(options)


def _split(descriptor: str) -> tuple[str, str, str]:
    """The sizes, the name and the count. No key has an n in it, so the first one starts the name."""
    sizes, *rest = re.split("[nN]", descriptor.strip("'\""), maxsplit=1)
    name = "".join(rest).strip('"“”')
    repeated = re.fullmatch(r"(.*)\*(\d+)", name)
    name, count = repeated.groups() if repeated else (name, "1")
    return sizes, name or sizes.rstrip("_"), count


def _shape(text: str, transposed: bool) -> dict[str, Any]:
    sizes = _sizes(text)
    slices, rows, columns = ({key[0]: value for key, value in sizes.items() if key[1:] == axis} for axis in "dhw")
    if missing := [key for key in ("ic", "oc") if key not in sizes]:
        raise InputError(f"missing {' and '.join(missing)}")
    if slices and transposed:
        raise Unsupported(TRANSPOSED_3D)
    axis = _transposed_axis if transposed else _axis
    if slices:
        deep = axis(slices, "d")
        axes = [deep, axis(rows, "h"), axis(columns, "w")] if rows or columns else [deep] * 3
    else:
        down = axis(rows if rows or not columns else {"i": 1, "k": 1}, "h")
        axes = [down, axis(columns, "w") if columns else down]
    size, kernel, stride, dilation, before, end = zip(*axes, strict=True)
    fields = {
        **{"batch": sizes.get("mb", 2), "in_channels": sizes["ic"], "out_channels": sizes["oc"]},
        **size_fields(size),
        **{"kernel": kernel, "stride": stride, "dilation": dilation, "groups": sizes.get("g", 1)},
    }
    return with_output_size(fields, before, end) if transposed else fields | {"padding": before + end}


def _sizes(text: str) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for key, digits in re.findall(r"([^\d_-]+|-|(?=\d))(-?\d*)", text.lower()):
        if key not in KEYS:
            raise unknown("key", key, KEYS)
        if key in sizes:
            raise InputError(f"{key} is given twice; remove one")
        sizes[key] = integer(key, digits)
        if key[0] != "p" and sizes[key] < (least := int(key[0] != "d")):
            raise InputError(f"{key} must be {least} or more, not {digits}")
    return sizes


def _window(given: dict[str, int], axis: str) -> tuple[int, int, int, int]:
    """Size, taps, stride and dilation. benchdnn counts dilation from 0."""
    if missing := [kind + axis for kind in "ik" if kind not in given]:
        raise InputError(f"missing {' and '.join(missing)}")
    return given["i"], given["k"], given.get("s", 1), given.get("d", 0) + 1


def _transposed_axis(given: dict[str, int], axis: str) -> tuple[int, ...]:
    """The `_window`, the first pad and the output's size. benchdnn derives either of the last two from the other."""
    full = TransposedAxis(*(window := _window(given, axis))).outputs
    outputs = given.get("o", full - 2 * given.get("p", 0))
    return *window, given.get("p", math.trunc((full - outputs) / 2)), outputs


def _axis(given: dict[str, int], axis: str) -> tuple[int, ...]:
    """The `_window` and both pads. benchdnn gives the first pad alone."""
    plain = Axis(*(window := _window(given, axis)))
    before = after = given.get("p", 0)
    if wanted := given.get("o"):
        total = (wanted - 1) * plain.stride + plain.span - plain.size
        before = given.get("p", math.trunc(total / 2))
        after = before if Axis(*window, before, before).outputs == wanted else max(total - before, 0)
    if before < 0 or (wanted and Axis(*window, before, after).outputs != wanted):
        raise Unsupported("it crops its input")
    return *window, before, after


def _chosen(options: Mapping[str, str]) -> dict[str, Any]:
    """What benchdnn's options say about a layer. An empty value is the default, and of a list the first is taken."""

    def first(key: str) -> str:
        return re.split("[:,]", options.get(key, ""))[0]

    kind = first("dt") or first("cfg") or "f32"
    if kind not in TYPES:
        raise Unsupported(INTEGER) if kind.startswith(("s", "u")) else wrong_type(kind)
    fields = {"precision": TYPES[kind], "layout": "nhwc" if first("stag") in CHANNELS_LAST else "nchw"}
    return fields | ({} if first("mb") in ("", "0") else {"batch": first("mb")})
