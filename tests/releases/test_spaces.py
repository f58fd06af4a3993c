"""The released search-space files still give the values and the starting configurations that they gave then."""

import json

import numpy as np
import pytest
import yaml

from autotune.algorithms import overridden, packaged_spaces
from tests.releases import FIRST, each_release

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


@each_release
@pytest.mark.parametrize("profile", ["desktop", "mobile", "cpu"])
def test_a_released_space_file_means_what_it_did(release, profile):
    file, renamed = release / "spaces.yaml", RENAMED if release == FIRST else {}
    spaces = overridden(packaged_spaces(profile), file, profile)
    released_defaults = json.loads((release / "parameter_defaults.json").read_text())

    for name, general in yaml.safe_load(file.read_text()).items():
        space, defaults, section = spaces[name], released_defaults[name], general.get(profile, {})
        for key, values in (general.get("values", {}) | section.get("values", {})).items():
            assert space.values[renamed.get(key, key)] == tuple(sorted(np.ravel(values))), (name, key)
        given = section if "starts" in section else general | section
        pairs = [(space.starts, given.get("starts", []))]
        pairs += [(space.starts_on[kind], starts) for kind, starts in given.get("starts_on", {}).items()]
        for found, starts in pairs:
            with_released_names = [{key: start[renamed.get(key, key)] for key in defaults} for start in found]
            assert with_released_names == [defaults | start for start in starts], name
