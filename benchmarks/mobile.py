"""The mobile search spaces on any device: time against memory for direct, Winograd and GEMM, and the gain of the
direct kernels over the plain reference kernel. On a desktop GPU this says nothing about a phone's speed.

python -m benchmarks.mobile [--layers vgg16] [--batch 1] [--budget 30]
"""

import argparse
import math
import tempfile
from collections.abc import Sequence
from pathlib import Path

from autotune.checking import reference_of
from autotune.cli.output import print_table
from autotune.common.wording import duration, relative_error, size
from autotune.devices import choose_device
from autotune.layers import read_layers
from autotune.runners.base import Timeouts
from autotune.selection import Choice
from autotune.tuning import LocalMeasurer, Settings, Tuner
from benchmarks.search import time_in_turns

FAMILIES = {"direct": ("mobile_direct",), "Winograd": ("mobile_winograd",), "GEMM": ("gemm", "split")}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", default="vgg16")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--budget", type=float, nargs="+", default=[30], help="seconds for each family, in order")
    parser.add_argument("--db", type=Path, help="the database to tune into; else an empty one")
    options, device = parser.parse_args(arguments), choose_device().with_profile("mobile")
    layers = read_layers(options.layers, batch=options.batch)
    budgets = options.budget + options.budget[-1:] * len(FAMILIES)

    with tempfile.TemporaryDirectory() as folder, LocalMeasurer(device, Timeouts()) as measurer:
        winners: list[list[Choice]] = [[] for _ in layers]
        for algorithms, budget in zip(FAMILIES.values(), budgets, strict=False):
            settings = Settings(budget=budget, algorithms=algorithms, use_shipped=False)
            tuner = Tuner(layers, device, options.db or Path(folder, "results.db"), settings)
            for row, result in zip(winners, tuner.run(measurer=measurer), strict=True):
                if not result.choice or result.choice.source != "tuned":
                    raise SystemExit(result.failure or f"{algorithms[0]} needs a larger budget")
                row.append(result.choice)
        rivals = {
            layer.problem: [reference_of(layer.problem, device.facts).plan(), *(choice.plan for choice in row)]
            for layer, row in zip(layers, winners, strict=True)
        }
        times = time_in_turns(rivals, measurer)

    rows: list[Sequence[object]] = []
    for layer, row in zip(layers, winners, strict=True):
        reference_us, *found = times[layer.problem]
        cells = [
            cell
            for time_us, choice in zip(found, row, strict=True)
            for cell in (duration(time_us), f"{size(choice.plan.workspace_bytes)} + {size(choice.plan.prepared_bytes)}")
        ]
        errors = ", ".join(str(relative_error(choice.checked_error)) for choice in row)
        rows.append((layer.name, duration(reference_us), f"{reference_us / found[0]:.1f}x", *cells, errors))
    weighted = ([layer.count * time_us for time_us in times[layer.problem]] for layer in layers)
    reference_us, *totals = map(math.fsum, zip(*weighted, strict=True))
    cells = [cell for total in totals for cell in (duration(total), "")]
    rows.append(("total", duration(reference_us), f"{reference_us / totals[0]:.1f}x", *cells, ""))
    print(f"{device.facts.name}, {options.layers} at batch {options.batch}. Memory is workspace + prepared weights.")
    headers = (header for name in FAMILIES for header in (f">{name}", ">memory"))
    print_table(("layer", ">reference", ">over direct", *headers, "errors"), rows)


if __name__ == "__main__":
    main()
