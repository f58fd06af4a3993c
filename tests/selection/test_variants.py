"""A layer with an epilogue is a problem of its own, which the results of its other variants serve."""

import dataclasses

import numpy as np
import pytest

import autotune
from autotune.common import paths
from autotune.common.errors import InputError
from autotune.devices import Device
from autotune.layers import read_layers
from autotune.problems.epilogue import PLAIN, Activation, Epilogue, Residual
from autotune.problems.limits import Limits
from autotune.selection import Selector
from autotune.selection.similar import CONSIDERED, similar_problems
from autotune.store import Store
from autotune.tuning import Settings
from autotune.tuning.layer_search import LayerSearch
from tests.helpers import GPU, json_of, measured, shape
from tests.selection.test_selection import start

TEXT = "8,64,28,28,64,3,3,pad=1"
LAYER, SILU, FUSED = (shape(TEXT + more) for more in ("", ",activation=silu", ",residual=before"))


def selector(user, shipped=None, facts=GPU):
    return Selector(Device(0, None, facts), Limits(), user, shipped)


@pytest.mark.parametrize(
    ("keys", "epilogue"),
    [
        ("activation=relu6,residual=false", PLAIN),
        ("activation=None,residual=none", PLAIN),
        ("activation=Leaky_ReLU", Epilogue(Activation.LEAKY_RELU)),
        ("residual=true", Epilogue(residual=Residual.BEFORE)),
        ("activation=gelu_tanh,residual=after", Epilogue(Activation.GELU_TANH, Residual.AFTER)),
    ],
)
def test_only_an_epilogue_that_changes_the_kernel_changes_the_id(keys, epilogue):
    problem = shape(f"{TEXT},{keys}")
    assert (problem.epilogue, problem.plain, problem.id == LAYER.id) == (epilogue, LAYER, epilogue == PLAIN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{TEXT},activation=softplus", "unknown activation"),
        (f"{TEXT},residual=2", "before or after"),
        ("h=8,w=8,kernel=3,image_type=uint8,residual=true", "no activation and no residual"),
    ],
)
def test_an_impossible_epilogue_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        shape(text)


def test_its_own_result_comes_first_and_then_the_plain_layers_and_another_variants(db, tmp_path):
    user, shipped = Store.create(db), Store.create(tmp_path / "shipped.db")

    def served(problem):
        choice = selector(user, shipped).select(problem, exact=True)
        assert choice.algorithm.problem == problem
        assert not choice.outdated
        return choice.algorithm.name, choice.source, choice.checked_error is not None

    user.add(SILU, GPU, [measured(start("gemm", SILU), 1.0)])
    assert served(FUSED) == served(LAYER) == ("gemm", "tuned", False)
    user.add(LAYER, GPU, [measured(start("direct", LAYER), 5.0)])
    assert served(FUSED) == ("direct", "tuned", False)
    shipped.add(FUSED, GPU, [measured(start("fused", FUSED), 9.0)])
    assert (served(FUSED), served(LAYER)) == (("fused", "shipped", True), ("direct", "tuned", True))


def test_the_variants_of_one_layer_crowd_out_no_other(db):
    store, others = Store.create(db), [dataclasses.replace(LAYER, batch=16 + n) for n in range(CONSIDERED)]
    variants = [dataclasses.replace(others[0], epilogue=Epilogue(one, Residual.BEFORE)) for one in Activation]
    for problem in (*others, *variants):
        store.add(problem, GPU, [measured(start("direct", problem), 5.0)])
    assert [one.problem for one in similar_problems(LAYER, GPU, [store], list)] == others
    found = [one.problem for one in similar_problems(FUSED, GPU, [store], list)]
    assert (found[0], set(found[1:])) == (variants[0], set(others))


def test_an_untuned_variant_gets_the_plain_layers_guess():
    shipped = Store.existing(paths.packaged("results.db"))
    facts = shipped.tuned()[0][1]
    choose = selector(None, shipped, facts).select
    layer = shape("5,96,19,19,160,1,1", precision="fp16", layout="nhwc")
    plain, variant = choose(layer), choose(dataclasses.replace(layer, epilogue=Epilogue(Activation.TANH)))
    assert (variant.source, variant.algorithm.name) == (plain.source, plain.algorithm.name)


def test_a_variants_search_starts_from_the_plain_layers_winners(db):
    store, winners = Store.create(db), [start("gemm", unroll=4), start("direct", unroll=1), start("fused")]
    store.add(LAYER, GPU, [measured(one, 5.0 + rank) for rank, one in enumerate(winners)])
    search = LayerSearch(FUSED, 1, selector(store), store, Settings())
    tried = [search.propose().candidate.algorithm for _ in winners]
    assert [(one.problem, one.name, one.config) for one in tried] == [(FUSED, one.name, one.config) for one in winners]


def test_a_recorded_variant_is_tuned_merged_refreshed_and_served(db, tmp_path):
    x, w = np.ones((1, 4, 6, 6), np.float32), np.ones((4, 4, 1, 1), np.float32)
    with autotune.record(file := tmp_path / "seen.yaml"):
        autotune.conv2d(x, w, activation="tanh", residual=x)
    (layer,) = read_layers(file)
    assert layer.problem.epilogue == Epilogue(Activation.TANH, Residual.BEFORE)

    (tuned,) = autotune.tune(file, trials=1, db=tmp_path / "other.db")
    assert (tuned["shape"]["activation"], tuned["shape"]["residual"]) == ("tanh", "before")
    json_of("db", "merge", tmp_path / "other.db")
    (refreshed,) = json_of("db", "refresh", "--shape", "1,4,6,6,4,1,1", "--fresh", "--fastest")
    assert refreshed["shape"] == tuned["shape"]

    convolution = autotune.Conv2d(w, activation="tanh", exact=True)
    assert np.allclose(convolution(x, residual=-3 * x), np.tanh(1))
    assert convolution.selection(x.shape)["reason"] == "tuned for this problem on this device"
