"""Draws valid configurations at random.

In some search spaces fewer than one configuration in a thousand is valid, so drawing afresh until one is takes too
long. This is a random walk instead: it redraws a few parameters, and keeps the change unless an earlier constraint
now fails.
"""

import dataclasses

from autotune.algorithms import ALGORITHMS, NotApplicable, packaged_spaces
from autotune.problems.precisions import BUDGETS

#: A walk can get stuck, so it starts again after this many steps.
STEPS = 250
REDRAWN_PARAMETERS = 3


class NoConfiguration(AssertionError):
    pass


def random_configuration(name, problem, facts, rng, *, walks=100, **fixed):
    """A valid one. A CPU can also run what is meant for GPUs, so there it comes from any class of device."""
    profiles = ["desktop", "desktop", "mobile"] + ["cpu"] * (facts.profile == "cpu")
    for _ in range(walks):
        profile = rng.choice(profiles)
        values = packaged_spaces(profile)[name].values | {key: (value,) for key, value in fixed.items()}
        found = _walk(ALGORITHMS[name], problem, dataclasses.replace(facts, profile=profile), values, rng)
        if found and not (facts.profile == "cpu" and not fixed and _stalls_a_cpu_compiler(found)):
            return found
    raise NoConfiguration(f"{name} has no valid configuration for {problem}")


def _stalls_a_cpu_compiler(algorithm):
    """Intel's takes minutes to build a fully unrolled 5×5 window whose input is gathered one value at a time."""
    if algorithm.name != "mobile_direct" or algorithm.repack or algorithm.problem.taps <= 9:
        return False
    return algorithm.unroll_rows and algorithm.unroll_columns


def _walk(family, problem, facts, values, rng):
    constraints = {holds.__name__: number for number, holds in enumerate(family._constraints())}
    config, most_passed = {key: rng.choice(choices) for key, choices in values.items()}, 0
    free = [key for key, choices in values.items() if len(choices) > 1]
    for _ in range(STEPS):
        redrawn = rng.sample(free, min(REDRAWN_PARAMETERS, len(free)))
        candidate = config | {key: rng.choice(values[key]) for key in redrawn}
        passed = len(constraints)
        try:
            algorithm = family.configure(problem, candidate, facts)
            passed += 1
            if algorithm.expected_error < 0.5 * BUDGETS[problem.precision]:
                algorithm.plan()
                return algorithm
        except NotApplicable as error:  # Its message begins with the name of the constraint, if it was one.
            passed = constraints.get(str(error).partition(":")[0], passed)
        if passed >= most_passed:
            config, most_passed = candidate, passed
    return None
