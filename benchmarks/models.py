"""Whole networks, as the wall time of `fast(x)` in a loop, beside frozen Inductor on a card or eager PyTorch on a CPU.

python -m benchmarks.models resnet50:fp16:32 detector:fp16:8          the backend, with no option
python -m benchmarks.models resnet50:fp16:32:freezing,convert,Model   other ways too; also mma.sync and eager

The contenders compile at the same time, and take turns for all that is timed, cuDNN's search included.
"""

import argparse
import multiprocessing
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from typing import Any

# Some of these imports ask whether there is a card. Asking CUDA itself would leave it unusable after a fork.
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # Or each contender would start a process for every core.

import timm  # noqa: F401  # The forked processes then need not import it.
import torch

from benchmarks.contender import TORCH_DEVICE
from benchmarks.model_contenders import CONTENDERS, Case, Eager, Result

PEER = "Inductor" if TORCH_DEVICE == "cuda" else "eager"
STARTED = time.monotonic()

#: A case, and the name of a contender.
Entry = tuple[Case, str]


def entries_of(text: str) -> list[Entry]:
    model, precision, batch, *more = text.split(":")
    names = [PEER, "backend", *(name for listed in more for name in listed.split(","))]
    if not CONTENDERS.keys() >= set(names):
        raise ValueError(text)
    return [(Case(model, precision, int(batch)), name) for name in names]


@cache
def contender(case: Case, name: str) -> Eager:
    return CONTENDERS[name](case)


def perform(entry: Entry, method: str) -> Any:
    try:
        return getattr(contender(*entry), method)()
    finally:
        torch.cuda.empty_cache()  # All contenders share the card's memory.


def progress(stage: str) -> None:
    print(f"[{time.monotonic() - STARTED:.0f} s] {stage}", file=sys.stderr, flush=True)


class Schedule:
    """A contender that fails is reported and left out, and the others go on."""

    def __init__(self, entries: Iterable[Entry], stack: ExitStack) -> None:
        def process() -> Executor:
            # Forking spares each process the imports. It is safe, since this one never opens a device.
            pool = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("fork")))
            pool.submit(int).result()  # It starts now, while no other pool's thread is busy.
            return pool

        self.homes = {entry: process() for entry in entries}
        self.failed: set[Entry] = set()

    def ask(self, method: str, entry: Entry) -> Any:
        if entry not in self.failed:
            try:
                return self.homes[entry].submit(perform, entry, method).result()
            except Exception:
                progress(f"{entry[0]}: {entry[1]} failed\n{traceback.format_exc()}")
                self.failed.add(entry)
        return None

    def build(self, entry: Entry) -> None:
        self.ask("build", entry)
        progress(f"{entry[0]}: {entry[1]} has built and checked its kernels")


def row(entry: Entry, result: Result, peer: Result) -> str:
    times = (f"{time_us:,.0f}" if time_us else "" for time_us in result[:2])
    ratios = (f"{time_us / result.call_us:.2f}×" if time_us else "" for time_us in peer[:2])
    return f"| {' | '.join(map(str, [*entry, *times, *ratios]))} | {result.error:.1e} | {result.remark} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="+", type=entries_of, metavar="MODEL:PRECISION:BATCH[:WAY,...]")
    parser.add_argument("--layers", action="store_true", help="list who runs each layer")
    given = parser.parse_args()
    with ExitStack() as stack:
        schedule = Schedule(dict.fromkeys(entry for entries in given.cases for entry in entries), stack)
        threads = stack.enter_context(ThreadPoolExecutor(len(schedule.homes)))
        compile_one: Callable[[Entry], Any] = partial(schedule.ask, "compile")
        ours = [entry for entry in schedule.homes if entry[1] != PEER]
        peers = threads.map(compile_one, [entry for entry in schedule.homes if entry[1] == PEER])
        list(threads.map(schedule.build, ours))
        for entry in ours:
            schedule.ask("race", entry)
        progress("timed the layers beside PyTorch's")
        list(threads.map(compile_one, ours)), list(peers)
        progress(f"compiled with PyTorch {torch.__version__}")

        print("| Model | Through | Call, µs | Replay, µs | Over the peer's call | Over its replay | Error | |")
        print("|---" * 8 + "|", flush=True)
        results: dict[Entry, Result] = {}
        for entry in schedule.homes:
            if result := schedule.ask("measure", entry):
                results[entry], peer = result, results.get((entry[0], PEER), result)
                print(row(entry, result, peer), *(result.layers if given.layers else ()), sep="\n    ", flush=True)
        progress("measured")
    sys.exit(bool(schedule.failed))


if __name__ == "__main__":
    main()
