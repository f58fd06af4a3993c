"""Every kind of kernel on Mesa's Rusticl, whose compiler is unlike those of the other CPU drivers.

Its CPU device exists only when Mesa's variables ask for it, and the driver need not be registered with the loader.
"""

import ctypes.util
import json
import os
import subprocess
import sys

import pytest

from autotune.algorithms import ALGORITHMS
from tests.helpers import ROOT, command

pytestmark = pytest.mark.slow

#: The tensor cores' algorithms are for devices that pass their probes.
FAMILIES = [name for name in ALGORITHMS if not name.startswith("matrix")]
FOR_CPUS = [name for name in FAMILIES if name.startswith("cpu_")]
ON_SMALL_LAYERS = """
from autotune import cli, selftest
from autotune.algorithms.cpu.base import CpuAlgorithm
CpuAlgorithm.runs_on = classmethod(lambda cls, facts: True)
selftest.families.SHAPES = "1,20,7,9,20,3,3,pad=1", "1,12,7,9,12,3,3,pad=1,groups=12"
cli.main()
"""


@pytest.fixture
def environment(tmp_path):
    if not (library := ctypes.util.find_library("RusticlOpenCL")):
        pytest.skip("Mesa's Rusticl is not installed")
    (tmp_path / "rusticl.icd").write_text(library + "\n")
    return os.environ | {"OCL_ICD_VENDORS": str(tmp_path), "RUSTICL_ENABLE": "llvmpipe", "LP_CL": "1"}


def passed(program, options, environment):
    """How many cases of each family."""
    arguments = [*program, "check", "--device", "llvmpipe", "--json", *options]
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=600, cwd=ROOT, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    names = [case["name"] for case in json.loads(done.stdout)["cases"] if case["status"] == "ok"]
    return {name: names.count(name) for name in FAMILIES if name in names}


def test_the_portable_families_are_right(environment):
    """Rusticl builds a phone's small tiles several times as fast as a CPU's."""
    expected = {name: 2 for name in FAMILIES if name not in FOR_CPUS}
    assert passed(command(), ["--profile", "mobile"], environment) == expected


def test_the_families_for_cpus_are_not_offered_but_are_right_on_small_layers(environment):
    """One work-item does a whole core's share, and llvmpipe ends its loops after 65535 iterations in all."""
    options = [f"--algorithm={name}" for name in FOR_CPUS]
    assert passed(command(), options, environment) == {}
    assert passed([sys.executable, "-c", ON_SMALL_LAYERS], options, environment) == dict.fromkeys(FOR_CPUS, 2)
