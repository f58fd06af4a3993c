"""Checks a Plan against the reference before its first use, and remembers the answer in the cache."""

import math
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass

import pyopencl as cl

from autotune.checking import ReferenceChecker
from autotune.common.errors import DeviceError, InputError
from autotune.devices import Device
from autotune.plans.outcome import Failure, Status
from autotune.plans.plan import Plan
from autotune.problems.axis import Axis
from autotune.problems.convolution import SIZE_KEYS, Problem
from autotune.problems.tunable import Tunable
from autotune.runners import cache
from autotune.runners.base import Launcher

#: The keys that may change with the input of one layer.
SIZED_KEYS = ("batch", *SIZE_KEYS, "padding", "output_padding")
#: The batch and the output's size for further checks of dynamic-shape programs: several images of many tiles with a
#: ragged last one, and an image that is smaller than any tile. A configuration may refuse some, and programs differ
#: with a size's divisibility, so each has several.
WITNESSES = (
    ((3, 3, 13, 19), (3, 3, 12, 20), (2, 3, 29, 37), (2, 3, 28, 36)),
    ((1, 2, 2, 3), (1, 2, 4, 4), (5, 2, 7, 11), (5, 2, 8, 12)),
)


def advice(failure: Failure) -> str:
    if failure.status == Status.INVALID:
        return "update the driver, or report this with the output of autotune check"
    return "check the free disk space, the free device memory and the driver"


def sizeless(problem: Tunable) -> str:
    """What a layer's problems have in common at all sizes of its input."""
    shape = {key: value for key, value in problem.plain.shape().items() if key not in SIZED_KEYS}
    return repr((shape, problem.precision, problem.layout))


@dataclass(frozen=True)
class Verifier:
    """Checks through the `launcher` if there is one, and else on an OpenCL queue in the `context`.

    An error is infinite if the output is wrong or past the budget. If a Plan cannot be built or run, that is raised as
    a `Failure` and not remembered: a full disk may be the cause.
    """

    device: Device
    launcher: Launcher | None = None
    context: cl.Context | None = None

    def remembered(self, problem: Tunable, plan: Plan) -> float | None:
        """What `verify` gave for the Plan, or None if it was never checked."""
        return _number(cache.get(self._key("error on noise and structured data", problem.id, plan.digest)))

    def verify(self, problem: Tunable, plan: Plan) -> float:
        error = self._error(problem, plan, structured=True)
        cache.put(self._key("error on noise and structured data", problem.id, plan.digest), struct.pack("<d", error))
        return error

    def remembered_at_any_size(self, problem: Problem, plan: Plan) -> float | None:
        """What `verify_at_any_size` gave for these dynamic-shape programs, if it found enough sizes to try."""
        return _number(cache.get(self._sizeless_key(problem, plan)))

    def verify_at_any_size(self, problem: Problem, plan: Plan, plan_for: Callable[[Problem], Plan | None]) -> float:
        """Checks dynamic-shape programs at the problem's size, and then at those of `_witnesses` that they also serve.

        Neither a compiler's fault nor the rounding of a sum depends on the image's size. Which of a program's branches
        run does, so the further sizes are those whose tiles overhang every edge.
        """
        errors = [self.verify(problem, plan)]
        for group in _witnesses(problem):
            plans = ((other, plan_for(other)) for other in group)
            same = next(((other, own) for other, own in plans if own and own.programs == plan.programs), None)
            if same is None:
                return max(errors)
            if math.isfinite(max(errors)):
                errors.append(self._error(*same, structured=False))
        cache.put(self._sizeless_key(problem, plan), struct.pack("<d", max(errors)))
        return max(errors)

    def _error(self, problem: Tunable, plan: Plan, *, structured: bool) -> float:
        with nullcontext(self.launcher.runner()) if self.launcher else self.device.runner(self.context) as runner:
            try:
                checker = ReferenceChecker(runner, problem, self.device.facts)
            except Failure as failure:
                raise DeviceError(f"cannot check a kernel for {problem} ({failure}); {advice(failure)}") from None
            try:
                return checker.verify("candidate", plan, structured=structured)
            except Failure as failure:
                if failure.status not in (Status.WRONG, Status.INEXACT):
                    raise
                return math.inf
            finally:
                runner.release("candidate")
                checker.release()

    def _key(self, what: str, *subject: str) -> tuple[str, ...]:
        key = what, self.device.facts.name, self.device.facts.driver, *subject
        return (*key, self.launcher.name) if self.launcher else key

    def _sizeless_key(self, problem: Problem, plan: Plan) -> tuple[str, ...]:
        layer = sizeless(problem), problem.epilogue, [_is_flat(axis) for axis in problem.axes]
        return self._key("error at any size", repr(layer), plan.code_digest)


def _number(stored: bytes | None) -> float | None:
    return float(struct.unpack("<d", stored)[0]) if stored else None


def _is_flat(axis: Axis) -> bool:
    """Whether a layer lacks the axis, as a 1-D one lacks its height."""
    return axis.size == axis.span == 1


def _witnesses(problem: Problem) -> Iterator[Iterator[Problem]]:
    """Groups of other sizes, of which any one will do. Each ends with neighbours of the problem's own size."""

    def sizes(outputs: Sequence[int]) -> list[int]:
        if problem.transposed:
            return list(outputs[-2:])
        wanted = zip(problem.axes, outputs[-len(problem.axes) :], strict=True)
        return [max(1, axis.size + (n - axis.outputs) * axis.stride) for axis, n in wanted]

    for more, small in enumerate(WITNESSES, start=1):
        grown = ([axis.size + steps * axis.stride for axis in problem.axes] for steps in (more, 4 * more))
        neighbours = ((problem.batch, size) for size in grown)
        yield _resized(problem, [*((batch, sizes(outputs)) for batch, *outputs in small), *neighbours])


def _resized(problem: Problem, sizes: Iterable[tuple[int, Sequence[int]]]) -> Iterator[Problem]:
    for batch, size in sizes:
        with suppress(InputError):
            kept = (1 if _is_flat(axis) else n for axis, n in zip(problem.axes, size, strict=True))
            if (other := problem.resized(*kept, batch=batch)) != problem:
                yield other
