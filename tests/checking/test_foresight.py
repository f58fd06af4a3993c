"""A search spends no trial on a configuration that will miss the error budget."""

import pytest

from autotune.algorithms import ALGORITHMS
from autotune.checking import ReferenceChecker
from autotune.checking.foresight import will_miss
from autotune.devices import Device
from autotune.plans.outcome import Failure, Status
from autotune.problems.limits import Limits
from autotune.selection import Selector
from autotune.store import Store
from autotune.tuning import Settings
from autotune.tuning.layer_search import LayerSearch
from tests.helpers import GPU, shape

DEEP = shape("1,512,7,7,32,3,3,pad=1")


def test_the_host_foresees_what_the_check_finds(device):
    missing, passing = (
        ALGORITHMS["split"].configure(DEEP, {"sliced_k": slices, "split_k": splits}, device.facts)
        for slices, splits in ((1, 2), (2, 1))
    )
    assert [will_miss(DEEP, *one.tap_major_sums) for one in (missing, passing)] == [True, False]
    with device.runner() as runner:
        checker = ReferenceChecker(runner, DEEP, device.facts)
        checker.load("passing", passing.plan())
        checker.load("missing", missing.plan())
        assert checker.check_structured("passing") <= DEEP.number_type.budget
        with pytest.raises(Failure, match="Laplacians") as caught:
            checker.check_structured("missing")
    assert caught.value.status == Status.INEXACT


def test_it_follows_the_runs_in_which_slices_take_the_products():
    """The check finds 2.2e-5 for runs of 16, which is just past its limit."""
    layer = shape("1,512,14,14,512,3,3,pad=1")
    configs = ({"sliced_k": 2, "split_k": 2, "unroll": unroll} for unroll in (8, 16))
    found = [will_miss(layer, *ALGORITHMS["split"].configure(layer, one, GPU).tap_major_sums) for one in configs]
    assert found == [False, True]


@pytest.mark.parametrize(("precision", "tries_it"), [("fp32", False), ("fp16", True)])
def test_the_search_leaves_it_out_only_where_it_would_miss(precision, tries_it, db, tmp_path):
    (space := tmp_path / "space.yaml").write_text("split: {desktop: {values: {sliced_k: [1], split_k: [2, 16]}}}")
    store, problem = Store.create(db), shape("1,512,7,7,32,3,3,pad=1", precision=precision)
    selector = Selector(Device(0, None, GPU), Limits(), store, None)
    search = LayerSearch(problem, 1, selector, store, Settings(algorithms=("split",), space=space, sampler="random"))
    trials = (search.propose() for _ in range(12))
    splits = {trial.candidate.algorithm.split_k for trial in trials if not trial.incumbent}
    assert splits == ({2, 16} if tries_it else {16})
