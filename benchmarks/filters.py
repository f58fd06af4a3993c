"""Times `filter2d` on 8-bit images: its kernel beside a copy and CuPy, and the whole call beside OpenCV.

python -m benchmarks.filters --size 1080x1920x3 --kernel 7
python -m benchmarks.filters --size 9216x9216 --size 4320x7680x3 --kernel 3:random --kernel 7:gaussian --budget 40
"""

import argparse
import math
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import autotune
from autotune.checking.ceilings import measure_ceilings
from autotune.cli.output import note, print_table
from autotune.devices import Device, choose_device
from autotune.layers import Layer, problem_from
from autotune.problems.limits import Limits
from autotune.selection import Selector
from autotune.tuning import Settings
from autotune.tuning.timing import time_network
from benchmarks.tuning import tune

#: The contenders take turns this many times, so that a drift of the machine affects all alike.
ROUNDS = 41
#: CuPy's calls are queued this many at a time, so that the device does not wait for the host.
QUEUED = 10
TAPS = ("random", "gaussian")

Array = NDArray[Any]


class Case(NamedTuple):
    layer: Layer
    image: Array
    kernel: Array
    #: The column and the row of a separable kernel.
    factor: Array | None


class Comparison(NamedTuple):
    peer: str
    ours_ms: float
    peer_ms: float
    result: Array


def kernels_from(text: str) -> list[tuple[int, str]]:
    side, _, taps = text.partition(":")
    if not side.isdecimal() or taps not in ("", *TAPS):
        raise argparse.ArgumentTypeError("give the taps on a side, such as 7, 7:random or 7:gaussian")
    return [(int(side), one) for one in TAPS if taps in ("", one)]


def case_of(size: str, side: int, taps: str) -> Case:
    rng = np.random.default_rng(0)
    image = rng.integers(256, size=tuple(map(int, size.split("x"))), dtype=np.uint8)
    if taps == "gaussian":
        factor = np.array([math.comb(side - 1, tap) / 2 ** (side - 1) for tap in range(side)], np.float32)
        kernel = np.outer(factor, factor)
    else:
        noise = rng.random((side, side), np.float32)
        factor, kernel = None, noise / noise.sum()
    sizes = dict(zip(("height", "width", "in_channels"), image.shape, strict=False))
    problem = problem_from(sizes, kernel=side, image_type="uint8", padding_mode="reflect", separable=factor is not None)
    return Case(Layer(f"{size}, {side}x{side} {taps}", problem), image, kernel, factor)


def medians_ms(calls: Sequence[Callable[[], object]]) -> list[float]:
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for own, call in zip(times, calls, strict=True):
            start = time.perf_counter()
            call()
            own.append(1e3 * (time.perf_counter() - start))
    return list(map(statistics.median, times))


def beside_opencv(case: Case, ours: Callable[[], object]) -> Iterator[Comparison]:
    """Times whole calls beside OpenCV's, with NumPy arrays in and out."""
    try:
        import cv2
    except ImportError:
        note("OpenCV is not installed, and is skipped")
        return
    peers = {"filter2D": partial(cv2.filter2D, case.image, -1, case.kernel)}
    if case.factor is not None:
        peers["sepFilter2D"] = partial(cv2.sepFilter2D, case.image, -1, case.factor, case.factor)
    call_ms, *peers_ms = medians_ms([ours, *peers.values()])
    for (name, call), peer_ms in zip(peers.items(), peers_ms, strict=True):
        yield Comparison(f"OpenCV {cv2.__version__} {name}, {cv2.getNumThreads()} threads", call_ms, peer_ms, call())


def beside_cupy(case: Case, kernel_ms: float) -> Iterator[Comparison]:
    """Compares our kernel's time on the device with CuPy's. SciPy's name for our reflection is `mirror`."""
    try:
        import cupy
        from cupyx.scipy.ndimage import correlate, correlate1d
    except ImportError:
        note("CuPy is not installed, and is skipped")
        return
    x = cupy.asarray(case.image)
    y, between = cupy.empty_like(x), cupy.empty_like(x)
    kernel = cupy.asarray(case.kernel if x.ndim == 2 else case.kernel[..., None])
    peers = {"correlate": [partial(correlate, x, kernel, output=y, mode="mirror")]}
    if case.factor is not None:
        one_axis = partial(correlate1d, weights=cupy.asarray(case.factor), mode="mirror")
        peers["correlate1d twice"] = [
            partial(one_axis, x, axis=1, output=between),
            partial(one_axis, between, axis=0, output=y),
        ]
    for name, calls in peers.items():
        events = [cupy.cuda.Event() for _ in range(4)]
        for event in events:  # The calls before the first event compile the kernels.
            for call in calls * QUEUED:
                call()
            event.record()
        events[-1].synchronize()
        peer_ms = statistics.median(map(cupy.cuda.get_elapsed_time, events[:-1], events[1:])) / QUEUED
        yield Comparison(f"CuPy {cupy.__version__} {name}", kernel_ms, peer_ms, y.get())


def compare(cases: Sequence[Case], device: Device, db: Path | None) -> None:
    with device.runner() as runner:
        _, bandwidth = measure_ceilings(runner, device.facts)
    print(f"{device.facts.name}, which copies at {bandwidth / 1e9:.0f} GB/s; times in ms")
    kernels, peers = [], []
    for case in cases:
        ours = partial(autotune.filter2d, case.image, case.kernel, device=device.index, db=db)
        result = ours().astype(np.int16)
        choice = Selector.open(device, Limits(), db).select(case.layer.problem)
        (timing,), _ = time_network([choice], [1], device)
        kernel_ms = timing.time_us / 1e3
        of_copy = 2e3 * case.image.nbytes / bandwidth / kernel_ms
        config = " ".join(f"{key}={int(value)}" for key, value in choice.algorithm.config.items())
        kernels.append([case.layer.name, f"{kernel_ms:.3g}", f"{of_copy:.0%}", choice.source, config])
        on_device = () if device.facts.profile == "cpu" else beside_cupy(case, kernel_ms)
        for peer, ours_ms, peer_ms, theirs in (*on_device, *beside_opencv(case, ours)):
            figures = (f"{figure:.3g}" for figure in (ours_ms, peer_ms, peer_ms / ours_ms))
            peers.append([case.layer.name, peer, *figures, str(np.abs(result - theirs).max())])
    print_table(["case", ">kernel", ">of a copy's speed", "source", "configuration"], kernels)
    if peers:
        print_table(["case", "beside", ">ours", ">theirs", ">speed-up", ">grey levels apart"], peers)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--size", action="append", help="height, width and any channels; repeatable; else 1080x1920x3")
    add("--kernel", action="extend", type=kernels_from, help="taps on a side, and :random or :gaussian; repeatable")
    add("--budget", type=float, default=0, help="seconds of tuning for all cases together; 0 only times")
    add("--device", help="as for autotune run")
    add("--db", type=Path, help="the database to read and to tune into; with a budget, else an empty one")
    options = parser.parse_args(arguments)

    device, kernels = choose_device(options.device), options.kernel or kernels_from("7")
    cases = [case_of(size, *kernel) for size in options.size or ["1080x1920x3"] for kernel in kernels]
    with tempfile.TemporaryDirectory() as folder:
        db = options.db
        if options.budget:
            db = db or Path(folder, "results.db")
            tune([case.layer for case in cases], device, db, Settings(budget=options.budget, use_shipped=False), None)
        compare(cases, device, db)


if __name__ == "__main__":
    main()
