"""Runs cases on Oclgrind: `python -m tests.support.simulate ALGORITHM...`. It reads its settings when loaded."""

import dataclasses
import random
import sys

import pyopencl as cl

from autotune.devices import choose_device
from autotune.problems.precisions import BUDGETS
from tests.helpers import error_of, random_algorithm, random_configuration, reference_for, run_plan, shape, tensors

CASES = 3


def cases(name, facts):
    if name == "racy":  # to show that the simulator would tell
        algorithm = random_configuration("gemm", shape("1,40,3,3,4,1,1"), facts, random.Random(0))
        plan = algorithm.plan()
        (launch,) = plan.launches
        program = dataclasses.replace(launch.program, preamble=launch.program.preamble + "#define barrier(fence)\n")
        yield (algorithm.problem, dataclasses.replace(plan, launches=(dataclasses.replace(launch, program=program),)))
        return
    rng, found = random.Random(name), 0
    while found < CASES:
        algorithm = random_algorithm(name, facts, rng, largest=8)
        # The simulator is thousands of times slower than a CPU.
        if algorithm.problem.flops * algorithm.waste < 3e6 and algorithm.waste < 400:
            found += 1
            yield algorithm.problem, algorithm.plan()


def main(name):
    device = choose_device("Oclgrind")
    context = cl.Context([device.opencl])
    queue = cl.CommandQueue(context)
    for problem, plan in cases(name, device.facts):
        x, w, bias = tensors(problem)
        error = error_of(run_plan(queue, problem, plan, x, w, bias), reference_for(problem, x, w, bias))
        print("right" if error < BUDGETS[problem.precision] else "wrong", name, problem)


if __name__ == "__main__":
    for algorithm_name in sys.argv[1:]:
        main(algorithm_name)
