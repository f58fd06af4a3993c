"""Notices when a device has slowed down, by the time of a control kernel, and waits for it to recover."""

import logging
import struct
import threading
import time

import psutil

from autotune.devices import Device
from autotune.runners import cache
from autotune.runners.base import Runner
from autotune.runners.clocks import spin_for
from autotune.runners.opencl.stopwatch import spinning

CONTROL_US = 2000
#: Samples in a reading. An idle GPU's clock is low too, and a long reading gives it time to rise.
BRIEF, LONG = 4, 60
#: A device has slowed if the control takes this many times as long as usual.
SLOWED = 1.2
#: The seconds between readings while it cools. After the last, its new speed counts as the usual one.
PAUSES = (1, 2, 4, 8, 15, 30, 30, 30)
#: The usual time is the lower quartile of the readings. An earlier run's counts as this many of them.
REMEMBERED = 8
NAME = "throttling.control"

log = logging.getLogger("autotune")


def may_throttle(device: Device) -> bool:
    """Whether it may slow down when hot, as do phones, boards and the GPUs of laptops, known by their battery."""
    profile = device.facts.own.profile
    return device.remote or profile == "mobile" or (profile == "desktop" and _has_battery())


def _has_battery() -> bool:
    try:
        return psutil.sensors_battery() is not None
    except (AttributeError, OSError):  # Some systems lack the function, and some containers hide what it reads.
        return False


class ThrottleMonitor:
    """Watches a device's speed. The control's usual time is cached, so a run that starts hot notices that too."""

    def __init__(self, runner: Runner, device: Device, stopped: threading.Event) -> None:
        self._runner, self._stopped, self._name = runner, stopped, device.facts.name
        self._key = "control", device.instance_id, device.facts.name, device.facts.driver, str(runner.wall_clock)
        if remembered := cache.get(self._key):
            self._iterations, usual_us = struct.unpack("<id", remembered)
            self._readings: list[float] = [usual_us] * REMEMBERED
        else:
            self._iterations, self._readings = spin_for(runner, NAME, CONTROL_US), []
            self._note(self._reading(LONG))

    def steady(self) -> bool:
        """Whether the device is at its usual speed, so that what was just timed can be believed."""
        return self._accept(self._reading(BRIEF))

    def recover(self, deadline: float) -> bool:
        """Waits until timing is worth trying again. False if the deadline or the end of the run comes first."""
        if self._accept(slow_us := self._reading(LONG)):
            return True
        log.warning("%s is %.1fx slower than usual; waiting for it to cool", self._name, slow_us / self._usual_us)
        for pause in PAUSES:
            left = deadline - time.monotonic()
            if self._stopped.wait(max(0, min(pause, left))) or left <= pause:
                return False
            if self._accept(slow_us := self._reading(LONG)):
                return True
        log.warning("%s stays that slow; going on at its new speed", self._name)
        self._readings = []
        self._note(slow_us)
        return True

    @property
    def _usual_us(self) -> float:
        return sorted(self._readings)[len(self._readings) // 4]

    def _reading(self, samples: int) -> float:
        self._runner.load(NAME, spinning(struct.pack("<i", self._iterations)), {}, {})
        return min(self._runner.time([NAME], samples=samples, repeats=1))

    def _accept(self, reading_us: float) -> bool:
        if usual := reading_us <= SLOWED * self._usual_us:
            self._note(reading_us)
        return usual

    def _note(self, reading_us: float) -> None:
        self._readings.append(reading_us)
        cache.put(self._key, struct.pack("<id", self._iterations, self._usual_us))
