"""Runs cases on Oclgrind: `python -m tests.support.simulate ALGORITHM...`. It reads its settings when loaded."""

import dataclasses
import random
import sys

import pyopencl as cl

from autotune.devices import choose_device
from autotune.problems.precisions import BUDGETS
from tests.helpers import error_of, random_algorithm, random_configuration, reference_for, run_plan, shape, tensors
from tests.support import storages
from tests.support.prologues import MOBILE_CASES, share_of_budget
from tests.support.quantized import assert_rounded, random_layer, unrounded

CASES = 3
#: One more for some algorithms that take int8. Their channels leave partial words.
INT8_LAYERS = {
    "cpu_gemm": "1,5,4,5,19,3,3,pad=1,layout=nhwc,residual=before",
    "cpu_depthwise": "1,7,4,5,7,3,3,pad=1,groups=7,layout=nhwc",
    "gemm": "1,6,4,5,7,3,3,pad=1,layout=nhwc",
    "mobile_depthwise": "1,6,4,5,6,3,3,pad=1,groups=6,layout=nhwc",
    "mobile_direct": "1,5,4,5,7,3,3,pad=1,input_type=int8,residual=after",
    "mobile_pointwise": "1,8,4,5,12,1,1,layout=nhwc,residual=before",
}
SMALL = {"gemm": {"tile_filters": 32, "tile_pixels": 32}}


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
    assert all(share_of_budget(*case, queue, device.facts) < 1 for case in MOBILE_CASES if case[0] == name)
    stored = (case for case in storages.MOBILE_CASES if case[0] == name)
    assert all(storages.mobile_case_is_right(*case, queue, device.facts) for case in stored)
    if name in INT8_LAYERS:
        problem = shape(INT8_LAYERS[name], precision="int8")
        plan = random_configuration(name, problem, device.facts, random.Random(name), **SMALL.get(name, {})).plan()
        x, w, bias, residual, quantization = random_layer(problem)
        y = run_plan(queue, problem, plan, x, w, quantization.packed(bias), residual=residual)
        assert_rounded(y, unrounded(problem, x, w, bias, residual, quantization))


if __name__ == "__main__":
    for algorithm_name in sys.argv[1:]:
        main(algorithm_name)
