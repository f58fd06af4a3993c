"""SQLite files that are old, damaged, read-only or out of room."""

import shutil
import sqlite3
import warnings
from contextlib import closing

import pytest

import autotune
from autotune.devices import Device
from autotune.plans.outcome import Status
from autotune.problems.limits import Limits
from autotune.selection import Selector
from autotune.store import Store, upkeep
from tests.helpers import GPU, ROOT, shape
from tests.store.test_store import trial
from tests.support.commands import cli

SHAPE = "1,8,8,8,8,3,3"
#: Written by real runs of each schema. They are never made again.
KEPT = sorted(ROOT.glob("tests/databases/*.db"))
RELEASED = sorted(ROOT.glob("tests/releases/*/results.db"))


def tables(path):
    with closing(sqlite3.connect(path)) as connection:
        names = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'alembic%'")
        found = {name: set(connection.execute(f"SELECT * FROM {name}")) for (name,) in names.fetchall()}
    return {name: rows for name, rows in found.items() if rows}


def everything(store):
    queries = store.measurements, store.rounds, store.winners
    return store.names(), [[query(*pair) for query in queries] for pair in store.searched()]


@pytest.mark.parametrize("kept", KEPT + RELEASED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_database_of_an_earlier_release_opens_whole(kept, db, tmp_path):
    shutil.copy(kept, db)
    before, read = tables(db), everything(Store.existing(db))
    counts = [sum(map(len, column)) for column in zip(*read[1], strict=True)]
    assert counts == [len(before[name]) for name in ("measurements", "rounds", "winners")]
    assert (cli("db", "info")[0], cli("db", "export")[0]) == (0, 0)
    upkeep.merge(Store.existing(db), Store.create(tmp_path / "merged.db"))
    assert db.read_bytes() == kept.read_bytes()

    assert everything(Store.create(db)) == read
    assert tables(db) == tables(tmp_path / "merged.db") == before


def test_the_winners_of_an_earlier_release_still_serve(db):
    """Their kernels have changed since, and some of their parameters have other names."""
    store, renamed = Store.existing(shutil.copy(ROOT / "tests/databases/autotune_3.db", db)), 0
    for problem, facts in store.tuned():
        selector, winners = Selector(Device(0, None, facts), Limits(), store, None), store.winners(problem, facts)
        assert selector.select(problem, exact=True).source == "tuned"
        serving = list(selector.usable(selector.fitter(problem), winners))
        assert [stored.winner for stored in serving] == winners
        renamed += sum(bool(one.winner.measurement.config.keys() - one.algorithm.config.keys()) for one in serving)
    assert renamed


def scribble(db):
    with closing(sqlite3.connect(db)) as connection:
        pages = connection.execute("SELECT rootpage FROM sqlite_master WHERE tbl_name = 'winners'").fetchall()
    with db.open("r+b") as file:
        for (page,) in pages:
            file.seek(4096 * (page - 1))
            file.write(b"\xff" * 4096)


def edited(script):
    def edit(db):
        with closing(sqlite3.connect(db)) as connection:
            connection.executescript(script)

    return edit


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda db: db.write_text("some notes\n" * 100), "not a database"),
        (lambda db: db.write_bytes(db.read_bytes()[:20_000]), "malformed"),
        (scribble, "malformed|damaged"),
        (edited("UPDATE measurements SET config = '{'"), "damaged"),
        (edited("UPDATE measurements SET time_us = NULL"), "damaged"),
        (edited("UPDATE measurements SET time_us = 0"), "damaged"),
        (edited("UPDATE measurements SET error = 'small'"), "damaged"),
        (edited("UPDATE measurements SET workspace_bytes = 'none'"), "damaged"),
        (edited("UPDATE winners SET pace = 0"), "damaged"),
        (edited("UPDATE winners SET time_us = 'fast'"), "damaged"),
        (edited("DELETE FROM measurements"), "damaged"),
        (edited("DROP TABLE alembic_version"), "another program's"),
        (edited("UPDATE alembic_version SET version_num = 'autotune_99'"), "newer"),
    ],
)
def test_a_spoiled_file_is_never_changed_and_the_library_goes_on(spoil, message, db, tmp_path):
    shutil.copy(KEPT[0], db)
    spoil(db)
    before = db.read_bytes()
    commands = [["run", "--shape", SHAPE], ["best", "--shape", SHAPE], ["db", "info"]]
    commands += [["db", "prune", "--losers", "--yes"], ["db", "merge", KEPT[0]]]
    for arguments in [*commands, ["db", "merge", db, "--db", tmp_path / "new.db"]]:
        status, _, errors = cli(*arguments)
        assert (status, errors.count("\n")) == (1, 1)
        assert any(words in errors for words in message.split("|"))
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert {autotune.best(text)["source"] for text in (SHAPE, "1,4,4,4,4,1,1")} <= {"nearest", "default"}
    assert len(caught) == 1
    assert (db.read_bytes(), (tmp_path / "new.db").exists()) == (before, False)


@pytest.mark.parametrize(
    "change",
    [
        "measurements SET config = '[]'",
        "measurements SET problem_id = 'gone'",
        "measurements SET status = 'odd'",
        "problems SET shape = '{}'",
        "devices SET facts = '[]'",
        "devices SET facts = json_set(facts, '$.compute_units', 0)",
        "devices SET facts = json_set(facts, '$.driver', 'another')",
        "problems SET sparsity = 'some'",
        "measurements SET created_ns = 'today'",
        "rounds SET times = '[]'",
    ],
)
def test_rows_that_make_no_sense_get_a_message(change, db):
    shutil.copy(KEPT[0], db)
    edited(f"UPDATE {change}")(db)
    status, _, errors = cli("db", "info")
    assert (status, "is damaged" in errors) == (1, True)


@pytest.mark.slow
def test_a_full_disk_ends_the_run_with_a_message_and_no_damage(db, monkeypatch):
    Store.create(db).add(shape("1,1,1,1,1,1,1"), GPU, [trial("filler", None, status=Status.WRONG, reason="x" * 2500)])
    connect, pages = sqlite3.connect, db.stat().st_size // 4096

    def cramped(*arguments, **options):
        """SQLite treats this limit as it does a full disk."""
        (connection := connect(*arguments, **options)).execute(f"PRAGMA max_page_count = {pages}")
        return connection

    monkeypatch.setattr(sqlite3, "connect", cramped)
    status, _, errors = cli("run", "--shape", SHAPE, "--trials", 40)
    assert (status, "disk is full" in errors.splitlines()[-1]) == (1, True)
    (store := Store.existing(db)).database.check()
    assert autotune.best(SHAPE)["trials"] == len(store.measurements(*store.tuned()[0]))
