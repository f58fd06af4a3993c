"""Decides whether a device's networks are replayed from command buffers."""

from contextlib import closing
from functools import cache as memoised

from autotune.common.errors import DeviceError
from autotune.devices.device import Device
from autotune.devices.probing import FAILED, PASSED, TIMEOUTS
from autotune.devices.quirks import replays_on_one_core
from autotune.plans.outcome import Failure, Status
from autotune.runners import cache
from autotune.runners.opencl.command_buffers import lists_command_buffers
from autotune.runners.workers.runner import IsolatedRunner

#: Some drivers only enqueue a command buffer's launches one by one, which is a little slower than doing so here.
MIN_SPEEDUP = 1.15


@memoised
def replays_faster(device: Device) -> bool:
    """Whether command buffers work and are faster. A worker tries them once for each device and driver."""
    if device.index is None or not lists_command_buffers(device.opencl) or replays_on_one_core(device.opencl):
        return False
    if not (
        answer := cache.get(key := ("probe of command buffers, short and long", device.facts.name, device.facts.driver))
    ):
        try:
            with closing(IsolatedRunner(device.index, TIMEOUTS)) as worker:
                answer = PASSED if worker.replay_speedup() >= MIN_SPEEDUP else FAILED
        except (DeviceError, Failure) as error:
            if not isinstance(error, Failure) or error.status == Status.INTERRUPTED:
                return False
            answer = FAILED
        cache.put(key, answer)
    return answer == PASSED
