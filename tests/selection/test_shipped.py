"""The shipped results are opened only where they can help."""

import os
import shutil
import subprocess
import sys

import pytest

from autotune.common import paths
from autotune.selection.shipped import device_names
from autotune.store import Store
from tests.helpers import GPU, ROOT
from tests.support.models import Net


def test_the_remembered_devices_follow_the_files_contents(tmp_path):
    file = tmp_path / "results.db"
    assert device_names(file) == []
    shutil.copy(paths.packaged("results.db"), file)
    before = device_names(file)
    assert any("H100" in name for name in before)
    Store.create(file).add_unit(GPU, "a unit")
    assert set(device_names(file)) - set(before) == {GPU.name}


@pytest.mark.slow
def test_a_second_process_needs_no_database_for_a_device_without_results(cpu_device, tmp_path):
    net = Net()
    net.conv(net.input(1, 3, 6, 6), 3, 8)
    script = "import sys, autotune\nautotune.Model(sys.argv[1]).summary()\nprint('sqlalchemy' in sys.modules)"
    command = sys.executable, "-c", script, net.save(tmp_path)
    variables = {"AUTOTUNE_DEVICE": cpu_device.index, "AUTOTUNE_CACHE": tmp_path, "AUTOTUNE_DB": tmp_path / "none.db"}
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    runs = [subprocess.check_output(command, cwd=ROOT, env=environment, text=True).strip() for _ in range(2)]
    assert runs == ["True", "False"]
