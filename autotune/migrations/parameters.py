"""Parameters that had other names in earlier releases. Databases and search-space files may still use those."""

from collections.abc import Container

#: From the old name to the current one.
RENAMED_PARAMETERS = {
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


def current_name(name: str, parameters: Container[str]) -> str:
    """The name among an algorithm's `parameters`. A plugin may use one of the old names for a parameter of its own."""
    renamed = RENAMED_PARAMETERS.get(name, name)
    return renamed if name not in parameters and renamed in parameters else name
