"""The queries."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import sqlalchemy as sa

from autotune.errors import StoreError
from autotune.facts import Facts
from autotune.layers import problem_from
from autotune.outcome import Status
from autotune.problem import Problem
from autotune.store import ranking
from autotune.store.connection import Database
from autotune.store.models import Base, DeviceRow, MeasurementRow, OnDevice, ProblemRow, RoundRow, WinnerRow
from autotune.store.records import Measurement, Round, Winner

Record = TypeVar("Record", Measurement, Round, Facts)


class Store:
    """Every method is one transaction, and no connection stays open between them."""

    def __init__(self, database: Database) -> None:
        self._database = database

    @classmethod
    def create(cls, path: Path) -> Self:
        """Opens a database for writing, and makes it if need be."""
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StoreError(f"cannot make the folder of {path}: {error.strerror}; choose another file") from None
        database = Database(path, writable=True)
        database.migrate()
        return cls(database)

    @classmethod
    def existing(cls, path: Path) -> Self | None:
        """Opens a database for reading. None if there is nothing there yet."""
        database = Database(path, writable=False)
        return cls(database) if path.exists() and database.has_schema() else None

    def add(
        self, problem: Problem, facts: Facts, measurements: Sequence[Measurement] = (), rounds: Sequence[Round] = ()
    ) -> None:
        """Stores them, and brings the problem's winners up to date."""
        key = _key(problem, facts)
        with self._database.transaction(write=True) as connection:
            _ensure(connection, ProblemRow, key["problem_id"], _problem_columns(problem))
            device = {"name": facts.name, "driver": facts.driver, "facts": dataclasses.asdict(facts)}
            _ensure(connection, DeviceRow, key["device_id"], device)
            _insert(connection, MeasurementRow, [vars(measurement) | key for measurement in measurements])
            _insert(connection, RoundRow, [vars(held) | key for held in rounds])

            all_rounds = [_record(Round, row) for row in _rows(connection, RoundRow, key)]
            entries = None if rounds else _extended(connection, key, measurements)
            if entries is None:
                entries = ranking.paces(map(_measurement, _rows(connection, MeasurementRow, key)), all_rounds)
            connection.execute(sa.delete(WinnerRow).filter_by(**key))
            winners = [
                {"measurement_id": winner.measurement.id, "time_us": winner.time_us, "pace": winner.pace, **key}
                for winner in ranking.winners(entries, all_rounds)
            ]
            _insert(connection, WinnerRow, winners)

    def measurements(self, problem: Problem, facts: Facts) -> list[Measurement]:
        with self._database.transaction() as connection:
            found = map(_measurement, _rows(connection, MeasurementRow, _key(problem, facts)))
            return sorted(found, key=lambda measurement: measurement.created_ns)

    def rounds(self, problem: Problem, facts: Facts) -> list[Round]:
        with self._database.transaction() as connection:
            return [_record(Round, row) for row in _rows(connection, RoundRow, _key(problem, facts))]

    def winners(self, problem: Problem, facts: Facts) -> list[Winner]:
        """The fastest first."""
        with self._database.transaction() as connection:
            return _winners(connection, _key(problem, facts))

    def trials(self, problem: Problem, facts: Facts) -> int:
        """How many distinct Plans have a verdict."""
        count = sa.select(sa.func.count(MeasurementRow.digest.distinct())).filter_by(**_key(problem, facts))
        with self._database.transaction() as connection:
            return connection.scalar(count.where(MeasurementRow.status != Status.INTERRUPTED)) or 0

    def tuned(self) -> list[tuple[Problem, Facts]]:
        """Each problem and device that has a winner."""
        pairs = sa.select(WinnerRow.problem_id, WinnerRow.device_id).distinct()
        with self._database.transaction() as connection:
            devices = {row["id"]: _record(Facts, row["facts"]) for row in _rows(connection, DeviceRow, {})}
            problems = {row["id"]: _problem(row) for row in _rows(connection, ProblemRow, {})}
            return [(problems[problem], devices[device]) for problem, device in sorted(connection.execute(pairs))]


def _problem_columns(problem: Problem) -> dict[str, Any]:
    return {"shape": problem.shape()} | {key: getattr(problem, key) for key in ("precision", "layout", "sparsity")}


def _key(problem: Problem, facts: Facts) -> dict[str, Any]:
    def digest(value: object) -> str:
        return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]

    return {"problem_id": digest(_problem_columns(problem)), "device_id": digest([facts.name, facts.driver])}


def _rows(connection: sa.Connection, model: type[Base], key: Mapping[str, Any]) -> Sequence[sa.RowMapping]:
    return connection.execute(sa.select(model.__table__).filter_by(**key)).mappings().all()


def _insert(connection: sa.Connection, model: type[OnDevice], rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(sa.insert(model), rows)


def _ensure(connection: sa.Connection, model: type[Base], row_id: str, columns: dict[str, Any]) -> None:
    if not _rows(connection, model, {"id": row_id}):
        connection.execute(sa.insert(model), {"id": row_id, **columns})


def _record(kind: type[Record], row: Mapping[Any, Any]) -> Record:
    return kind(**{field.name: row[field.name] for field in dataclasses.fields(kind) if field.name in row})


def _measurement(row: Mapping[Any, Any]) -> Measurement:
    return _record(Measurement, {**row, "status": Status(row["status"])})


def _problem(row: sa.RowMapping) -> Problem:
    problem = problem_from(row["shape"], precision=row["precision"], layout=row["layout"])
    return dataclasses.replace(problem, sparsity=row["sparsity"])


def _winners(connection: sa.Connection, key: Mapping[str, Any]) -> list[Winner]:
    query = sa.select(MeasurementRow.__table__, WinnerRow.time_us.label("confirmed_us"), WinnerRow.pace)
    wanted = (getattr(WinnerRow, column) == value for column, value in key.items())
    rows = connection.execute(query.join(WinnerRow).where(*wanted)).mappings()
    return ranking.in_order(Winner(_measurement(row), row["confirmed_us"], row["pace"]) for row in rows)


def _extended(connection: sa.Connection, key: Mapping[str, Any], new: Sequence[Measurement]) -> list[Winner] | None:
    """The winners so far and the new measurements, which is all that the next winners can come from.

    None if a Plan was measured again: it may have lost its place, so that the whole history counts.
    """
    digests = [measurement.digest for measurement in new]
    count = sa.select(sa.func.count(MeasurementRow.id)).filter_by(**key).where(MeasurementRow.digest.in_(digests))
    if connection.scalar(count) != len(set(digests)):
        return None
    return _winners(connection, key) + [ranking.unconfirmed(found) for found in new if found.status == Status.OK]
