"""What every bundle has: its templates filled in, its Plans as C arrays, the C runtime, and the kernels as files."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from autotune.export import names
from autotune.plans.facts import RELEASE, Facts
from autotune.plans.plan import Plan, Program
from autotune.runners import native, serial

VERSION = 1
TEMPLATES = Path(__file__).with_name("templates")
BYTES_PER_LINE = 32


def kernel_files(plans: Iterable[tuple[str, Plan]]) -> dict[Program, str]:
    """The path of each program's file, which is named after the first Plan that uses it and after its kernel."""
    uses: dict[Program, str] = {}
    for name, plan in plans:
        for launch in plan.prepare + plan.launches:
            uses.setdefault(launch.program, names.file_stem(name, launch.kernel))
    return {program: f"kernels/{stem}.cl" for program, stem in zip(uses, names.distinct(uses.values()), strict=True)}


def library(kind: str, name: str, facts: Facts, plans: Sequence[Plan], inserts: Mapping[str, str]) -> dict[str, bytes]:
    """The C files by their paths. `kind` is a folder of the templates, and `inserts` replace their INSERT_ words."""
    arrays = {plan: f"at_plan_{number}" for number, plan in enumerate(dict.fromkeys(plans))}
    driver, _, release = facts.driver.partition(RELEASE)
    # The bundle looks for the model at the end of a device's name, or of its version on Adreno: see at_is_model.
    device = facts.name.removeprefix("QUALCOMM "), driver, release
    common = {"VERSION": str(VERSION), "DEVICE": ", ".join(map(names.literal, device)), "LIBRARY": f"{name}_{kind}"}
    common["PLANS"] = rows(f"{arrays[plan]}, sizeof {arrays[plan]}" for plan in plans)
    words = {"bundle_": f"{name}_", "BUNDLE_": f"{name}_".upper()}
    words |= {f"INSERT_{key}": text for key, text in (common | dict(inserts)).items()}

    def filled(template: str) -> str:
        return re.sub(r"\b(bundle_|BUNDLE_|INSERT_\w+)", lambda match: words[match[0]], template)

    templates = TEMPLATES / "CMakeLists.txt", *sorted((TEMPLATES / kind).glob("[!.]*"))
    texts = {
        **{filled(path.name): filled(path.read_text(encoding="utf-8")) for path in templates},
        filled("bundle_plans.h"): "// Each Plan in its serial form, with the text of its kernels.\n"
        + "".join(_array(array, serial.dumps(plan)) for plan, array in arrays.items()),
    }
    runtime = native.parts("network.h" if kind == "model" else "bundle.h")
    return {path: text.encode() for path, text in (texts | {f"runtime/{n}": t for n, t in runtime.items()}).items()}


def rows(members: Iterable[str]) -> str:
    """The initialiser of an array of structs."""
    return "\n" + "".join(f"    {{{row}}},\n" for row in members)


def _array(name: str, data: bytes) -> str:
    lines = (",".join(map(str, data[start : start + BYTES_PER_LINE])) for start in range(0, len(data), BYTES_PER_LINE))
    return f"\nstatic const unsigned char {name}[] = {{\n" + ",\n".join(lines) + "\n};\n"
