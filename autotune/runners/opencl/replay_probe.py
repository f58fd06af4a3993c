"""Finds out whether a device's command buffers work, and what they gain."""

import struct
import timeit

import numpy as np
import pyopencl as cl

from autotune.common import paths
from autotune.plans.plan import Launch, Program
from autotune.runners.opencl.executable import Executable

LINKS, ITEMS, SAMPLES = 64, 32, 15


def replay_speedup(context: cl.Context, device: cl.Device) -> float:
    """How many times as fast a chain of short launches is from a command buffer, or 0 if its result is wrong."""
    program, queue = (
        Program("", (paths.packaged("kernels") / "device/probe_replay.cl").read_text("ascii")),
        cl.CommandQueue(context, device),
    )
    links = [Launch(program, "probe_replay", (1,), (ITEMS,), ("values", struct.pack("<I", n))) for n in range(LINKS)]
    values, chains = (
        cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 * ITEMS),
        [Executable(queue, links) for _ in range(2)],
    )
    for chain in chains:
        chain.bind({"values": values})
    chains[1].record(set())

    def seconds(chain: Executable, result: np.ndarray) -> float:
        return timeit.timeit(lambda: (chain.enqueue(watched=1), cl.enqueue_copy(queue, result, values)), number=1)

    results, times = np.zeros((SAMPLES, 2, ITEMS), np.uint32), []
    for pair in results:
        times.append(list(map(seconds, chains, pair)))
    plain, replayed = np.min(times, axis=0)
    return float(plain / replayed) if (results == results[0, 0]).all() else 0.0
