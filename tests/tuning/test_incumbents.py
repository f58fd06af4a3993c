"""What served a layer before a run competes in it, whatever narrows the search."""

import dataclasses

import pytest

import autotune
from autotune.algorithms import packaged_spaces
from autotune.plans.outcome import Failure, Outcome, Status
from autotune.problems.limits import Limits
from autotune.runners.workers.builders import Builders
from autotune.selection import Selector
from autotune.store import Store
from autotune.tuning import Settings
from autotune.tuning.benchmarker import Benchmarker
from autotune.tuning.incumbents import Incumbents
from autotune.tuning.layer_search import LayerSearch
from tests.helpers import measured, shape
from tests.selection.test_selection import start
from tests.support.commands import cli

SHAPE = "1,32,12,12,32,3,3,pad=1"
PROBLEM = shape(SHAPE)


@pytest.fixture
def before(device, db, monkeypatch):
    """A similar layer's Winograd kernel serves. Times are made up: it takes 10 µs, and every other kernel 300."""
    similar = dataclasses.replace(PROBLEM, batch=2)
    Store.create(db).add(similar, device.facts, [measured(start("winograd", similar, device.facts, unroll=2), 5.0)])
    choice = Selector.open(device, Limits(), db).select(PROBLEM)
    assert (choice.source, choice.plan.workspace_bytes > 0) == ("nearest", True)

    def time_us(plan):
        return 10.0 if plan.digest == choice.plan.digest else 300.0

    def measure(self, problem, plan, *limits):
        return Outcome(Status.OK, time_us=time_us(plan), prepare_us=1.0, error=2e-6 if time_us(plan) == 10 else 1e-7)

    monkeypatch.setattr(Benchmarker, "measure", measure)
    monkeypatch.setattr(Benchmarker, "hold_round", lambda self, problem, plans, deadline: list(map(time_us, plans)))
    monkeypatch.setattr(Benchmarker, "start", lambda self: None)
    monkeypatch.setattr(Benchmarker, "ceilings", lambda self: None)
    monkeypatch.setattr(Builders, "submit", lambda self, plan: [])
    return choice


@pytest.mark.parametrize("option", ["algorithm", "space", "profile", "max_workspace", "max_error"])
def test_a_narrow_search_reports_its_own_best_and_leaves_the_layer_as_fast(option, before, device, db, tmp_path):
    other = next(
        value
        for value in packaged_spaces(device.facts.profile)["winograd"].values["unroll"]
        if value != before.algorithm.config["unroll"]
    )
    (space := tmp_path / "space.yaml").write_text(f"winograd: {{values: {{unroll: [{other}]}}}}")
    narrowing = {"algorithm": "gemm", "space": space, "profile": "mobile", "max_workspace": 0, "max_error": 5e-7}
    (result,) = autotune.tune(SHAPE, trials=2, **{option: narrowing[option]})
    assert (result["time_us"], result["source"], result["trials"]) == (300, "tuned", 2)
    assert (autotune.best(SHAPE)["config"], autotune.best(SHAPE)["time_us"]) == (before.algorithm.config, 10)
    (held,) = Store.existing(db).rounds(PROBLEM, device.facts)
    assert sorted(set(held.times.values())) == [10, 300]


def test_the_incumbent_is_no_part_of_the_trials_asked_for_and_the_run_says_that_it_stays(before, device, db):
    for _ in range(2):
        status, _, errors = cli("run", "--shape", SHAPE, "--algorithm", "gemm", "--trials", 2)
        assert (status, "keeps using winograd at 10.0 us" in errors) == (0, True)
        trials = Store.existing(db).measurements(PROBLEM, device.facts)
        assert [trial.algorithm for trial in trials] == ["winograd", "gemm", "gemm"]
    assert autotune.tune(SHAPE, trials=3)[0]["trials"] == 3


def failing(monkeypatch, choice, status, times):
    measure, failures = Benchmarker.measure, [Failure(status, "made up").outcome] * times

    def measure_or_fail(self, problem, plan, *limits):
        return failures.pop() if failures and plan.digest == choice.plan.digest else measure(self, problem, plan)

    monkeypatch.setattr(Benchmarker, "measure", measure_or_fail)


def test_no_result_is_stored_before_the_incumbents(before, device, db):
    selector, settings = Selector.open(device, Limits(), db), Settings(trials=2, algorithms=("gemm",))
    search = LayerSearch(PROBLEM, 1, selector, Store.create(db), settings)
    incumbent, searched = search.propose(), search.propose()
    passed = Outcome(Status.OK, time_us=300.0, error=1e-7)
    search.record(searched.candidate, passed)
    search.close(searched)
    assert autotune.best(SHAPE)["source"] == "nearest"
    search.record(incumbent.candidate, passed)
    search.close(incumbent)
    assert len(Store.existing(db).measurements(PROBLEM, device.facts)) == 2


def test_an_incumbent_that_does_not_fit_in_memory_does_not_end_a_run_with_limits(before, monkeypatch):
    failing(monkeypatch, before, Status.INTERRUPTED, 100)
    assert autotune.tune(SHAPE, trials=1, max_workspace=0)[0]["source"] == "tuned"


def test_the_next_choice_stands_in_for_an_incumbent_that_fails(before, device, db, monkeypatch):
    failing(monkeypatch, before, Status.WRONG, 1)
    default = Selector(device, Limits(), None, None).select(PROBLEM)
    assert default.plan.digest != before.plan.digest
    autotune.tune(SHAPE, trials=1, algorithm="direct")
    trials = Store.existing(db).measurements(PROBLEM, device.facts)
    assert (len(trials), trials[-1].digest, trials[-1].status) == (3, default.plan.digest, Status.OK)


def test_the_shipped_winners_of_both_kinds_of_call_are_incumbents(device, tmp_path):
    fastest, quickest_to_start = (start(name, PROBLEM, device.facts) for name in ("winograd", "direct"))
    trials = [measured(fastest, 5.0, prepare_us=50.0), measured(quickest_to_start, 9.0)]
    (shipped := Store.create(tmp_path / "shipped.db")).add(PROBLEM, device.facts, trials)
    found = Incumbents(PROBLEM, Selector(device, Limits(), None, shipped), ())
    assert [one.algorithm for one in found] == [fastest, quickest_to_start]
