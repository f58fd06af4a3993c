"""Limits the builds of a layer whose input size keeps changing.

A specialised program has the batch, height and width as constants, and is the faster. A dynamic-shape program takes
them as arguments, so one build serves many sizes.
"""

from collections import deque
from dataclasses import dataclass, field

import pyopencl as cl

from autotune.problems.tunable import Tunable
from autotune.selection.choice import Choice
from autotune.selection.selector import Selector

#: A layer gets specialised programs for this many untuned sizes, and dynamic-shape programs for further ones.
SPECIALISED_SIZES = 2
#: A dynamic-shape configuration is reused for sizes with up to this many times more or fewer pixels.
MAX_PIXEL_RATIO = 4
MAX_SHARED = 16


@dataclass(frozen=True)
class SpecialisationCache:
    """What one layer was given for its untuned sizes."""

    specialised: set[Tunable] = field(default_factory=set)
    #: The dynamic-shape choices, which other sizes can share.
    shared: deque[Choice] = field(default_factory=lambda: deque(maxlen=MAX_SHARED))

    def specialises(self, problem: Tunable) -> bool:
        return problem.plain in self.specialised or len(self.specialised) < SPECIALISED_SIZES

    def count(self, problem: Tunable, choice: Choice) -> Choice:
        """Counts a specialised choice against the layer's allowance, unless it was tuned, and returns it."""
        if choice.winner is None:
            self.specialised.add(problem.plain)
        return choice

    def select(
        self, selector: Selector, problem: Tunable, *, exact: bool = False, context: cl.Context | None = None
    ) -> Choice:
        if self.specialises(problem):
            return self.count(problem, selector.select(problem, exact=exact, context=context))

        def ratio(earlier: Choice) -> float:
            fewer, more = sorted((earlier.algorithm.problem.flops, problem.flops))
            return more / fewer

        near = sorted((earlier for earlier in self.shared.copy() if ratio(earlier) <= MAX_PIXEL_RATIO), key=ratio)
        choice = selector.select(problem, exact=exact, dynamic_shape=True, earlier=near, context=context)
        if choice.winner is None and not any(choice.algorithm.config == one.algorithm.config for one in near):
            self.shared.append(choice)
        return choice
