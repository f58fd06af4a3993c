"""Foresees on the host that a kernel which adds its products tap by tap will miss the error budget.

The taps of a filter may cancel within each channel. In that order they cancel only after many channels, so the sums
grow large meanwhile, and a deep layer loses several times as much to rounding as it does in the plain order.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from autotune.checking.comparison import PLAIN_ERRORS
from autotune.checking.patterns import patterns_for, summing_error
from autotune.problems.convolution import Problem

#: The error is estimated from this many outputs, or from fewer if they have more products than that.
SAMPLE_OUTPUTS, SAMPLE_PRODUCTS = 512, 2**21
#: A configuration is given up if its estimate is past this share of the limit, which allows for the sampling.
MARGIN = 0.93
#: Sharing a sum among work-items raises its error by less than this factor.
MAX_GROWTH = 2


@lru_cache(maxsize=2**12)
def will_miss(problem: Problem, slices: int, splits: int, run: int) -> bool:
    """Whether the check will fail sums that are cut into `splits` parts.

    Each part's products are dealt out to `slices` partial sums, `run` at a time.
    """
    if problem.taps == 1 or problem.gemm_k * 2**-24 < problem.number_type.budget:
        return False
    for products, limit in _critical_data(problem):
        padded = np.pad(products, ((0, 0), (0, -problem.gemm_k % (slices * splits * run))))
        partial = padded.reshape(len(padded), splits, -1, slices, run).swapaxes(2, 3)
        if summing_error(partial.reshape(len(padded), slices * splits, -1)) > MARGIN * limit:
            return True
    return False


@lru_cache(maxsize=16)
def _critical_data(problem: Problem) -> list[tuple[NDArray[np.float32], float]]:
    """Some outputs' products tap by tap, and the check's limit, for each kind of structured data that may fail."""
    budget, count = problem.number_type.budget, min(SAMPLE_OUTPUTS, SAMPLE_PRODUCTS // problem.gemm_k + 1)
    found = []
    for pattern in patterns_for(problem):
        products = pattern.products(count).reshape(count, -1, problem.taps).swapaxes(1, 2).reshape(count, -1)
        limit = max(budget, PLAIN_ERRORS * pattern.plain_error)
        if MAX_GROWTH * summing_error(products[:, None]) > limit:
            found.append((products.astype(np.float32), limit))
    return found
