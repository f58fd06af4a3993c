"""`Model` on the CPU at batch 1 with NumPy arrays, beside ONNX Runtime and OpenVINO, in float32.

python -m benchmarks.cpu_networks resnet50 detector model.onnx

A name is one of `benchmarks.models`. The sides take turns, so that a busy host slows all of them alike. Each has a
process, since OpenVINO and Intel's OpenCL runtime bring different releases of one threading library.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import autotune

SIDES = ("Ours", "ONNX Runtime", "OpenVINO")
ROUNDS, ROUND_SECONDS = 7, 0.3
#: Each side's threads spin for a while after its last call, and would slow the next side down.
PAUSE_SECONDS = 0.25


def exported(name: str, folder: Path) -> Path:
    if name.endswith(".onnx"):
        return Path(name)
    import torch

    from benchmarks.torch_networks import network

    model, shape = network(name, "cpu")
    torch.onnx.export(model, (torch.randn(1, *shape),), file := folder / f"{name}.onnx", dynamo=False, opset_version=18)
    return file


@cache
def call_of(side: str, file: Path) -> Callable[[], Any]:
    session = onnxruntime.InferenceSession(file)
    (given,) = session.get_inputs()
    x = np.random.default_rng(0).standard_normal(given.shape, np.float32)
    if side != "OpenVINO":
        return partial(autotune.Model(file), x) if side == "Ours" else lambda: session.run(None, {given.name: x})[0]
    import openvino

    # It would otherwise compute in bfloat16 where the processor has that.
    compiled = openvino.Core().compile_model(file, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda: compiled(x)[0]


def one_round(side: str, file: Path) -> tuple[float, Any]:
    """The median milliseconds of a call, and its result."""
    result = (call := call_of(side, file))()
    count = max(3, int(ROUND_SECONDS / timeit.timeit(call, number=1)))
    seconds = statistics.median(timeit.repeat(call, number=1, repeat=count))
    time.sleep(PAUSE_SECONDS)
    return 1e3 * seconds, result


def compare(file: Path) -> float:
    """Prints a row, and gives our speed over the faster peer's."""
    with ExitStack() as stack:
        homes = {
            side: stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))) for side in SIDES
        }
        rounds = [[home.submit(one_round, side, file).result() for side, home in homes.items()] for _ in range(ROUNDS)]
    ours, *peers = (statistics.median(ms for ms, _ in side) for side in zip(*rounds, strict=True))
    (_, found), (_, expected), _ = rounds[0]
    difference = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    times = " | ".join(f"{ms:.1f}" for ms in (ours, *peers))
    print(f"| {file.stem} | {times} | {min(peers) / ours:.2f}× | {difference:.1e} |", flush=True)
    return float(min(peers) / ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("networks", nargs="+")
    names = parser.parse_args().networks
    print("| Network | Ours, ms | ONNX Runtime | OpenVINO | Over the faster | Difference |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        ratios = [compare(exported(name, Path(folder))) for name in names]
    print(f"Geometric mean: {statistics.geometric_mean(ratios):.2f}×")


if __name__ == "__main__":
    main()
