"""Merging and pruning. Each takes one problem on one device at a time, so that tuning goes on meanwhile."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from autotune.plans.facts import Facts
from autotune.plans.outcome import Status
from autotune.problems.tunable import Tunable
from autotune.store import identity, rows
from autotune.store.models import (
    Base,
    CeilingsRow,
    DeviceRow,
    MeasurementRow,
    NameRow,
    ProblemRow,
    RoundRow,
    SizingRow,
    UnitRow,
)
from autotune.store.ranking import Ranking
from autotune.store.records import Measurement
from autotune.store.store import Store

#: Databases limit how many values one statement may have.
CHUNK = 500


def merge(source: Store, target: Store, report: Callable[[float], None] = lambda done: None) -> int:
    """Adds what `target` lacks, and gives the number of new trials. It is a union, so order does not matter."""
    pairs = source.searched()
    with source.database.transaction() as connection:
        devices = rows.select(connection, DeviceRow)
        tables: dict[type[Base], Sequence[sa.RowMapping]] = {ProblemRow: rows.select(connection, ProblemRow)}
        tables |= {model: rows.history(connection, model) for model in (NameRow, CeilingsRow, UnitRow, SizingRow)}
    with target.database.transaction(write=True) as connection:
        _add_devices(connection, devices)
        for model, found in tables.items():
            _add_missing(connection, model, found, {})

    added = 0
    for number, key in enumerate((rows.key(*pair) for pair in pairs), start=1):
        with source.database.transaction() as connection:
            trials, rounds = rows.measurements(connection, key), rows.rounds(connection, key)
            Ranking(trials, rounds)  # Damaged rows raise here, so the error names the source and nothing is copied.
        with target.database.transaction(write=True) as connection:
            new = _add_missing(connection, MeasurementRow, [vars(trial) | key for trial in trials], key)
            if _add_missing(connection, RoundRow, [vars(held) | key for held in rounds], key) or new:
                rows.replace_winners(connection, key, rows.whole_ranking(connection, key).winners)
        added += new
        report(number / len(pairs))
    return added


def _add_missing(
    connection: sa.Connection, model: type[Base], found: Sequence[Mapping[Any, Any]], key: rows.Key
) -> int:
    known = set(connection.scalars(sa.select(model.__table__.c.id).filter_by(**key)))
    new = [row for row in found if row["id"] not in known]
    rows.insert(connection, model, new)
    return len(new)


def _add_devices(connection: sa.Connection, devices: Sequence[sa.RowMapping]) -> None:
    """Adds the missing devices. Where two databases differ on a device's facts, the fuller ones stay."""

    def fullness(facts: dict[str, Any]) -> tuple[int, int, str]:
        return len(facts), len(facts.get("features", ())), json.dumps(facts, sort_keys=True)

    _add_missing(connection, DeviceRow, devices, {})
    known = {row["id"]: row["facts"] for row in rows.select(connection, DeviceRow)}
    for row in devices:
        if fullness(row["facts"]) > fullness(known[row["id"]]):
            connection.execute(sa.update(DeviceRow).filter_by(id=row["id"]).values(facts=row["facts"]))


@dataclass(frozen=True)
class Surplus:
    """Trials of one problem on one device that could go."""

    problem: Tunable
    facts: Facts
    trials: Sequence[Measurement]


def surplus(store: Store, problem: Tunable, facts: Facts, unwanted: Callable[[Measurement], bool]) -> Surplus:
    """The interrupted trials, and all trials of the Plans whose latest is `unwanted`, unless the winners need them."""
    with store.database.transaction() as connection:
        trials, needed = _trials_and_needed(connection, rows.key(problem, facts))
    latest = identity.latest_by_plan(trials)
    gone = {digest for digest, found in latest.items() if digest not in needed and unwanted(found)}
    return Surplus(problem, facts, [one for one in trials if one.digest in gone or one.status == Status.INTERRUPTED])


def remove(store: Store, found: Surplus) -> int:
    """Removes the trials that are still surplus, and says how many. The winners stay as they are."""
    with store.database.transaction(write=True) as connection:
        _, needed = _trials_and_needed(connection, rows.key(found.problem, found.facts))
        ids = [one.id for one in found.trials if one.digest not in needed or one.status == Status.INTERRUPTED]
        for start in range(0, len(ids), CHUNK):
            connection.execute(sa.delete(MeasurementRow).where(MeasurementRow.id.in_(ids[start : start + CHUNK])))
    return len(ids)


def _trials_and_needed(connection: sa.Connection, key: rows.Key) -> tuple[list[Measurement], set[str]]:
    """All trials, and the digests of the Plans that must stay if the winners are to be derived again unchanged.

    A Plan's trials stay or go together, or an early success could outlive the failure that followed it.
    """
    trials, rounds = rows.measurements(connection, key), rows.rounds(connection, key)
    ranking = Ranking(trials, rounds)
    winners = {winner.measurement.id for winner in (*ranking.winners, *rows.winners(connection, key))}
    # Once all the winners of a generation have been measured again, nothing depends on it.
    finished = ranking.superseded.keys() - {ranking.generations[winner] for winner in winners}
    ids = {entry.measurement.id for entry in ranking.fronts}.union(winners, *(held.times for held in rounds))
    kept = [trial for trial in trials if trial.id in ids and ranking.generations[trial.id] not in finished]
    # The latest success of a configuration replaces its old time, and the latest failure may be what bars it.
    ended = identity.oldest_first(trial for trial in trials if trial.status != Status.INTERRUPTED)
    latest = {(identity.key_of(trial), trial.status == Status.OK): trial for trial in ended}
    configurations = set(map(identity.key_of, kept))
    kept += [trial for (configuration, _), trial in latest.items() if configuration in configurations]
    return trials, {trial.digest for trial in kept}
