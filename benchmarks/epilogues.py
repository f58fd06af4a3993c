"""Times each layer's selected kernel with SiLU and with a fused residual, beside the same kernel with ReLU alone.

python -m benchmarks.epilogues --layers resnet50 --batch 32 --precision fp16 --layout nhwc
"""

import argparse
import statistics
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from autotune.checking.ceilings import measure_ceilings
from autotune.cli.output import print_table
from autotune.common.wording import relative_error
from autotune.devices import choose_device
from autotune.layers import read_layers
from autotune.problems.epilogue import PLAIN, Activation, Epilogue, Residual
from autotune.problems.limits import Limits
from autotune.problems.operand import LAYOUTS
from autotune.problems.precisions import FLOAT_PRECISIONS
from autotune.selection import Selector
from autotune.tuning.timing import time_network

EPILOGUES = {"ReLU": PLAIN, "SiLU": Epilogue(Activation.SILU), "residual": Epilogue(residual=Residual.BEFORE)}
#: The epilogues are timed in turn this many times, so that a drift of the clocks affects all alike.
ROUNDS = 3


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--layers", default="resnet50", help="a layers file or a bundled network")
    add("--only", default="", help="only the layers whose names contain this")
    add("--batch", type=int, default=32)
    add("--precision", default="fp16", choices=FLOAT_PRECISIONS)
    add("--layout", default="nhwc", choices=LAYOUTS)
    add("--device", help="as for autotune run")
    add("--db", type=Path, help="tuned results; else the shipped ones")
    options = parser.parse_args(arguments)

    device = choose_device(options.device)
    layers = read_layers(options.layers, batch=options.batch, precision=options.precision, layout=options.layout)
    layers = [layer for layer in layers if options.only in layer.name]
    selector = Selector.open(device, Limits(), options.db)
    choices = [selector.select(layer.problem) for layer in layers]
    with device.runner() as runner:
        _, bandwidth = measure_ceilings(runner, device.facts)
    print(f"{device.facts.name}, driver {device.facts.driver}; a large copy moves {bandwidth / 1e9:.0f} GB/s")

    rows, totals = [], [0.0] * (len(EPILOGUES) + 1)
    for layer, choice in zip(layers, choices, strict=True):
        variants = [selector.select(replace(layer.problem, epilogue=one)) for one in EPILOGUES.values()] * ROUNDS
        timings, _ = time_network(variants, [1] * len(variants), device)
        times = [statistics.median(t.time_us for t in timings[i :: len(EPILOGUES)]) for i in range(len(EPILOGUES))]
        times.append(1e6 * layer.problem.elements["output"] * layer.problem.element_bytes / bandwidth)
        totals = [total + layer.count * time_us for total, time_us in zip(totals, times, strict=True)]
        error = relative_error(max(timing.error for timing in timings))
        rows.append([f"{layer.name} x{layer.count}", choice.algorithm.name, *_figures(times), error])
    rows.append(["total", "", *_figures(totals), ""])
    headings = [*(f">{name}, µs" for name in EPILOGUES), ">one read, µs", ">SiLU / ReLU", ">residual / (ReLU + read)"]
    print_table(["layer", "algorithm", *headings, ">error"], rows)


def _figures(times: Sequence[float]) -> list[str]:
    plain, silu, residual, read = times
    return [*(f"{time_us:.1f}" for time_us in times), f"{silu / plain:.3f}", f"{residual / (plain + read):.3f}"]


if __name__ == "__main__":
    main()
