import json
import sys
from pathlib import Path

import numpy as np
import pytest

import autotune
from autotune.common.errors import InputError
from autotune.layers import read_layers
from autotune.layers.files import read_network
from autotune.layers.network import Network
from tests.helpers import error_of, shape
from tests.support.commands import cli

onnx = pytest.importorskip("onnx", reason="the onnx extra is not installed")
node, FLOAT = onnx.helper.make_node, onnx.TensorProto.FLOAT
SUITE = Path(onnx.__file__).parent / "backend/test/data"


def noise(*sizes, dtype=np.float32):
    return np.random.default_rng(0).standard_normal(sizes).astype(dtype)


def graph_of(nodes, inputs, constants=None, kind=FLOAT):
    return onnx.helper.make_graph(
        nodes,
        "graph",
        [onnx.helper.make_tensor_value_info(name, kind, sizes) for name, sizes in inputs.items()],
        [onnx.helper.make_tensor_value_info(nodes[-1].output[0], kind, None)],
        [onnx.numpy_helper.from_array(np.asarray(array), name) for name, array in (constants or {}).items()],
    )


@pytest.fixture
def save(tmp_path):
    def save(nodes, inputs, constants, *, kind=FLOAT, functions=(), opset=18, **options):
        opsets = [onnx.helper.make_opsetid("", opset), onnx.helper.make_opsetid("other", 1)]
        graph = graph_of(nodes, inputs, constants, kind)
        onnx.save(
            onnx.helper.make_model(graph, opset_imports=opsets, functions=functions), tmp_path / "model.onnx", **options
        )
        return tmp_path / "model.onnx"

    return save


def conv(name, x="x", w="w", **attributes):
    return node("Conv", [x, w], [f"{name}.y"], name, **attributes)


def problems(file, **options):
    return [layer.problem for layer in read_layers(file, **options)]


def in_onnx_runtime(file, name, inputs):
    import onnxruntime

    model = onnx.load(file)
    model.ir_version = 8
    del model.graph.output[:], model.graph.value_info[:]
    model.graph.output.add(name=name)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)[0]


def through_the_library(file, x, w=None, bias=None):
    (layer,) = read_layers(file)
    problem, w = layer.problem, layer.weights() if w is None else w
    x, w = x.reshape(problem.input_shape), w.reshape(problem.weights_shape)
    function = autotune.conv3d if problem.kind == "3-D" else autotune.conv2d
    return function(x, w, bias, problem.along("stride"), problem.pads, problem.along("dilation"), problem.groups)


@pytest.mark.slow
def test_the_backend_suites_node_cases_pass_through_the_library(tmp_path):
    from onnx.backend.test.case import node as cases
    from onnx.backend.test.case.node import conv  # noqa: F401 (importing it makes its cases, and none of the others)

    found = [case for case in cases._NodeTestCases if case.model.graph.node[0].op_type == "Conv"]
    assert len(found) >= 6
    for case in found:
        onnx.save(case.model, tmp_path / "case.onnx")
        for inputs, (expected,) in case.data_sets:
            y = through_the_library(tmp_path / "case.onnx", *inputs)
            np.testing.assert_allclose(y, expected, case.rtol, case.atol, err_msg=case.name)


@pytest.mark.slow
def test_the_backend_suites_models_pass_through_the_library():
    folders = [*SUITE.glob("pytorch-converted/test_Conv[123]d*"), *SUITE.glob("pytorch-operator/test_operator_conv")]
    if not folders:
        pytest.skip("only onnx before 1.24 carries these cases")
    assert len(folders) == 27
    for folder in folders:
        x, expected = (
            onnx.numpy_helper.to_array(onnx.load_tensor(folder / f"test_data_set_0/{name}_0.pb"))
            for name in ("input", "output")
        )
        constants = map(onnx.numpy_helper.to_array, onnx.load(folder / "model.onnx").graph.initializer)
        y = through_the_library(folder / "model.onnx", x, bias=next((one for one in constants if one.ndim == 1), None))
        np.testing.assert_allclose(y.reshape(expected.shape), expected, 1e-3, 1e-6, err_msg=folder.name)


@pytest.mark.slow
def test_the_backend_suites_resnet_is_the_bundled_one_in_size():
    layers = read_layers(SUITE / "light/light_resnet50.onnx")
    assert len(layers) == 53
    assert {layer.problem.weights_shape for layer in layers} == {one.weights_shape for one in problems("resnet50")}


@pytest.mark.parametrize(
    "attributes",
    [
        *({"auto_pad": mode, "strides": [2, 1]} for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")),
        {"auto_pad": "NOTSET", "pads": [0, 2, 1, 0], "dilations": [1, 2], "group": 2},
        {"auto_pad": "SAME_LOWER", "strides": [3]},
        {"pads": [0, 3], "strides": [2], "dilations": [2]},
    ],
    ids=str,
)
def test_padding_agrees_with_onnx_runtime(attributes, save):
    axes = len(attributes.get("strides", "hw"))
    x, w = noise(2, 4, *[10, 11][-axes:]), noise(6, 4 // attributes.get("group", 1), *[3, 3][-axes:])
    file = save([conv("a", **attributes)], {"x": x.shape}, {"w": w})
    expected = in_onnx_runtime(file, "a.y", {"x": x})
    y = through_the_library(file, x)
    assert error_of(y if axes == 2 else y[:, :, 0], expected) < 1e-5


def test_dynamic_dimensions_are_filled_or_named(save):
    nodes = [conv("a", strides=[2, 2]), conv("b", "a.y")]
    file = save(nodes, {"x": ["N", 4, "rows", None]}, {"w": noise(4, 4, 3, 3)})
    expected = [shape("5,4,11,13,4,3,3,stride=2"), shape("5,4,5,6,4,3,3")]
    assert problems(file, input_shapes=["5x4x11x13"]) == expected
    assert problems(file, input_shapes=["x=1,4,11,13"], batch=5) == expected
    for options, message in [
        ([], "dimension 'N', 'rows', 3 of the input 'x' is left open; give --input-shape x=N,4,rows,?"),
        (["--batch", 2, "--input-shape", "rows=9"], "dimension 3 of the input 'x'"),
        (["--input-shape", "1x4x9"], "needs 4 sizes"),
        (["--input-shape", "1x4x0x9"], "above 0"),
        (["--input-shape", "1x5x9x9"], "layer 'a': its input has 5 channels"),
        (["--input-shape", "row=9"], "did you mean 'rows'"),
        (["--input-shape", "1x4x9x9", "--input-shape", "x=1x4x8x8"], "'x' is given two shapes, 1x4x9x9 and 1x4x8x8"),
        (["--input-shape", "1x4x9x9", "--input-shape", "1x4x8x8"], "'x' is given two shapes"),
        (["--input-shape", "rows=9", "--input-shape", "rows=8"], "'rows' is given two shapes, 9 and 8"),
        (["--input-shape", "1x4x9x9", "--input-shape", "rows=8"], "'rows' is given two shapes, 8 and 9"),
    ]:
        status, _, errors = cli("layers", file, *options)
        assert (status, errors.count("\n")) == (2, 1)
        assert message in errors


def test_a_batch_goes_in_at_the_input_where_that_is_open(save):
    nodes = [node("Concat", ["x", "x"], ["twice"], axis=0), conv("a", "twice")]
    file = save(nodes, {"x": [-1, 4, 8, 8]}, {"w": noise(4, 4, 3, 3)})
    assert problems(file, batch=3)[0].batch == 6
    with pytest.raises(InputError, match=r"dimension 0 of the input 'x'.*--batch"):
        problems(file)


def test_a_fixed_model_takes_another_size(save):
    file = save([conv("a"), conv("b", "a.y")], {"x": [1, 4, 8, 8]}, {"w": noise(4, 4, 3, 3)})
    onnx.save(onnx.shape_inference.infer_shapes(onnx.load(file)), file)
    assert problems(file, batch=3)[1] == shape("3,4,6,6,4,3,3")
    assert problems(file, input_shapes=["1x4x20x10"])[1] == shape("1,4,18,8,4,3,3")


def test_sizes_that_the_graph_computes(save):
    nodes = [
        node("Shape", ["x"], ["sizes"]),
        node("Mod", ["sizes", "divisors"], ["odd"]),
        node("Constant", [], ["none"], value=onnx.numpy_helper.from_array(np.zeros(4, np.int64))),
        node("Concat", ["none", "odd"], ["pads"], axis=0),
        node("Pad", ["x", "pads"], ["even"]),
        conv("a", "even"),
    ]
    file = save(nodes, {"x": [1, 4, "h", "w"]}, {"w": noise(4, 4, 3, 3), "divisors": np.array([1, 1, 2, 2])})
    assert problems(file, input_shapes=["h=9", "1x4x9x12"]) == [shape("1,4,10,12,4,3,3")]


def test_sizes_that_an_older_opset_computes(save):
    nodes = [
        node("Shape", ["x"], ["sizes"]),
        node("Gather", ["sizes", "two"], ["height"]),
        node("Unsqueeze", ["height"], ["side"], axes=[0]),
        node("Concat", ["leading", "side", "side"], ["square"], axis=0),
        node("Resize", ["x", "none", "none", "square"], ["resized"]),
        conv("a", "resized"),
    ]
    constants = {"w": noise(4, 4, 3, 3), "two": 2, "leading": [1, 4], "none": noise(0)}
    file = save(nodes, {"x": ["N", 4, 9, 6]}, constants, opset=11)
    assert problems(file, batch=1) == [shape("1,4,9,9,4,3,3")]
    with pytest.raises(InputError, match="batch must be 1 or more"):
        problems(file, batch=0)


def test_a_stale_declared_size_is_ignored(save):
    nodes = [conv("a", strides=[2, 2], pads=[1] * 4), conv("b", "a.y"), node("Mine", ["b.y"], ["z"], domain="other")]
    file = save([*nodes, conv("c", "z")], {"x": [1, 4, 64, 64]}, {"w": noise(4, 4, 3, 3)})

    def declaring(side):
        model = onnx.load(file)
        del model.graph.value_info[:]
        for name, size in (("a.y", side), ("z", side - 2)):
            model.graph.value_info.append(onnx.helper.make_tensor_value_info(name, FLOAT, [1, 4, size, size]))
        onnx.save(model, file)
        return [layer.problem.height for layer in read_network(file, Network()).layers]

    assert declaring(32) == [64, 32, 30]
    assert declaring(16) == [64, 32]


@pytest.mark.parametrize("opset", [11, 17, 22])
@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool"])
def test_ceil_mode_gives_onnx_runtimes_sizes(operator, opset, save):
    for kernel, stride, pad, size in [(1, 2, 0, 12), (3, 2, 0, 12), (2, 3, 1, 8), (3, 3, 1, 5), (3, 2, 1, 6)]:
        window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [pad] * 4, "ceil_mode": 1}
        x = noise(1, 4, size, size + 1)
        nodes = [node(operator, ["x"], ["pooled"], **window), conv("a", "pooled")]
        file = save(nodes, {"x": x.shape}, {"w": noise(4, 4, 1, 1)}, opset=opset)
        assert problems(file)[0].input_shape == in_onnx_runtime(file, "pooled", {"x": x}).shape


def test_a_size_may_pass_through_any_operator(save):
    nodes = [
        node("Shape", ["x"], ["sizes"]),
        node("Split", ["sizes"], ["leading", "plane"], num_outputs=2),
        node("Cast", ["plane"], ["real"], to=FLOAT),
        node("Pow", ["real", "power"], ["larger"]),
        node("Round", ["larger"], ["rounded"]),
        node("Cast", ["rounded"], ["whole"], to=onnx.TensorProto.INT64),
        node("Range", ["zero", "two", "one"], ["steps"]),
        node("Add", ["whole", "steps"], ["uneven"]),
        node("Concat", ["leading", "uneven"], ["target"], axis=0),
        node("Resize", ["x", "", "", "target"], ["resized"]),
        conv("a", "resized"),
    ]
    constants = {"w": noise(4, 4, 3, 3), "power": np.float32(1.2), "zero": 0, "one": 1, "two": 2}
    file = save(nodes, {"x": [1, 4, 9, 6]}, constants)
    assert problems(file)[0].input_shape == in_onnx_runtime(file, "resized", {"x": noise(1, 4, 9, 6)}).shape


def test_a_sample_gives_the_sizes_that_depend_on_the_data(save, tmp_path):
    nodes = [
        node("Greater", ["gate", "zero"], ["open"]),
        node("Compress", ["x", "open"], ["kept"], axis=3),
        conv("a", "kept"),
        conv("b", "a.y"),
    ]
    file = save(nodes, {"x": ["N", 4, 8, 9], "gate": [9]}, {"w": noise(4, 4, 3, 3), "zero": np.float32(0)})
    model = onnx.load(file)
    model.ir_version = 8
    onnx.save(model, file)
    with pytest.raises(InputError, match=r"after a Compress \(--sample may find it\)"):
        problems(file, batch=2)
    np.savez(sample := tmp_path / "inputs.npz", x=noise(2, 4, 8, 9, dtype=float), gate=np.arange(9) - 1.5)
    assert problems(file, sample=sample) == [shape("2,4,8,7,4,3,3"), shape("2,4,6,5,4,3,3")]
    assert [layer["width"] for layer in json.loads(cli("layers", file, "--sample", sample, "--json")[1])] == [7, 5]
    for arrays, message in [
        ({"x": noise(2, 4, 8, 9)}, "has no array for gate"),
        ({"x": noise(2, 4, 8, 9), "gates": noise(9)}, "did you mean 'gate'"),
        ({"x": noise(2, 5, 8, 9), "gate": noise(9)}, "ONNX Runtime cannot run it"),
    ]:
        np.savez(sample, **arrays)
        with pytest.raises(InputError, match=message):
            problems(file, sample=sample)


def test_convolutions_in_branches_and_functions(save):
    branches = {f"{name}_branch": graph_of([conv(name)], {}) for name in ("then", "else")}
    block = onnx.helper.make_function(
        "other", "Block", ["x", "w"], ["inner.y"], [conv("inner", pads=[1] * 4)], [onnx.helper.make_opsetid("", 18)]
    )
    nodes = [node("If", ["flag"], ["chosen"], **branches), node("Block", ["chosen", "w"], ["y"], domain="other")]
    file = save(nodes, {"x": [1, 4, 8, 8]}, {"w": noise(4, 4, 3, 3), "flag": True}, functions=[block])
    assert problems(file) == [shape("1,4,8,8,4,3,3")] * 2 + [shape("1,4,6,6,4,3,3,pad=1")]


@pytest.mark.slow
def test_half_weights_in_an_external_file_feed_the_tuning(save, tmp_path):
    w = noise(8, 8, 3, 3, dtype=np.float16)
    w[np.abs(w) < np.quantile(np.abs(w), 0.9)] = 0
    external = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    nodes = [node("Identity", ["stored"], ["w"]), conv("a")]
    file = save(nodes, {"x": ["N", 8, 6, 6]}, {"stored": w}, kind=onnx.TensorProto.FLOAT16, **external)
    np.testing.assert_array_equal(read_layers(file, batch=1)[0].weights(), w)
    (result,) = autotune.tune(file, input_shape={"x": (2, 8, 6, 6)}, trials=1)
    assert (result["name"], result["precision"], result["sparsity"]) == ("a", "fp16", "0.9 weights")

    for spoil in (lambda path: path.write_bytes(b"short"), Path.unlink):
        spoil(tmp_path / "weights.bin")
        status, output, errors = cli("layers", file, "--batch", 1, "--json")
        assert (status, "sparsity" in json.loads(output)[0]) == (0, False)
        assert "'weights.bin' cannot be read" in errors


def test_what_cannot_run_is_listed_with_its_reason(save):
    nodes = [
        conv("plain"),
        node("ConvTranspose", ["v", "cube"], ["volume"], "volume"),
        node("ConvInteger", ["bytes", "bytes"], ["whole"], "whole"),
        node("FusedConv", ["x", "w"], ["fused"], "fused", domain="other"),
        node("Relu", ["fused"], ["relu"]),
        conv("lost", "relu"),
        node("Cast", ["x"], ["wide"], to=onnx.TensorProto.DOUBLE),
        conv("double", "wide", "wide"),
    ]
    constants = {"w": noise(4, 4, 3, 3), "cube": noise(4, 4, 3, 3, 3), "bytes": np.ones((1, 1, 3, 3, 3), np.uint8)}
    network = read_network(save(nodes, {"x": [1, 4, 8, 8], "v": [1, 4, 8, 8, 8]}, constants), Network())
    assert [layer.name for layer in network.layers] == ["plain"]
    reasons = {"volume": "spatial", "whole": "integers", "fused": "other.FusedConv"}
    reasons |= {"lost": "after a FusedConv", "double": "type is float64"}
    assert [name for name, reason in network.refused if reasons[name] in reason] == list(reasons)


@pytest.mark.parametrize(
    "spoil",
    [lambda _: b"", lambda _: b"some text\n", lambda data: data[:200], lambda data: data.replace(b"Conv", b"C\xffnv")],
)
def test_a_file_that_is_no_model(spoil, save):
    file = save([conv("a")], {"x": [1, 4, 8, 8]}, {"w": noise(4, 4, 3, 3)})
    file.write_bytes(spoil(file.read_bytes()))
    with pytest.raises(InputError, match=r"model.onnx: it is not an ONNX model"):
        read_layers(file)


def test_without_the_extra_it_says_what_to_install(save, monkeypatch):
    file = save([conv("a")], {"x": [1, 4, 8, 8]}, {"w": noise(4, 4, 3, 3)})
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "autotune.layers.onnx_model", raising=False)
    monkeypatch.delattr("autotune.layers.onnx_model", raising=False)
    status, _, errors = cli("layers", file)
    assert (status, "install the onnx extra" in errors) == (1, True)
