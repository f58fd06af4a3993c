"""Pruned weights: their classes, the kernels that skip zeros, and when those are chosen."""

import dataclasses
import random
import zipfile
from contextlib import closing

import numpy as np
import pytest

import autotune
from autotune.algorithms import ALGORITHMS, packaged_spaces
from autotune.checking.convolution import ConvolutionReference
from autotune.common.errors import InputError
from autotune.devices import Device
from autotune.layers import parse_shape
from autotune.layers.pruning import UNITS, kept_weights, sparsity_from, sparsity_of, with_weights
from autotune.problems.limits import Limits
from autotune.runners.base import Timeouts
from autotune.selection import Selector
from autotune.store import Store
from autotune.tuning.benchmarker import Benchmarker
from tests.helpers import (
    GPU,
    error_of,
    json_of,
    measured,
    random_configuration,
    reference_for,
    run_plan,
    shape,
    tensors,
)
from tests.support.incumbents import forget_incumbents

TEXT = "2,40,9,10,40,3,3,pad=1"
DENSE, PRUNED = shape(TEXT), shape(f"{TEXT},sparsity=0.9")
SPARSE = [name for name, algorithm in ALGORITHMS.items() if algorithm.skips_zeros]


def pruned(w, unit, share=0.9, seed=0):
    sizes = [1 if axis in UNITS[unit] else size for axis, size in enumerate(w.shape)]
    count = np.prod(sizes)
    return w * (np.random.default_rng(seed).permutation(count) >= share * count).reshape(sizes)


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("share", [0.5, 0.9, 0.99])
def test_real_and_synthetic_weights_fall_into_the_class_that_was_asked_for(unit, share):
    problem = shape(f"1,100,8,8,200,3,3,sparsity={share} {unit}")
    w = np.random.default_rng(0).standard_normal(problem.weights_shape)
    assert sparsity_of(pruned(w, unit, share)) == sparsity_of(kept_weights(problem)) == f"{share} {unit}"


@pytest.mark.parametrize("text", ["1,100,8,8,200,1,1", "1,200,8,8,200,3,3,groups=200", "1,200,8,8,1,3,3"])
def test_units_that_coincide_share_a_class(text):
    (layer,) = with_weights([parse_shape(f"{text},sparsity=0.9 kernels")])
    assert sparsity_of(pruned(np.ones(layer.problem.weights_shape), "kernels")) == layer.problem.sparsity


@pytest.mark.parametrize(
    ("text", "expected"),
    [(0.9, "0.9 weights"), ("91% Kernels", "0.9 kernels"), ("0.05", "dense"), ("1", "0.995 weights")],
)
def test_spellings_of_sparsity(text, expected):
    assert sparsity_from(text) == expected


@pytest.mark.parametrize("text", ["90", "-0.1", "nan", "0.9 kernel", "", [0.9]])
def test_bad_sparsity(text):
    with pytest.raises(InputError, match="sparsity"):
        sparsity_from(text)


def test_bad_weights_are_explained(tmp_path):
    layers, w = [parse_shape(f"{TEXT},name=conv")], tensors(DENSE)[1]
    np.save(tmp_path / "lone.npy", w)
    np.savez(tmp_path / "pickled.npz", conv=np.array([print], object))
    np.savez(tmp_path / "records.npz", conv=np.zeros(w.shape, "f,f"))
    with zipfile.ZipFile(tmp_path / "damaged.npz", "w") as archive:
        archive.writestr("conv.npy", (tmp_path / "lone.npy").read_bytes().replace(b"3), }", b"3   }", 1))
    for weights, message in [
        ({"conv": [[1], [1, 2]]}, "not an array"),
        (tmp_path / "records.npz", "must be numbers"),
        (tmp_path / "damaged.npz", "numpy.savez"),
        ({"conv1": w}, "did you mean 'conv'"),
        ({"conv": w.T}, r"of the shape \(40, 40, 3, 3\)"),
        (tmp_path / "absent.npz", "cannot read it"),
        (tmp_path / "lone.npy", "numpy.savez"),
        (tmp_path / "pickled.npz", "numpy.savez"),
        ([w], "must map"),
    ]:
        with pytest.raises(InputError, match=message):
            with_weights(layers, weights)


def test_trials_run_on_the_real_pattern_of_zeros():
    w = pruned(tensors(DENSE)[1], "kernels")
    (layer,) = with_weights([parse_shape(f"{TEXT},name=conv")], {"conv": w})
    assert np.array_equal(
        ConvolutionReference(layer.problem, None).noise["weights"].at(np.arange(w.size)) != 0, w.ravel() != 0
    )


def test_trials_do_not_run_on_zeros_alone():
    (layer,) = with_weights([parse_shape(f"{TEXT},name=conv")], {"conv": np.zeros(DENSE.weights_shape)})
    assert layer.problem.sparsity == "0.995 filters"
    assert kept_weights(layer.problem).any()


@pytest.mark.parametrize(
    ("name", "fixed"),
    [
        ("sparse_direct", {"whole_kernels": False, "weights_per_entry": 2, "window": 8}),
        ("sparse_direct", {"whole_kernels": True, "work_width": 2}),
        ("sparse_winograd", {"tile_height": 2, "tile_width": 2}),
        ("sparse_fused", {"prefetch_early": True, "window": 4}),
    ],
    ids=str,
)
def test_one_plan_serves_any_zeros_and_really_skips_them(name, fixed, device, queue):
    plan = random_configuration(name, PRUNED, device.facts, random.Random(name), **fixed).plan()
    x, w, bias = tensors(DENSE)
    for weights in (w, 0 * w, *(pruned(w, unit) for unit in UNITS)):
        assert error_of(run_plan(queue, PRUNED, plan, x, weights, bias), reference_for(PRUNED, x, weights, bias)) < 1e-5

    # A NaN that meets only zero weights is never multiplied.
    w[::2, 7] = 0
    expected = reference_for(PRUNED, x, w, bias)
    x[:, 7] = np.nan
    y = run_plan(queue, PRUNED, plan, x, w, bias)
    assert np.isnan(y[:, 1::2]).all()
    assert error_of(y[:, ::2], expected[:, ::2]) < 1e-5


@pytest.mark.parametrize("name", SPARSE)
def test_code_does_not_grow_with_the_layer(name):
    def characters(channels):
        problem = shape(f"1,{channels},14,14,{channels},3,3,pad=1,sparsity=0.5")
        plan = ALGORITHMS[name].configure(problem, packaged_spaces("desktop")[name].starts[0], GPU).plan()
        return sum(len(program.text) for program in plan.programs)

    assert characters(1024) - characters(128) < 100, "only the digits of the defines may differ"


def test_a_sparse_kernel_is_chosen_only_where_it_measured_faster(db, tmp_path):
    user, shipped = Store.create(db), Store.create(tmp_path / "shipped.db")

    def add(store, name, problem, time_us):
        algorithm = ALGORITHMS[name].configure(problem, packaged_spaces("desktop")[name].starts[0], GPU)
        store.add(problem, GPU, [measured(algorithm, time_us)])

    def chosen(problem):
        choice = Selector(Device(0, None, GPU), Limits(), user, shipped).select(problem)
        return choice.algorithm.name, choice.source

    assert chosen(PRUNED) == ("winograd", "default")
    add(shipped, "gemm", DENSE, 10.0)
    assert chosen(PRUNED) == ("gemm", "shipped")
    add(user, "sparse_direct", PRUNED, 12.0)
    assert chosen(PRUNED) == ("gemm", "shipped")
    add(user, "sparse_fused", PRUNED, 8.0)
    assert chosen(PRUNED) == ("sparse_fused", "tuned")

    assert chosen(DENSE) == chosen(dataclasses.replace(PRUNED, sparsity="0.5 weights")) == ("gemm", "shipped")
    assert chosen(dataclasses.replace(PRUNED, batch=3)) == ("gemm", "nearest")
    add(user, "direct", DENSE, 7.0)
    assert chosen(PRUNED) == ("direct", "tuned")


def test_sparse_kernels_compete_only_for_pruned_layers():
    with pytest.raises(InputError, match="for pruned weights"):
        autotune.tune(TEXT, algorithm="sparse_direct", trials=1)


@pytest.mark.slow
def test_tuned_on_real_weights_and_then_given_others(tmp_path, db):
    x, dense, bias = tensors(DENSE)
    w, layer = pruned(dense, "kernels"), f"{TEXT},name=conv"
    (found,) = autotune.tune(layer, weights={"conv": w}, algorithm="sparse_direct", trials=2)
    assert (found["sparsity"], found["source"]) == ("0.9 kernels", "tuned")
    forget_incumbents(db)
    np.savez_compressed(tmp_path / "w.npz", conv=w)
    assert json_of("best", "--shape", layer, "--weights", tmp_path / "w.npz", "--exact")["config"] == found["config"]

    for weights, skips in ((w, True), (pruned(dense, "kernels", seed=1), True), (pruned(dense, "weights"), False)):
        convolution = autotune.Conv2d(weights, bias, padding=1)
        assert (convolution.selection(x.shape)["algorithm"] == "sparse_direct") == skips
        assert error_of(convolution(x), reference_for(DENSE, x, weights, bias)) < 1e-5


def test_a_final_round_times_the_pruned_weights_and_not_those_of_its_last_check(device, monkeypatch):
    problem, checked = shape("1,16,10,10,16,3,3,pad=1,sparsity=0.9"), []
    plan = random_configuration("sparse_direct", problem, device.facts, random.Random(0)).plan()
    with closing(Benchmarker(device, Timeouts())) as benchmarker:
        timed = benchmarker._time

        def time_and_check(name, *rest):
            time_us = timed(name, *rest)
            checked.append(benchmarker._checker(problem).check(name))  # The timed calls wrote this output.
            return time_us

        monkeypatch.setattr(benchmarker, "_time", time_and_check)
        assert isinstance(benchmarker.hold_round(problem, [plan]), list)
    assert 0 < max(checked) < 1e-5
