"""Converted models and exported programs that were saved with each release, and what a pickle names today."""

import io
import pickle
import pickletools

import numpy as np
import pytest

import autotune
from tests.releases import RELEASES, SECOND
from tests.torch.models import Block, agree, column, error, torch

pytestmark = pytest.mark.slow

SAVED = [path for release in RELEASES for path in sorted(release.glob("saved/*.pt"))]


def example(path):
    with np.load(path.with_suffix(".npz")) as arrays:
        return torch.from_numpy(arrays["x"]), torch.from_numpy(arrays["y"])


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_a_converted_model_opens_and_can_be_saved_and_converted_again(path):
    assert autotune.torch  # Unpickling would import it.
    (x, y), model = example(path), torch.load(path, weights_only=False)
    for each in (model, pickle.loads(pickle.dumps(model)), autotune.torch.convert(model)):
        assert error(each(x), y) < 1e-5
        assert set(column(each, "runner")) == {"autotune"}
    assert set(column(model, "layout")) == {"nhwc"} or path.stem != "converted_options"


def test_an_exported_program_runs():
    assert autotune.torch
    x, y = example(path := SECOND / "saved/converted.pt2")
    with torch.no_grad():
        assert error(torch.export.load(path).module()(x), y) < 1e-5


def test_a_pickle_names_only_public_classes_and_no_password():
    converted = autotune.torch.convert(Block(), db="postgresql://me:secret@127.0.0.1/results", portable=True)
    saved = pickle.dumps(converted, protocol=2)
    names = {name for operation, name, _ in pickletools.genops(saved) if operation.name == "GLOBAL"}
    assert {name for name in names if "autotune" in name} == {"autotune.torch TunedLayer", "autotune.torch TunedModule"}
    assert b"secret" not in saved


def test_a_saved_model_is_still_one_graph():
    torch.save(autotune.torch.convert(model := Block()), saved := io.BytesIO())
    agree(model, loaded := torch.load(io.BytesIO(saved.getvalue()), weights_only=False), torch.randn(1, 4, 8, 8))
    assert column(loaded, "fused")[1] == ["batch_norm", "residual", "relu"]
