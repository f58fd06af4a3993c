"""Models of which some steps run in ONNX Runtime on the host."""

import json
import pickle
import re
import shlex

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from pyopencl.array import to_device

import autotune
from autotune.common.errors import InputError
from autotune.graph.planning import Planner
from autotune.layers import onnx_shapes
from autotune.runtime.split_network import SplitNetwork
from tests.support import fake_cuda
from tests.support.commands import cli
from tests.support.models import Net, in_onnx_runtime


def conv(net, x):
    """Every network here has this layer, so that they share one kernel."""
    return net.conv(x, 4, 4)


def image(net):
    return net.input(1, 4, 6, 6)


def detector(net):
    """A convolution, and then boxes whose number depends on the data."""
    y = net.Reshape(conv(net, image(net)), [1, 4, 36])
    boxes, scores = net.Transpose(y, perm=[0, 2, 1]), net.Sigmoid(y)
    kept = net.NonMaxSuppression(boxes, scores, [9], np.float32([0.5]), np.float32([0.8]))
    return kept, net.Gather(boxes, net.Gather(kept, np.int64(2), axis=1), axis=1)


def recurrent(net):
    """A host step between two regions, with a skip connection around it."""
    y = conv(net, image(net))
    states, *_ = net.LSTM(net.Reshape(y, [4, 6, 6]), net.noise(1, 24, 6), net.noise(1, 24, 6), hidden_size=6, outputs=3)
    return (net.Add(conv(net, net.Reshape(states, [1, 4, 6, 6])), y),)


def selecting(net):
    """Convolutions on as many rows as the data select, and a size that is computed from that number."""
    y = conv(net, x := image(net))
    rows = net.Reshape(net.NonZero(net.Greater(net.ReduceMax(x, [0, 1, 3], keepdims=0), 0.0)), [-1])
    picked = net.Gather(y, rows, axis=2)
    return (conv(net, net.Reshape(conv(net, picked), net.Shape(picked))),)


def masking(net):
    """The number of indices depends on the data, but the convolution's size does not."""
    places = net.Transpose(net.NonZero(net.Greater(y := conv(net, image(net)), 0.5)))
    return (conv(net, net.ScatterND(y, places, net.Neg(net.GatherND(y, places)))),)


def sequences(net):
    parts = net.SplitToSequence(conv(net, image(net)), axis=1)
    return conv(net, net.ConcatFromSequence(parts, axis=1)), parts


def custom(net):
    return (
        conv(net, net.Inverse(net.Add(conv(net, image(net)), 9 * np.eye(6, dtype=np.float32)), domain="com.microsoft")),
    )


def empty(net):
    nothing = net.Slice(y := conv(net, image(net)), [2], [2], [1])
    return nothing, net.Add(net.Concat(nothing, y, axis=1), net.ReduceSum(nothing))


def strings(net):
    labels = numpy_helper.from_array(np.array([f"class {n}" for n in range(144)], object))
    _, best = net.TopK(net.Reshape(conv(net, image(net)), [-1]), [3], outputs=2)
    return (net.Gather(net.Constant(value=labels), best),)


def repeated(net):
    """Outputs that are an input, a constant, and another output."""
    y = net.Hardmax(conv(net, x := image(net)))
    return y, x, net.Neg(net.noise(3)), y


def branch(*nodes, inputs=(), outputs=None, stored=()):
    results = [onnx.ValueInfoProto(name=name) for name in outputs or nodes[-1].output]
    return helper.make_graph(nodes, "branch", inputs, results, stored)


def looping(net):
    x, kinds = conv(net, image(net)), {"i": TensorProto.INT64, "on": TensorProto.BOOL, "y": TensorProto.FLOAT}
    body = branch(
        helper.make_node("Add", ["y", x], ["sum"]),
        helper.make_node("Identity", ["on"], ["still"]),
        inputs=[helper.make_tensor_value_info(name, kind, None if name == "y" else []) for name, kind in kinds.items()],
        outputs=["still", "sum"],
    )
    return (conv(net, net.Loop(np.int64(3), np.bool_(True), x, body=body)),)


def built(build, **options):
    model = (net := Net(**options)).model(*build(net))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model, net.data


def assert_agrees(found, model, inputs):
    for y, expected in zip(found if isinstance(found, tuple) else [found], in_onnx_runtime(model, inputs), strict=True):
        assert (np.shape(y), np.asarray(y).dtype) == (np.shape(expected), np.asarray(expected).dtype)
        if np.asarray(y).dtype == object:
            assert y.tolist() == expected.tolist()
        else:
            np.testing.assert_allclose(y, expected, 1e-4, 1e-5)


def on_host(model):
    return [step for step in model.summary() if step["source"] == "host"]


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (detector, "NonMaxSuppression"),
        (recurrent, "LSTM"),
        (selecting, "NonZero"),
        (masking, "NonZero"),
        (sequences, "SplitToSequence"),
        (custom, "com.microsoft.Inverse"),
        (empty, "empty"),
        (strings, "TopK"),
        (repeated, "Hardmax"),
        (looping, "Loop"),
    ],
)
def test_the_host_runs_what_the_device_cannot_and_says_so(build, cause, recwarn):
    proto, inputs = built(build)
    model = autotune.Model(proto)
    assert_agrees(model(**inputs), proto, inputs)
    (step,) = on_host(model)
    assert cause in step["reason"]
    assert step["time_us"] > 0
    assert "Conv" not in step["operators"]
    assert sum("Conv" in one["operators"] for one in model.summary()) == str(proto).count('op_type: "Conv"')
    assert not [one for one in recwarn if "host" in str(one.message)]
    with pytest.raises(InputError, match=cause):
        autotune.Model(proto, fallback=False)(**inputs)


def test_a_model_that_is_wholly_ours_is_one_plan():
    proto, inputs = built(lambda net: [conv(net, image(net))])
    (model := autotune.Model(proto))(**inputs)
    assert [isinstance(bound, SplitNetwork) for bound, _ in model._bound.values()] == [False]


def test_results_share_no_memory_with_each_other_or_the_next_call():
    proto, inputs = built(repeated)
    model = autotune.Model(proto)
    for number, y in enumerate(found := model(inputs["x0"].copy())):
        y[...] = number
    assert [y.min() for y in found] == [0, 1, 2, 3]
    assert_agrees(found := model(**inputs), proto, inputs)
    assert not np.shares_memory(found[1], inputs["x0"])


def test_the_rest_is_planned_once_for_each_size_that_the_data_give(monkeypatch):
    proto, inputs = built(selecting)
    model, fewer = autotune.Model(proto), {"x0": inputs["x0"] - np.float32([0, 0, 0, 9, 9, 9])[:, None]}
    assert [(step["source"], step["time_us"]) for step in model.summary()[-2:]] == [("host", None), ("unplanned", None)]
    assert [model(**one).shape[2] for one in (inputs, fewer)] == [6, 3]
    monkeypatch.setattr(Planner, "rest", None)
    for one in (inputs, fewer):
        assert_agrees(model(**one), proto, one)


def test_no_box_at_all_and_no_row_at_all():
    proto, inputs = built(lambda net: [net.Mul(net.Gather(*detector(net)[1:], [0]), 2.0)])
    proto.graph.initializer[5].CopyFrom(numpy_helper.from_array(np.float32([2]), proto.graph.initializer[5].name))
    assert autotune.Model(proto)(**inputs).shape == in_onnx_runtime(proto, inputs)[0].shape == (1, 0, 4)
    proto, inputs = built(lambda net: [conv(net, net.Compress(image(net), net.input(data=np.array([False])), axis=0))])
    with pytest.warns(RuntimeWarning, match="run on the host: Conv1.* empty"):
        assert autotune.Model(proto)(**inputs).shape == (0, 4, 6, 6)


@pytest.mark.parametrize("build", [detector, masking])
def test_a_size_that_no_convolution_depends_on_needs_no_new_plan(build, monkeypatch):
    proto, inputs = built(build)
    monkeypatch.setattr(Planner, "rest", None)
    model = autotune.Model(proto)
    for x in (inputs["x0"], inputs["x0"] / 4):
        assert_agrees(model(x), proto, {"x0": x})


def test_a_size_that_was_inferred_wrongly_is_never_used(monkeypatch):
    proto, inputs = built(lambda net: [conv(net, net.Hardmax(image(net)))])
    monkeypatch.setitem(onnx_shapes.OWN_RULES, "Hardmax", lambda *_: [1, 4, 3, 6])
    assert_agrees(autotune.Model(proto)(**inputs), proto, inputs)


def test_one_warning_if_convolutions_run_on_the_host():
    net = Net()
    x = net.input(1, 4, 6, 6, declared=["N", 4, 6, 6])
    inner = helper.make_node("Conv", [x, net.name(net.noise(4, 4, 1, 1))], ["y"], "inner")
    branches = {"then_branch": branch(inner), "else_branch": branch(helper.make_node("Neg", [x], ["z"]))}
    net.If(net.Greater(net.ReduceMax(x, keepdims=0), 0.0), **branches)
    model = autotune.Model(net.model())
    with pytest.warns(RuntimeWarning, match="these convolutions run on the host: inner. The cause is .*If") as seen:
        results = [(model(one), one) for one in (net.data[x], np.full((2, 4, 6, 6), -1, np.float32))]
    assert len(seen) == 1
    for y, one in results:
        assert_agrees(y, net.model(), {x: one})


def test_bfloat16_passes_through_the_host():
    net = Net(22, ml_dtypes.bfloat16)
    values, _ = net.TopK(x := net.input(9), [2], outputs=2)
    found = autotune.Model(net.model(values))(net.data[x])
    assert (found.dtype, found.tolist()) == (ml_dtypes.bfloat16, sorted(net.data[x].tolist())[:-3:-1])


@pytest.mark.parametrize("build", [detector, recurrent])
def test_device_arrays_come_back_as_device_arrays(build, queue):
    proto, inputs = built(build)
    found = autotune.Model(proto)(to_device(queue, inputs["x0"]))
    assert_agrees(tuple(y.get() for y in (found if isinstance(found, tuple) else [found])), proto, inputs)


class OnCard:
    """An array that passes for a CUDA tensor, whose memory the fake driver can reach."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        return self.array.__dlpack__()

    def __array_function__(self, function, types, arguments, keywords):
        shape, dtype = keywords["shape"], np.dtype(arguments[1])
        memory = np.empty(int(np.prod(shape)) * dtype.itemsize + 128, np.uint8)
        return OnCard(np.ndarray(shape, dtype, memory, -memory.ctypes.data % 128))


@pytest.mark.slow
@pytest.mark.parametrize("build", [detector, recurrent])
def test_cuda_tensors_come_back_as_cuda_tensors(build, monkeypatch, cpu_device):
    fake_cuda.install(monkeypatch, cpu_device)
    proto, inputs = built(build)
    found = autotune.Model(proto)(OnCard(inputs["x0"]))
    assert_agrees(tuple(y.array for y in (found if isinstance(found, tuple) else [found])), proto, inputs)


@pytest.mark.gpu
@pytest.mark.parametrize("build", [detector, recurrent, selecting, repeated, empty])
def test_pytorchs_tensors_on_a_real_card(build):
    if not (torch := pytest.importorskip("torch", reason="the torch extra is not installed")).cuda.is_available():
        pytest.skip("there is no CUDA device")
    proto, inputs = built(build)
    found = autotune.Model(proto)(torch.from_numpy(inputs["x0"]).cuda())
    found = found if isinstance(found, tuple) else [found]
    assert all(y.is_cuda for y in found)
    assert_agrees(tuple(y.cpu().numpy() for y in found), proto, inputs)


def squeezed(net, x):
    """`x.squeeze(0)` as PyTorch exports it for an open size. Each use has the same inner names."""
    axes = numpy_helper.from_array(np.int64([0]), "axes")
    return net.If(
        net.Equal(net.Shape(x, end=1), [1]),
        then_branch=branch(helper.make_node("Squeeze", [x, "axes"], ["y"], "inner"), stored=[axes]),
        else_branch=branch(helper.make_node("Identity", [x], ["y"], "inner")),
    )


@pytest.mark.parametrize(("shape", "expected"), [((1, 1, 3), (3,)), ((1, 2, 3), (2, 3)), ((2, 1, 3), (2, 1, 3))])
def test_an_if_that_depends_only_on_sizes_stays_on_the_device(shape, expected):
    net = Net()
    x = net.input(*shape, declared=["a", "b", 3])
    net.Sub(squeezed(net, net.Neg(squeezed(net, x))), 1.0)
    found = autotune.Model(net.model(), fallback=False)(net.data[x])
    np.testing.assert_array_equal(found, -net.data[x].reshape(expected) - 1, strict=True)


def test_a_refusal_names_every_cause_and_outputs_that_work():
    net = Net()
    y, z = conv(net, image(net)), net.input(data=np.ones(3))
    cut = net.Relu(y)
    net.TopK(y, [1], outputs=2)  # No output needs it.
    last = net.Hardmax(net.Det(cut)), net.Sqrt(z), net.Neg(net.NonZero(cut)), net.Sigmoid(y)
    with pytest.raises(InputError) as refusal:
        autotune.Model(net.model(*last), fallback=False)
    for cause in ("Det, Hardmax, NonZero, because there is no such kernel", "Sqrt, because it computes in float64"):
        assert cause in str(refusal.value)
    assert "TopK" not in str(refusal.value)
    assert "the input 'x1' is float64" in str(refusal.value)
    assert f"outputs={[last[3], cut]}" in str(refusal.value)


def test_nothing_is_refused_for_a_batch_that_was_never_given():
    net = Net()
    x = net.input(3, 2, declared=["N", 2])
    net.Sub(net.Slice(x, [1], net.Shape(x, end=1)), net.Slice(x, [0], [-1]))  # With a batch of 1 these are empty.
    found = autotune.Model(net.model(), fallback=False)(net.data[x])
    np.testing.assert_array_equal(found, np.diff(net.data[x], axis=0))


def test_what_even_onnx_runtime_cannot_run_is_refused_at_once():
    net = Net()
    net.Yours(net.Mine(y := conv(net, image(net)), domain="own"), domain="own")
    with pytest.raises(InputError, match=r"even in ONNX Runtime: own.Mine, own.Yours; .* outputs="):
        autotune.Model(net.model())
    assert autotune.Model(net.model(), outputs=[y]).outputs[0]["shape"] == (1, 4, 6, 6)


def test_a_tensor_that_is_too_large_does_not_go_to_the_host():
    net = Net()
    net.ReduceSum(net.Expand(net.input(4), [2**33, 1]))
    with pytest.raises(InputError, match=r"2\^31 elements"):
        autotune.Model(net.model())(**net.data)


def test_outputs_inside_the_graph_and_their_pickle():
    proto, inputs = built(detector)
    model = autotune.Model(proto, outputs=["Sigmoid3.0", "Conv0.0"], fallback=False)
    del proto.graph.output[:]
    proto.graph.output.extend(onnx.ValueInfoProto(name=one["name"]) for one in model.outputs)
    copied = pickle.loads(pickle.dumps(model))
    assert_agrees(copied(**inputs), proto, inputs)
    assert (copied.outputs, copied._fallback) == (model.outputs, False)
    for outputs, message in [(["Sigmoid3"], "did you mean 'Sigmoid3.0'"), ([], "one or more"), ([3], "one or more")]:
        with pytest.raises(InputError, match=message):
            autotune.Model(proto, outputs=outputs)


def test_inputs_and_outputs_have_names_types_and_shapes():
    net = Net()
    y = conv(net, net.input(1, 4, 6, 6, declared=["N", 4, None, 6]))
    model = autotune.Model(net.model(y, net.NonZero(y)))
    assert model.inputs == [{"name": "x0", "dtype": "float32", "shape": ("N", 4, None, 6)}]
    assert model.outputs == [
        {"name": y, "dtype": np.float32, "shape": ("N", 4, None, 6)},
        {"name": "NonZero1.0", "dtype": np.int64, "shape": (4, None)},
    ]
    model.outputs = "an attribute that a program gave it"
    assert pickle.loads(pickle.dumps(model)).outputs == model.outputs


@pytest.mark.slow
def test_tuning_covers_the_regions_of_the_latest_call():
    proto, inputs = built(selecting)
    model = autotune.Model(proto)
    with pytest.warns(RuntimeWarning, match="call the model first"):
        assert len(model.tune(trials=1)) == 1
    model(**inputs)
    model.tune(trials=1)
    assert_agrees(model(**inputs), proto, inputs)
    assert [step["source"] for step in model.summary() if "Conv" in step["operators"]] == ["tuned"] * 3


@pytest.mark.parametrize("build", [detector, selecting])
def test_bench_shows_the_host_step(build, tmp_path):
    proto, inputs = built(build)
    onnx.save(proto, file := tmp_path / "net.onnx")
    np.savez(sample := tmp_path / "sample.npz", **inputs)
    found = json.loads(cli("bench", "--model", file, "--sample", sample, "--json")[1])
    (step,) = (step for step in found["steps"] if step["source"] == "host")
    assert 0 < step["time_us"] < found["network_us"]
    assert found["onnx_runtime_difference"] < 1e-5
    assert re.search(r"takes [\d.]+ .s on the host: .*there is no such kernel", cli("bench", "--model", file)[1])


def test_export_names_the_outputs_at_which_to_cut(tmp_path):
    onnx.save(built(detector)[0], file := tmp_path / "net.onnx")
    status, _, errors = cli("export", "--model", file, "--out", tmp_path / "out")
    assert (status, "NonMaxSuppression" in errors) == (2, True)
    cut = shlex.split(re.search(r"with (--output .*?), or", errors)[1])
    assert cut == ["--output", "Transpose2.0", "--output", "Sigmoid3.0"]
    assert cli("export", "--model", file, "--out", tmp_path / "out", *cut)[0] == 0
    assert json.loads(cli("bench", "--model", file, "--json", *cut)[1])["onnx_runtime_difference"] < 1e-5
    assert "applies only to --model" in cli("bench", "--layers", "vgg16", *cut)[2]
