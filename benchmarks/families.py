"""Each family's share of the device's measured ceilings, and Winograd with and without reuse between tiles.

python -m benchmarks.families [--budget 5] [--db FILE]
"""

import argparse
import dataclasses
import statistics
import struct
import tempfile
from collections.abc import Sequence
from pathlib import Path

import pyopencl as cl

from autotune.algorithms import Algorithm, sources
from autotune.algorithms.winograd import Winograd
from autotune.algorithms.winograd_base import WinogradBase
from autotune.checking.noise import Noise
from autotune.cli.output import duration, print_table, relative_error
from autotune.devices import Device, choose_device
from autotune.layers import parse_shape
from autotune.plan import Buffer, Launch, Plan, Role
from autotune.runners.isolated import Timeouts
from autotune.runners.local import LocalRunner
from autotune.tuning import Settings, Tuner, Workshop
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
CHAINS, TURNS, ITEMS, FLOATS = 16, 1024, 256, 2**27


def ceilings(device: Device) -> tuple[float, float]:
    """Operations, and bytes read plus written, in a microsecond."""
    runner = LocalRunner(cl.Context([device.opencl]), device.opencl)
    program = sources.program(Path(__file__).with_name("ceilings.cl"), {"CHAINS": CHAINS, "TURNS": TURNS})
    buffers = Buffer("source", Role.INPUT, 4 * FLOATS), Buffer("target", Role.SCRATCH, 4 * FLOATS)
    runner.allocate("noise", 4 * FLOATS)
    runner.load("fill", Noise(FLOATS, 1, 1.0, "float32").plan(), {"tensor": "noise"}, {})
    runner.run("fill")

    def time_us(kernel: str, groups: int, *arguments: str | bytes) -> float:
        launch = Launch(program, kernel, (groups,), (ITEMS,), arguments)
        runner.load(kernel, Plan(buffers, (), (launch,)), {"source": "noise"}, {})
        return statistics.median(runner.time([kernel], samples=9, repeats=3))

    groups = 128 * device.facts.compute_units
    arithmetic_us = time_us("arithmetic", groups, "target", struct.pack("<f", 0.999))
    copy_us = time_us("copy", FLOATS // 4 // ITEMS, "source", "target")
    return 2 * CHAINS * TURNS * groups * ITEMS / arithmetic_us, 8 * FLOATS / copy_us


def products(algorithm: Algorithm) -> int:
    """The operations of the inner product alone. Winograd's transforms are counted as overhead."""
    if isinstance(algorithm, WinogradBase):
        return 2 * algorithm.positions * algorithm.tiles() * algorithm.depth * algorithm.problem.out_channels
    return algorithm.problem.flops


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=float, default=20, help="seconds of tuning for each layer")
    parser.add_argument("--db", type=Path, help="the database to tune into; else an empty one")
    options, device = parser.parse_args(arguments), choose_device()
    flops, bandwidth = ceilings(device)
    print(f"{device.facts.name}: {flops / 1e6:.1f} TFLOP/s, {bandwidth / 1e6:.2f} TB/s")

    with tempfile.TemporaryDirectory() as folder, Workshop(device, Timeouts()) as workshop:
        db, rows = options.db or Path(folder, "results.db"), []
        for name, text in (*LAYERS, ("winograd", REUSE_LAYER)):
            settings = Settings(budget=options.budget, algorithms=(name,), use_shipped=False)
            (result,) = Tuner([parse_shape(text)], device, db, settings).run(workshop=workshop)
            assert result.choice, result.failure
            algorithm, problem = result.choice.algorithm, result.layer.problem
            (time_us,) = time_in_turns({problem: [result.choice.plan]}, workshop)[problem]
            shares = products(algorithm) / flops, 4 * sum(problem.elements.values()) / bandwidth
            error = relative_error(result.choice.checked_error)
            rows.append((name, text, duration(time_us), *(f"{share / time_us:.0%}" for share in shares), error))
        print_table(("family", "layer", ">time", ">of arithmetic", ">of memory", ">error"), rows)

        assert isinstance(algorithm, Winograd)
        reuse_rows = []
        for tile in (2, 4):
            base = dataclasses.replace(algorithm, tile_height=tile, tile_width=tile, exchange=False)
            plans = [dataclasses.replace(base, reuse=reuse).plan() for reuse in (1, 2, 4)]
            reuse_rows.append((f"F({tile}x{tile})", *map(duration, time_in_turns({problem: plans}, workshop)[problem])))
        print_table((REUSE_LAYER, ">reuse 1", ">reuse 2", ">reuse 4"), reuse_rows)


if __name__ == "__main__":
    main()
