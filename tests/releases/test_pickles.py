"""Pickled convolutions and models: the releases' still load, and today's name only public constructors."""

import copy
import inspect
import pickle
import pickletools
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import autotune
from tests.helpers import ROOT, error_of
from tests.releases import FIRST, SECOND

PASSWORD_URL = "postgresql://user:secret@127.0.0.1:1/results"
W = np.ones((2, 2, 1, 1), np.float32)
LIMITS = {"max_workspace": 2**20, "max_error": 1e-5, "portable": True, "groups": 2, "activation": "relu6"}
#: Each file, its class, and some of the arguments that it was made with.
CONVOLUTIONS = [
    (FIRST / "saved/conv2d", "Conv2d", LIMITS),
    (SECOND / "saved/conv2d", "Conv2d", LIMITS),
    (SECOND / "saved/conv2d_half", "Conv2d", {"device": 0, "precision": "fp16", "padding_mode": "reflect"}),
    (SECOND / "saved/conv_transpose2d", "ConvTranspose2d", {"output_padding": 1, "activation": "silu"}),
    (SECOND / "saved/conv3d", "Conv3d", {"activation": None, "db": "/tmp/absent/results.db"}),
]


def loaded(stem):
    return pickle.loads(stem.with_suffix(".pickle").read_bytes())


def assert_same_output(made, stem):
    saved = np.load(stem.with_suffix(".npz"))
    budget = 2e-3 if "half" in stem.name or "external" in stem.name else 1e-5
    assert error_of(made(saved["x"]), saved["y"].astype(np.float64)) < budget


def arguments_of(made):
    return made.__getstate__()[0]


def globals_in(made):
    """The module and name of each class or function that its pickle names, but for NumPy's."""
    names = {name for opcode, name, _ in pickletools.genops(pickle.dumps(made, 3)) if opcode.name == "GLOBAL"}
    return {name for name in names if not name.startswith("numpy")}


@pytest.mark.parametrize(
    ("stem", "name", "given"), CONVOLUTIONS, ids=[f"{stem.parts[-3]}-{stem.name}" for stem, *_ in CONVOLUTIONS]
)
def test_a_released_convolution_loads_and_is_saved_again_by_its_public_name(stem, name, given):
    convolution = loaded(stem)
    assert type(convolution) is getattr(autotune, name)
    assert arguments_of(convolution).items() >= given.items()
    assert_same_output(convolution, stem)

    assert globals_in(convolution) == {f"autotune {name}"}
    documented = {*inspect.signature(autotune.conv2d).parameters, "output_padding"}
    assert arguments_of(convolution).keys() <= documented
    assert_same_output(pickle.loads(pickle.dumps(convolution)), stem)


def test_a_released_model_loads_and_is_saved_again_by_its_public_name():
    pytest.importorskip("onnx", reason="onnx is not installed")
    model = loaded(stem := SECOND / "saved/model")
    assert arguments_of(model).items() >= {"portable": True, "max_error": 1e-5, "precision": None}.items()
    assert_same_output(model, stem)

    assert globals_in(model) == {"autotune Model"}
    assert arguments_of(model).keys() <= inspect.signature(autotune.Model).parameters.keys()
    assert_same_output(pickle.loads(pickle.dumps(model)), stem)


def test_a_released_model_needs_its_external_weights_only_once(tmp_path):
    pytest.importorskip("onnx", reason="onnx is not installed")
    stem = SECOND / "saved/model_external"
    moved = stem.with_suffix(".pickle").read_bytes().replace(b"Vmodels\n", f"V{tmp_path}\n".encode())
    with pytest.raises(autotune.AutotuneError, match="put them back in"):
        pickle.loads(moved)
    weights = Path(shutil.copy(SECOND / "saved/external.weights", tmp_path))
    saved_again = pickle.dumps(pickle.loads(moved))
    weights.unlink()
    model = pickle.loads(saved_again)
    assert arguments_of(model)["precision"] == "fp16"
    assert_same_output(model, stem)


def test_a_released_pickle_needs_no_import_first():
    script = "import pickle, sys; print(type(pickle.load(sys.stdin.buffer)))"
    with (SECOND / "saved/conv3d.pickle").open("rb") as file:
        printed = subprocess.check_output([sys.executable, "-c", script], stdin=file, cwd=ROOT, text=True)
    assert printed == "<class 'autotune.Conv3d'>\n"


def test_a_password_is_saved_only_if_db_had_it(monkeypatch):
    for convolution in (loaded(SECOND / "saved/on_server"), copy.deepcopy(autotune.Conv2d(W, db=PASSWORD_URL))):
        assert arguments_of(convolution)["db"].endswith(PASSWORD_URL.removeprefix("postgresql"))
        assert "secret" not in repr(vars(convolution))
    monkeypatch.setenv("AUTOTUNE_DB", PASSWORD_URL)
    assert b"secret" not in pickle.dumps(autotune.Conv2d(W))


class Scaled(autotune.Conv2d):
    def __init__(self, scale):
        super().__init__(W)
        self.scale = scale

    def __call__(self, x):
        return self.scale * super().__call__(x)


def test_a_subclass_keeps_its_own_constructor_and_attributes():
    assert np.all(pickle.loads(pickle.dumps(Scaled(3)))(np.ones((1, 2, 3, 3), np.float32)) == 6)
