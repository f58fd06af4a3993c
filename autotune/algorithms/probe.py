"""A question put to a device: a small Plan that gives a known answer only where some feature works."""

from collections.abc import Callable
from dataclasses import dataclass

from autotune.plans.facts import Facts
from autotune.plans.plan import Plan


@dataclass(frozen=True)
class Probe:
    #: The feature's name in `Facts.features`.
    name: str
    #: One of its buffers is the output, and the others are its own.
    plan: Plan
    expected: bytes
    #: Whether a device might have it. It is asked at every start, so it must be cheap.
    worth_trying: Callable[[Facts], bool] = lambda facts: True
