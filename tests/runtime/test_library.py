import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest
from pyopencl.array import Array, to_device

import autotune
from autotune.layers import read_layers
from autotune.problems.limits import Limits
from autotune.runners.opencl import programs
from autotune.runtime.choosing import checked_choice
from autotune.selection.cost_model import packaged_model
from autotune.store import Store
from tests.helpers import ROOT, error_of, reference, reference_for, shape, tensors

PROBLEM = shape("2,32,10,12,32,3,3,pad=1")
X, W, BIAS = tensors(PROBLEM)
EXPECTED = reference(X, W, BIAS, padding=(1,) * 4)


@pytest.mark.parametrize(
    ("activation", "expected"),
    [(None, 5 * EXPECTED), ("relu", (5 * EXPECTED).clip(0)), ("relu6", (5 * EXPECTED).clip(0, 6))],
    ids=["none", "relu", "relu6"],
)
def test_an_untuned_shape_runs_at_once(activation, expected, db):
    y = autotune.conv2d(X, 5 * W, 5 * BIAS, padding=1, activation=activation)
    assert (type(y), y.dtype) == (np.ndarray, np.float32)
    assert error_of(y, expected) < 1e-5
    assert not db.exists()


@pytest.mark.parametrize(
    ("layout", "precision", "budget"), [("nhwc", "fp32", 1e-5), ("nchw", "fp16", 2e-3), ("nchw", "tf32", 1e-3)]
)
def test_every_argument_at_once(layout, precision, budget):
    x, w, _ = tensors(shape("2,6,15,13,9,3,2,groups=3", layout=layout, precision=precision))
    y = autotune.conv2d(x, w, None, (2, 1), (0, 1, 2, 3), (1, 2), 3, layout=layout, precision=precision)
    assert y.dtype == x.dtype
    assert error_of(y, reference(x, w, None, (2, 1), (0, 1, 2, 3), (1, 2), 3, layout)) < budget


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "1,1,1,20000,1,1,4097",
        "1,2,70,70,2,61,61",
        "1,4,300,300,4,3,3,dilation=140,groups=4",
        "1,40,200,200,40,3,3,stride=90",
        "1,32,1,1,32,3,3,pad=40",
        "1,5000,1,1,1,1,1",
        "300,1,2,2,1,2,2",
    ],
)
@pytest.mark.parametrize("layout", ["nchw", "nc4hw4"])
def test_extreme_shapes_have_a_working_default(text, layout):
    problem = shape(text, layout=layout)
    x, w, bias = tensors(problem)
    y = autotune.conv2d(x, w, bias, problem.stride, problem.padding, problem.dilation, problem.groups, layout=layout)
    assert error_of(y, reference_for(problem, x, w, bias)) < 1e-5


def test_numpy_views_in_and_out():
    out = np.zeros((2, 32, 10, 24), np.float32)[..., ::2]
    assert autotune.conv2d(np.asfortranarray(X), W[::-1].copy()[::-1], BIAS, padding="same", out=out) is out
    assert error_of(out, EXPECTED) < 1e-5


def test_conv2d_sees_changed_weights_and_the_class_keeps_its_own():
    w = W.copy()
    convolution = autotune.Conv2d(w, padding=1)
    before = autotune.conv2d(X, w, padding=1)
    w *= -2
    assert error_of(convolution(X), before) < 1e-5
    assert error_of(autotune.conv2d(X, w, padding=1), -2 * before) < 1e-5


def test_device_arrays_stay_on_their_queue(queue):
    x, w, bias = (to_device(queue, tensor) for tensor in (X, W, BIAS))
    for y in (autotune.conv2d(x, w, bias, padding=1), autotune.Conv2d(w, BIAS, padding=1)(x)):
        assert isinstance(y, Array)
        assert y.queue == queue
        assert error_of((y + y).get(), 2 * EXPECTED) < 1e-5
    assert error_of(autotune.conv2d(X, w, bias, padding=1), EXPECTED) < 1e-5


def test_a_warm_call_waits_for_nothing_and_honours_events(context):
    queue = cl.CommandQueue(context)
    convolution, x = autotune.Conv2d(W, BIAS, padding=1), to_device(queue, X)
    out = convolution(x)
    queue.finish()
    gate = cl.UserEvent(context)
    x.add_event(gate)
    try:
        for _ in range(20):
            convolution(x, out)
        assert out.events[-1].command_execution_status != cl.command_execution_status.COMPLETE
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    assert error_of(out.get(), EXPECTED) < 1e-5


def test_device_views_with_offsets_work(queue):
    both = to_device(queue, np.concatenate([np.ones_like(X[:1]), X, np.ones_like(X), np.ones_like(X[:1])]))
    autotune.conv2d(both[1:3], W, BIAS, padding=1, out=both[3:5])
    result = both.get()
    assert error_of(result[3:5], EXPECTED) < 1e-5
    assert (result[[0, 5]] == 1).all()
    assert np.array_equal(result[1:3], X)


def test_bad_device_arrays_are_refused(queue, device):
    convolution, x = autotune.Conv2d(W, padding=1), to_device(queue, X)
    convolution(x)
    three, other_context = to_device(queue, np.concatenate([X, X[:1]])), cl.Context([device.opencl])
    part = Array(queue, X.shape, X.dtype, data=three.base_data.get_sub_region(0, X.nbytes))
    for arguments, message in [
        ((x, x), "out overlaps x"),
        ((three[:2], three[1:]), "out overlaps x"),
        ((part, three[:2]), "out overlaps x"),
        ((three[::2], None), "strides"),
        ((x.astype(np.int32), None), "int32"),
        ((x, X.copy()), "both be"),
        ((x, to_device(cl.CommandQueue(other_context), X)), "another OpenCL context"),
        ((x.with_queue(None), None), "no queue"),
    ]:
        with pytest.raises(ValueError, match=message):
            convolution(*arguments)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": X.astype(np.float64)}, "float64; convert it"),
        ({"x": X.astype(np.float16)}, "but the weights are float32"),
        ({"x": X[0]}, "must have 4 dimension"),
        ({"x": X.tolist()}, "not list"),
        ({"x": X[:, :5]}, "x has 5 channels"),
        ({"x": X[:0]}, "batch must be"),
        ({"bias": BIAS[:3]}, "one value for each"),
        ({"stride": 0}, "stride must be"),
        ({"stride": 1.5}, "whole number"),
        ({"padding": "full"}, "padding takes"),
        ({"groups": 5}, "must divide"),
        ({"activation": "mish"}, "unknown activation"),
        ({"layout": "chwn"}, "unknown layout"),
        ({"precision": "fp16"}, "does not take float32"),
        ({"max_error": 0.1}, "only tighten"),
        ({"max_workspace": -1}, "max_workspace"),
        ({"device": 99}, "no device '99'"),
        ({"out": np.empty((1, 1, 1, 1), np.float32)}, "must have the shape"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(autotune.AutotuneError, match=message) as raised:
        autotune.conv2d(**{"x": X, "w": W, "padding": 1} | changes)
    assert isinstance(raised.value, ValueError)


def test_exact_needs_a_tuned_result():
    with pytest.raises(autotune.AutotuneError, match="not tuned"):
        autotune.conv2d(X, W, padding=1, exact=True)


def test_selection_describes_what_runs():
    found = autotune.Conv2d(W, padding=1, max_workspace=0).selection(X.shape)
    assert (found["workspace_bytes"], found["verified"], found["time_us"]) == (0, True, None)
    assert found | {"name": ""} == autotune.best("2,32,10,12,32,3,3,pad=1", max_workspace=0) | {"name": ""}


def test_a_damaged_database_warns_once_and_is_left_alone(db):
    db.write_text("not a database" * 100)
    with pytest.warns(RuntimeWarning, match="not a database") as warnings:
        outputs = [autotune.conv2d(X, W, BIAS, padding=1), autotune.Conv2d(W, BIAS, padding=1)(X)]
    assert len(warnings) == 1
    assert max(error_of(y, EXPECTED) for y in outputs) < 1e-5
    assert db.read_text() == "not a database" * 100


@pytest.mark.slow
def test_many_sizes_cost_a_few_builds_and_a_warm_call_no_query(db, device, monkeypatch):
    Store.create(db)
    rng, w = np.random.default_rng(0), tensors(shape("1,9,8,8,17,3,3"))[1]
    convolution, before = autotune.Conv2d(w, padding=1), programs.build.cache_info().misses
    for size in range(5, 65):
        x = rng.standard_normal((1 + size % 2, 9, size + 2, size), np.float32)
        assert error_of(convolution(x), reference(x, w, padding=(1,) * 4)) < 1e-5
    # On tensor cores, a configuration has up to two more programs, which prepare its weights.
    assert programs.build.cache_info().misses - before <= (16 if "mma" in device.facts.features else 12)

    calls = convolution, lambda x: autotune.conv2d(x, w, padding=1)  # Each may have a kernel of its own.
    first = [call(x) for call in calls]
    assert error_of(first[1], reference(x, w, padding=(1,) * 4)) < 1e-5
    monkeypatch.setattr("sqlite3.connect", None)
    assert all(np.array_equal(call(x), y) for call, y in zip(calls, first, strict=True))


@pytest.mark.slow
def test_only_untuned_sizes_use_up_a_layers_own_builds(db, device, context):
    texts = [f"1,5,{size},{size},11,3,3" for size in range(6, 11)]
    autotune.tune(texts[:2], trials=1, algorithm="direct")
    choices = [
        checked_choice(shape(text), device, Limits(), db, context, exact=False, preparing=False) for text in texts
    ]
    # Only a cost model can rank a default ahead of a similar layer's winner.
    guesses = ("nearest", "default") if packaged_model().holds_for(device.facts) else ("nearest",)
    assert [choice.source for choice in choices[:2]] == ["tuned"] * 2
    assert all(choice.source in guesses for choice in choices[2:])
    assert [choice.plan == choice.algorithm.plan() for choice in choices] == [True] * 4 + [False]


def test_threads_and_queues_share_layers_safely(context):
    shared, queues = (autotune.Conv2d(W, BIAS, padding=1), [None, cl.CommandQueue(context), cl.CommandQueue(context)])

    def work(number):
        scale, queue = np.float32(number + 1), queues[number % 3]
        x = to_device(queue, X * scale) if queue else X * scale
        expected = reference(X * scale, W, BIAS, padding=(1,) * 4)
        outputs = [call(x) for call in (shared, lambda x: autotune.conv2d(x, W, BIAS, padding=1)) * 8]
        return max(error_of(y.get() if queue else y, expected) for y in outputs)

    with ThreadPoolExecutor(6) as threads:
        assert max(threads.map(work, range(6))) < 1e-5


def test_scratch_that_grows_for_one_layer_still_serves_another(context):
    queue = cl.CommandQueue(context)
    convolution, x = autotune.Conv2d(W, BIAS, padding=1), to_device(queue, X)
    first = convolution(x)
    autotune.Conv2d(W, BIAS, padding=1)(to_device(queue, np.tile(X, (9, 1, 1, 1))))
    assert np.array_equal(convolution(x).get(), first.get())


def test_record_writes_the_untuned_shapes(tmp_path):
    convolution = autotune.Conv2d(W, padding=1)
    convolution(X)

    def program():
        with autotune.record(tmp_path / "seen.yaml"):
            convolution(X)
            autotune.conv2d(X, W, padding=1)
            convolution(X[:1])
            raise KeyError

    with pytest.raises(KeyError):
        program()
    assert [layer.problem for layer in read_layers(tmp_path / "seen.yaml")] == [
        PROBLEM,
        shape("1,32,10,12,32,3,3,pad=1"),
    ]


def test_a_library_call_loads_nothing_heavy():
    script = (
        "import sys, numpy, autotune\n"
        "x = numpy.random.default_rng(0).random((1, 2, 5, 5), 'float32')\n"
        "autotune.conv2d(x, x)\n"
        "print(*{'optuna', 'typer', 'sympy', 'alembic'} & set(sys.modules))"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, check=True).stdout.strip() == b""
    )
