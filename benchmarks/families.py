"""Each family's share of the device's measured ceilings, and Winograd with and without reuse between tiles.

python -m benchmarks.families [--budget 5] [--db FILE]
"""

import argparse
import dataclasses
import tempfile
from collections.abc import Sequence
from pathlib import Path

from autotune.algorithms import Algorithm
from autotune.algorithms.winograd.base import WinogradBase
from autotune.algorithms.winograd.nonfused import Winograd
from autotune.checking.ceilings import measure_ceilings
from autotune.cli.output import print_table
from autotune.common.wording import duration, relative_error
from autotune.devices import choose_device
from autotune.layers import parse_shape
from autotune.runners.base import Timeouts
from autotune.tuning import LocalMeasurer, Settings, Tuner
from benchmarks.search import time_in_turns

LAYERS = (
    ("direct", "32,3,224,224,64,7,7,stride=2,pad=3"),
    ("gemm", "32,512,28,28,256,1,1"),
    ("split", "1,2048,7,7,512,1,1"),
    ("winograd", "32,512,28,28,512,3,3,pad=1"),
    ("fused", "32,256,56,56,256,3,3,pad=1"),
    ("depthwise", "32,144,56,56,144,3,3,pad=1,groups=144"),
    ("filter", "1,1,9216,9216,1,3,3,pad=same"),
)
REUSE_LAYER = "32,64,224,224,64,3,3,pad=1"


def products(algorithm: Algorithm) -> int:
    """The operations of the inner product alone. Winograd's transforms are counted as overhead."""
    if isinstance(algorithm, WinogradBase):
        return 2 * algorithm.positions * algorithm.tiles() * algorithm.gemm_k * algorithm.problem.out_channels
    return algorithm.problem.flops


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=float, default=20, help="seconds of tuning for each layer")
    parser.add_argument("--db", type=Path, help="the database to tune into; else an empty one")
    options, device = parser.parse_args(arguments), choose_device()
    with device.runner() as runner:
        flops, bandwidth = (rate / 1e6 for rate in measure_ceilings(runner, device.facts))
    print(f"{device.facts.name}: {flops / 1e6:.1f} TFLOP/s, {bandwidth / 1e6:.2f} TB/s")

    with tempfile.TemporaryDirectory() as folder, LocalMeasurer(device, Timeouts()) as measurer:
        db, rows = options.db or Path(folder, "results.db"), []
        for name, text in (*LAYERS, ("winograd", REUSE_LAYER)):
            settings = Settings(budget=options.budget, algorithms=(name,), use_shipped=False)
            (result,) = Tuner([parse_shape(text)], device, db, settings).run(measurer=measurer)
            assert result.choice, result.failure
            algorithm, problem = result.choice.algorithm, result.layer.problem
            (time_us,) = time_in_turns({problem: [result.choice.plan]}, measurer)[problem]
            shares = products(algorithm) / flops, 4 * sum(problem.elements.values()) / bandwidth
            error = relative_error(result.choice.checked_error)
            rows.append((name, text, duration(time_us), *(f"{share / time_us:.0%}" for share in shares), error))
        print_table(("family", "layer", ">time", ">of arithmetic", ">of memory", ">error"), rows)

        assert isinstance(algorithm, Winograd)
        reuse_rows = []
        for tile in (2, 4):
            base = dataclasses.replace(algorithm, tile_height=tile, tile_width=tile, exchange=False)
            plans = [dataclasses.replace(base, reuse=reuse).plan() for reuse in (1, 2, 4)]
            reuse_rows.append((f"F({tile}x{tile})", *map(duration, time_in_turns({problem: plans}, measurer)[problem])))
        print_table((REUSE_LAYER, ">reuse 1", ">reuse 2", ">reuse 4"), reuse_rows)


if __name__ == "__main__":
    main()
