"""Compares an output with the expected one on the device, and judges the difference."""

import math
import struct

import numpy as np

from autotune.algorithms import sources
from autotune.algorithms.builder import ceil_div, plain_items
from autotune.checking.reference import Reference, StructuredCase
from autotune.plans.facts import Facts
from autotune.plans.outcome import Failure, Status
from autotune.plans.plan import Buffer, Launch, Plan, Role
from autotune.problems.precisions import STORAGE_TYPES
from autotune.problems.tunable import Tunable

#: A race spoils too few elements to move a norm, so no element may be off by more than this many budgets
#: of the reference's root mean square.
OUTLIER_BUDGETS = 25
#: On structured data, an error up to this many times that of plain float32 passes whatever the budget.
PLAIN_ERRORS = 10
#: On noise, roundings can explain an error of up to this many budgets, and a larger one means a fault.
INEXACT_BUDGETS = 4


def totals_bytes(facts: Facts) -> int:
    return 16 * comparison_groups(facts)


def comparison_groups(facts: Facts) -> int:
    return 4 if facts.own.profile == "cpu" else 8 * facts.compute_units


def comparison_plan(reference: Reference, name: str = "output") -> Plan:
    """Compares one of the problem's outputs, which the Plan calls "output", with the expected one."""
    problem, facts = reference.problem, reference.facts
    count, groups, items = problem.elements[name], comparison_groups(facts), plain_items(facts)
    chunk = ceil_div(count, groups * items) if facts.own.profile == "cpu" else 1
    buffers = (
        Buffer("output", Role.INPUT, problem.operands[name].bytes),
        Buffer("expected", Role.INPUT, count * 4),
        Buffer("totals", Role.OUTPUT, totals_bytes(facts)),
    )
    rounding = ", ".join(f"{float(part).hex()}f" for part in reference.rounding)
    stored = {"STORED_TYPE": STORAGE_TYPES[problem.operands[name].dtype], "ROUNDING": rounding}
    program = sources.program("checking/compare.cl", {**problem.number_type.defines, **stored, "ITEMS": items})
    arguments = ("output", "expected", "totals", struct.pack("<I", count), struct.pack("<I", chunk))
    return Plan(buffers, (), (Launch(program, "compare", (groups,), (items,), arguments),))


def judge(problem: Tunable, totals: bytes, name: str) -> float:
    """The relative error. Raises a `Failure` unless the output is within the precision's budget."""
    difference, expected, largest = _norms(totals)
    # Outputs are near 1 in size. A lone one that happens to cancel must not make its rounding look large.
    budget, norm = problem.number_type.budget, max(1.0, expected)
    error, outlier = difference / norm, largest / norm * math.sqrt(problem.elements[name])
    if not error <= budget:
        rounded = error <= INEXACT_BUDGETS * budget and outlier <= OUTLIER_BUDGETS * error
        status = Status.INEXACT if rounded else Status.WRONG
        raise Failure(status, f"the error is {error:.2g}, over the budget of {budget:g}")
    if not outlier <= OUTLIER_BUDGETS * budget:
        raise Failure(Status.WRONG, f"an output is off by {outlier:.2g} of the root mean square")
    return error


def judge_structured(problem: Tunable, case: StructuredCase, totals: bytes) -> float:
    """The error that counts against a budget, which is 0 if plain float32 comes near it. Otherwise as `judge`."""
    difference, expected, _ = _norms(totals)
    error, budget = difference / max(1.0, expected), problem.number_type.budget
    if error <= PLAIN_ERRORS * case.plain_error:
        return 0.0
    if not error <= budget:
        # Such data can amplify roundings a great deal, so only the loss of half of the digits means a fault.
        status = Status.INEXACT if error <= math.sqrt(budget) else Status.WRONG
        raise Failure(status, f"the error on {case.name} is {error:.2g}, over the budget of {budget:g}")
    return error


def _norms(totals: bytes) -> tuple[float, float, float]:
    """The norms of the difference and of the expected output, and the largest difference."""
    differences, squares, largest, not_finite = np.frombuffer(totals, np.float32).reshape(-1, 4).astype(np.float64).T
    if spoiled := int(not_finite.sum()):
        raise Failure(Status.WRONG, f"{spoiled} outputs are not finite, or were never written")
    return math.sqrt(differences.sum()), math.sqrt(squares.sum()), float(largest.max())
