"""Fits the cost model that ranks an untuned layer's candidates, and writes autotune/selection/cost_model.json.

python -m benchmarks.cost_model results.db sample.db [--judge other.db] [--algorithm NAME]

It uses every trial that passed on the first database's latest device, and slow ones teach it as much as winners. It
then ranks the measured configurations of problems that it left out of a fit, and prints the first one's speed as a
share of the best one's. Problems in the --judge databases are never fitted on. With --algorithm, the other
algorithms keep the coefficients that they have.
"""

import argparse
import dataclasses
import json
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from autotune.algorithms import ALGORITHMS, Algorithm, NotApplicable
from autotune.algorithms.counts import Counts, preparation
from autotune.cli.output import print_table
from autotune.plans.facts import Facts
from autotune.problems.convolution import Problem
from autotune.selection.cost_model import FILE, NORM, Coefficients, CostModel, packaged_model
from benchmarks.databases import opened

#: A family with fewer trials gets no coefficients.
MIN_TRIALS = 5
#: How strongly a family's coefficients are drawn to those of all families together, as a weight beside a trial's 1.
PRIOR_WEIGHT = 0.02
#: An error in the logarithm of a time counts ever less beyond this.
OUTLIER = 0.2
#: A problem is judged only if it has this many trials to choose among.
MIN_RIVALS = 12
FOLDS, ITERATIONS = 5, 60

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Trial:
    algorithm: Algorithm
    time_us: float
    prepare_us: float


@dataclass(frozen=True)
class Sample:
    counts: Counts
    time_us: float
    weight: float


Trials = Mapping[Problem, Sequence[Trial]]


def read_trials(databases: Iterable[Path], facts: Facts) -> Trials:
    """Each configuration of the dense forward problems, with its time from the last database that has it."""
    found: dict[Problem, dict[Algorithm, Trial]] = defaultdict(dict)
    for store in map(opened, databases):
        for problem, device in store.tuned():
            if device.name != facts.name or problem != problem.plain.dense or problem.kind in ("transposed", "image"):
                continue
            for result in reversed(store.ranking(problem, device).results):
                trial = result.measurement
                try:
                    algorithm = ALGORITHMS[trial.algorithm].configure(problem, trial.config, facts)
                except (KeyError, NotApplicable):
                    continue
                found[problem][algorithm] = Trial(algorithm, result.time_us, trial.prepare_us or 0.0)
    return {problem: list(trials.values()) for problem, trials in found.items()}


def least_squares(samples: Sequence[Sample], prior: Coefficients) -> dict[str, float]:
    """Minimises a robust error in the logarithm of the time, by damped Gauss-Newton steps on the coefficients' own."""
    names = sorted({name for sample in samples for name, count in sample.counts.items() if count})
    counts = np.array([[sample.counts.get(name, 0.0) for name in names] for sample in samples])
    times, weights = np.array([(sample.time_us, sample.weight) for sample in samples]).T
    is_launch = np.array([name == "launches" for name in names])
    # No work takes longer than its whole call, so without a prior each coefficient starts well under that bound.
    bounds = [np.quantile(times[column > 0] / column[column > 0], 0.1) for column in counts.T]
    start = np.log([prior.get(name, bound / 3) for name, bound in zip(names, bounds, strict=True)])

    def errors_and_slopes(logarithms: Floats) -> tuple[Floats, Floats]:
        parts = counts * np.exp(logarithms)
        launches, powers = parts * is_launch, (parts * ~is_launch) ** NORM
        total = powers.sum(axis=1, keepdims=True)
        predicted = launches.sum(axis=1, keepdims=True) + total ** (1 / NORM)
        return np.log(predicted[:, 0] / times), (launches + powers * total ** (1 / NORM - 1)) / predicted

    logarithms = start
    for _ in range(ITERATIONS):
        errors, slopes = errors_and_slopes(logarithms)
        weighted = slopes.T * weights / np.hypot(1, errors / OUTLIER)
        gradient = weighted @ errors + PRIOR_WEIGHT * (logarithms - start)
        step = np.linalg.solve(weighted @ slopes + PRIOR_WEIGHT * np.eye(len(names)), gradient)
        logarithms = logarithms - np.clip(step / 2, -0.5, 0.5)
    return {name: float(f"{value:.3g}") for name, value in zip(names, np.exp(logarithms), strict=True)}


def by_family(samples: Mapping[str, Sequence[Sample]]) -> tuple[dict[str, Coefficients], Coefficients]:
    """Each family's coefficients, and those of all together."""
    pooled = least_squares([sample for own in samples.values() for sample in own], {})
    return {name: least_squares(own, pooled) for name, own in sorted(samples.items()) if len(own) >= MIN_TRIALS}, pooled


def fitted(trials: Trials, facts: Facts, only: Collection[str] = ()) -> CostModel:
    """Fits the model to the trials. Those far behind their problem's best weigh less, since only the front matters."""
    calls, preparations = defaultdict(list), defaultdict(list)
    for rivals in trials.values():
        best_us = min(trial.time_us for trial in rivals)
        for trial in rivals:
            algorithm, weight = trial.algorithm, (best_us / trial.time_us) ** 0.5
            calls[algorithm.name].append(Sample(algorithm.workload(), trial.time_us, weight))
            if trial.prepare_us:
                preparations[algorithm.name].append(Sample(preparation(algorithm), trial.prepare_us, weight))
    (call, pooled), (prepare, _) = by_family(calls), by_family(preparations)
    if only:
        kept = packaged_model()
        call = {**kept.call, **{name: call[name] for name in only}}
        prepare = {**kept.prepare, **{name: prepare[name] for name in only if name in prepare}}
        pooled = {**pooled, **kept.pooled}
    return CostModel(facts.vendor, list(facts.features), call, prepare, pooled)


def shares(model: CostModel, trials: Trials) -> dict[Problem, float]:
    """The speed of the measured configuration that the model ranks first, as a share of the best one's."""
    found = {}
    for problem, rivals in trials.items():
        known = [trial for trial in rivals if trial.algorithm.name in model.call]
        if known and len(rivals) >= MIN_RIVALS:
            first = min(known, key=lambda trial: model.predicted_us(trial.algorithm))
            found[problem] = min(trial.time_us for trial in rivals) / first.time_us
    return found


def left_out_shares(trials: Trials, facts: Facts, only: Collection[str] = ()) -> dict[Problem, float]:
    found: dict[Problem, float] = {}
    for fold in range(FOLDS):
        left_out = dict(list(trials.items())[fold::FOLDS])
        others = {key: one for key, one in trials.items() if key not in left_out}
        found |= shares(fitted(others, facts, only), left_out)
    return found


def summary(title: str, found: Mapping[Problem, float]) -> list[tuple[str, int, str, str]]:
    kinds = defaultdict(list)
    for problem, share in found.items():
        kinds[f"{title}, {problem.precision}, {problem.layout}"].append(share)
    return [(kind, len(own), f"{statistics.geometric_mean(own):.1%}", f"{min(own):.1%}") for kind, own in kinds.items()]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("databases", nargs="+", type=Path)
    parser.add_argument("--judge", nargs="+", type=Path, default=[])
    parser.add_argument("--algorithm", action="append", default=[], choices=ALGORITHMS, help="repeatable")
    parser.add_argument("--output", type=Path, default=FILE)
    options = parser.parse_args(arguments)
    facts = opened(options.databases[0]).devices()[0]
    judged = read_trials(options.judge, facts)
    trials = {problem: own for problem, own in read_trials(options.databases, facts).items() if problem not in judged}
    with threadpool_limits(1):
        model, left_out = fitted(trials, facts, options.algorithm), left_out_shares(trials, facts, options.algorithm)
    options.output.write_text(json.dumps(dataclasses.asdict(model), indent=1) + "\n", "utf-8")
    print(f"{sum(map(len, trials.values()))} trials of {len(trials)} problems on {facts.name}")
    rows = summary("left out", left_out) + summary("judged", shares(model, judged))
    print_table(("problems", ">count", ">geometric mean", ">lowest"), rows)


if __name__ == "__main__":
    main()
