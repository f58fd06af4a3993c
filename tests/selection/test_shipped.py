"""The shipped results are opened only where they can help."""

import os
import shutil
import subprocess
import sys

import pytest

from autotune.common import paths
from autotune.selection.shipped import may_have
from autotune.store import Store
from tests.helpers import GPU, ROOT
from tests.support.models import Net


def test_the_known_devices_follow_the_files_contents(tmp_path, cpu_device):
    file = tmp_path / "results.db"
    shutil.copy(paths.packaged("results.db"), file)
    assert [may_have(file, GPU), may_have(file, GPU, or_similar=True)] == [False, True]
    assert not may_have(file, cpu_device.facts, or_similar=True)
    Store.create(file).add_unit(GPU, "a unit")
    assert may_have(file, GPU)


def test_a_file_that_cannot_be_read_is_left_to_the_store_to_explain(tmp_path):
    (file := tmp_path / "results.db").write_text("no database")
    assert may_have(file, GPU)


@pytest.mark.slow
def test_a_process_needs_no_database_for_a_device_without_results(cpu_device, tmp_path):
    net = Net()
    net.conv(net.input(1, 3, 6, 6), 3, 8)
    script = "import sys, autotune\nautotune.Model(sys.argv[1]).summary()\nprint('sqlalchemy' in sys.modules)"
    command = sys.executable, "-c", script, net.save(tmp_path)
    variables = {"AUTOTUNE_DEVICE": cpu_device.index, "AUTOTUNE_CACHE": tmp_path, "AUTOTUNE_DB": tmp_path / "none.db"}
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    assert subprocess.check_output(command, cwd=ROOT, env=environment, text=True).strip() == "False"
