"""Where a model and its weights come from, and that it stays what was loaded."""

import pickle

import numpy as np
import onnx
import pytest

import autotune
from autotune.common.errors import InputError
from autotune.graph.onnx import OnnxModel
from autotune.layers import read_layers
from tests.helpers import error_of
from tests.support.models import Net, in_onnx_runtime

EXTERNAL = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 200}


def layer(seed=0):
    """Its weights are large enough to be external, and its bias is not."""
    net = Net()
    net.rng = np.random.default_rng(seed)
    net.conv(net.input(2, 8, 4, 4, declared=["N", 8, 4, 4]), 8, 8)
    return net


def test_a_path_bytes_and_a_proto_are_one_model(tmp_path):
    net = layer()
    file, proto = net.save(tmp_path, **EXTERNAL), net.model()
    models = [autotune.Model(one) for one in (file, str(file), proto, proto.SerializeToString())]
    models += [
        autotune.Model(file.read_bytes(), external_data={"weights.bin": (tmp_path / "weights.bin").read_bytes()})
    ]
    assert proto == net.model()
    proto.Clear()
    for model in (*models, autotune.Model(path=file)):
        assert error_of(model(**net.data), *in_onnx_runtime(file, net.data)) < 1e-6
    for call, message in [
        (lambda: autotune.Model(), "a path, bytes or an onnx.ModelProto, not None"),
        (lambda: autotune.Model(file, path=file), "give only one"),
        (lambda: autotune.Model(b"text"), "the model: it is not an ONNX model"),
        (lambda: autotune.Model(file.read_bytes()), "'weights.bin' cannot be read: it was not given"),
        (lambda: autotune.Model(file.read_bytes(), external_data={"weights.bin": b"few"}), "cut short"),
        (lambda: autotune.Model(file.read_bytes(), external_data=tmp_path), "external_data must be a dict"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_a_second_export_changes_neither_a_model_nor_its_pickle(tmp_path):
    x = (net := layer()).data["x0"]
    model = autotune.Model(net.save(tmp_path, **EXTERNAL))
    saved, (expected,) = pickle.dumps(model), in_onnx_runtime(net.model(), net.data)
    (tmp_path / "weights.bin").unlink()
    layer(seed=1).save(tmp_path, **EXTERNAL)
    for one in (model, pickle.loads(saved)):
        assert error_of(one(x), expected) < 1e-6


def test_the_source_leaves_the_weights_out_of_the_protocol_buffer():
    """That is what lets a model of more than 2 GiB be saved."""
    (net := Net()).Add(net.input(1), w := net.noise(10_000))
    source, external_data = OnnxModel(net.model()).source()
    assert len(source) < 500
    assert list(external_data.values()) == [w.tobytes()]
    assert OnnxModel(source, external_data).source() == (source, external_data)


def relocated(file, location):
    model = onnx.load(file, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = str(location)
    file.write_bytes(model.SerializeToString())


@pytest.fixture
def cached(tmp_path):
    """A model in the form of Hugging Face's cache."""
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "main"
    for folder in (blobs, snapshot):
        folder.mkdir(parents=True)
    layer().save(snapshot, **EXTERNAL)
    for name, digest in (("net.onnx", "1f"), ("weights.bin", "2e")):
        (snapshot / name).rename(blobs / digest)
        (snapshot / name).symlink_to(f"../../blobs/{digest}")
    return snapshot / "net.onnx"


def test_a_model_in_hugging_faces_cache(cached, tmp_path):
    net = layer()
    assert error_of(autotune.Model(cached)(**net.data), *in_onnx_runtime(net.model(), net.data)) < 1e-6
    np.savez(tmp_path / "sample.npz", **net.data)
    (found,) = read_layers(cached, sample=tmp_path / "sample.npz")
    assert found.weights().tobytes() == net.constants[0].raw_data


@pytest.mark.parametrize("location", ["../../other", "../../blobs/2e", "link", "folder/other", "{}/blobs/2e"])
def test_external_data_elsewhere_are_refused(location, cached, tmp_path):
    (tmp_path / "other").write_bytes(bytes(1000))
    (cached.parent / "link").symlink_to(tmp_path / "other")
    (cached.parent / "folder").symlink_to(tmp_path)
    relocated(cached, location.format(tmp_path))
    with pytest.raises(InputError, match="its path leads out of the model's folder"):
        autotune.Model(cached)
    with pytest.warns(RuntimeWarning, match="its path leads out"):
        assert read_layers(cached, batch=1)[0].weights() is None
