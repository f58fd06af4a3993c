"""The algorithms by name."""

from autotune.algorithms.base import Algorithm
from autotune.algorithms.direct import Direct
from autotune.algorithms.fused import Fused
from autotune.algorithms.gemm import Gemm, Split
from autotune.algorithms.stencil import Depthwise, Filter
from autotune.algorithms.winograd import Winograd
from autotune.errors import unknown

#: From the most specialised to the most general. The first that suits a problem gives its default.
ALGORITHMS: dict[str, type[Algorithm]] = {
    algorithm.name: algorithm for algorithm in (Filter, Depthwise, Winograd, Fused, Split, Gemm, Direct)
}


def algorithm_named(name: str) -> type[Algorithm]:
    if name not in ALGORITHMS:
        raise unknown("algorithm", name, ALGORITHMS)
    return ALGORITHMS[name]
