"""The wheel must work from any folder, with no checkout beside it."""

import json
import os
import subprocess
import sys
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.helpers import ROOT, command


@pytest.mark.slow
def test_the_wheel_carries_its_data_and_tunes(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    site = tmp_path / "site"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    native = "runners/native/runner.c", "runners/native/plan.h", "export/templates/CMakeLists.txt"
    for name in ("py.typed", "data/results.db", "data/kernels/direct/direct.cl", "layers/networks/vgg16.yaml", *native):
        assert (site / "autotune" / name).is_file()

    def output(arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.run(
            arguments, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
        ).stdout

    assert str(site) in output(
        [sys.executable, "-c", "import autotune.common.paths as p; print(p.packaged('kernels'))"]
    )
    (result,) = json.loads(output(command("run", "--shape", "1,4,8,8,4,3,3", "--trials", 1, "--json")))
    assert result["source"] == "tuned"
