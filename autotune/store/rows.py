"""Converts between records and rows, inside a transaction that the caller holds."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import sqlalchemy as sa

from autotune.layers import problem_from
from autotune.plans.facts import Facts
from autotune.plans.outcome import Status
from autotune.problems.convolution import Problem
from autotune.problems.tunable import Tunable, digest
from autotune.store import ranking
from autotune.store.models import Base, DeviceRow, MeasurementRow, ProblemRow, RoundRow, WinnerRow
from autotune.store.records import Measurement, Round, TunedSizing, Winner
from autotune.store.validation import check_facts, check_measurement, check_positive, check_type

Record = TypeVar("Record", Measurement, Round, TunedSizing, Facts)
#: A `problem_id` and a `device_id`.
Key = Mapping[str, Any]

#: Takes a `Key`. It is built once, since that takes longer than running it.
WINNERS_QUERY = (
    sa.select(MeasurementRow.__table__, WinnerRow.time_us.label("confirmed_us"), WinnerRow.pace)
    .select_from(WinnerRow)
    .outerjoin(MeasurementRow.__table__)
    .where(WinnerRow.problem_id == sa.bindparam("problem_id"), WinnerRow.device_id == sa.bindparam("device_id"))
)


def device_id(facts: Facts) -> str:
    return digest([facts.name, facts.driver])


def key(problem: Tunable, facts: Facts) -> dict[str, Any]:
    return {"problem_id": problem.id, "device_id": device_id(facts)}


def select(connection: sa.Connection, model: type[Base], **equal: Any) -> Sequence[sa.RowMapping]:
    return connection.execute(sa.select(model.__table__).filter_by(**equal)).mappings().all()


def history(connection: sa.Connection, model: type[Base], **equal: Any) -> Sequence[sa.RowMapping]:
    """The rows of a table that older databases may lack, the oldest first."""
    found = select(connection, model, **equal) if sa.inspect(connection).has_table(model.__tablename__) else []
    check_type(f"a date in {model.__tablename__}", int, (row["created_ns"] for row in found))
    return sorted(found, key=lambda row: (row["created_ns"], row["id"]))


def insert(connection: sa.Connection, model: type[Base], rows: Sequence[Mapping[Any, Any]]) -> None:
    if rows:
        connection.execute(sa.insert(model), rows)


def ensure_problem(connection: sa.Connection, problem: Tunable) -> None:
    _ensure(connection, ProblemRow, problem.id, problem.identity())


def ensure_device(connection: sa.Connection, facts: Facts) -> None:
    columns = {"name": facts.name, "driver": facts.driver, "facts": dataclasses.asdict(facts.own)}
    _ensure(connection, DeviceRow, device_id(facts), columns)


def record(kind: type[Record], row: Mapping[Any, Any]) -> Record:
    return kind(**{field.name: row[field.name] for field in dataclasses.fields(kind) if field.name in row})


def problems(connection: sa.Connection) -> dict[str, Problem]:
    query = sa.select(*(sa.cast(column, sa.String) for column in ProblemRow.__table__.columns))
    return {row[0]: _problem(*row) for row in connection.execute(query).all()}


def devices(connection: sa.Connection) -> dict[str, Facts]:
    found = {row["id"]: record(Facts, row["facts"]) for row in select(connection, DeviceRow)}
    for row_id, facts in found.items():
        check_facts(facts)
        if device_id(facts) != row_id:
            raise ValueError("a device does not match its id")
    return found


def measurements(connection: sa.Connection, key: Key) -> list[Measurement]:
    """The trials that match `key`, the oldest first."""
    found = map(_measurement, select(connection, MeasurementRow, **key))
    return sorted(found, key=lambda measurement: measurement.created_ns)


def rounds(connection: sa.Connection, key: Key) -> list[Round]:
    found = [record(Round, row) for row in select(connection, RoundRow, **key)]
    check_type("a round's date", int, (held.created_ns for held in found))
    check_type("a round's table of times", dict, (held.times for held in found))
    check_positive("a round's time", (time_us for held in found for time_us in held.times.values()))
    return found


def winners(connection: sa.Connection, key: Key) -> list[Winner]:
    rows = connection.execute(WINNERS_QUERY, key).mappings().all()
    if any(row["id"] is None for row in rows):
        raise ValueError("a winner's trial is missing")
    check_positive("a winner's time", (row[column] for row in rows for column in ("confirmed_us", "pace")))
    return ranking.in_order(Winner(_measurement(row), row["confirmed_us"], row["pace"]) for row in rows)


def replace_winners(connection: sa.Connection, key: Key, found: Sequence[Winner]) -> None:
    connection.execute(sa.delete(WinnerRow).filter_by(**key))
    new = [{"measurement_id": one.measurement.id, "time_us": one.time_us, "pace": one.ranking_us} for one in found]
    insert(connection, WinnerRow, [{**row, **key} for row in new])


def whole_ranking(connection: sa.Connection, key: Key) -> ranking.Ranking:
    return ranking.Ranking(measurements(connection, key), rounds(connection, key))


@lru_cache(maxsize=2**14)
def _problem(row_id: str, shape: str, precision: str, layout: str, sparsity: str) -> Problem:
    """Parses a problem's row. It is cached, since the search for each layer's neighbours reads all problems."""
    dense = problem_from(json.loads(shape), precision=precision, layout=layout)
    problem = dataclasses.replace(dense, sparsity=sparsity)
    if problem.id != row_id:
        raise ValueError("a problem does not match its id")
    return problem


def _ensure(connection: sa.Connection, model: type[Base], row_id: str, columns: dict[str, Any]) -> None:
    if not select(connection, model, id=row_id):
        connection.execute(sa.insert(model), {"id": row_id, **columns})


def _measurement(row: Mapping[Any, Any]) -> Measurement:
    found = record(Measurement, {**row, "status": Status(row["status"])})
    check_measurement(found)
    return found
