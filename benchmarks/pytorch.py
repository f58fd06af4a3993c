"""PyTorch as the peer: cuDNN on a GPU, and its own convolutions on a CPU."""

import itertools
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from autotune.problems.convolution import Problem
from autotune.torch.options import LAYOUTS, memory_format_of
from benchmarks.contender import IN_ORDER, TORCH_DEVICE, WALL_CLOCK, Case, Figures, torch_convolution, wall_clock_us

#: A graph repeats its calls until it lasts this long, so that starting it does not count.
GRAPH_US, MOST_REPEATS = 2000, 50
REPLAYS = 9

Call = Callable[[], Any]


def graph_us(calls: Sequence[Call], repeats: int) -> float:
    """Device time for one pass over the calls, replayed from a CUDA graph."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for call in list(calls) * repeats:
            call()
    # The replays are queued back to back, so the device never waits for the host.
    events = [torch.cuda.Event(enable_timing=True) for _ in range(1 + REPLAYS)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return float(statistics.median(1000 * a.elapsed_time(b) / repeats for a, b in itertools.pairwise(events)))


def alone_us(call: Call) -> float:
    if TORCH_DEVICE == "cpu":
        return wall_clock_us([call], lambda: None)
    guess_us = wall_clock_us([call], torch.cuda.synchronize, passes=1)  # cuDNN tries its algorithms now.
    return graph_us([call], max(1, min(MOST_REPEATS, round(GRAPH_US / guess_us))))


def convolution_in(layout: str, problem: Problem, x: Any, w: Any) -> Call:
    x, w = (tensor.contiguous(memory_format=memory_format_of(layout, tensor.dim())) for tensor in (x, w))
    return torch_convolution(problem, x, w.clone())


def _call(case: Case, layout: str) -> Call:
    return convolution_in(layout, case.problem, case.x, case.w)


@contextmanager
def fastest_algorithms(precision: str) -> Iterator[None]:
    torch.backends.cudnn.allow_tf32 = precision == "tf32"
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.benchmark_limit = 0  # every algorithm, not only the first ten
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = False  # The float64 references need no search.


def measure(cases: Sequence[Case], layouts: Sequence[str] = LAYOUTS) -> Figures:
    """Times the cases in PyTorch, each in the faster of the layouts."""
    figures, network = Figures("cuDNN" if TORCH_DEVICE == "cuda" else "PyTorch"), []
    with torch.inference_mode(), fastest_algorithms(cases[0].problem.precision):
        for case in cases:
            time_us, layout = min((alone_us(_call(case, layout)), layout) for layout in layouts)
            calls = [_call(case, layout) for _ in range(case.layer.count)]
            figures.add(time_us, case.error(calls[0]()), layout)
            network += calls
        if TORCH_DEVICE == "cuda":
            figures.network_us[IN_ORDER] = graph_us(network, 1)
        wait = torch.cuda.synchronize if TORCH_DEVICE == "cuda" else lambda: None
        figures.network_us[WALL_CLOCK] = wall_clock_us(network, wait)
    return figures


def versions() -> str:
    if TORCH_DEVICE == "cuda":
        return f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"
    return f"PyTorch {torch.__version__} on {torch.get_num_threads()} threads"
