"""Times a planned network and each of its steps, on any runner."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.checking.noise import Noise
from autotune.common.errors import DeviceError
from autotune.devices import Device
from autotune.graph.lowering import PlannedNetwork
from autotune.graph.tensors import Shape, Tensor
from autotune.plans.outcome import Failure
from autotune.plans.plan import Plan, Role
from autotune.problems.precisions import PRECISIONS
from autotune.runners.base import Launcher, Runner
from autotune.runners.clocks import choose_clock
from autotune.runners.locks import DeviceLock
from autotune.tuning.timing import median_us

Arrays = Mapping[str, NDArray[Any]]
#: A remote runner's reply is limited, so outputs are read in pieces of this many bytes.
READ_BYTES = 2**26
LONG_US = 10_000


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


@contextmanager
def timing_runner(device: Device, launcher: Launcher | None) -> Iterator[Runner]:
    """A runner that launches as a call would. The caller holds the device's lock while it times."""
    try:
        with nullcontext(launcher.runner()) if launcher else device.runner() as runner:
            if not launcher:
                with DeviceLock(device.hardware):
                    choose_clock(runner, device.facts)
            yield runner
    except Failure as failure:
        raise DeviceError(f"the network failed ({failure}); check the device's free memory") from None


def read_whole(runner: Runner, name: str, tensor: Tensor) -> NDArray[Any]:
    pieces = (runner.read(name, [at], min(READ_BYTES, tensor.bytes - at)) for at in range(0, tensor.bytes, READ_BYTES))
    return np.frombuffer(b"".join(pieces), tensor.dtype)


def time_planned(
    network: PlannedNetwork, inputs: Arrays, device: Device, launcher: Launcher | None = None
) -> NetworkTiming:
    with timing_runner(device, launcher) as runner, DeviceLock(device.hardware):
        names = _place(network, inputs, runner, "")

        def timed(plan: Plan) -> float:
            runner.load("timed", plan, names, {})
            once_us = runner.run("timed")[1]
            if overrun := runner.overruns("timed"):
                raise DeviceError(f"a kernel of the network wrote outside {overrun[0]}; please report this")
            return median_us(runner, ["timed"], once_us, len(plan.launches))

        network_us, views = timed(network.plan), enumerate(network.outputs.values())
        outputs = [read_whole(runner, f"output{number}", view.tensor).reshape(view.shape) for number, view in views]
        return NetworkTiming(network_us, [timed(_on_noise(step.plan, device)) for step in network.steps], outputs)


def _on_noise(step: Plan, device: Device) -> Plan:
    """Fills the tensors of a step that runs alone. A runner leaves NaNs in them, on which some kernels are slow.

    The bits of small halves are finite numbers in every other type too.
    """
    tensors = [one for one in step.buffers if one.role == Role.SCRATCH and not one.texture and one.size > 1]
    fills = {one.name: Noise(one.size // 2, 1, 1.0, PRECISIONS["fp16"]).plan(device.facts) for one in tensors}
    launches = (launch.replacing({"tensor": name}) for name, fill in fills.items() for launch in fill.launches)
    return replace(step, prepare=(*launches, *step.prepare))


class NetworkTimer:
    """Times a model's regions with different kernels, on noise. What the latest call has timed stays loaded."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._numbers = runner, itertools.count()
        self._loaded: dict[PlannedNetwork, tuple[str, Sequence[str], float]] = {}

    def time_us(self, sides: Sequence[Sequence[PlannedNetwork]]) -> list[float]:
        """For each side, the microseconds of one pass over its regions."""
        for unused in self._loaded.keys() - set(itertools.chain(*sides)):
            name, buffers, _ = self._loaded.pop(unused)
            self._runner.release(name, *buffers)
        times = []
        for regions in sides:
            names, _, once_us = zip(*map(self._load, regions), strict=True)
            launches = sum(len(one.plan.launches) for one in regions)
            is_long = sum(once_us) > LONG_US  # Its caller takes several turns, so one sample is enough.
            times += (
                self._runner.time(names, samples=1, repeats=1)
                if is_long
                else [median_us(self._runner, list(names), sum(once_us), launches)]
            )
        return times

    def _load(self, network: PlannedNetwork) -> tuple[str, Sequence[str], float]:
        """The runner's names for its Plan and its buffers, and the microseconds of its first run."""
        if network not in self._loaded:
            name = f"network{next(self._numbers)}."
            buffers = _place(network, noise_inputs(network), self._runner, name)
            self._runner.load(name, network.plan, buffers, {})
            self._loaded[network] = name, list(buffers.values()), self._runner.run(name)[1]
        return self._loaded[network]


def _place(network: PlannedNetwork, inputs: Arrays, runner: Runner, prefix: str) -> dict[str, str]:
    """Allocates and fills the network's external buffers, and gives the runner's name for each."""
    external = [buffer for buffer in network.plan.buffers if buffer.role.external]
    for buffer in external:
        runner.allocate(prefix + buffer.name, buffer.size)
    for name, array in ({f"input{n}": x for n, x in enumerate(inputs.values())} | dict(network.weights)).items():
        runner.write(prefix + name, array.tobytes())
    return {buffer.name: prefix + buffer.name for buffer in external}
