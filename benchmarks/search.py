"""How well the search and the selection do on a real device. Rivals are always timed interleaved, in one run.

budgets    tunes from nothing once for each budget, with cold caches, and compares the totals
left-out   gives each layer only the other layers' results: untuned, and after a few trials
unseen     compares the untuned selection at another batch and image size with a search there
builds     counts each layer's programs over 200 image sizes, up to --scale; it runs nothing, so it needs no GPU
"""

import argparse
import dataclasses
import os
import random
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path

from autotune.cli.output import print_table
from autotune.common.wording import duration
from autotune.devices import Device, choose_device
from autotune.layers import Layer, read_layers
from autotune.plans.plan import Plan
from autotune.problems.convolution import Problem
from autotune.problems.limits import Limits
from autotune.problems.operand import LAYOUTS
from autotune.problems.precisions import BUDGETS
from autotune.runners.base import Timeouts
from autotune.selection import Selector, SpecialisationCache
from autotune.store import Store
from autotune.tuning import LocalMeasurer, Settings, Tuner
from benchmarks.databases import copy_winners, opened


def selected(problem: Problem, device: Device, db: Path, *, dynamic_shape: bool = False) -> Plan:
    return Selector(device, Limits(), opened(db), None).select(problem, dynamic_shape=dynamic_shape).plan


def time_in_turns(rivals: dict[Problem, list[Plan]], measurer: LocalMeasurer) -> dict[Problem, list[float]]:
    for build in [build for plans in rivals.values() for plan in plans for build in measurer.builders.submit(plan)]:
        build.result()
    times = {}
    for problem, plans in rivals.items():
        held = measurer.hold_round(problem, plans)
        if not isinstance(held, list):
            raise SystemExit(f"{problem}: {held[1]}")
        times[problem] = held
        measurer.forget(problem)
    return times


def print_shares(layers: Sequence[Layer], names: Sequence[str], times: dict[Problem, list[float]]) -> None:
    """Prints each rival's speed as a share of the last one's."""
    shares = {problem: [row[-1] / time_us for time_us in row[:-1]] for problem, row in times.items()}
    rows = [
        [layer.name, *(f"{share:.1%}" for share in shares[layer.problem]), duration(times[layer.problem][-1])]
        for layer in layers
    ]
    means = (statistics.geometric_mean(column) for column in zip(*shares.values(), strict=True))
    print_table(
        ["layer", *(f">{name}" for name in names)], [*rows, ["geometric mean", *(f"{m:.1%}" for m in means), ""]]
    )


def budgets(layers: Sequence[Layer], device: Device, folder: Path, options: argparse.Namespace) -> None:
    databases = [Path(options.keep or folder, f"run{number}.db") for number in range(len(options.budget))]
    for seed, (budget, db) in enumerate(zip(options.budget, databases, strict=True)):
        for cache in ("AUTOTUNE_CACHE", "CUDA_CACHE_PATH"):
            os.environ[cache] = str(folder / f"{cache}{seed}")
        # A number of trials keeps a long search from stopping when it seems to have converged.
        Tuner(layers, device, db, Settings(budget=budget, trials=10**6, seed=seed, use_shipped=False)).run()
    rivals = {layer.problem: [selected(layer.problem, device, db) for db in databases] for layer in layers}
    with LocalMeasurer(device, Timeouts()) as measurer:
        times = time_in_turns(rivals, measurer)
    totals = [sum(layer.count * times[layer.problem][run] for layer in layers) for run in range(len(databases))]
    trials = [sum(opened(db).trials(problem, device.facts) for problem in rivals) for db in databases]
    rows = [
        (f"{budget:g} s", count, duration(total), f"{total / totals[-1] - 1:+.1%}")
        for budget, count, total in zip(options.budget, trials, totals, strict=True)
    ]
    print_table((">budget", ">trials", ">total", ">over the last"), rows)


def left_out(layers: Sequence[Layer], device: Device, folder: Path, options: argparse.Namespace) -> None:
    full, rivals = folder / "full.db", {}
    problems = {layer.problem for layer in layers}
    others = {problem for problem, _ in opened(options.db).tuned()} - problems
    copy_winners(opened(options.db), Store.create(full), without=others)
    with LocalMeasurer(device, Timeouts()) as measurer:
        for number, layer in enumerate(layers):
            problem, db = layer.problem, folder / f"{number}.db"
            copy_winners(opened(full), Store.create(db), without={problem})
            untuned = [selected(problem, device, db, dynamic_shape=dynamic_shape) for dynamic_shape in (False, True)]
            if options.trials:
                Tuner([layer], device, db, Settings(trials=options.trials, use_shipped=False)).run(measurer=measurer)
            rivals[problem] = [*untuned, selected(problem, device, db), selected(problem, device, full)]
        times = time_in_turns(rivals, measurer)
    print_shares(layers, ["untuned", "untuned, dynamic shape", f"{options.trials} trials", "full search"], times)


def scaled(problem: Problem, down: float, across: float) -> Problem:
    return problem.resized(*problem.input_size[:-2], round(down * problem.height), round(across * problem.width))


def unseen(layers: Sequence[Layer], device: Device, folder: Path, options: argparse.Namespace) -> None:
    layers = [dataclasses.replace(one, problem=scaled(one.problem, options.scale, options.scale)) for one in layers]
    problems, db = {layer.problem for layer in layers}, folder / "copy.db"
    copy_winners(opened(options.db), Store.create(db), without=problems)
    rivals = {
        problem: [selected(problem, device, db, dynamic_shape=shared) for shared in (False, True)]
        for problem in problems
    }
    with LocalMeasurer(device, Timeouts()) as measurer:
        Tuner(layers, device, db, Settings(budget=options.budget[0], use_shipped=False)).run(measurer=measurer)
        times = time_in_turns({key: [*plans, selected(key, device, db)] for key, plans in rivals.items()}, measurer)
    print_shares(layers, ["untuned", "untuned, dynamic shape", "tuned"], times)


def builds(layers: Sequence[Layer], device: Device, folder: Path, options: argparse.Namespace) -> None:
    store, rng = opened(options.db), random.Random(0)
    (_, facts), *_ = store.tuned()
    print(f"Selecting for {facts.name}")
    selector = Selector(dataclasses.replace(device, facts=facts), Limits(), store, None)
    scales = [(rng.uniform(1, options.scale), rng.uniform(1, options.scale)) for _ in range(200)]
    rows = []
    for layer in layers:
        problems, cache = dict.fromkeys(scaled(layer.problem, *scale) for scale in scales), SpecialisationCache()
        plans = [cache.select(selector, problem).plan for problem in problems]
        rows.append((layer.name, len(problems), len({program for plan in plans for program in plan.programs})))
    print_table(("layer", ">sizes", ">programs"), rows)


EXPERIMENTS = {"budgets": budgets, "left-out": left_out, "unseen": unseen, "builds": builds}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("--layers", required=True)
    parser.add_argument("--batch", type=int)
    parser.add_argument("--precision", choices=BUDGETS)
    parser.add_argument("--layout", choices=LAYOUTS)
    parser.add_argument("--budget", type=float, nargs="+", default=[30], help="seconds")
    parser.add_argument("--keep", type=Path, help="budgets: an empty folder to leave the databases in")
    parser.add_argument("--db", type=Path, help="all but budgets: the results to start from")
    parser.add_argument("--trials", type=int, default=20, help="left-out: trials for each layer")
    parser.add_argument("--scale", type=float, default=1, help="unseen and builds: multiplies the height and the width")
    options, device = parser.parse_args(arguments), choose_device()
    print(f"{device.facts.name}, driver {device.facts.driver}")
    layers = read_layers(options.layers, batch=options.batch, precision=options.precision, layout=options.layout)
    with tempfile.TemporaryDirectory() as folder:
        EXPERIMENTS[options.experiment](layers, device, Path(folder), options)


if __name__ == "__main__":
    main()
