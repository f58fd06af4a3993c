"""Released bundles of format 1, of which the manifest, the public header and the example are kept."""

import json
import re
import shutil

import pytest

from tests.export.test_export import build_and_run
from tests.releases import FIRST, SECOND
from tests.support.commands import cli


@pytest.fixture(
    scope="module",
    params=[FIRST / "layers", SECOND / "layers", SECOND / "model"],
    ids=lambda folder: "-".join(folder.parts[-2:]),
)
def bundles(request, tmp_path_factory, cpu_device):
    """A released bundle's folder, and a copy of it after a new export of the same network into it."""
    released, scratch = request.param, tmp_path_factory.mktemp("export")
    folder, source = shutil.copytree(released, scratch / "bundle"), ("--shape", "1,2,4,4,2,1,1")
    if released.name == "model":
        (net := pytest.importorskip("tests.support.models").Net()).conv(net.input(1, 2, 4, 4), 2, 2)
        source = "--model", net.save(scratch)
    options = "--name", "net", "--device", cpu_device.index, "--db", scratch / "none.db"
    assert cli("export", *source, "--out", folder, *options)[0] == 0
    return released, folder


def keys_in(value, path=()):
    """The path to each key of a manifest, but for those that depend on the kernels."""
    if isinstance(value, list):
        return {found for item in value for found in keys_in(item, path)}
    if not isinstance(value, dict) or {"files", "config", "arguments", "prepare", "image", "region"} & {*path}:
        return {path}
    return {found for key, item in value.items() for found in keys_in(item, (*path, key))}


def test_an_export_replaces_a_released_bundle_and_keeps_its_keys(bundles):
    old, new = (json.loads((folder / "manifest.json").read_text()) for folder in bundles)
    present = {path.relative_to(bundles[1]).as_posix() for path in bundles[1].rglob("*") if path.is_file()}
    assert present == {*new["files"], "manifest.json"}
    assert new["version"] == old["version"]
    assert keys_in(new) >= keys_in(old)


def test_a_program_written_for_a_released_bundle_runs_with_a_new_one(bundles, tmp_path):
    released, folder = bundles[0], shutil.copytree(bundles[1], tmp_path / "bundle")
    # C refuses a second declaration of a function that differs from the first.
    header = (released / f"net_{released.name}.h").read_text()
    declarations = re.findall(r"^[\w *]+ net_\w+\([^)]*\);", header, re.M)
    assert len(declarations) > 5
    (folder / "old.c").write_text("\n".join([(released / "example.c").read_text(), *declarations, ""]))
    if released.name == "layers":
        assert re.fullmatch(r".+ [\d.]+ us\n", build_and_run(folder, "old.c", flags=()))
    else:
        (folder / "x").write_bytes(bytes(128))
        build_and_run(folder, "old.c", flags=(), library="net_model.c", arguments=("net.weights", "x", "y"))
        assert (folder / "y").stat().st_size == 128
