"""The queries and the writes of the tuning database."""

import dataclasses
import os
import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from autotune.common.errors import InputError, StoreError
from autotune.common.paths import Location, packaged
from autotune.layers import Layer
from autotune.plans.facts import Facts
from autotune.plans.outcome import Status
from autotune.problems.convolution import Problem
from autotune.problems.tunable import Tunable
from autotune.store import identity, ranking, rows
from autotune.store.connection import Database, connect
from autotune.store.locations import is_absent
from autotune.store.models import (
    CeilingsRow,
    DeviceRow,
    MeasurementRow,
    NameRow,
    RoundRow,
    SizingRow,
    UnitRow,
    WinnerRow,
)
from autotune.store.ranking import Ranking
from autotune.store.records import INCUMBENT, Ceilings, Entry, Measurement, Round, TunedSizing, TunedSizings, Winner
from autotune.store.validation import check_positive, check_type


class Store:
    """A tuning database. Every method is one transaction, and nothing stays locked between them."""

    def __init__(self, database: Database) -> None:
        self.database = database

    @classmethod
    def create(cls, location: Location) -> Self:
        """Opens a database for writing. It makes one if need be, and brings an older one up to date."""
        if isinstance(location, Path):
            if os.path.realpath(location) == os.path.realpath(packaged("results.db")):
                raise InputError(f"{location} holds the results that ship with the package; choose another database")
            try:
                location.parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise StoreError(f"cannot make the folder of {location}: {error.strerror}; choose another") from None
        database = connect(location, writable=True)
        database.migrate()
        return cls(database)

    @classmethod
    def existing(cls, location: Location) -> Self | None:
        """Opens a database for reading. None if there is nothing there yet."""
        if is_absent(location):
            return None
        database = connect(location, writable=False)
        return cls(database) if database.schema() else None

    def add(
        self, problem: Tunable, facts: Facts, measurements: Sequence[Measurement] = (), rounds: Sequence[Round] = ()
    ) -> None:
        """Stores them, and brings the problem's winners up to date."""
        key = rows.key(problem, facts)
        with self.database.transaction(write=True) as connection:
            rows.ensure_problem(connection, problem)
            rows.ensure_device(connection, facts)
            rows.insert(connection, MeasurementRow, [vars(measurement) | key for measurement in measurements])
            rows.insert(connection, RoundRow, [vars(held) | key for held in rounds])
            winners = None if rounds else _extended(connection, key, measurements)
            rows.replace_winners(connection, key, winners or rows.whole_ranking(connection, key).winners)

    def add_names(self, layers: Iterable[Layer]) -> None:
        """Notes what the layers are called, and in which order, for reports."""
        with self.database.transaction(write=True) as connection:
            known = {(row["problem_id"], row["name"]) for row in rows.select(connection, NameRow)}
            now, new = time.time_ns(), []
            for place, (problem, name) in enumerate(dict.fromkeys((layer.problem, layer.name) for layer in layers)):
                if (owner := problem.id, name) not in known:
                    rows.ensure_problem(connection, problem)
                    new.append(vars(Entry(created_ns=now + place)) | {"problem_id": owner, "name": name})
            rows.insert(connection, NameRow, new)

    def add_ceilings(self, facts: Facts, ceilings: Ceilings) -> None:
        with self.database.transaction(write=True) as connection:
            rows.ensure_device(connection, facts)
            rows.insert(connection, CeilingsRow, [vars(ceilings) | {"device_id": rows.device_id(facts)}])

    def add_sizings(self, facts: Facts, launcher: str, sizings: Iterable[TunedSizing]) -> None:
        owner = {"device_id": rows.device_id(facts), "launcher": launcher}
        with self.database.transaction(write=True) as connection:
            rows.ensure_device(connection, facts)
            rows.insert(connection, SizingRow, [vars(sizing) | owner for sizing in sizings])

    def add_unit(self, facts: Facts, unit: str) -> None:
        """Notes which device is at `unit`, and renews its facts: an older release knew fewer of them."""
        device_id = rows.device_id(facts)
        with self.database.transaction(write=True) as connection:
            rows.ensure_device(connection, facts)
            connection.execute(sa.update(DeviceRow).filter_by(id=device_id).values(facts=dataclasses.asdict(facts.own)))
            seen = rows.history(connection, UnitRow, unit=unit)
            if not seen or seen[-1]["device_id"] != device_id:
                rows.insert(connection, UnitRow, [vars(Entry()) | {"device_id": device_id, "unit": unit}])

    def measurements(self, problem: Tunable, facts: Facts) -> list[Measurement]:
        """A problem's trials on a device, the oldest first."""
        with self.database.transaction() as connection:
            return rows.measurements(connection, rows.key(problem, facts))

    def rounds(self, problem: Tunable, facts: Facts) -> list[Round]:
        with self.database.transaction() as connection:
            return rows.rounds(connection, rows.key(problem, facts))

    def winners(self, problem: Tunable, facts: Facts) -> list[Winner]:
        """A problem's winners on a device, the fastest first."""
        with self.database.transaction() as connection:
            found = rows.winners(connection, rows.key(problem, facts))
        # Earlier releases kept a configuration among the winners once for each revision of its kernel.
        replaced = identity.replacements(winner.measurement for winner in found)
        return [winner for winner in found if winner.measurement.id not in replaced]

    def ranking(self, problem: Tunable, facts: Facts) -> Ranking:
        """Ranks every trial of the problem, and so reads far more than `winners`."""
        with self.database.transaction() as connection:
            return rows.whole_ranking(connection, rows.key(problem, facts))

    def across_drivers(self, problem: Tunable, facts: Facts, pick: Callable[[Ranking], list[Winner]]) -> list[Winner]:
        """What `pick` takes from the ranking under each driver of a device model, the fastest first.

        A configuration counts only under one driver: that of `facts` if it passed there, or else the latest used.
        """
        with self.database.transaction() as connection:
            drivers = [row["driver"] for row in rows.select(connection, DeviceRow, name=facts.name)]
            keys = {driver: rows.key(problem, dataclasses.replace(facts, driver=driver)) for driver in drivers}
            rankings = {driver: rows.whole_ranking(connection, key) for driver, key in keys.items()}

        def precedence(driver: str) -> tuple[bool, int]:
            return driver == facts.driver, max((e.measurement.created_ns for e in rankings[driver].entries), default=0)

        found: list[Winner] = []
        seen: set[Hashable] = set()
        for driver in sorted(rankings, key=precedence, reverse=True):
            new = (winner for winner in pick(rankings[driver]) if identity.key_of(winner.measurement) not in seen)
            found += [dataclasses.replace(one, other_driver=None if driver == facts.driver else driver) for one in new]
            seen |= {identity.key_of(entry.measurement) for entry in rankings[driver].entries}
        return ranking.in_order(found)

    def has_failed(self, problem: Tunable, facts: Facts, digest: str) -> bool:
        """Whether the latest trial of a Plan failed."""
        with self.database.transaction() as connection:
            trials = rows.measurements(connection, rows.key(problem, facts) | {"digest": digest})
        return bool(identity.failed_plans(trials))

    def trials(self, problem: Tunable, facts: Facts) -> int:
        """How many distinct configurations have passed or failed in a search."""
        in_a_search = MeasurementRow.status != Status.INTERRUPTED, MeasurementRow.reason != INCUMBENT
        query = sa.select(MeasurementRow.algorithm, MeasurementRow.config).filter_by(**rows.key(problem, facts))
        with self.database.transaction() as connection:
            found = connection.execute(query.where(*in_a_search)).all()
            return len({identity.configuration_key(algorithm, config) for algorithm, config in found})

    def tuned(self) -> list[tuple[Problem, Facts]]:
        """Each problem and device that has a winner."""
        return self._pairs(WinnerRow)

    def searched(self) -> list[tuple[Problem, Facts]]:
        """Each problem and device that has a trial, even if all of them failed."""
        return self._pairs(MeasurementRow)

    def names(self) -> dict[Problem, list[str]]:
        """The problems and their names, both in the order in which they were first tuned."""
        names: dict[Problem, dict[str, None]] = {}
        with self.database.transaction() as connection:
            problems, found = rows.problems(connection), rows.history(connection, NameRow)
            check_type("a layer's name", str, (row["name"] for row in found))
            for row in found:
                names.setdefault(problems[row["problem_id"]], {})[row["name"]] = None
        return {problem: list(known) for problem, known in names.items()}

    def ceilings(self, facts: Facts) -> Ceilings | None:
        """The highest ceilings that were measured, since other work on a device can only lower them."""
        with self.database.transaction() as connection:
            found = rows.history(connection, CeilingsRow, device_id=rows.device_id(facts))
            check_positive("a ceiling", (row[column] for row in found for column in ("flops", "bandwidth")))
        if not found:
            return None
        return Ceilings(flops=max(row["flops"] for row in found), bandwidth=max(row["bandwidth"] for row in found))

    def sizings(self, facts: Facts, launcher: str) -> TunedSizings:
        """The latest of each step."""
        with self.database.transaction() as connection:
            found = rows.history(connection, SizingRow, device_id=rows.device_id(facts), launcher=launcher)
            sizes = [row[column] for row in found for column in ("vector", "items")]
            check_type("a sizing", int, sizes)
            check_positive("a sizing", filter(None, sizes))
        return {row["step"]: rows.record(TunedSizing, row) for row in found}

    def devices(self) -> list[Facts]:
        """The stored devices, the one with the latest trial first."""
        latest = sa.select(MeasurementRow.device_id, sa.func.max(MeasurementRow.created_ns)).group_by("device_id")
        with self.database.transaction() as connection:
            devices, used = rows.devices(connection), {row[0]: row[1] for row in connection.execute(latest).all()}
            return [devices[key] for key in sorted(devices, key=lambda key: (-used.get(key, 0), key))]

    def device_at(self, unit: str) -> Facts | None:
        """The device that was last found at `unit`."""
        with self.database.transaction() as connection:
            seen = rows.history(connection, UnitRow, unit=unit)
            return rows.devices(connection)[seen[-1]["device_id"]] if seen else None

    def _pairs(self, model: type[MeasurementRow | WinnerRow]) -> list[tuple[Problem, Facts]]:
        pairs = sa.select(model.problem_id, model.device_id).distinct()
        with self.database.transaction() as connection:
            problems, devices = rows.problems(connection), rows.devices(connection)
            return [(problems[problem], devices[device]) for problem, device in sorted(connection.execute(pairs).all())]


def _extended(connection: sa.Connection, key: rows.Key, new: Sequence[Measurement]) -> list[Winner] | None:
    """The next winners, from the present ones and the new trials alone, which keeps a long search cheap.

    None if a Plan or a winner was measured again: that can change the places of the others.
    """
    digests = [measurement.digest for measurement in new]
    count = sa.select(sa.func.count(MeasurementRow.id)).filter_by(**key).where(MeasurementRow.digest.in_(digests))
    if connection.scalar(count) != len(set(digests)):
        return None
    winners = rows.winners(connection, key)
    if identity.replacements([*(winner.measurement for winner in winners), *new]):
        return None
    return ranking.extended(winners, new, rows.rounds(connection, key))
