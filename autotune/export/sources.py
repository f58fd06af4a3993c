"""What every bundle has: its templates filled in, its tables, the C runtime, and the kernels as files."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from autotune.export import names
from autotune.plans.plan import Plan, Program
from autotune.runners import native

VERSION = 1
TEMPLATES = Path(__file__).with_name("templates")


def kernel_files(plans: Iterable[tuple[str, Plan]]) -> dict[Program, str]:
    """The path of each program's file, which is named after the first Plan that uses it and after its kernel."""
    uses: dict[Program, str] = {}
    for name, plan in plans:
        for launch in plan.prepare + plan.launches:
            uses.setdefault(launch.program, names.file_stem(name, launch.kernel))
    return {program: f"kernels/{stem}.cl" for program, stem in zip(uses, names.distinct(uses.values()), strict=True)}


def library(kind: str, name: str, tables: str, inserts: Mapping[str, str]) -> dict[str, bytes]:
    """The C files by their paths. `kind` is a folder of the templates, and `inserts` replace their INSERT_ words."""
    common = {"VERSION": str(VERSION), "LIBRARY": f"{name}_{kind}"}
    words = {"bundle_": f"{name}_", "BUNDLE_": f"{name}_".upper()}
    words |= {f"INSERT_{key}": text for key, text in (common | dict(inserts)).items()}

    def filled(template: str) -> str:
        return re.sub(r"\b(bundle_|BUNDLE_|INSERT_\w+)", lambda match: words[match[0]], template)

    templates = TEMPLATES / "CMakeLists.txt", *sorted((TEMPLATES / kind).glob("[!.]*"))
    texts = {
        **{filled(path.name): filled(path.read_text(encoding="utf-8")) for path in templates},
        filled("bundle_plans.h"): tables,
    }
    runtime = native.parts("network.h" if kind == "model" else "tuning.h")
    return {path: text.encode() for path, text in (texts | {f"runtime/{n}": t for n, t in runtime.items()}).items()}


def rows(members: Iterable[str]) -> str:
    """The initialiser of an array of structs."""
    return "\n" + "".join(f"    {{{row}}},\n" for row in members)
