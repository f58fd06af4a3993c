"""`autotune spaces`."""

import inspect
import itertools
import random
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from autotune.algorithms import NotApplicable, Space, algorithm_named, configured, overridden, packaged_spaces
from autotune.cli import options
from autotune.cli.output import print_json, print_table
from autotune.common.errors import InputError
from autotune.devices import choose_device
from autotune.layers import parse_shape
from autotune.plans.facts import Facts
from autotune.problems.convolution import Problem

DRAWS = 5000


def spaces(
    shapes: Annotated[
        list[str] | None, Option("--shape", metavar="S", help="Say which algorithms apply to this layer.")
    ] = None,
    algorithm: Annotated[list[str] | None, Option(help="List only this algorithm. Repeatable.")] = None,
    space: Annotated[Path | None, Option(help="A file that overrides the search spaces.")] = None,
    device: options.DeviceName = None,
    profile: options.Profile = None,
    plugins: options.Plugins = None,
    batch: options.Batch = None,
    precision: options.Precision = None,
    layout: options.Layout = None,
    json: options.Json = False,
) -> None:
    """List each algorithm's parameters, and the values that are searched on a device."""
    options.load_plugins(plugins)
    if shapes and len(shapes) > 1:
        raise InputError("spaces takes one --shape; remove the others")
    problem = parse_shape(shapes[0], batch=batch, precision=precision, layout=layout).problem if shapes else None
    facts = choose_device(device).facts.with_profile(profile)
    found = packaged_spaces(facts.profile)
    if space is not None:
        found = overridden(found, space, facts.profile)
    reports = [_report(found[algorithm_named(name).name], problem, facts) for name in algorithm or found]
    if json:
        return print_json(reports)

    for report in reports:
        print(f"{report['algorithm']}: {report['summary']}")
        if report["reason"]:
            print(f"  {'Not searched unless named' if report['applies'] else 'Does not apply'}: {report['reason']}.")
        if report["parameters"] and (report["applies"] or not problem):
            rows = (
                (f"  {found['name']}", found["meaning"], " ".join(map(str, found["values"])).lower())
                for found in report["parameters"]
            )
            print_table(("", "", ""), rows, show_header=False)
        print()


def _report(space: Space, problem: Problem | None, facts: Facts) -> dict[str, Any]:
    algorithm, reason = space.algorithm, _obstacle(space, problem, facts)
    applies = reason is None
    if applies and problem and not algorithm.is_searched(problem, facts):
        reason = f"others serve this layer better on {facts.profile} devices"
    return {
        "algorithm": algorithm.name,
        "summary": (inspect.getdoc(algorithm) or "").partition("\n")[0],
        "applies": applies,
        "reason": reason,
        "parameters": [
            {"name": name, "meaning": field.metadata["meaning"], "values": space.values[name]}
            for name, field in algorithm.parameters().items()
        ],
    }


def _obstacle(space: Space, problem: Problem | None, facts: Facts) -> str | None:
    algorithm = space.algorithm
    if problem and (reason := algorithm.why_unsupported(problem)):
        return reason
    if not algorithm.runs_on(facts):
        return f"it needs a feature that {facts.name} lacks"
    if problem is None:
        return None
    # The starts, and then random configurations, until one is valid. The first one's fault says the most.
    rng, reasons = random.Random(0), []
    drawn = ({name: rng.choice(values) for name, values in space.values.items()} for _ in range(DRAWS))
    for config in itertools.chain(space.starts_for(facts), drawn):
        try:
            configured(algorithm, problem, config, facts).plan()
            return None
        except NotApplicable as broken:
            reasons.append(str(broken))
    return f"no configuration was found that fits this layer ({reasons[0]})"
