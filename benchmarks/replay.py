"""Replays recorded search spaces to compare samplers, with no device.

    AUTOTUNE_CORPUS=... python -m benchmarks.replay [FILE...]

Without files it takes the corpus's public spaces. Ours are in benchmarks/spaces. Kernel Tuner's strategies
run beside ours where it is installed.
"""

import argparse
import contextlib
import gzip
import importlib.util
import io
import json
import math
import os
import random
import tempfile
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from autotune.cli.output import note, print_table
from autotune.search import minimize

COUNTS = (50, 100, 200)
KERNEL_TUNER = ("genetic_algorithm", "pso", "dual_annealing", "diff_evo", "simulated_annealing", "greedy_ils")


class Recording:
    """A space in the form of Kernel Tuner's cache files. A configuration that is absent is not valid."""

    def __init__(self, path: Path) -> None:
        self.document = json.loads(gzip.decompress(path.read_bytes()))
        self.parameters: dict[str, list[Any]] = self.document["tune_params"]
        self.times = {
            self.key(entry): entry["time"] if isinstance(entry["time"], float) else math.inf
            for entry in self.document["cache"].values()
        }

    def key(self, config: dict[str, Any]) -> tuple[Any, ...]:
        return tuple(config[name] for name in self.parameters)

    def shares(self, tried: Sequence[dict[str, Any]]) -> list[float]:
        """The optimum's time over the best found, after each number of distinct configurations."""
        times = [self.times[key] for key in dict.fromkeys(map(self.key, tried)) if key in self.times]
        return [min(self.times.values()) / min(times[:count]) for count in COUNTS]


def ours(sampler: str, recording: Recording, seed: int) -> list[dict[str, Any]]:
    tried = minimize(
        recording.parameters,
        lambda config: recording.times[recording.key(config)],
        valid=lambda config: recording.key(config) in recording.times,
        trials=max(COUNTS),
        seed=seed,
        sampler=sampler,
    )
    return [config for config, _ in tried]


def kernel_tuner(strategy: str, recording: Recording, seed: int) -> list[dict[str, Any]]:
    """In its simulation mode, with its default settings."""
    from kernel_tuner import tune_kernel

    def is_valid(config: dict[str, Any]) -> bool:
        return recording.key(config) in recording.times

    random.seed(seed)
    np.random.seed(seed)
    document, name = recording.document, "replayed"
    # It needs timings of its own bookkeeping in each entry, and none of the samples.
    idle = dict.fromkeys(("compile_time", "verification_time", "benchmark_time", "strategy_time", "framework_time"), 0)
    cache = {
        key: {field: value for field, value in entry.items() if field != "times"} | idle
        for key, entry in document["cache"].items()
    }
    head = {"device_name": document["device_name"], "kernel_name": name, "problem_size": [1], "objective": "time"}
    space = {"tune_params_keys": list(recording.parameters), "tune_params": recording.parameters, "cache": cache}
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        Path(folder, "cache.json").write_text(json.dumps(head | space))
        results, _ = tune_kernel(
            *(name, f"__kernel void {name}() {{}}", [1], [], recording.parameters),
            restrictions=is_valid,
            cache=str(Path(folder, "cache.json")),
            simulation_mode=True,
            strategy=strategy,
            strategy_options={"max_fevals": max(COUNTS)},
            quiet=True,
        )
    return list(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--sampler", nargs="+", default=["model", "random"], help="ours; tpe is slow to replay")
    options = parser.parse_args()
    files = options.files or sorted(Path(os.environ.get("AUTOTUNE_CORPUS", ""), "spaces").glob("*.json.gz"))
    if not files:
        raise SystemExit("name some recordings, or set AUTOTUNE_CORPUS")

    searches: dict[str, Callable[[Recording, int], list[dict[str, Any]]]]
    searches = {f"autotune {sampler}": partial(ours, sampler) for sampler in options.sampler}
    if importlib.util.find_spec("kernel_tuner"):
        searches |= {f"Kernel Tuner {strategy}": partial(kernel_tuner, strategy) for strategy in KERNEL_TUNER}
    else:
        note("Kernel Tuner is not installed, and is skipped")
    recordings, rows = [Recording(file) for file in files], []
    for name, search in searches.items():
        shares = [space.shares(search(space, seed)) for space in recordings for seed in range(options.seeds)]
        rows.append((name, *(f"{share:.3f}" for share in np.mean(shares, axis=0))))
    print_table(("search", *(f">after {count}" for count in COUNTS)), rows)


if __name__ == "__main__":
    main()
