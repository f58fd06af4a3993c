"""`autotune check`."""

import importlib.metadata
import platform
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from typer import Option

from autotune.algorithms import ALGORITHMS
from autotune.algorithms.registry import algorithm_named
from autotune.cli import options
from autotune.cli.output import print_json, print_table
from autotune.common.errors import AutotuneError
from autotune.common.progress import progress_bar
from autotune.common.wording import printable, relative_error, size
from autotune.devices import Device, choose_device
from autotune.selftest import Result, family_cases, kind_cases, operator_cases, run_cases, support_cases


def check(
    device: options.DeviceName = None,
    algorithm: Annotated[list[str] | None, Option(help="Check only this algorithm. Repeatable.")] = None,
    profile: options.Profile = None,
    plugins: options.Plugins = None,
    json: options.Json = False,
) -> None:
    """Run each kind of kernel on a device against a reference, and print a table to paste into a report."""
    options.load_plugins(plugins)
    families = [algorithm_named(name) for name in dict.fromkeys(algorithm or ALGORITHMS)]
    chosen = choose_device(device).with_profile(profile)
    cases = list(family_cases(families, chosen.facts))
    if not algorithm:
        cases = [*support_cases(chosen.facts), *cases, *kind_cases(chosen.facts), *operator_cases(chosen.facts)]

    results: list[Result] = []
    with progress_bar() as update:
        for result in run_cases(cases, chosen):
            results.append(result)
            update(len(results) / len(cases), result.case.name)

    if json:
        print_json(_surroundings(chosen) | {"cases": list(map(_report, results))})
    else:
        _print_results(_surroundings(chosen), results)
    if failed := sum(result.failed for result in results):
        raise AutotuneError(f"{failed} case(s) failed; update the driver, or send us this output")


def _surroundings(device: Device) -> dict[str, Any]:
    """What is needed to reproduce a failure. It names no user and no machine."""
    facts = device.facts
    return {
        **{"version": importlib.metadata.version("opencl-autotune"), "system": platform.platform()},
        **{"device": facts.name, "platform": device.platform},
        **{key: getattr(facts, key) for key in ("driver", "profile", "compute_units", "max_work_items", "local_bytes")},
    }


def _report(result: Result) -> dict[str, Any]:
    case = result.case
    outcome = {"status": result.status, "error": result.error, "reason": result.reason}
    return {"name": case.name, "variant": case.variant, "config": case.config, **outcome}


def _print_results(about: Mapping[str, Any], results: Sequence[Result]) -> None:
    print(printable("autotune {version} on {system}".format_map(about)))
    print(printable("{device} ({platform}), driver {driver}".format_map(about)))
    limits = "{profile} profile, {compute_units} compute units, work-groups of {max_work_items}".format_map(about)
    print(f"{limits}, {size(about['local_bytes'])} of local memory\n")
    rows = [(one.case.name, one.case.variant, one.status, relative_error(one.error), one.reason) for one in results]
    print_table(("kernel", "case", "result", ">error", "reason"), rows)
    print("\n" + ", ".join(f"{count} {status}" for status, count in Counter(one.status for one in results).items()))
    for case in (result.case for result in results if result.failed and result.case.config):
        print(printable(f"{case.name}, {case.variant}: {case.config}"))
