"""Times a planned network and each of its steps, on any runner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.common.errors import DeviceError
from autotune.devices import Device
from autotune.graph.lowering import PlannedNetwork
from autotune.graph.tensors import Shape
from autotune.plans.outcome import Failure
from autotune.plans.plan import Plan
from autotune.runners.base import Runner
from autotune.runners.clocks import choose_clock
from autotune.runners.locks import DeviceLock
from autotune.tuning.timing import median_us

Arrays = Mapping[str, NDArray[Any]]
#: A remote runner's reply is limited, so outputs are read in pieces of this many bytes.
READ_BYTES = 2**26


@dataclass(frozen=True)
class NetworkTiming:
    network_us: float
    #: Each alone, with its tensors in the cache as far as they fit.
    steps_us: Sequence[float]
    outputs: Sequence[NDArray[Any]]


def noise_inputs(network: PlannedNetwork) -> Arrays:
    return noise({name: (x.shape, np.dtype(x.dtype)) for name, x in network.inputs.items()})


def noise(tensors: Mapping[str, tuple[Shape, np.dtype[Any]]]) -> Arrays:
    """Seeded random arrays of these shapes and types. Integers are below 128."""
    rng = np.random.default_rng(0)
    return {
        name: np.asarray(rng.standard_normal(shape) if "float" in dtype.name else rng.integers(128, size=shape), dtype)
        for name, (shape, dtype) in tensors.items()
    }


def difference(found: Any, expected: Any) -> float:
    """The relative difference of two outputs. It is NaN unless they are arrays of numbers, of one shape."""
    if not isinstance(found, np.ndarray) or found.dtype == object or found.shape != expected.shape:
        return np.nan
    return float(np.linalg.norm(found.astype(float) - expected) / (np.linalg.norm(expected.astype(float)) or 1))


def time_planned(network: PlannedNetwork, inputs: Arrays, device: Device) -> NetworkTiming:
    try:
        with DeviceLock(device.hardware), device.runner() as runner:
            choose_clock(runner, device.facts)
            return _time(network, inputs, runner)
    except Failure as failure:
        raise DeviceError(f"the network failed ({failure}); check the device's free memory") from None


def _time(network: PlannedNetwork, inputs: Arrays, runner: Runner) -> NetworkTiming:
    names = {buffer.name: buffer.name for buffer in network.plan.buffers if buffer.role.external}
    for buffer in network.plan.buffers:
        if buffer.role.external:
            runner.allocate(buffer.name, buffer.size)
    for name, array in ({f"input{n}": x for n, x in enumerate(inputs.values())} | dict(network.weights)).items():
        runner.write(name, array.tobytes())

    def timed(plan: Plan) -> float:
        runner.load("timed", plan, names, {})
        once_us = runner.run("timed")[1]
        if overrun := runner.overruns("timed"):
            raise DeviceError(f"a kernel of the network wrote outside {overrun[0]}; please report this")
        return median_us(runner, ["timed"], once_us, len(plan.launches))

    network_us, outputs = timed(network.plan), []
    for number, view in enumerate(network.outputs.values()):
        size = view.tensor.bytes
        pieces = (runner.read(f"output{number}", [at], min(READ_BYTES, size - at)) for at in range(0, size, READ_BYTES))
        outputs.append(np.frombuffer(b"".join(pieces), view.dtype).reshape(view.shape))
    return NetworkTiming(network_us, [timed(step.plan) for step in network.steps], outputs)
