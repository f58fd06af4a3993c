"""The released search-space files still give the values and the starting configurations that they gave then."""

import json

import pytest
import yaml

from autotune.algorithms import overridden, packaged_spaces
from tests.releases import FIRST

#: For each algorithm, the released name and default of every parameter.
DEFAULTS = json.loads((FIRST / "parameter_defaults.json").read_text())
#: Stated here again, so that a wrong entry in the product's own table fails the test.
RENAMED = {
    "blocks": "repeats_m",
    "bundle": "weights_per_entry",
    "fetch_early": "prefetch_early",
    "lanes": "subgroup_items",
    "loaders": "producers",
    "residents": "resident_groups",
    "slices": "sliced_k",
    "splits": "split_k",
    "team_pixels": "mma_n",
    "teams": "subgroups",
    "teams_across": "warpgroups_n",
    "teams_down": "warpgroups_m",
    "unit": "instruction",
}


@pytest.mark.parametrize("profile", ["desktop", "mobile", "cpu"])
@pytest.mark.parametrize("name", DEFAULTS)
def test_a_released_space_file_means_what_it_did(name, profile):
    file = FIRST / "search_spaces" / f"{name}.yaml"
    general = yaml.safe_load(file.read_text())[name]
    section = general.get(profile, {})
    values = general.get("values", {}) | section.get("values", {})
    starts = [DEFAULTS[name] | start for start in (general | section).get("starts", [])]

    def with_released_names(found, keys):
        return {key: found[RENAMED.get(key, key)] for key in keys}

    space = overridden(packaged_spaces(profile), file, profile)[name]
    assert with_released_names(space.values, values) == {key: tuple(sorted(values[key])) for key in values}
    assert [with_released_names(start, DEFAULTS[name]) for start in space.starts] == starts
