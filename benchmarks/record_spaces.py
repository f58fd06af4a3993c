"""Sweeps a few of our own spaces on a device, and records them for replay.py: python -m benchmarks.record_spaces"""

import gzip
import json
import tempfile
from pathlib import Path

from autotune.devices import choose_device
from autotune.layers import parse_shape
from autotune.runners.base import Timeouts
from autotune.store.records import INCUMBENT
from autotune.tuning import LocalMeasurer, Settings, Tuner
from benchmarks.databases import opened

FOLDER = Path(__file__).with_name("spaces")
LAYERS = {
    "gemm": "8,512,28,28,128,1,1",
    "winograd": "4,128,56,56,128,3,3,pad=1",
    "depthwise": "32,192,28,28,192,3,3,pad=1,groups=192",
}


def main() -> None:
    device = choose_device()
    with tempfile.TemporaryDirectory() as folder, LocalMeasurer(device, Timeouts()) as measurer:
        for name, text in LAYERS.items():
            layer, db = parse_shape(text), Path(folder, f"{name}.db")
            settings = Settings(algorithms=(name,), space=FOLDER / "spaces.yaml", sampler="grid", use_shipped=False)
            Tuner([layer], device, db, settings).run(measurer=measurer)
            values = settings.spaces(device.facts.profile)[name].values
            varied = {key: [int(value) for value in listed] for key, listed in values.items() if len(listed) > 1}
            # The form of Kernel Tuner's cache files, with times in milliseconds.
            cache = {}
            for found in opened(db).measurements(layer.problem, device.facts):
                if found.reason == INCUMBENT:
                    continue
                config = {key: int(found.config[key]) for key in varied}
                time = found.time_us / 1000 if found.time_us else "RuntimeFailedConfig"
                cache[",".join(map(str, config.values()))] = config | {"time": time}
            recording = {"device_name": device.facts.name, "layer": text, "tune_params": varied, "cache": cache}
            (FOLDER / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps(recording).encode(), mtime=0))
            print(f"{name}: {len(cache)} configurations")


if __name__ == "__main__":
    main()
