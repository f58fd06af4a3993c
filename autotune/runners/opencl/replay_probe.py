"""Finds out whether a device's command buffers work, and what they gain."""

import struct
import timeit

import numpy as np
import pyopencl as cl

from autotune.common import paths
from autotune.plans.plan import Launch, Program
from autotune.runners.opencl.executable import Executable

ITEMS, SAMPLES = 32, 15
#: The links of a chain, their work-groups for each compute unit, and the rounds of each work-item.
SHORT, LONG = (64, 0, 1), (16, 2, 10000)
#: Long launches may lose no more speed than this. A driver may replay each on a single compute unit.
LEAST_LONG_SPEEDUP = 0.85


def replay_speedup(context: cl.Context, device: cl.Device) -> float:
    """How many times as fast short launches are from a command buffer. It is 0 if they are wrong, or long ones slow."""
    queue = cl.CommandQueue(context, device)
    short = chain_speedup(queue, *SHORT)
    return short if short and chain_speedup(queue, *LONG) >= LEAST_LONG_SPEEDUP else 0.0


def chain_speedup(queue: cl.CommandQueue, count: int, waves: int, rounds: int) -> float:
    """The same for one chain of launches, or 0 if its result is wrong."""
    program = Program("", (paths.packaged("kernels") / "device/probe_replay.cl").read_text("ascii"))
    groups = max(1, waves * queue.device.max_compute_units)
    arguments = (("values", struct.pack("<I", link), struct.pack("<I", rounds)) for link in range(count))
    links = [Launch(program, "probe_replay", (groups,), (ITEMS,), own) for own in arguments]
    values = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 4 * groups * ITEMS)
    chains = [Executable(queue, links) for _ in range(2)]
    for chain in chains:
        chain.bind({"values": values})
    chains[1].record(set())

    def seconds(chain: Executable, result: np.ndarray) -> float:
        return timeit.timeit(lambda: (chain.enqueue(watched=1), cl.enqueue_copy(queue, result, values)), number=1)

    results, times = np.zeros((SAMPLES, 2, groups * ITEMS), np.uint32), []
    for pair in results:
        times.append(list(map(seconds, chains, pair)))
    plain, replayed = np.min(times, axis=0)
    return float(plain / replayed) if (results == results[0, 0]).all() else 0.0
