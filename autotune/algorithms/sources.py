"""Makes a Program from a kernel file: its headers inlined, and its defines in front."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache
from pathlib import Path

from autotune.common import paths
from autotune.common.errors import InputError
from autotune.plans.facts import Facts
from autotune.plans.plan import Program

Defines = Mapping[str, int | str]

#: `#ifdef` of these is resolved here, and not by the compiler. So the code for a rarer kind of layer is no part of
#: other layers' programs or digests, and editing it outdates none of their results.
RESOLVED = frozenset({"INPUT_PADDING_MODE", "CONVOLUTION_3D", "BFLOAT16_TENSORS", "BFLOAT16_OPERANDS"})
RESOLVED |= {"TRANSPOSED_LAYER", "PHASES_IN_PLACE", "PHASES_ALONG_ROWS", "FILTERS_OUTERMOST", "STAGED_PLANES"}
#: Likewise the code for other GPUs than the one that the shipped results are for.
RESOLVED |= {"PARTIAL_UNROLL", "SUBGROUP_MMA", "AMD_WMMA", "INTEL_DPAS", "LITERAL_BARRIERS", "PTX_TARGET"}


@cache
def located(name: str | Path, folder: Path, packaged: str = "kernels") -> Path:
    """A file in `folder`, or else in one of the package's own."""
    for path in (folder / name, paths.packaged(packaged) / name):
        if path.is_file():
            return path
    raise InputError(f"there is no file {name} in {folder}; put it there")


def device_defines(facts: Facts) -> dict[str, int | str]:
    """For every kernel whose speed matters. None of them may rely on `fma` rounding only once."""
    return {"fma": "mad"} if facts.slow_fma else {}


def program(file: str | Path, defines: Defines, *, generated: str = "", options: str = "") -> Program:
    """`file` is a name in `kernels/` or a full path.

    Only the defines that the code mentions are kept, so that configurations which differ in one kernel
    share the builds of the others.
    """
    source = _expanded(file, RESOLVED.intersection(defines))
    words, more = _words(source), _words(generated)
    lines = [
        f"#define {name} {int(value) if isinstance(value, bool) else value}\n"
        for name, value in sorted(defines.items())
        if name in words or name in more
    ]
    return Program("".join(lines) + generated, source, options)


@cache
def _expanded(file: str | Path, defined: frozenset[str]) -> str:
    return "".join(_lines(paths.packaged("kernels") / file, set(), defined))


@lru_cache(maxsize=512)
def _words(code: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", re.sub(r"//.*", "", code)))


def _lines(path: Path, included: set[Path], defined: frozenset[str]) -> list[str]:
    """Each header is included once. `#line` keeps the compiler's messages pointing at the real files."""
    lines = [f'#line 1 "{path.name}"\n']
    for number, line in enumerate(_resolved(path.read_text("utf-8-sig", "replace").splitlines(), defined), start=1):
        if not (header := re.match(r'\s*#\s*include\s*"(.+?)"', line)):
            # Some compilers take only ASCII, even in comments.
            lines.append(line.encode("ascii", "replace").decode() + "\n")
            continue
        if (found := located(header[1], path.parent)) not in included:
            included.add(found)
            lines += _lines(found, included, defined)
        lines.append(f'#line {number + 1} "{path.name}"\n')
    return lines


def _resolved(lines: Iterable[str], defined: frozenset[str]) -> Iterator[str]:
    """Blanks each `#ifdef` of a name in RESOLVED, with its `#else`, its `#endif` and the branch that is not taken."""
    taken: list[bool | None] = []  # For each open conditional. It is None for those that are left to the compiler.
    for line in lines:
        directive, name, *_ = *line.split(), "", ""
        if re.match(r"\s*#\s*if", line):
            taken.append(name in defined if directive == "#ifdef" and name in RESOLVED else None)
        is_ours = directive in ("#ifdef", "#else", "#endif") and bool(taken) and taken[-1] is not None
        yield "" if is_ours or False in taken else line
        if is_ours and directive == "#else":
            taken[-1] = not taken[-1]
        elif taken and re.match(r"\s*#\s*endif", line):
            taken.pop()
