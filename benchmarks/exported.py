"""An exported network, built with a C compiler alone, against the library: outputs and time.

python -m benchmarks.exported [--layers vgg16] [--batch 1] [--precision fp32] [--layout nchw] [--db FILE]
"""

import argparse
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl.array import Array, to_device

import autotune
from autotune.cli.output import print_table
from autotune.common.wording import duration
from autotune.devices import Device, choose_device
from autotune.layers import read_layers
from autotune.problems.convolution import Problem
from autotune.problems.limits import Limits
from autotune.runners.base import Timeouts
from autotune.runners.opencl.platforms import opencl_devices
from autotune.runners.workers.builders import Builders
from autotune.selection import Selector

DRIVER = Path(__file__).with_suffix(".c")
TURNS, SAMPLE_SECONDS = 9, 0.1

Tensors = dict[str, NDArray[Any]]


def opencl_environment() -> dict[str, str]:
    """The variables that make a C program use the loader and the drivers that this process uses."""
    opencl_devices()
    loader = re.search(r"/.*/libOpenCL[^/]*\.so.*", Path("/proc/self/maps").read_text())
    drivers = {name: value for name, value in os.environ.items() if name.startswith("OCL_ICD")}
    return drivers | ({"AUTOTUNE_OPENCL_LIBRARY": loader[0]} if loader else {})


def random_tensors(problem: Problem, rng: np.random.Generator) -> Tensors:
    shapes = {"input": problem.input_shape, "weights": problem.weights_shape, "bias": (problem.out_channels,)}
    tensors = {name: rng.random(shape, np.float32) - 0.5 for name, shape in shapes.items()}
    tensors["weights"] *= 8 / math.sqrt(problem.gemm_k)
    return {name: tensor.astype(problem.dtype, copy=False) for name, tensor in tensors.items()}


def library_call(problem: Problem, tensors: Tensors, queue: cl.CommandQueue, db: Path) -> Callable[[], Array]:
    geometry = problem.stride, problem.padding, problem.dilation, problem.groups
    options: dict[str, Any] = {"activation": "relu", "layout": problem.layout, "precision": problem.precision, "db": db}
    convolution = autotune.Conv2d(tensors["weights"], tensors["bias"], *geometry, **options)
    x = to_device(queue, tensors["input"])
    return partial(convolution, x, convolution(x))


def build_ahead(problems: Sequence[Problem], device: Device, db: Path) -> None:
    """Fills our cache and the driver's in parallel. Both sides would build one program at a time."""
    assert device.index is not None
    selector = Selector.open(device, Limits(), db)
    with closing(Builders(device.index, min(8, os.cpu_count() or 1), Timeouts())) as builders:
        wait([build for problem in set(problems) for build in builders.submit(selector.select(problem).plan)])


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", default="vgg16")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--layout", default="nchw")
    parser.add_argument("--db", type=Path, help="else only the shipped results")
    options, device = parser.parse_args(arguments), choose_device()
    layers = read_layers(options.layers, batch=options.batch, precision=options.precision, layout=options.layout)
    context = cl.Context([device.opencl])
    queue, rng = cl.CommandQueue(context), np.random.default_rng(0)

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        options.db = options.db or folder / "none.db"
        build_ahead([layer.problem for layer in layers], device, options.db)
        flags = [f"--{name}={value}" for name, value in vars(options).items()]
        subprocess.run([sys.executable, "-m", "autotune", "export", *flags, "--name=net", "--out", folder], check=True)
        subprocess.run(["cc", "-O2", "-I.", DRIVER, "net_layers.c", "-ldl", "-o", "net"], cwd=folder, check=True)
        tensors = [random_tensors(layer.problem, rng) for layer in layers]
        for number, own in enumerate(tensors):
            for name, tensor in own.items():
                tensor.tofile(folder / f"{number}.{name}")

        environment, pipe = os.environ | opencl_environment(), subprocess.PIPE
        with subprocess.Popen(["./net"], cwd=folder, env=environment, stdin=pipe, stdout=pipe, text=True) as program:
            calls = [
                library_call(layer.problem, own, queue, options.db) for layer, own in zip(layers, tensors, strict=True)
            ]

            def exported_us(passes: int) -> float:
                assert program.stdout
                print(passes, file=program.stdin, flush=True)
                return float(program.stdout.readline())

            def library_us(passes: int) -> float:
                start = time.perf_counter()
                for call in calls * passes:
                    call()
                queue.finish()
                return 1e6 * (time.perf_counter() - start) / passes

            queue.finish()
            passes = math.ceil(1e6 * SAMPLE_SECONDS / exported_us(2))
            turns = [(exported_us(passes), library_us(passes)) for _ in range(TURNS)]
            exported, library = map(statistics.median, zip(*turns, strict=True))

        differences = []
        for number, call in enumerate(calls):
            expected = call().get().ravel()
            difference = np.fromfile(folder / f"{number}.output", expected.dtype).astype(np.float32) - expected
            differences.append(float(np.abs(difference).max() / np.abs(expected).max()))

    print(f"\n{device.facts.name}, {options.layers}, batch {options.batch}, {options.precision}, {options.layout}")
    row = duration(library), duration(exported), f"{exported / library:.3f}", f"{np.max(differences):.1e}"
    print_table((">library", ">exported", ">ratio", ">largest difference"), [row])


if __name__ == "__main__":
    main()
