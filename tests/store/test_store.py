"""The contract of a store, which SQLite and PostgreSQL both keep."""

import dataclasses
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st

import autotune
from autotune.common import paths
from autotune.common.errors import NotTunedError, StoreError
from autotune.layers import Layer
from autotune.plans.outcome import Status
from autotune.store import Ceilings, Measurement, Ranking, Round, Store, upkeep
from autotune.store.connection import connect
from autotune.store.models import Base
from tests.helpers import GPU, ROOT, shape
from tests.support.commands import cli
from tests.support.postgres import PASSWORD, running_server

PROBLEM = shape("1,8,8,8,8,3,3")


def trial(digest, time_us, **changes):
    fields = {
        "algorithm": "a",
        "config": {digest: 1},
        "revision": "r",
        "status": Status.OK,
        "error": 1e-7,
        "prepare_us": 0.0,
    }
    sizes = {"workspace_bytes": 0, "prepared_bytes": 0}
    return Measurement(digest=digest, time_us=time_us, **fields | sizes | changes)


def held(*pairs):
    return Round(unit="card", times={measurement.id: time_us for measurement, time_us in pairs})


def winners(store):
    return [winner.measurement.digest for winner in store.winners(PROBLEM, GPU)]


def contents(store):
    with store.database.transaction() as connection:
        return [
            connection.execute(sa.select(one).order_by(*one.primary_key)).all() for one in Base.metadata.sorted_tables
        ]


@pytest.fixture(scope="module")
def postgres():
    with running_server() as new_database:
        yield new_database


@pytest.fixture(params=["sqlite", "postgres"])
def address(request, db):
    return str(db) if request.param == "sqlite" else request.getfixturevalue("postgres")()


@pytest.fixture
def store(address):
    return Store.create(paths.database(address))


def test_migrations_make_the_models_schema(store):
    with store.database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_results_belong_to_one_problem_device_and_driver(store):
    stored = trial("a", 5.0, config={"stage": True, "unroll": 4})
    store.add(PROBLEM, GPU, [stored])
    assert store.measurements(PROBLEM, GPU) == [stored]
    assert store.tuned() == [(PROBLEM, GPU)]
    assert store.winners(PROBLEM, dataclasses.replace(GPU, driver="2.0")) == []
    for change in ({"axes": shape("1,8,8,8,8,3,3,pad=0x0x0x1").axes}, {"layout": "nhwc"}, {"precision": "tf32"}):
        assert store.winners(dataclasses.replace(PROBLEM, **change), GPU) == []


def test_winners_are_the_pareto_front(store):
    for found in (
        trial("beaten", 30.0, workspace_bytes=100),
        trial("fast", 10.0, workspace_bytes=100, error=5e-6, prepare_us=50.0),
        trial("frugal", 20.0),
        trial("exact", 40.0, error=1e-8, prepare_us=5.0),
        trial("quick to prepare", 15.0, workspace_bytes=100, error=5e-6),
        trial("wrong", None, status=Status.WRONG),
    ):
        store.add(PROBLEM, GPU, [found])
    assert winners(store) == ["fast", "quick to prepare", "frugal", "exact"]


def test_a_round_overrules_single_timings(store):
    lucky, steady, behind = trial("lucky", 10.0), trial("steady", 11.0), trial("behind", 12.0)
    store.add(PROBLEM, GPU, [lucky, steady, behind])
    store.add(PROBLEM, GPU, rounds=[held((lucky, 22.0), (steady, 20.0))])  # The card has slowed down.
    assert winners(store)[0] == "steady"
    assert store.winners(PROBLEM, GPU)[0].time_us == 20.0
    store.add(PROBLEM, GPU, [trial("barely", 19.5)])
    assert winners(store)[0] == "steady"
    store.add(PROBLEM, GPU, [trial("clearly", 15.0)])
    assert winners(store)[0] == "clearly"


def test_a_round_within_limits_leaves_the_faster_winner_standing(store):
    fast, frugal = trial("fast", 10.0, workspace_bytes=100), trial("frugal", 20.0)
    store.add(PROBLEM, GPU, [fast, frugal], [held((fast, 10.0)), held((frugal, 20.0))])
    assert winners(store) == ["fast", "frugal"]


def test_a_later_failure_unseats_a_winner_and_an_interruption_does_not(store):
    store.add(PROBLEM, GPU, [trial("first", 10.0), trial("second", 20.0)])
    store.add(PROBLEM, GPU, [trial("first", None, status=Status.INTERRUPTED)])
    assert winners(store) == ["first"]
    store.add(PROBLEM, GPU, [trial("first", None, status=Status.WRONG)])
    assert winners(store) == ["second"]
    assert store.trials(PROBLEM, GPU) == 2


def test_an_older_source_does_not_hide_a_newer_one(store):
    store.add(PROBLEM, GPU, [trial("old", 10.0), trial("new", 20.0, revision="edited")])
    assert winners(store) == ["old", "new"]


def test_a_winner_that_is_measured_again_loses_its_old_time_even_after_pruning(store):
    store.add(PROBLEM, GPU, [trial("old", 10.0), trial("loser", 11.0)])
    store.add(PROBLEM, GPU, [trial("new", 20.0, config={"old": 1}, revision="edited")])
    assert winners(store) == ["new"]
    assert upkeep.remove(store, upkeep.surplus(store, PROBLEM, GPU, lambda trial: True)) == 2
    assert [winner.measurement.digest for winner in store.ranking(PROBLEM, GPU).winners] == ["new"]


@given(
    st.lists(st.tuples(st.integers(1, 4), st.integers(0, 2)), min_size=1, max_size=8), st.randoms(use_true_random=False)
)
def test_winners_do_not_depend_on_the_order_of_storing(figures, rng):
    found = [trial(str(i), float(time_us), workspace_bytes=size) for i, (time_us, size) in enumerate(figures)]
    rounds = [
        held(*((entrant, float(rng.randint(1, 4))) for entrant in rng.sample(found, min(2, len(found)))))
        for _ in range(2)
    ]
    expected = Ranking(found, rounds).winners
    rng.shuffle(found)
    assert Ranking(found, rounds[::-1]).winners == expected


def test_reading_creates_nothing(address):
    for _ in range(2):
        assert Store.existing(paths.database(address)) is None
    assert not Path(address).exists()


def test_an_odd_file_name(tmp_path):
    path = tmp_path / "new folder" / "50% ?#é.db"
    Store.create(path).add(PROBLEM, GPU, [trial("a", 1.0)])
    assert winners(Store.existing(path)) == ["a"]


def test_any_text_can_be_stored(store):
    names = ["b'); DROP TABLE names; --", "a 😀 %s :x", "nul\0", "\udcff"]
    for _ in range(2):
        store.add_names([Layer(name, PROBLEM) for name in names])
    store.add(PROBLEM, GPU, [trial("a", None, status=Status.BUILD_FAILED, reason="log\0")])
    assert store.names() == {PROBLEM: [*names[:2], r"nul\x00", r"\udcff"]}
    assert (store.searched(), store.tuned()) == ([(PROBLEM, GPU)], [])


def test_ceilings_and_units_belong_to_a_device(store):
    newer = dataclasses.replace(GPU, driver="2.0")
    for flops, bandwidth in ((5e12, 1e12), (4e12, 2e12)):
        store.add_ceilings(GPU, Ceilings(flops=flops, bandwidth=bandwidth))
    assert (store.ceilings(GPU).flops, store.ceilings(GPU).bandwidth, store.ceilings(newer)) == (5e12, 2e12, None)
    probed = dataclasses.replace(GPU, features=("half",))
    for facts in (GPU, newer, probed):
        store.add_unit(facts, "adb:phone")
        assert store.device_at("adb:phone") == facts
    store.add(PROBLEM, newer, [trial("a", 1.0)])
    assert (store.devices(), store.device_at("adb:other")) == ([newer, probed], None)


def test_merging_is_a_union_in_any_order(store, tmp_path):
    first, second, other_order = (Store.create(tmp_path / f"{name}.db") for name in "abc")
    lucky, steady, probed = trial("lucky", 10.0), trial("steady", 11.0), dataclasses.replace(GPU, features=("half",))
    first.add(PROBLEM, GPU, [lucky, steady, trial("flawed", 5.0)], [held((lucky, 22.0), (steady, 20.0))])
    first.add_names([Layer("conv", PROBLEM)])
    second.add(PROBLEM, probed, [lucky, trial("flawed", None, status=Status.WRONG)])
    second.add(shape("1,4,8,8,8,1,1"), probed, [trial("elsewhere", 1.0)])
    second.add_ceilings(probed, Ceilings(flops=1.0, bandwidth=2.0))
    second.add_unit(probed, "card")

    assert [upkeep.merge(source, store) for source in (first, second, first, store)] == [3, 2, 0, 0]
    assert [upkeep.merge(source, other_order) for source in (second, first)] == [3, 2]
    assert [upkeep.merge(store, source) for source in (first, second)] == [2, 2]
    assert contents(store) == contents(other_order) == contents(first) == contents(second)
    assert (winners(store), store.devices()) == (["steady", "lucky"], [probed])


def test_pruning_changes_no_winner_and_revives_no_failed_plan(store):
    fast, finalist = trial("fast", 10.0), trial("finalist", 12.0)
    store.add(PROBLEM, GPU, [trial("flawed", 1.0), fast, finalist, trial("slow", 30.0), trial("late", 40.0)])
    store.add(PROBLEM, GPU, [trial("flawed", None, status=Status.WRONG)], [held((finalist, 13.0)), held((fast, 9.0))])
    store.add(PROBLEM, GPU, [trial("fast", None, status=Status.INTERRUPTED)])
    found = upkeep.surplus(store, PROBLEM, GPU, lambda trial: True)
    store.add(PROBLEM, GPU, [trial("late", 2.0)])  # While the user thinks it over.
    before = store.winners(PROBLEM, GPU)
    assert upkeep.remove(store, found) == 4
    assert {one.digest for one in store.measurements(PROBLEM, GPU)} == {"fast", "finalist", "late"}
    store.add(PROBLEM, GPU, [trial("finalist", None, status=Status.INTERRUPTED)])  # This derives them anew.
    assert store.winners(PROBLEM, GPU) == before


@pytest.mark.parametrize(
    ("table", "version", "message"),
    [
        ("people", "", "another program's"),
        ("alembic_version", "3f2a", "another program's"),
        ("alembic_version", "autotune_99", "newer"),
    ],
)
def test_a_database_that_is_not_ours_is_never_changed(table, version, message, address):
    database = connect(location := paths.database(address), writable=True)
    with database.transaction(write=True) as connection:
        connection.exec_driver_sql(f"CREATE TABLE {table} AS SELECT '{version}' AS version_num")
    for opening in (Store.create, Store.existing):
        with pytest.raises(StoreError, match=message):
            opening(location)
    with database.transaction() as connection:
        assert sa.inspect(connection).get_table_names() == [table]


def test_an_extension_does_not_make_a_database_another_programs(postgres):
    with connect(location := paths.database(postgres()), writable=True).transaction(write=True) as connection:
        connection.exec_driver_sql("CREATE EXTENSION pg_stat_statements")
    assert Store.existing(location) is None
    Store.create(location).add(PROBLEM, GPU, [trial("a", 1.0)])
    assert winners(Store.existing(location)) == ["a"]


@pytest.mark.slow
def test_eight_processes_create_and_write_at_once_while_another_reads(address):
    assert len(stored_by("race", address)) == 80


def test_a_writer_that_stalls_does_not_hold_up_a_server(postgres, monkeypatch):
    store = Store.create(paths.database(postgres()))
    monkeypatch.setattr("autotune.store.connection.BUSY_SECONDS", 2)
    with pytest.raises(StoreError, match="cannot write"), store.database.transaction(write=True):
        store.add(PROBLEM, GPU, [trial("a", 1.0)])
    assert winners(store) == ["a"]


@pytest.mark.slow
def test_fifty_killed_writers_lose_no_trial_that_they_reported(db):
    assert stored_by("kill", db)


def stored_by(scenario, address):
    command = [sys.executable, "-m", "tests.support.writers", scenario, address]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    reported = set(done.stdout.split())
    assert reported <= {found.id for found in Store.existing(paths.database(address)).measurements(PROBLEM, GPU)}
    return reported


@pytest.mark.slow
def test_tuning_into_a_server_shows_no_password(postgres, tmp_path):
    url, x, w = postgres(), np.ones((1, 8, 8, 8), np.float32), np.ones((8, 8, 3, 3), np.float32)
    with pytest.raises(NotTunedError):
        autotune.conv2d(x, w, db=url, exact=True)
    said = [cli("run", "--shape", "1,8,8,8,8,3,3", "--trials", 1, "--db", url)]
    assert np.allclose(autotune.conv2d(x, w, db=url, exact=True), 72)
    for command in (["info"], ["info", "--json"], ["export"], ["prune"], ["merge", url]):
        said.append(cli("db", *command, "--db", url))
    said.append(cli("db", "merge", url, "--db", f"sqlite:///{tmp_path}/copy.db"))
    assert {status for status, _, _ in said} == {0}
    assert contents(Store.existing(tmp_path / "copy.db")) == contents(Store.existing(paths.database(url)))

    wrong = [url + "_absent", url.replace("@", "2@"), f"{url.replace(':' + PASSWORD, '')}?password={PASSWORD}2"]
    failed = [cli("db", "info", "--db", each) for each in wrong]
    assert {(status, errors.count("\n")) for status, _, errors in failed} == {(1, 1)}
    with pytest.warns(RuntimeWarning) as caught:
        assert autotune.best("1,8,8,8,8,3,3", db=wrong[1])["source"] != "tuned"
    assert PASSWORD not in repr([said, failed, caught[0].message, paths.database(url)])


@pytest.mark.parametrize(
    "arguments",
    [
        ["--db", f"postgresql://me:x@{PASSWORD}@127.0.0.1/a"],
        ["--db", f"postgresql://me:{PASSWORD}/a"],
        ["--db", f"postgresql:/me:{PASSWORD}@127.0.0.1/a"],
        ["--db", f"postgresql//me:{PASSWORD}@127.0.0.1/a"],
        ["--db", f"me:{PASSWORD}@127.0.0.1/a"],
        ["--db", f"mysql://me:{PASSWORD}@127.0.0.1/a"],
        [f"postgresql://me:{PASSWORD}@127.0.0.1/a"],
    ],
)
def test_a_url_that_is_refused_is_not_repeated(arguments):
    status, _, errors = cli("db", "info", *arguments)
    assert (status, PASSWORD in errors) == (2, False)
