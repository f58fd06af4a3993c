"""Makes a Program from a kernel file: its headers inlined, and its defines in front."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path

from autotune.common import paths
from autotune.common.errors import InputError
from autotune.plans.facts import Facts
from autotune.plans.plan import Program

Defines = Mapping[str, int | str]


@cache
def located(name: str | Path, folder: Path, packaged: str = "kernels") -> Path:
    """A file in `folder`, or else in one of the package's own."""
    for path in (folder / name, paths.packaged(packaged) / name):
        if path.is_file():
            return path
    raise InputError(f"there is no file {name} in {folder}; put it there")


def device_defines(facts: Facts) -> dict[str, int | str]:
    """Returns the defines that speed a kernel up on a device. The kernel may not rely on `fma` rounding only once."""
    return {"fma": "mad"} if facts.slow_fma else {}


def program(file: str | Path, defines: Defines, *, generated: str = "", options: str = "") -> Program:
    """Makes the Program of `file`, which is a name in `kernels/` or a full path.

    Only the defines that the code mentions are kept, so that configurations which differ in one kernel
    share the builds of the others.
    """
    source = _expanded(file)
    words, more = _words(source), _words(generated)
    lines = [
        f"#define {name} {int(value) if isinstance(value, bool) else value}\n"
        for name, value in sorted(defines.items())
        if name in words or name in more
    ]
    return Program("".join(lines) + generated, source, options)


@cache
def _expanded(file: str | Path) -> str:
    return "".join(_lines(paths.packaged("kernels") / file, set()))


@lru_cache(maxsize=512)
def _words(code: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", re.sub(r"//.*", "", code)))


def _lines(path: Path, included: set[Path]) -> list[str]:
    """Returns a file's lines, with each header inlined where it is first included, even if that is under an `#if`."""
    lines = [f'#line 1 "{path.name}"\n']
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), start=1):
        if not (header := re.match(r'\s*#\s*include\s*"(.+?)"', line)):
            # Some compilers take only ASCII, even in comments.
            lines.append(line.encode("ascii", "replace").decode() + "\n")
        elif (found := located(header[1], path.parent)) not in included:
            included.add(found)
            lines += _lines(found, included)
        # `#line` keeps the compiler's messages pointing at the real files. One in a skipped branch has no effect.
        if header or re.fullmatch(r"#(else|endif|elif [^\\]*)", line):
            lines.append(f'#line {number + 1} "{path.name}"\n')
    return lines
