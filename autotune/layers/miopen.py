"""MIOpenDriver command lines, such as `MIOpenDriver convfp16 -n 8 -c 64 -H 56 -W 56 -k 64 -y 3 -x 3 -p 1 -q 1`."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from autotune.common.errors import InputError, unknown
from autotune.layers.fields import integer, problem_from
from autotune.layers.network import (
    BACKWARD_WEIGHTS,
    INTEGER,
    TOO_MANY_AXES,
    TRANSPOSED_3D,
    Network,
    Unsupported,
    wrong_type,
)
from autotune.layers.transposed import backward_data
from autotune.problems.convolution import size_fields

#: The flags that describe a layer, with their short forms and the driver's defaults.
FLAGS = {
    "--batchsize": ("-n", "100"),
    "--in_channels": ("-c", "3"),
    "--out_channels": ("-k", "32"),
    "--in_d": ("-!", "32"),
    "--in_h": ("-H", "32"),
    "--in_w": ("-W", "32"),
    "--fil_d": ("-@", "3"),
    "--fil_h": ("-y", "3"),
    "--fil_w": ("-x", "3"),
    "--pad_d": ("-$", "0"),
    "--pad_h": ("-p", "0"),
    "--pad_w": ("-q", "0"),
    "--conv_stride_d": ("-#", "1"),
    "--conv_stride_h": ("-u", "1"),
    "--conv_stride_w": ("-v", "1"),
    "--dilation_d": ("-^", "1"),
    "--dilation_h": ("-l", "1"),
    "--dilation_w": ("-j", "1"),
    "--group_count": ("-g", "1"),
    "--mode": ("-m", "conv"),
    "--trans_output_pad_h": ("-Y", "0"),
    "--trans_output_pad_w": ("-X", "0"),
    "--pad_mode": ("-z", "default"),
    "--forw": ("-F", "0"),
    "--spatial_dim": ("-_", "2"),
    "--in_layout": ("-I", "NCHW"),
}
LONG = {short: flag for flag, (short, _) in FLAGS.items()}
#: How the driver itself runs, and what no layer of ours has. Any other flag is reported as a mistake.
IGNORED = re.compile(
    r"-[%OfrRiVCtwsPodebZLaDSGUTM]|--(\w+_d|(out|fil)_layout|\w+_cast_type|pad_val|iter"
    r"|verify|verification_cache|time|wall|search|printconv|dump_output|in_data|dout_data|weights|bias|in_bias"
    r"|tensor_vect|vector_length|solution|gpualloc|gpubuffer_check|math_type|tuning_policy)"
)
#: The operation and its flags, up to a pipe or a redirection.
COMMAND = re.compile(r"(?:MIOpenDriver(?:\.exe)?\W? +(\w+)|(?<!\S)(conv\w{0,9})(?= +-\S))((?: +(?!\d?>)[^ |>&]+)*)")
#: The bits of --forw, whose 0 stands for every direction.
FORWARD, BACKWARD_DATA = 1, 2
TYPES = {"conv": "fp32", "convfp16": "fp16", "convbfp16": "bf16"}
LAYOUTS = {"nchw": "nchw", "nhwc": "nhwc", "ncdhw": "nchw", "ndhwc": "nhwc"}


class Command(NamedTuple):
    line: int
    operation: str
    words: list[str]
    #: What stands before it on its line: a prompt, a path, or the tag of MIOpen's log.
    before: str


def recognises(text: str) -> bool:
    return any(_commands(text))


def read(text: str, network: Network) -> None:
    """Reads MIOpenDriver's command lines and counts their runs. A line with several directions gives the forward one.

    MIOpen also logs a layer when it searches for a kernel (a Find line), and for each of the driver's own iterations.
    Those lines add a layer that is missing, but never raise a count.
    """
    places: dict[str, int] = {}
    counted: set[str] = set()
    driven = ""
    for line, operation, words, before in _without_echoes(_commands(text)):
        with network.reading(f"line{line}", f"line {line}"):
            fields = _fields(operation, _flags(words) if operation.startswith("conv") else {})
            key, logged = repr(fields), "[LogCmd" in before
            is_run = not logged or ("[LogCmdFind" not in before and key != driven)
            if key not in places:
                network.add(fields | {"name": f"line{line}"})
                places[key] = len(network.layers) - 1
            elif is_run and key in counted:
                network.repeat(places[key])
            if is_run:
                counted.add(key)
            if not logged:
                driven = key


def _commands(text: str) -> Iterator[Command]:
    """The driver's commands in a text. Prompts, variables and a log's other lines are passed over."""
    seen = False
    for number, line in _whole_lines(text):
        if seen and re.match(r"--?[A-Za-z]\w* ", line):
            raise InputError(f"line {number}: these flags have no command; end the line before it with a backslash")
        line, end = line.replace(";", " & "), 0
        for match in COMMAND.finditer(line):
            words = [word.strip("'\"`") for word in re.findall("[^ =]+", match[3])]
            yield Command(number, match[1] or match[2], words, line[end : match.start()])
            seen, end = True, match.end()


def _without_echoes(commands: Iterator[Command]) -> Iterator[Command]:
    """Drops the driver's echo of a typed command, which has its bare name in place of a prompt or a path."""
    typed = None
    for command in commands:
        arguments = command.operation, command.words
        if command.before or arguments != typed:
            yield command
        typed = arguments if command.before and "[LogCmd" not in command.before else None


def _whole_lines(text: str) -> Iterator[tuple[int, str]]:
    """Continued lines joined, without comments, and with single spaces."""
    parts: list[str] = []
    for number, line in enumerate([*text.splitlines(), ""], start=1):
        line = " ".join((line.removeprefix(">") if parts else line).split())  # A shell prompts for the rest with >.
        line = "" if line.startswith("#") else line.partition(" # ")[0]
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            yield number + 1 - len(parts), " ".join(parts)
            parts = []


def _flags(words: list[str]) -> dict[str, str]:
    given: dict[str, str] = {}
    remaining = iter(words)
    for spelled in remaining:
        flag = LONG.get(spelled, spelled)
        if flag.startswith("#"):
            break
        if flag not in FLAGS and not IGNORED.fullmatch(flag):
            raise unknown("flag", spelled, FLAGS)
        if (value := next(remaining, None)) is None:
            raise InputError(f"{spelled} has no value")
        if given.setdefault(flag, value) != value and flag in FLAGS:
            raise InputError(f"{flag} is given twice; remove one")
    return {flag: default for flag, (_, default) in FLAGS.items()} | given


def _fields(operation: str, flags: dict[str, str]) -> dict[str, Any]:
    def number(flag: str) -> int:
        return integer(flag, flags[flag])

    def per_axis(flag: str) -> tuple[int, ...]:
        """A flag's value for each of the layer's axes. A 2-D line's flags for the depth are ignored."""
        return tuple(number(f"{flag}_{axis}") for axis in ("dhw" if axes == 3 else "hw"))

    def word(flag: str, *known: str) -> str:
        if flags[flag].lower() not in known:
            raise unknown(flag, flags[flag], known)
        return flags[flag].lower()

    if not operation.startswith("conv"):
        raise Unsupported(f"{operation} is not a convolution")
    if operation not in TYPES:
        raise Unsupported(INTEGER) if "int" in operation else wrong_type(operation.removeprefix("conv"))
    if (axes := number("--spatial_dim")) > 3:
        raise Unsupported(TOO_MANY_AXES)
    transposed, directions = word("--mode", "conv", "trans") == "trans", number("--forw") or FORWARD
    if not directions & (FORWARD | BACKWARD_DATA):
        raise Unsupported(BACKWARD_WEIGHTS)
    if transposed and axes == 3:
        raise Unsupported(TRANSPOSED_3D)
    if not (layout := LAYOUTS.get(flags["--in_layout"].lower())):
        raise Unsupported(f"its layout is {flags['--in_layout']}")

    fields: dict[str, Any] = {
        **{"batch": number("--batchsize"), "in_channels": number("--in_channels")},
        **{"out_channels": number("--out_channels"), **size_fields(per_axis("--in"))},
        **{"kernel": per_axis("--fil"), "stride": per_axis("--conv_stride"), "dilation": per_axis("--dilation")},
        **{"padding": per_axis("--pad") * 2, "groups": number("--group_count") or 1},
    }
    # The driver applies a mode only to a plain layer without dilation, and its `same` drops an odd row or column.
    mode = word("--pad_mode", "default", "same", "valid")
    if transposed:
        fields |= {"transposed": True, "output_padding": per_axis("--trans_output_pad")}
    elif mode != "default" and 1 in (max(fields["dilation"]), max(fields["kernel"])):
        fields["padding"] = problem_from(fields | {"padding": mode}).pads[: len(fields["kernel"])] * 2
    if not directions & FORWARD:
        problem_from(fields)  # A mistake is reported in the line's own terms.
        fields = backward_data(fields)
    return fields | {"precision": TYPES[operation], "layout": layout}
