"""What skipping zero weights gains. Rivals are tuned with equal budgets, and then timed in turns on the same data.

weights   90% unstructured zeros: sparse direct against dense direct and implicit GEMM
kernels   90% of the kernels zero: sparse against dense Winograd, both with the same tile
sweep     time against sparsity beside the fastest dense kernels, with the sparse ones as they were tuned at 90%
"""

import argparse
import dataclasses
import math
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import yaml

from autotune.cli.output import print_table
from autotune.common.wording import duration, relative_error
from autotune.devices import choose_device
from autotune.layers import Layer, read_layers
from autotune.layers.pruning import sparsity_from
from autotune.problems.limits import Limits
from autotune.runners.base import Timeouts
from autotune.selection import Choice, Selector
from autotune.tuning import LocalMeasurer, Settings, Tuner
from benchmarks.search import time_in_turns

WINOGRADS, SPARSE_WINOGRADS = ("winograd", "fused"), ("sparse_winograd", "sparse_fused")
#: Each contender's algorithms, the zeros that it is tuned on, and whether it is held to the tile.
CONTENDERS = {
    "dense direct": (("direct", "gemm", "split"), "dense", False),
    "sparse direct": (("sparse_direct",), "0.9 weights", False),
    "dense Winograd": (WINOGRADS, "dense", True),
    "sparse Winograd": (SPARSE_WINOGRADS, "0.9 kernels", True),
    "any sparse": (("sparse_direct", *SPARSE_WINOGRADS), "0.9 kernels", False),
}
SHARES = (0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)


def pruned(layers: Sequence[Layer], sparsity: str) -> list[Layer]:
    return [dataclasses.replace(one, problem=dataclasses.replace(one.problem, sparsity=sparsity)) for one in layers]


class Contest:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder, self.device = options, folder, choose_device()
        self.layers = read_layers(options.layers, batch=options.batch)
        self.measurer = LocalMeasurer(self.device, Timeouts())
        self.tuned = cache(self._tune)

    def _tune(self, contender: str) -> list[Choice]:
        algorithms, sparsity, tiled = CONTENDERS[contender]
        stem, space = contender.replace(" ", "_"), None
        if tiled:
            height, width = self.options.tile
            stem, tile = f"{stem}_{height}x{width}", {"values": {"tile_height": height, "tile_width": width}}
            space = self.folder / f"{stem}.yaml"
            sections = {name: {self.device.facts.profile: tile} for name in algorithms}
            space.write_text(yaml.safe_dump(sections))
        settings = Settings(
            budget=self.options.budget, algorithms=algorithms, space=space, limits=Limits(portable=True)
        )
        tuner = Tuner(pruned(self.layers, sparsity), self.device, self.folder / f"{stem}.db", settings)
        results = tuner.run(measurer=self.measurer) if contender in self.options.tune else tuner.results()
        choices = [r.choice for r in results if r.choice and r.choice.source == "tuned"]
        if len(choices) < len(results):
            raise SystemExit(f"{contender} has no result for some layer; give it a larger budget")
        return choices

    def duel(self, dense: str, sparse: str) -> None:
        pairs = list(zip(self.tuned(dense), self.tuned(sparse), strict=True))
        times = time_in_turns({ours.algorithm.problem: [peer.plan, ours.plan] for peer, ours in pairs}, self.measurer)
        rows: list[Sequence[object]] = []
        totals = [0.0, 0.0]
        for layer, pair in zip(self.layers, pairs, strict=True):
            found = times[pair[1].algorithm.problem]
            totals = [total + layer.count * time_us for total, time_us in zip(totals, found, strict=True)]
            names = ", ".join(choice.algorithm.name for choice in pair)
            errors = ", ".join(str(relative_error(choice.checked_error)) for choice in pair)
            rows.append((layer.name, *map(duration, found), f"{found[0] / found[1]:.2f}x", names, errors))
        rows.append(("total", *map(duration, totals), f"{totals[0] / totals[1]:.2f}x", "", ""))
        print_table((CONTENDERS[sparse][1], f">{dense}", f">{sparse}", ">ratio", "algorithms", "errors"), rows)

    def sweep(self, unit: str, sparse: str) -> None:
        """Times and checks each layer's sparse Plan at every share of zeros, since such a Plan takes any weights."""
        selector = Selector.open(self.device, Limits(), self.options.db)
        dense = [selector.select(layer.problem) for layer in self.layers]
        rows = []
        for share in SHARES:
            layers = pruned(self.layers, sparsity_from(f"{share} {unit}"))
            rivals = zip(layers, dense, self.tuned(sparse), strict=True)
            times = time_in_turns({layer.problem: [a.plan, b.plan] for layer, a, b in rivals}, self.measurer)
            each = [[layer.count * time_us for time_us in times[layer.problem]] for layer in layers]
            dense_us, sparse_us = map(math.fsum, zip(*each, strict=True))
            wins = f"{sum(ours < peer for peer, ours in each)} of {len(each)}"
            ratio, chosen = f"{dense_us / sparse_us:.2f}x", duration(sum(map(min, each)))
            rows.append((f"{share:.0%}", duration(dense_us), duration(sparse_us), ratio, wins, chosen))
        print("The dense side:", ", ".join(sorted({f"{c.algorithm.name} ({c.source})" for c in dense})))
        print_table((f"zero {unit}", ">fastest dense", ">sparse", ">ratio", ">layers won", ">the faster of each"), rows)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=("weights", "kernels", "sweep"))
    parser.add_argument("--layers", default="vgg16")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--budget", type=float, default=30, help="seconds of tuning for each contender")
    parser.add_argument("--tile", type=int, nargs=2, default=(4, 4), help="Winograd's height and width")
    parser.add_argument("--db", type=Path, help="dense results for the sweep, besides the shipped ones")
    parser.add_argument("--keep", type=Path, help="a folder for the contenders' databases, which later runs go on with")
    parser.add_argument("--tune", nargs="*", choices=CONTENDERS, default=CONTENDERS, help="the rest stay as in --keep")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        contest = Contest(options, folder)
        print(f"{contest.device.facts.name}, {options.layers} at batch {options.batch}")
        with contest.measurer:
            if "weights" in options.parts:
                contest.duel("dense direct", "sparse direct")
            if "kernels" in options.parts:
                print("Tiles of {}x{}".format(*options.tile))
                contest.duel("dense Winograd", "sparse Winograd")
            if "sweep" in options.parts:
                contest.sweep("weights", "sparse direct")
                contest.sweep("kernels", "any sparse")


if __name__ == "__main__":
    main()
