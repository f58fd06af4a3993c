"""`autotune db refresh` after real edits of a kernel, and the packaging of what it measured."""

import dataclasses
import json
import shutil

import pytest

import autotune
from autotune.algorithms import ALGORITHMS
from autotune.common import paths
from autotune.devices import Device
from autotune.plans.outcome import Outcome, Status
from autotune.problems.limits import Limits
from autotune.selection import Selector
from autotune.store import Store
from autotune.tuning import LocalMeasurer
from autotune.tuning.benchmarker import Benchmarker
from benchmarks.databases import configurations, copy_winners, package
from tests.helpers import GPU, measured, shape
from tests.selection.kernel_edits import WRONG_IF_UNROLL_IS_1, edited_kernel
from tests.selection.test_selection import start
from tests.support.commands import cli

pytestmark = pytest.mark.slow

SHAPE, OTHER_SHAPE = "2,8,20,20,32,3,3,pad=1", "1,8,8,8,8,1,1"
PROBLEM = shape(SHAPE)
#: Made-up times, far above any real one.
SLOW = 1e7


@pytest.fixture
def store(db):
    return Store.create(db)


@pytest.fixture
def add(store, device):
    """Stores a direct configuration for each `unroll`, with the time given for it."""

    def add(times, problem=PROBLEM, facts=device.facts, **changes):
        trials = [measured(start("direct", problem, facts, unroll=key), us, **changes) for key, us in times.items()]
        store.add(problem, facts, trials)
        return trials

    return add


def refresh(*options):
    status, output, errors = cli("db", "refresh", "--json", *options)
    assert status == 0, errors
    return json.loads(output)


def test_an_edited_winner_is_measured_again_and_nothing_is_searched(add, store, device, tmp_path):
    old = add({1: SLOW, 2: 2 * SLOW})
    assert refresh() == []
    with edited_kernel(tmp_path, "base.h"):
        assert "(old)" in cli("best", "--shape", SHAPE, "--exact")[1]
        assert json.loads(cli("db", "info", "--json")[1])["devices"][0]["outdated"] == 1
        (row,) = refresh()
        found = autotune.best(SHAPE, exact=True)
        assert (found["outdated"], found["verified"], found["config"]) == (False, True, old[0].config)
        assert (row["old_time_us"], row["time_us"], row["measured"]) == (SLOW, found["time_us"], 1)
        assert found["time_us"] < SLOW
        assert refresh() == []
    *kept, new = store.measurements(PROBLEM, device.facts)
    assert kept == old
    assert [held.times for held in store.rounds(PROBLEM, device.facts)] == [{new.id: found["time_us"]}]


def test_a_winner_that_got_slower_does_not_leave_an_old_time_in_the_lead(add, tmp_path):
    add({1: 1e-3, 4: 3e-3})
    add({2: 2e-3}, error=1e-12)
    with edited_kernel(tmp_path, "direct.cl"):
        assert [row["measured"] for row in refresh("--fastest")] == [2], "both winners are measured, and no loser"
        assert not autotune.best(SHAPE)["outdated"]


def test_a_winner_that_fails_gives_way_and_returns_when_its_kernel_is_mended(add, store, device, tmp_path):
    old = add({1: 1e-3, 2: SLOW})
    with edited_kernel(tmp_path, "direct.cl", WRONG_IF_UNROLL_IS_1):
        (row,) = refresh()
        assert [(one["config"]["unroll"], one["status"]) for one in row["failures"]] == [(1, "wrong")]
        found = autotune.best(SHAPE, exact=True)
        assert (found["config"]["unroll"], found["outdated"]) == (2, False)
        assert refresh() == []
    assert store.measurements(PROBLEM, device.facts)[:2] == old
    assert autotune.best(SHAPE, exact=True)["config"]["unroll"] == 1


def test_a_layer_that_is_left_with_no_winner_fails_the_command(add, tmp_path):
    add({1: SLOW})
    with edited_kernel(tmp_path, "direct.cl", WRONG_IF_UNROLL_IS_1):
        status, output, errors = cli("db", "refresh")
    assert (status, "(failed)" in output, "never written" in errors) == (1, True, True)


def test_fresh_applies_a_stricter_check_to_unchanged_kernels(add, monkeypatch):
    first, _ = add({1: 1e-3, 2: SLOW})
    measure = Benchmarker.measure

    def strict(self, problem, plan, *rest):
        return Outcome(Status.WRONG, "inexact") if plan.digest == first.digest else measure(self, problem, plan, *rest)

    monkeypatch.setattr(Benchmarker, "measure", strict)
    assert [(row["measured"], row["config"]["unroll"]) for row in refresh("--fresh")] == [(2, 2)]


def test_an_interrupted_trial_is_repeated(add, tmp_path, monkeypatch):
    add({1: SLOW})
    measure, first = Benchmarker.measure, [Outcome(Status.INTERRUPTED, "out of memory")]
    monkeypatch.setattr(Benchmarker, "measure", lambda *arguments: first.pop() if first else measure(*arguments))
    with edited_kernel(tmp_path, "base.h"):
        (row,) = refresh()
    assert (first, row["failures"], row["time_us"] < SLOW) == ([], [], True)


def test_options_narrow_it(add, tmp_path):
    add({1: SLOW}, prepare_us=SLOW)
    add({2: 2 * SLOW}, error=1e-12, prepare_us=SLOW)  # It serves only under a limit on the error.
    add({1: SLOW}, shape(OTHER_SHAPE))
    with edited_kernel(tmp_path, "base.h"):
        assert [(row["name"], row["measured"]) for row in refresh("--shape", SHAPE, "--fastest")] == [(SHAPE, 1)]
        assert [(row["shape"]["batch"], row["measured"]) for row in refresh("--batch", 2)] == [(2, 1)]
        assert autotune.best(OTHER_SHAPE)["outdated"]
        assert cli("db", "refresh", "--precision", "fp16")[0] == 2


@pytest.mark.parametrize("overlaps", [False, True])
def test_later_problems_are_built_before_the_first_is_measured(overlaps, add, tmp_path, monkeypatch):
    problems, calls = [PROBLEM, shape(OTHER_SHAPE)], []
    for problem in problems:
        add({1: SLOW}, problem)
    build, measure = LocalMeasurer.build, LocalMeasurer.measure

    def noted_build(self, plan):
        self.overlaps = overlaps
        calls.append(("build", plan))
        return build(self, plan)

    def noted_measure(self, problem, plan, *rest):
        calls.append(("measure", plan))
        return measure(self, problem, plan, *rest)

    monkeypatch.setattr(LocalMeasurer, "build", noted_build)
    monkeypatch.setattr(LocalMeasurer, "measure", noted_measure)
    with edited_kernel(tmp_path, "base.h"):
        assert len(refresh()) == 2
    (_, first), (_, second) = (call for call in calls if call[0] == "measure")
    assert calls.index(("build", second)) < calls.index(("measure", first))


def test_results_of_another_driver_are_refreshed_and_packaged_whole(add, store, device, db, tmp_path):
    older = dataclasses.replace(device.facts, driver="0.1")
    add({1: 1e-3}, facts=older)
    add({2: SLOW}, facts=older, error=1e-12)
    add({1: SLOW}, shape(OTHER_SHAPE), older)
    packaged = shutil.copy(db, tmp_path / "packaged.db")

    def shipped(problem, facts):
        choice = Selector(Device(0, None, facts), Limits(), None, Store.existing(packaged)).select(problem, exact=True)
        return choice.algorithm.config["unroll"], choice.outdated, choice.checked_error is not None

    with edited_kernel(tmp_path, "direct.cl"):
        assert [(row["driver"], row["measured"]) for row in refresh("--batch", 2)] == [(device.facts.driver, 2)]
        assert refresh("--batch", 2) == []
        counts = package([db], packaged)
        assert (counts["configurations"], counts["with an old time"], counts["no longer valid"]) == (3, 1, 0)
        unroll = autotune.best(SHAPE, exact=True)["config"]["unroll"]
        assert shipped(PROBLEM, device.facts) == (unroll, False, True)
        assert shipped(PROBLEM, older) == (unroll, False, False)
        assert shipped(shape(OTHER_SHAPE), device.facts) == (1, True, False)


def test_a_winner_that_failed_is_packaged_with_its_failure(add, db, device, tmp_path):
    add({1: 1e-3})
    add({2: SLOW}, error=1e-12)
    packaged = shutil.copy(db, tmp_path / "packaged.db")
    with edited_kernel(tmp_path, "direct.cl", WRONG_IF_UNROLL_IS_1):
        refresh()
        counts = package([db], packaged)
        choice = Selector(device, Limits(), None, Store.existing(packaged)).select(PROBLEM, exact=True)
    assert (counts["configurations"], counts["failing"], choice.algorithm.config["unroll"]) == (2, 1, 2)


def test_packaging_drops_only_what_is_no_longer_valid(store, db, tmp_path):
    valid = measured(start("direct"), 9.0)
    unknown = dict.fromkeys(ALGORITHMS["direct"].parameters(), -1)
    store.add(PROBLEM, GPU, [valid, measured(start("direct"), 5.0, config=unknown, digest="old", workspace_bytes=8)])
    packaged = shutil.copy(db, tmp_path / "packaged.db")
    assert package([db], packaged)["no longer valid"] == 1
    assert Store.existing(packaged).measurements(PROBLEM, GPU) == [valid]


def test_copying_shipped_results_changes_no_winner(store):
    shipped = Store.existing(paths.packaged("results.db"))
    others = {problem for problem, _ in shipped.tuned()[20:]}
    copy_winners(shipped, store, without=others, also=configurations(shipped))
    for pair in shipped.tuned()[:20]:
        assert store.winners(*pair)[0] == shipped.winners(*pair)[0]
        assert store.measurements(*pair) == shipped.measurements(*pair)
