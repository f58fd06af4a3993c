"""A released bundle of format 1, and its three Plans in serial form 2.

Of the bundle, only the manifest, the kernels, the public header and the example are kept.
"""

import json
import re
import shutil

import pytest

from autotune.export import write
from tests.export.test_export import build_and_run, bundle_of, sample
from tests.helpers import shape
from tests.releases import FIRST

BUNDLE = FIRST / "bundle"
MANIFEST = json.loads((BUNDLE / "manifest.json").read_text())
#: Between them, these have every role of buffer and every kind of argument.
LAYERS = {layer["name"]: layer for layer in MANIFEST["layers"]}
PROBLEM = shape("2,3,8,8,4,3,3,pad=1")


@pytest.fixture
def replaced(tmp_path, cpu_device):
    """The released bundle's folder, after a new export of one layer into it."""
    folder = shutil.copytree(BUNDLE, tmp_path / "bundle")
    write(bundle_of([sample("gemm", PROBLEM, cpu_device.facts)]), folder)
    return folder


def test_an_export_replaces_a_released_bundle_and_keeps_its_keys(replaced):
    manifest = json.loads((replaced / "manifest.json").read_text())
    present = {path.relative_to(replaced).as_posix() for path in replaced.rglob("*") if path.is_file()}
    assert present == {*manifest["files"], "manifest.json"}
    assert manifest["version"] == MANIFEST["version"]

    (new,), old = manifest["layers"], LAYERS["gemm"]
    assert manifest.keys() >= MANIFEST.keys()
    assert new.keys() >= old.keys()
    for key in ("buffers", "prepare", "launches"):
        assert new[key][0].keys() >= old[key][0].keys()


def test_a_program_written_for_a_released_bundle_runs_with_a_new_one(replaced):
    # C refuses a second declaration of a function that differs from the first.
    declarations = re.findall(r"^(?:const char\*|void) net_\w+\([^)]*\);", (BUNDLE / "net_layers.h").read_text(), re.M)
    assert len(declarations) > 5
    (replaced / "old.c").write_text("\n".join([(BUNDLE / "example.c").read_text(), *declarations, ""]))
    assert re.fullmatch(r"gemm +[\d.]+ us\n", build_and_run(replaced, "old.c", flags=()))
