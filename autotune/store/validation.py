"""Finds values that no release wrote. SQLite stores any value in any column, and its own check passes them.

The functions raise `ValueError`, which a transaction reports as damage.
"""

import dataclasses
import math
from collections.abc import Iterable

from autotune.plans.facts import PROFILES, Facts
from autotune.plans.outcome import Status
from autotune.store.records import Measurement


def _not_positive(column: str) -> str:
    return f"NOT (typeof({column}) IN ('real', 'integer') AND {column} > 0 AND {column} < 9e999)"


#: Checks all trials, rounds and winners of a SQLite file at once, which Python would be slow at.
ANY_INVALID = f"""
    SELECT EXISTS (SELECT 1 FROM pragma_foreign_key_check)
    OR EXISTS (
        SELECT 1 FROM measurements
        WHERE NOT json_valid(config) OR config NOT LIKE '{{%' OR (status = 'ok' AND {_not_positive("time_us")})
        OR {" OR ".join(f"typeof({one}) != 'integer'" for one in ("created_ns", "workspace_bytes", "prepared_bytes"))}
        OR {" OR ".join(f"{one} NOT BETWEEN 0 AND 9e999" for one in ("time_us", "prepare_us", "error"))}
    )
    OR EXISTS (SELECT 1 FROM winners WHERE {_not_positive("time_us")} OR {_not_positive("pace")})
    OR EXISTS (SELECT 1 FROM rounds, json_each(times) WHERE {_not_positive("value")})
"""


def check_positive(what: str, values: Iterable[object]) -> None:
    for value in values:
        if not (isinstance(value, int | float) and 0 < value < math.inf):
            raise ValueError(f"{what} is {value!r:.40}")


def check_type(what: str, kind: type, values: Iterable[object]) -> None:
    for value in values:
        if not isinstance(value, kind):
            raise ValueError(f"{what} is {value!r:.40}")


def check_measurement(trial: Measurement) -> None:
    """Raises if a trial's row is damaged. Its configuration is validated later, by its algorithm."""
    check_type("a trial's text", str, (trial.id, trial.algorithm, trial.digest, trial.revision, trial.reason))
    check_type("a trial's date or size", int, (trial.created_ns, trial.workspace_bytes, trial.prepared_bytes))
    figures = trial.time_us, trial.prepare_us, trial.error
    check_positive("a trial's time or error", (figure for figure in figures if figure not in (None, 0)))
    if trial.status == Status.OK:
        check_positive("a trial's time", [trial.time_us])


def check_facts(facts: Facts) -> None:
    for field in dataclasses.fields(facts):
        if field.type in (str, int):
            check_type(f"a device's {field.name}", field.type, [getattr(facts, field.name)])
    check_positive("a device's size", (facts.compute_units, facts.max_work_items, facts.flops_bound or 1))
    check_positive("a device's size", (facts.subgroup_size, facts.register_file, facts.max_registers))
    if facts.profile not in PROFILES or facts.own_profile:
        raise ValueError(f"a device's profile is {facts.profile!r:.40}")
