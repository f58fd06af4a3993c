import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

import autotune
from autotune.algorithms import packaged_spaces
from autotune.plans.outcome import Status
from autotune.runners.workers.runner import IsolatedRunner
from autotune.store import Store
from autotune.tuning import LocalMeasurer
from tests.helpers import ROOT, command, json_of, shape
from tests.selection.kernel_edits import edited_kernel
from tests.support.incumbents import forget_incumbents
from tests.support.processes import children_of, is_running, needs_proc, wait_until

SHAPE = "1,16,12,12,16,3,3,pad=1"
FIELDS = {
    *("name", "shape", "precision", "layout", "device", "driver", "algorithm", "config", "source", "reason"),
    *("verified", "time_us", "prepare_us", "error", "workspace_bytes", "trials", "sparsity", "outdated"),
}


@pytest.fixture
def stored(db, device):
    def stored(algorithm=None):
        """A run of one algorithm also measures what served before, which may be of another."""
        trials = store.measurements(shape(SHAPE), device.facts) if (store := Store.existing(db)) else []
        return [trial for trial in trials if algorithm in (None, trial.algorithm)]

    return stored


def test_tune_then_ask_then_run_in_another_process(tmp_path, stored):
    file = tmp_path / "net.yaml"
    layer = "in_channels: 16, out_channels: 16, height: 12, width: 12, kernel: 3, padding: 1"
    file.write_text(f"- {{name: a, {layer}}}\n- {{name: b, {layer}}}\n")
    first, second = json_of("run", "--layers", file, "--trials", 6)
    assert set(first) == FIELDS
    assert (first["source"], first["verified"], first["trials"]) == ("tuned", True, 6)
    assert first | {"name": "b"} == second
    assert len({found.digest for found in stored()}) == len(stored()) == 6, "equal layers are tuned once"
    assert len({found.algorithm for found in stored()}) > 2
    assert json_of("best", "--shape", SHAPE, "--exact") == first | {"name": SHAPE}

    script = (
        "import autotune; from tests.helpers import *\n"
        f"x, w, bias = tensors(shape({SHAPE!r}))\n"
        "y = autotune.conv2d(x, w, padding=1, exact=True)\n"
        "assert error_of(y, reference(x, w, padding=(1,) * 4)) < 1e-5\n"
        "print(autotune.Conv2d(w, padding=1).selection(x.shape)['config'])"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True)
    assert done.stdout.strip() == str(first["config"])
    timed = json_of("bench", "--layers", file)
    assert [(row["name"], row["source"], row["time_us"] > 0) for row in timed] == [
        ("a", "tuned", True),
        ("b", "tuned", True),
    ]


@pytest.mark.slow
def test_trials_count_earlier_runs_unless_fresh(stored, db, device):
    options = {"algorithm": "direct", "seed": 1}
    autotune.tune(SHAPE, trials=2, **options)
    (result,) = autotune.tune(SHAPE, trials=4, **options)
    assert (result["algorithm"], result["trials"], len(stored("direct"))) == ("direct", 4, 4)
    assert autotune.tune(SHAPE, trials=4, **options) == [result]

    first, second = Store.existing(db).rounds(shape(SHAPE), device.facts)
    assert min(first.times, key=first.times.get) in second.times, "the stored winner is timed again"
    assert stored("direct")[0].id in second.times, "and so is the default"
    assert result["time_us"] == min(second.times[trial.id] for trial in stored("direct") if trial.id in second.times)

    autotune.tune(SHAPE, trials=2, fresh=True, **options)
    assert len(stored("direct")) == 6


@pytest.mark.slow
def test_finalists_from_an_earlier_run_are_built_by_the_builders(monkeypatch):
    autotune.tune(SHAPE, trials=3, algorithm="direct")
    build, hold_round, built, missing = IsolatedRunner.build, LocalMeasurer.hold_round, set(), []

    def noted_build(self, program):
        build(self, program)
        built.add(program)

    def noted_round(self, problem, plans, deadline):
        missing.extend(set(plan.programs) - built for plan in plans)
        return hold_round(self, problem, plans, deadline)

    monkeypatch.setattr(IsolatedRunner, "build", noted_build)
    monkeypatch.setattr(LocalMeasurer, "hold_round", noted_round)
    autotune.tune(SHAPE, trials=4, algorithm="direct")
    assert len(missing) >= 4
    assert not any(missing)


@pytest.mark.slow
def test_limits_bound_the_search(stored):
    (result,) = autotune.tune(SHAPE, trials=5, max_workspace=0, max_error=3e-7)
    assert result["error"] <= 3e-7
    assert {found.workspace_bytes for found in stored()[1:]} == {0}, "the first is what served without limits"


@pytest.mark.slow
def test_a_grid_sweeps_a_small_space_and_ends(tmp_path, stored):
    pinned = "tile_filters: 4, tile_height: 1, work_filters: 4, work_height: 1, work_width: 2, vector: 4, stage: false"
    file = tmp_path / "space.yaml"
    file.write_text(f"direct:\n  values: {{{pinned}, unroll: 1, strided_pixels: false, tile_width: [3, 4, 6]}}")
    autotune.tune(SHAPE, algorithm="direct", space=file, sampler="grid")
    assert sorted(found.config["tile_width"] for found in stored("direct")) == [4, 6]


@pytest.mark.slow
def test_an_algorithm_that_does_not_apply_is_explained():
    with pytest.raises(ValueError, match="winograd: it needs a kernel"):
        autotune.tune("1,8,8,8,8,1,1", algorithm="winograd", trials=1)


@pytest.mark.slow
def test_a_search_starts_from_a_similar_layer():
    autotune.tune(SHAPE, trials=1, algorithm="winograd")
    winner = autotune.best(SHAPE)
    similar = "2,16,12,12,16,3,3,pad=1"
    untuned = autotune.best(similar)
    assert (untuned["source"], untuned["config"]) == ("nearest", winner["config"])
    assert autotune.tune(similar, trials=1)[0]["config"] == winner["config"]


@pytest.mark.slow
def test_a_budget_ends_the_run(stored, monkeypatch):
    """On the run's clock each trial takes 25 minutes, so an hour is over after the third of the twelve allowed."""
    monkeypatch.setattr("autotune.tuning.budget.time", SimpleNamespace(monotonic=lambda: 25 * 60 * len(stored())))
    (result,) = autotune.tune(SHAPE, budget="1h", trials=12, algorithm="direct")
    assert (result["source"], result["trials"]) == ("tuned", len(stored("direct")))
    assert 3 <= len(stored()) <= 4, "beside a GPU, one more may be under way"


@pytest.mark.slow
def test_a_run_after_an_edit_measures_the_old_winner_first(stored, tmp_path):
    (before,) = autotune.tune(SHAPE, trials=3, algorithm="direct")
    with edited_kernel(tmp_path, "direct.cl"):
        (after,) = autotune.tune(SHAPE, trials=1, algorithm="direct")
    assert [trial.config for trial in stored("direct")[3:]] == [before["config"]]
    assert after["source"] == "tuned"


@pytest.mark.slow
@needs_proc
@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_stopped_run_leaves_no_worker_and_resumes(stop, status, stored):
    arguments = ("run", "--shape", SHAPE, "--algorithm", "direct", "--trials")
    with subprocess.Popen(command(*arguments, 5000), cwd=ROOT, stderr=subprocess.PIPE, text=True) as run:
        try:
            wait_until(lambda: len(stored("direct")) >= 2)
            workers = children_of(run.pid)
            run.send_signal(stop)
            assert run.wait(60) == status
        finally:
            run.kill()
        assert "Traceback" not in run.stderr.read()
    assert workers
    wait_until(lambda: not any(map(is_running, workers)))

    before = stored()
    assert {found.status for found in before} == {Status.OK}
    assert autotune.best(SHAPE)["source"] == "tuned"
    json_of(*arguments, len(stored("direct")) + 2)
    assert stored()[: len(before)] == before
    assert len({found.digest for found in stored()}) == len(stored()) == len(before) + 2


@pytest.mark.slow
def test_another_profile_sees_only_its_own_values_and_the_device_keeps_all(db, device):
    mobile, other = packaged_spaces("mobile"), "1,16,12,12,16,1,1"
    autotune.tune(other, trials=2, algorithm="direct")
    assert autotune.best(other, profile="mobile")["source"] != "tuned"

    (found,) = autotune.tune(other, trials=1, profile="mobile")
    assert all(value in mobile[found["algorithm"]].values[key] for key, value in found["config"].items())
    assert autotune.best(other, profile="mobile", exact=True) == found
    assert autotune.best(other, exact=True)["source"] == "tuned"
    assert Store.existing(db).devices() == [device.facts]


@pytest.mark.slow
def test_a_winner_found_under_another_profile_serves_the_library(db):
    (found,) = autotune.tune(SHAPE, trials=1, profile="mobile")
    forget_incumbents(db)
    assert autotune.best(SHAPE, exact=True) == found
