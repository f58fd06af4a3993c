"""Results out: the page, the exports, and a winner's code and rivals."""

import csv
import dataclasses
import html
import io
import itertools
import json
import re
import sys
import warnings

import optuna
import pyopencl as cl
import pytest

from autotune.algorithms import ALGORITHMS
from autotune.layers import Layer
from autotune.plans.outcome import Status
from autotune.problems.limits import Limits
from autotune.report import analysis
from autotune.report.histories import History
from autotune.selection.fitting import fitter_for
from autotune.store import Ceilings, Round, Store
from tests.helpers import GPU, measured, shape
from tests.report.pages import NAMES, charts_in, figures_of, has_markup_of_names, shown_in_chromium
from tests.selection.kernel_edits import edited_kernel
from tests.store.test_store import trial
from tests.support.commands import cli

SHAPES = ["1,32,28,28,32,3,3,pad=1", "1,64,14,14,64,3,3,pad=1"]
OTHER = dataclasses.replace(GPU, name="Other <i>GPU</i>")
CHARTS = {"times", "gain", "roofline", "progress", "importance", "workspace", "devices", "failures", "trials", "memory"}


def fill(store, facts, slowness=1):
    """The default takes 40 us and the winner 10. Before its kernel changed, the default was faster still."""
    for name, problem in zip(NAMES, map(shape, SHAPES), strict=True):
        fitter = fitter_for(problem, facts, Limits())
        default = next(fitter.defaults()).algorithm
        found = {one.plan.digest: one.algorithm for one in fitter.defaults() if one.algorithm != default}
        others = [algorithm for algorithm in found.values() if algorithm.name != "direct"]
        winner = measured(others[0], 11.0 * slowness)
        trials = [measured(default, 40.0 * slowness), winner]
        trials += [measured(one, (20.0 + place) * slowness) for place, one in enumerate(others[1:])]
        direct = next(fitter.starts("direct")).algorithm
        for unroll, *switches in itertools.product((1, 2), (False, True), (False, True)):
            changes = dict(zip(("strided_filters", "strided_pixels"), switches, strict=True))
            trials.append(measured(dataclasses.replace(direct, unroll=unroll, **changes), 90.0 * slowness / unroll))
        trials += [
            measured(default, 1.0 + place, digest=f"old{place}", revision="old", created_ns=place) for place in range(2)
        ]
        trials.append(measured(default, None, digest="bad", status=Status.CRASHED, reason="<b>it broke</b>"))
        store.add(problem, facts, trials, [Round(unit="card", times={winner.id: 10.0 * slowness})])
        store.add_names([Layer(name, problem)])


@pytest.fixture
def store(db):
    store = Store.create(db)
    fill(store, OTHER, 2)
    fill(store, GPU)
    store.add_ceilings(GPU, Ceilings(flops=5e12, bandwidth=5e11))
    return store


@pytest.fixture
def report(tmp_path):
    pytest.importorskip("plotly", reason="the report extra is not installed")

    def report(*options):
        status, _, errors = cli("report", "--out", tmp_path / "report.html", *options)
        assert status == 0, errors
        return figures_of(tmp_path / "report.html")

    return report


def values(figure, key):
    return sorted(value for trace in figure["data"] for value in trace[key])


def test_the_charts_show_todays_results(store, report):
    own, other = report()["views"]
    assert values(own["gain"], "x") == [4, 4]
    assert values(own["times"], "x")[:2] == [10, 10]
    assert values(own["failures"], "x") == [2]
    assert {trace["name"] for trace in own["devices"]["data"]} == {GPU.name, html.escape(OTHER.name)}
    assert shape(SHAPES[0]).flops / 10e-6 in values(own["roofline"], "y")
    assert "plain FP32: 5 TFLOP/s" in str(own["roofline"])
    assert "No ceilings" in str(other["roofline"])
    assert values(own["workspace"], "y")[0] == 20


@pytest.mark.parametrize(("algorithm", "marked"), [("cpu_gemm", False), ("matrix_gemm", True)])
def test_of_the_kernels_that_are_not_portable_the_roofline_marks_those_on_matrix_units(
    store, report, algorithm, marked
):
    store.add(shape(SHAPES[0], layout="nhwc"), GPU, [trial("a", 1.0, algorithm=algorithm, portable=False)])
    roofline = str(report("--layout", "nhwc")["views"][0]["roofline"])
    assert ("-open" in roofline, "tensor cores" in roofline) == (marked, marked)


def test_after_an_edit_the_page_shows_the_same_winners_and_marks_their_times(store, report, tmp_path):
    before = report()["views"][0]
    assert "have old times" not in (tmp_path / "report.html").read_text("utf-8")
    with edited_kernel(tmp_path, "base.h"):
        after = report()["views"][0]
    assert (after["times"], after["gain"]) == (before["times"], before["gain"])
    assert "2 of these layers have old times" in (tmp_path / "report.html").read_text("utf-8")


def test_a_report_keeps_to_the_layers_and_the_limits(store, report, tmp_path):
    (tmp_path / "net").write_text('mb1ic32ih28oc32kh3ph1n"mine*3" ic1ih1oc1kh1n"untuned"')
    (view,) = report("--layers", tmp_path / "net", "--device", "other", "--max-workspace", 0)["views"]
    assert view["times"]["layout"]["yaxis"]["ticktext"] == ["mine"]
    assert set(values(view["workspace"], "y")) == {3 * values(view["times"], "x")[0]}
    assert all("workspace 0 B" in hover for hover in values(view["times"], "hovertext"))


def test_plotly_accepts_every_chart_even_with_no_trial_that_passed(store, report):
    from plotly.graph_objects import Figure

    store.add(shape(SHAPES[0], precision="fp16"), GPU, [trial("a", None, algorithm="gone", status=Status.WRONG)])
    store.add(shape(SHAPES[0], layout="nhwc"), GPU, [trial("a", 1.0, algorithm="gone")])
    figures = report("--device", GPU.name)
    assert len(figures["views"]) == 3
    for view, layers in zip(figures["views"], figures["layers"], strict=True):
        assert {name for name, figure in (view | layers[0]).items() if Figure(figure).layout.height} == CHARTS


@pytest.mark.slow
def test_chromium_draws_every_chart_offline_and_names_stay_text(store, report, tmp_path):
    report()
    shown = shown_in_chromium(tmp_path / "report.html", "#1,1")
    drawn = charts_in(shown)
    assert set(drawn) == CHARTS
    assert re.findall(r'data-view="(\d)">', shown) == ["1"] * 3
    texts = drawn["times"] + drawn["devices"]
    assert all(part in texts for part in ("<b>bold</b>", "=1+1 %{x} {{ 7*7 }} \\x1b[2J", OTHER.name))
    assert not has_markup_of_names(shown)


@pytest.mark.slow
def test_a_run_stores_the_names_and_measures_the_ceilings_once(db, device):
    measured_so_far = []
    for name in ("first", "second"):
        assert cli("run", "--shape", f"1,8,8,8,8,3,3,name={name}", "--trials", 1)[0] == 0
        with Store.existing(db).database.transaction() as connection:
            measured_so_far.append(connection.exec_driver_sql("SELECT flops, bandwidth FROM ceilings").all())
    assert list(Store.existing(db).names().values()) == [["first", "second"]]
    assert measured_so_far[0] == measured_so_far[1]
    ((flops, bandwidth),) = measured_so_far[0]
    assert min(flops, bandwidth) > 0


def test_the_parameter_that_decides_the_time_matters_and_noise_does_not():
    trials = [
        trial(str(n), scale * 2.0 ** (n % 2), config={"decisive": n % 2, "idle": n // 2 % 3, "unique": n})
        for scale in (1, 100)
        for n in range(12)
    ]
    histories = [History(Layer("a", shape(SHAPES[0])), GPU, part, [], Limits()) for part in (trials[:12], trials[12:])]
    effects = {effect.parameter: effect for effect in analysis.effects(histories)["a"]}
    assert (effects["decisive"].share, effects["decisive"].best, effects["idle"].share) == (pytest.approx(1), "0", 0)


def test_export_has_every_trial_and_no_formula(store, tmp_path):
    count = sum(len(store.measurements(*pair)) for pair in store.searched())
    assert cli("db", "export", "--out", tmp_path / "trials.jsonl")[0] == 0
    lines = [json.loads(line) for line in (tmp_path / "trials.jsonl").read_text().splitlines()]
    rows = list(csv.DictReader(io.StringIO(cli("db", "export")[1])))
    assert len(lines) == len(rows) == count
    assert {line["name"] for line in lines} == set(NAMES)
    assert {row["name"] for row in rows} == {NAMES[0], "'=1+1 %{x} {{ 7*7 }} \\x1b[2J"}
    assert [(line["time_us"], line["confirmed_us"]) for line in lines if line["best"]][:2] == [(11, 10)] * 2
    assert all(
        row[f"config.{key}"] == str(v)
        for row, line in zip(rows, lines, strict=True)
        for key, v in line["config"].items()
    )


def test_optuna_opens_the_exported_studies(store, tmp_path):
    out = tmp_path / "studies.db"
    for _ in range(2):
        assert cli("db", "export", "--out", out, "--shape", SHAPES[0], "--device", GPU.name)[0] == 0
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{out}")
    stored = store.measurements(shape(SHAPES[0]), GPU)
    assert [one.value for one in study.trials] == [10 if one.time_us == 11 else one.time_us for one in stored]
    assert study.trials[-1].state == optuna.trial.TrialState.FAIL
    first = {f"{stored[0].algorithm}.{key}": value for key, value in stored[0].config.items()}
    assert study.trials[0].params == {"algorithm": stored[0].algorithm, **first}


def test_output_never_replaces_a_database_and_bad_choices_are_explained(store, db, tmp_path):
    before = db.read_bytes()
    for options, message in [
        (["--out", db], "is a tuning database"),
        (["--out", tmp_path / "a.xlsx"], "--format"),
        (["--format", "optuna"], "--out"),
        (["--device", "absent"], "it has Some GPU"),
        (["--batch", 7], "no trial of these layers"),
        (["--db", tmp_path / "absent.db"], "does not exist"),
    ]:
        status, _, errors = cli("db", "export", *options)
        assert (status, message in errors) == (2, True), errors
    assert (db.read_bytes(), list(tmp_path.iterdir())) == (before, [db])


def test_info_and_prune(store, monkeypatch):
    def info():
        return json.loads(cli("db", "info", "--json")[1])["devices"][0]

    problem = shape(SHAPES[0])
    store.add(problem, GPU, [trial(name, 50.0, algorithm="plugin") for name in "ab"])
    before, winners = info(), store.winners(problem, GPU)
    assert [before[key] for key in ("device", "problems", "tuned", "failed", "flops")] == [GPU.name, 2, 2, 2, 5e12]
    for answer, removed in (("", 0), ("n\n", 0), ("y\n", 6)):
        monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
        status, output, errors = cli("db", "prune", "--device", GPU.name)
        assert (status, GPU.name in output, "Remove these 6 trials" in errors) == (0, True, True)
        assert info()["trials"] == before["trials"] - removed
    assert cli("db", "prune", "--losers", "--yes")[0] == 0
    assert store.winners(problem, GPU) == winners
    assert len(store.measurements(problem, GPU)) == len(winners)


def test_best_lists_rivals_and_prints_code_that_builds(db, device, context):
    fill(Store.create(db), device.facts)
    options = "best", "--shape", SHAPES[0] + ",name=two\nlines\\"
    found = json.loads(cli(*options, "--top", 3, "--code", "--json")[1])
    assert [(one["time_us"], one["confirmed"]) for one in found["top"]] == [(10, True), (20, False), (21, False)]
    assert found["top"][0]["config"] == found["config"]
    assert "21.0 us" in cli(*options, "--top", 3)[1]

    plan = ALGORITHMS[found["algorithm"]].configure(shape(SHAPES[0]), found["config"], device.facts).plan()
    assert [one["source"] for one in found["code"]] == [program.text for program in plan.programs]
    heading, first, *_ = cli(*options, "--code")[1].split("// Program ")
    with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        built = cl.Program(context, f"{heading}// {first}").build(found["code"][0]["options"], cache_dir=False)
    assert (plan.prepare + plan.launches)[0].kernel in built.kernel_names
