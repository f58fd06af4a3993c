"""Each release's `results.db`, tuned from its `layers.yaml`, still gives what its `best --json` did."""

import json
import shutil

import pytest

from autotune.devices import Device
from autotune.layers import read_layers
from autotune.problems.limits import Limits
from autotune.selection import Selector
from autotune.store import Store
from tests.releases import each_release

#: The fields that do not depend on today's kernels.
FIELDS = "name", "shape", "precision", "layout", "sparsity", "device", "algorithm", "source", "time_us", "trials"


@each_release
@pytest.mark.parametrize("opening", [Store.existing, Store.create], ids=["as it is", "migrated"])
def test_a_released_layers_file_finds_its_results(release, opening, db):
    store = opening(shutil.copy(release / "results.db", db))
    (facts,) = {facts for _, facts in store.tuned()}
    selector = Selector(Device(0, None, facts), Limits(), store, None)
    released = json.loads((release / "best.json").read_text())
    for layer, row in zip(read_layers(release / "layers.yaml"), released, strict=True):
        choice = selector.select(layer.problem, exact=True)
        report = json.loads(json.dumps(choice.report(layer.name)))
        assert report.keys() >= row.keys()
        assert {key: report[key] for key in FIELDS} == {key: row[key] for key in FIELDS}
        assert report["config"].items() >= choice.algorithm.with_current_names(row["config"]).items()
