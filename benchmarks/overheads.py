"""What the library costs on the host: a warm call, and `autotune best` on a large database.

python -m benchmarks.overheads call
python -m benchmarks.overheads best
"""

import argparse
import dataclasses
import random
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import numpy as np
import pyopencl as cl
from pyopencl.array import to_device

import autotune
from autotune.algorithms import packaged_spaces
from autotune.devices import Device, choose_device
from autotune.layers import parse_shape
from autotune.plans.outcome import Status
from autotune.problems.limits import Limits
from autotune.runners.opencl.executable import Executable
from autotune.selection.fitting import Fitter
from autotune.store import Measurement, Store

SHAPE, UNTUNED_SHAPE = "1,32,8,8,32,3,3,pad=1", "1,48,9,9,40,3,3,pad=1"
PROBLEMS, TRIALS = 1000, 1000


def median_us(work: Callable[[], object], *, calls: int, after: Callable[[], object] = lambda: None) -> float:
    return 1e6 * statistics.median(timeit.repeat(work, after, repeat=9, number=calls)) / calls


def call(device: Device, folder: Path) -> None:
    context, rng = cl.Context([device.opencl]), np.random.default_rng(0)
    queue, problem = cl.CommandQueue(context), parse_shape(SHAPE).problem
    x = to_device(queue, rng.standard_normal(problem.input_shape, np.float32))
    convolution = autotune.Conv2d(rng.standard_normal(problem.weights_shape, np.float32), padding=1, db=folder / "db")
    out = convolution(x)
    events = list(out.events)

    def enqueue_nothing(self: Executable, watched: int, wait_for: object) -> list[cl.Event]:
        return events

    for name, work in (("into out", lambda: convolution(x, out)), ("into a new array", lambda: convolution(x))):
        whole = median_us(work, calls=100, after=queue.finish)
        with mock.patch.object(Executable, "enqueue", enqueue_nothing):
            beyond = median_us(work, calls=1000)
        print(f"a warm call {name}: {whole:.1f} us, of which {beyond:.1f} us beyond the enqueues")


def best(device: Device, folder: Path) -> None:
    """Times `autotune best` on a made-up database, with one real configuration for each problem and random times."""
    full, empty, rng = Store.create(folder / "full.db"), Store.create(folder / "empty.db"), random.Random(0)
    assert empty.tuned() == []
    for batch in range(1, PROBLEMS + 1):
        problem = parse_shape(SHAPE, batch=batch).problem
        default = next(Fitter(problem, device.facts, Limits(), packaged_spaces(device.facts.profile)).defaults())
        winner = Measurement(
            algorithm=default.algorithm.name,
            config=default.algorithm.config,
            digest=default.plan.digest,
            revision=default.plan.revision,
            status=Status.OK,
            time_us=1.0,
            error=1e-6,
            workspace_bytes=default.plan.workspace_bytes,
            prepared_bytes=default.plan.prepared_bytes,
        )
        others = [
            dataclasses.replace(
                winner,
                id=key,
                digest=key,
                config={**winner.config, "made_up": number},
                time_us=rng.uniform(2, 9),
                error=rng.uniform(1e-7, 1e-6),
            )
            for number, key in enumerate(f"{rng.getrandbits(128):032x}" for _ in range(TRIALS - 1))
        ]
        full.add(problem, device.facts, [winner, *others])

    def seconds(shape: str, db: str) -> float:
        command = [sys.executable, "-m", "autotune", "best", "--shape", shape, "--db", str(folder / db)]
        return median_us(lambda: subprocess.run(command, check=True, capture_output=True), calls=1) / 1e6

    for name, shape in (("tuned", SHAPE), ("untuned", UNTUNED_SHAPE)):
        large, small = seconds(shape, "full.db"), seconds(shape, "empty.db")
        print(f"best, {name}: {large:.2f} s on {PROBLEMS * TRIALS} trials, {small:.2f} s on none: {large / small:.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("overhead", choices=("call", "best"))
    with tempfile.TemporaryDirectory() as temporary:
        {"call": call, "best": best}[parser.parse_args().overhead](choose_device(), Path(temporary))
