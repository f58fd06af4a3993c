"""The four steps of the selection, on databases with made-up times."""

import dataclasses

import pytest

from autotune.algorithms import ALGORITHMS, configured, packaged_spaces
from autotune.common import paths
from autotune.common.errors import NotTunedError
from autotune.devices import Device
from autotune.migrations.parameters import RENAMED_PARAMETERS
from autotune.problems.epilogue import PLAIN, Activation, Epilogue
from autotune.problems.limits import Limits
from autotune.selection import Selector
from autotune.store import Store
from tests.helpers import GPU, measured, shape
from tests.selection.kernel_edits import WRONG_IF_UNROLL_IS_1, edited_kernel

PROBLEM = shape("8,64,28,28,64,3,3,pad=1")


def start(name, problem=PROBLEM, facts=GPU, **changes):
    return ALGORITHMS[name].configure(problem, packaged_spaces(facts.profile)[name].starts[0] | changes, facts)


@pytest.fixture
def user(db):
    return Store.create(db)


@pytest.fixture
def shipped(tmp_path):
    return Store.create(tmp_path / "shipped.db")


@pytest.fixture
def select(user, shipped):
    def select(problem=PROBLEM, facts=GPU, limits=None, preparing=False, **options):
        selector = Selector(Device(0, None, facts), limits or Limits(), user, shipped, preparing)
        return selector.select(problem, **options).report("layer")

    return select


def test_each_step_comes_before_the_next(user, shipped, select):
    assert (select()["source"], select()["time_us"], select()["verified"]) == ("default", None, False)
    similar = dataclasses.replace(PROBLEM, batch=16)
    user.add(similar, GPU, [measured(start("direct", similar), 5.0)])
    assert (select()["source"], select()["algorithm"], select()["time_us"]) == ("nearest", "direct", None)
    with pytest.raises(NotTunedError):
        select(exact=True)
    shipped.add(PROBLEM, GPU, [measured(start("gemm"), 7.0)])
    assert (select(exact=True)["source"], select()["time_us"]) == ("shipped", 7.0)
    user.add(PROBLEM, GPU, [measured(start("fused"), 9.0)])
    assert (select()["source"], select()["algorithm"], select()["trials"]) == ("tuned", "fused", 1)


def test_another_driver_keeps_shipped_results_but_checks_them_again(user, shipped, select):
    newer = dataclasses.replace(GPU, driver="2.0")
    user.add(PROBLEM, GPU, [measured(start("direct"), 5.0)])
    assert select(facts=newer)["source"] == "nearest"
    assert "driver 1.0" in select(facts=newer)["reason"]
    shipped.add(PROBLEM, GPU, [measured(start("gemm"), 7.0)])
    assert (select(facts=newer)["source"], select(facts=newer)["verified"]) == ("shipped", False)


def test_after_an_edit_a_winner_serves_with_an_old_time_and_other_kernels_stay_current(user, shipped, select, tmp_path):
    other = dataclasses.replace(PROBLEM, batch=16)
    user.add(PROBLEM, GPU, [measured(start("direct"), 5.0), measured(start("gemm"), 7.0, error=1e-8)])
    shipped.add(other, GPU, [measured(start("direct", other), 6.0)])
    before = [select(), select(other)]
    assert [(one["outdated"], one["verified"]) for one in before] == [(False, True)] * 2

    with edited_kernel(tmp_path, "direct.cl"):
        after = [select(exact=True), select(other, exact=True)]
        untouched = select(limits=Limits(max_error=5e-8))
    changes = {"outdated": True, "verified": False, "error": None}
    assert after == [one | changes | {"reason": one["reason"] + ", before its kernel changed"} for one in before]
    assert (untouched["algorithm"], untouched["outdated"], untouched["verified"]) == ("gemm", False, True)


@pytest.mark.parametrize("epilogue", [PLAIN, Epilogue(Activation.SILU)], ids=["plain", "silu"])
def test_an_edited_winner_is_checked_first_and_the_next_best_stands_in(epilogue, device, context, user, tmp_path):
    problem, facts = shape("2,8,20,20,32,3,3"), device.facts
    trials = [measured(start("direct", problem, facts, unroll=unroll), 5.0 + unroll) for unroll in (1, 2)]
    user.add(problem, facts, [*trials, measured(start("gemm", problem, facts), 50.0)])

    def served(**options):
        choice = Selector(device, Limits(), user, None).select(
            dataclasses.replace(problem, epilogue=epilogue), exact=True, **options
        )
        return choice.winner.measurement, choice.outdated, choice.checked_error is not None

    with edited_kernel(tmp_path, "direct.cl"):
        assert served(context=context) == served() == (trials[0], True, True)
    with edited_kernel(tmp_path, "direct.cl", WRONG_IF_UNROLL_IS_1):
        assert served() == (trials[0], True, False)
        assert served(context=context) == served() == (trials[1], True, True)
    assert served() == (trials[0], False, epilogue == PLAIN)


def test_a_winner_stored_under_old_parameter_names_is_the_same_result(user, select):
    algorithm = start("gemm")
    old_names = {new: old for old, new in RENAMED_PARAMETERS.items()}
    config = {old_names.get(name, name): value for name, value in algorithm.config.items()}
    assert config != algorithm.config
    user.add(PROBLEM, GPU, [measured(algorithm, 5.0, config=config, digest="old")])
    assert (select(exact=True)["config"], select()["outdated"]) == (algorithm.config, True)
    user.add(PROBLEM, GPU, [measured(algorithm, 9.0)])
    assert (select()["time_us"], select()["outdated"], select()["trials"]) == (9.0, False, 1)


def test_limits_and_preparing_change_the_winner(user, select):
    winograd, fused = (
        measured(start("winograd"), 5.0, error=3e-6, prepare_us=50.0),
        measured(start("fused"), 7.0, error=1e-6),
    )
    user.add(PROBLEM, GPU, [winograd, fused, measured(start("gemm"), 9.0)])
    assert select()["algorithm"] == "winograd"
    assert select(limits=Limits(max_workspace=winograd.workspace_bytes))["algorithm"] == "winograd"
    assert select(limits=Limits(max_workspace=winograd.workspace_bytes - 1))["algorithm"] == "fused"
    assert select(limits=Limits(max_error=5e-7))["algorithm"] == "gemm"
    assert select(preparing=True)["algorithm"] == "fused"


def test_a_winner_from_another_model_of_the_vendor_is_fitted_to_this_device(shipped, select):
    shipped.add(PROBLEM, GPU, [measured(start("gemm", registers=128), 7.0)])
    found = select(facts=dataclasses.replace(GPU, name="Other GPU", register_option=""))
    assert (found["source"], found["algorithm"], found["config"]["registers"]) == ("nearest", "gemm", 0)
    assert select(facts=dataclasses.replace(GPU, name="Other GPU", vendor="Other"))["source"] == "default"
    assert select(facts=dataclasses.replace(GPU, name="A CPU", profile="cpu"))["source"] == "default"


@pytest.mark.parametrize("damage", [{"config": {"unroll": "1; evil()"}}, {"algorithm": "os.system"}, {"config": [1]}])
def test_a_stored_configuration_is_validated(damage, user, select):
    user.add(PROBLEM, GPU, [measured(start("direct"), 5.0, **damage)])
    assert select()["source"] == "default"


def test_a_choice_that_fails_its_check_is_passed_over_and_remembered(device, context, user, monkeypatch):
    problem, selector = shape("1,32,14,14,32,3,3"), Selector(device, Limits(), user, None)
    first = selector.select(problem).algorithm
    # Transforms for the wrong stage: it builds and runs, and is wrong.
    code = type(first).code
    monkeypatch.setattr(
        type(first), "code", lambda *given, **named: code(*given, **named).replace("v0;", "-v0;").replace("+", "-")
    )
    checked = selector.select(problem, context=context)
    assert checked.algorithm.name != first.name
    assert checked.checked_error < 1e-5
    assert selector.select(problem).report("layer")["algorithm"] == checked.algorithm.name


def test_every_shipped_configuration_is_still_valid():
    shipped = Store.existing(paths.packaged("results.db"))
    assert len(shipped.tuned()) >= 18
    for problem, facts in shipped.tuned():
        for trial in shipped.measurements(problem, facts):
            configured(ALGORITHMS[trial.algorithm], problem, trial.config, facts).plan()  # It raises the reason.
        assert Selector(Device(0, None, facts), Limits(), None, shipped).select(problem).source == "shipped"


def test_results_that_name_no_release_of_the_driver_serve_until_it_has_its_own(user, select):
    first, second = (dataclasses.replace(GPU, driver=f"{GPU.driver}, release {name}") for name in ("r40p0", "r44p0"))
    user.add(PROBLEM, GPU, [measured(start("direct"), 5.0)])
    old = select(facts=first, exact=True)
    assert (old["source"], old["algorithm"], old["trials"], old["verified"]) == ("tuned", "direct", 1, False)
    user.add(PROBLEM, first, [measured(start("gemm"), 7.0)])
    assert (select(facts=first)["algorithm"], select(facts=first)["verified"]) == ("gemm", True)
    assert (select(facts=second)["algorithm"], select(facts=second)["verified"]) == ("direct", False)
