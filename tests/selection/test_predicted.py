"""The ranking of an untuned layer's candidates by the cost model, and the fit of that model."""

import dataclasses
import itertools
import math

import pytest

from autotune.algorithms import ALGORITHMS
from autotune.common import paths
from autotune.devices import Device
from autotune.layers import problem_from, read_layers
from autotune.plans.outcome import Status
from autotune.problems.limits import Limits
from autotune.selection import Selector
from autotune.selection.cost_model import CostModel, packaged_model, time_us
from autotune.selection.fitting import fitter_for
from autotune.selection.similar import CONSIDERED, similar_problems
from autotune.selection.similarity import problem_distance
from autotune.store import Store
from autotune.tuning import Settings
from autotune.tuning.layer_search import LayerSearch
from benchmarks import cost_model, draw_layers
from tests.helpers import GPU, HARD_SHAPES, measured, shape
from tests.support.compilers import AMPERE, ARC, RADEON

SHIPPED = Store.existing(paths.packaged("results.db"))
H100 = SHIPPED.devices()[0]
MODEL = packaged_model()
PROBLEM = shape("8,96,40,40,96,3,3,pad=1", precision="fp16", layout="nhwc")
SIMILAR = dataclasses.replace(PROBLEM, batch=16)
#: Portable, with tiles that are no start's.
SLOW = "gemm", {"tile_filters": 16, "tile_pixels": 32, "unroll": 4}


def selector(user=None, shipped=None, facts=H100, **limits):
    return Selector(Device(0, None, facts), Limits(**limits), user, shipped)


def ranked(chooser, problem=PROBLEM):
    return [guess.candidate.algorithm for guess in chooser.predicted(chooser.fitter(problem))]


def with_winner(db, problem, name, config, time_us=None, facts=H100):
    algorithm, store = ALGORITHMS[name].configure(problem, config, facts), Store.create(db)
    store.add(problem, facts, [measured(algorithm, time_us or MODEL.predicted_us(algorithm))])
    return store


def sample(seed, count, precision="fp16", layout="nhwc"):
    return [layer.problem for layer in itertools.islice(draw_layers.drawn(seed, precision, layout), count)]


def test_the_starts_of_all_algorithms_are_ranked_together():
    found = ranked(selector())
    times = [MODEL.predicted_us(algorithm) for algorithm in found]
    assert times == sorted(times)
    assert len(set(found)) == len(found)
    assert {"matrix_gemm", "matrix_direct", "gemm", "split"} <= {algorithm.name for algorithm in found}
    choice = selector().select(PROBLEM)
    assert (choice.algorithm, choice.source, choice.reason) == (found[0], "default", "the default for desktop devices")


def test_a_similar_problems_winner_serves_only_if_it_was_fast(db, tmp_path):
    assert selector(with_winner(db, SIMILAR, *SLOW)).select(PROBLEM).source == "default"
    choice = selector(with_winner(tmp_path / "fast.db", SIMILAR, *SLOW, time_us=1e-4)).select(PROBLEM)
    assert (choice.source, choice.algorithm.name) == ("nearest", "gemm")
    assert str(SIMILAR) in choice.reason


def test_a_winner_of_another_kernel_size_competes(db):
    other = problem_from(PROBLEM.shape(), kernel=5, padding=2, precision=PROBLEM.precision, layout=PROBLEM.layout)
    assert selector(with_winner(db, other, *SLOW, time_us=1e-4)).select(PROBLEM).source == "nearest"


@pytest.mark.parametrize(
    ("problem", "facts"),
    [(PROBLEM, dataclasses.replace(H100, driver="1")), (dataclasses.replace(PROBLEM, precision="bf16"), H100)],
    ids=["driver", "precision"],
)
def test_the_same_layers_winner_serves_whatever_is_predicted(problem, facts, db):
    choice = selector(with_winner(db, problem, *SLOW, facts=facts)).select(PROBLEM)
    assert (choice.source, choice.algorithm.name) == ("nearest", "gemm")


def test_a_fitter_with_other_limits_fits_anew():
    fitter = fitter_for(PROBLEM, H100, Limits())
    start = fitter.spaces["matrix_gemm"].starts_for(H100)[0]
    assert fitter.project_without_plan("matrix_gemm", start)
    assert not dataclasses.replace(fitter, limits=Limits(portable=True)).project_without_plan("matrix_gemm", start)


def test_a_winner_without_coefficients_serves_similar_problems(db, monkeypatch):
    store = with_winner(db, SIMILAR, *SLOW)
    without = dataclasses.replace(MODEL, call={name: own for name, own in MODEL.call.items() if name != "gemm"})
    monkeypatch.setattr("autotune.selection.selector.packaged_model", lambda: without)
    assert selector(store).select(PROBLEM).algorithm.name == "gemm"
    assert selector(store).select(shape("1,3,500,500,8,5,5")).source == "default"


def test_a_default_without_coefficients_keeps_its_place(monkeypatch):
    only_gemm = dataclasses.replace(MODEL, call={"gemm": MODEL.call["gemm"]})
    monkeypatch.setattr("autotune.selection.selector.packaged_model", lambda: only_gemm)
    assert selector().select(PROBLEM).algorithm.name == "matrix_direct"


@pytest.mark.parametrize("facts", [GPU, AMPERE, RADEON, ARC, H100.with_profile("mobile")], ids=lambda one: one.name)
def test_other_devices_keep_their_defaults(facts):
    chooser = selector(facts=facts)
    assert not ranked(chooser)
    assert chooser.select(PROBLEM).algorithm == next(chooser.fitter(PROBLEM).defaults()).algorithm


def test_a_plan_that_has_failed_is_passed_over(db):
    first, second, *_ = ranked(selector())
    store = Store.create(db)
    store.add(PROBLEM, H100, [dataclasses.replace(measured(first, 1.0), status=Status.WRONG)])
    assert selector(store).select(PROBLEM).algorithm == second


def test_the_limits_hold():
    problem = shape("1,2048,7,7,512,3,3,pad=1")
    assert selector().select(problem).plan.workspace_bytes
    choice = selector(max_workspace=0, portable=True).select(problem)
    assert (choice.plan.workspace_bytes, choice.algorithm.portable) == (0, True)


def test_a_search_begins_with_the_ranking(db):
    store, chooser = Store.create(db), selector()
    search = LayerSearch(PROBLEM, 1, chooser, store, Settings())
    tried = [search.propose().candidate.algorithm for _ in range(5)]
    assert tried[0] == ranked(chooser)[0]
    assert set(ranked(chooser)[:4]) <= set(tried)


@pytest.mark.parametrize(("precision", "layout"), [("fp16", "nhwc"), ("fp32", "nchw")])
def test_every_kind_of_layer_has_a_finite_prediction(precision, layout):
    hard = [dataclasses.replace(layer.problem, precision=precision, layout=layout) for layer in HARD_SHAPES]
    rarer = [shape(f"n=2,c=16,h=9,w=9,k=24,kernel=3,{more}") for more in ("stride=2,transposed=true", "d=5")]
    for problem in [*sample(0, len(draw_layers.KINDS), precision, layout), *hard, *rarer]:
        chooser = selector(shipped=SHIPPED)
        first = next(chooser.predicted(chooser.fitter(problem))).candidate.algorithm
        assert 0 < MODEL.predicted_us(first) < MODEL.predicted_us(first, preparing=True) + 1e-9 < math.inf


@pytest.mark.parametrize("between_kinds", [1.5, math.inf])
def test_no_nearer_problem_is_overlooked(between_kinds):
    transposed = shape("n=2,c=64,h=30,w=30,k=32,kernel=4,stride=2,transposed=true")
    for problem in [*sample(3, 16), *sample(3, 16, "tf32", "nchw"), transposed]:
        plain = {(other.plain, facts) for other, facts in SHIPPED.tuned()}
        every = sorted(problem_distance(problem, other, between_kinds=between_kinds) for other, _ in plain)
        found = similar_problems(problem, H100, [SHIPPED], list, between_kinds=between_kinds)
        distances = sorted(problem_distance(problem, one.problem.plain, between_kinds=between_kinds) for one in found)
        assert distances == pytest.approx(list(filter(math.isfinite, every[:CONSIDERED])))


def test_the_coefficients_are_for_counts_that_exist():
    counted = set()
    for problem in [*sample(1, 48), *sample(1, 48, "fp32", "nchw")]:
        for name, space in (fitter := fitter_for(problem, H100, Limits())).spaces.items():
            for algorithm in filter(None, (fitter.configure(name, start) for start in space.starts)):
                counted.update(algorithm.workload())
    assert MODEL.pooled.keys() <= counted, "run benchmarks.cost_model again"


def test_the_fit_recovers_times_that_follow_the_model(db, tmp_path, capsys):
    true = {"launches": 2.0, "multiplications": 3e-4, "tensor_bytes": 5e-5, "serial_steps": 0.4}
    store, output = Store.create(db), tmp_path / "model.json"

    def starts(problem):
        fitter = fitter_for(problem, H100, Limits())
        return [start.algorithm for name in ("gemm", "split", "direct") for start in fitter.starts(name)]

    for problem in sample(2, 16, "fp32", "nchw"):
        store.add(problem, H100, [measured(one, time_us(one.workload(), true)) for one in starts(problem)])
    cost_model.main([str(db), "--output", str(output)])
    assert "left out, fp32, nchw" in capsys.readouterr().out
    model = CostModel.read(output)
    for algorithm in starts(shape("4,48,30,30,80,3,3")):
        assert model.predicted_us(algorithm) == pytest.approx(time_us(algorithm.workload(), true), rel=0.15)


def test_a_seed_draws_the_same_layers_file_again(tmp_path, capsys):
    draw_layers.main(["--seed", "5", "--count", "40", "--precision", "fp16", "--layout", "nhwc"])
    (file := tmp_path / "drawn.yaml").write_text(capsys.readouterr().out)
    layers = read_layers(file)
    assert [layer.problem for layer in layers] == sample(5, 40) != sample(6, 40)
    assert {layer.name.partition(".")[0] for layer in layers} == {kind.__name__ for kind in draw_layers.KINDS}
