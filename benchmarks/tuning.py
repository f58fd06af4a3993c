"""Tuning, for the benchmarks that time its winners."""

import time
from collections.abc import Sequence
from pathlib import Path

from autotune.devices import Device
from autotune.layers import Layer
from autotune.tuning import LocalMeasurer, Progress, Settings, Tuner


def tune(layers: Sequence[Layer], device: Device, db: Path, settings: Settings, measurer: LocalMeasurer | None) -> None:
    start = time.monotonic()
    progress: list[Progress] = []
    Tuner(layers, device, db, settings).run(progress.append, measurer)
    counts = ", ".join([f"{progress[-1].trials} trials", *progress[-1].setbacks])
    print(f"tuned for {time.monotonic() - start:.0f} s: {counts}")
