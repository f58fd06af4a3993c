"""Every trial in an Optuna database, with a study for each layer and device."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from optuna import logging
from optuna.distributions import CategoricalDistribution, distribution_to_json
from optuna.storages import RDBStorage
from optuna.study import StudyDirection

from autotune.common.errors import StoreError
from autotune.common.wording import printable
from autotune.plans.outcome import Status
from autotune.report.histories import History
from autotune.report.views import device_names
from autotune.selection.choice import subject
from autotune.store import Measurement

ATTRIBUTES = ("status", "reason", "error", "prepare_us", "workspace_bytes")


def write_studies(histories: Sequence[History], path: Path) -> None:
    """Writes a study for each history. Optuna would take minutes to add a run's trials, so those go in as rows."""
    logging.set_verbosity(logging.WARNING)
    storage = RDBStorage(sa.URL.create("sqlite", database=str(path)).render_as_string())
    devices, ids = device_names([history.facts for history in histories]), itertools.count(1)
    try:
        (schema := sa.MetaData()).reflect(storage.engine)
        for number, history in enumerate(histories, start=1):
            name = f"{number}. {printable(history.layer.name):.200} on {devices[history.facts]:.200}"
            study = storage.create_new_study([StudyDirection.MINIMIZE], f"{name}, {history.layer.problem.precision}")
            tables = defaultdict(list)
            for table, row in _rows(history, study, ids):
                tables[table].append(row)
            with storage.engine.begin() as connection:
                for table, rows in tables.items():
                    connection.execute(schema.tables[table].insert(), rows)
    except sa.exc.DBAPIError as error:
        raise StoreError(f"cannot write the studies: {error.orig}; fix that or choose another file") from None
    finally:
        storage.remove_session()
        storage.engine.dispose()


def _rows(history: History, study: int, ids: Iterator[int]) -> Iterator[tuple[str, dict[str, Any]]]:
    for key, value in subject(history.layer.name, history.layer.problem, history.facts).items():
        yield "study_user_attributes", {"study_id": study, "key": key, "value_json": json.dumps(value)}
    seen = defaultdict(set)
    for key, value in itertools.chain.from_iterable(_parameters(trial).items() for trial in history.trials):
        seen[key].add(value)
    choices = {key: sorted(values) for key, values in seen.items()}
    distributions = {key: distribution_to_json(CategoricalDistribution(values)) for key, values in choices.items()}

    for number, trial in enumerate(history.trials):
        own, passed = {"trial_id": next(ids)}, trial.status == Status.OK
        ended = datetime.fromtimestamp(trial.created_ns / 1e9, UTC)
        times = {"datetime_start": ended, "datetime_complete": ended}
        yield "trials", own | times | {"number": number, "study_id": study, "state": "COMPLETE" if passed else "FAIL"}
        if passed:
            time_us = history.confirmed.get(trial.id, trial.time_us)
            yield "trial_values", own | {"objective": 0, "value": time_us, "value_type": "FINITE"}
        for key, value in _parameters(trial).items():
            place = {"param_value": choices[key].index(value), "distribution_json": distributions[key]}
            yield "trial_params", own | place | {"param_name": key}
        for key in ATTRIBUTES:
            yield "trial_user_attributes", own | {"key": key, "value_json": json.dumps(getattr(trial, key))}


def _parameters(trial: Measurement) -> dict[str, Any]:
    return {"algorithm": trial.algorithm} | {f"{trial.algorithm}.{key}": value for key, value in trial.config.items()}
