"""The error that Winograd's F(2,3) along the rows has from rounding its operands to half, and from nothing else.

python -m benchmarks.half_winograd

Such a kernel would need two thirds of a direct one's products. This is why there is none for tensor cores.
"""

from collections.abc import Callable

import numpy as np

from autotune.checking.patterns import Floats, patterns_for
from autotune.cli.output import print_table
from autotune.common.wording import relative_error
from autotune.layers import parse_shape
from autotune.winograd import transforms

PROBLEM = parse_shape("1,256,56,56,256,3,3,pad=1,precision=fp16").problem

Rounding = Callable[[Floats], Floats]


def convolution(image: Floats, filters: Floats, round_input: Rounding, round_weights: Rounding) -> Floats:
    """Convolves by F(2,3) along the rows, with the transformed operands rounded and all else in float64."""
    matrices = transforms(2, 3)
    of_input, of_weights, of_output = (np.array(m, float) for m in (matrices.input, matrices.weights, matrices.output))
    patches = np.lib.stride_tricks.sliding_window_view(image, (3, 4), axis=(1, 2))[:, :, ::2]
    v, u = round_input(patches @ of_input.T), round_weights(filters @ of_weights.T)
    return np.asarray(np.einsum("kcrp,cyxrp->kyxp", u, v, optimize=True) @ of_output.T)


def main() -> None:
    rng, half, exact = np.random.default_rng(0), PROBLEM.number_type.rounded, np.asarray
    channels, rows = PROBLEM.in_channels, []
    data = {"noise": (half(rng.standard_normal((channels, 20, 20))), half(rng.standard_normal((8, channels, 3, 3))))}
    data |= {one.name: (one.image[np.arange(channels) % len(one.image)], one.filters) for one in patterns_for(PROBLEM)}
    for name, tensors in data.items():
        expected = convolution(*tensors, exact, exact)
        results = (half(convolution(*tensors, *how)) for how in ((half, half), (half, exact), (exact, half)))
        errors = (float(np.linalg.norm(result - expected) / np.linalg.norm(expected)) for result in results)
        rows.append([name, *map(relative_error, errors)])
    print(f"{PROBLEM}; the budget is {PROBLEM.number_type.budget:g}")
    print_table(["data", ">both rounded", ">only the input", ">only the weights"], rows)


if __name__ == "__main__":
    main()
