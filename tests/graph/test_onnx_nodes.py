"""ONNX's own tests of each operator. A case either passes, or is refused for a reason that is listed here."""

import importlib
import re
import warnings
from contextlib import suppress

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case import node as suite
from packaging.version import Version

import autotune
from autotune.common.errors import InputError
from autotune.graph.onnx.reader import OPERATORS
from autotune.layers.onnx_runtime import newest_opset
from tests.support.models import in_onnx_runtime

#: The cases give every operand as an input. A model has these from this place on as constants.
CONSTANT_FROM = dict.fromkeys(
    ("Conv", "ConvTranspose", "Gemm", "MatMul", "Resize", "Upsample", "Pad", "Dropout", "CastLike"), 1
)
MODULES = {"BatchNormalization": "batch_normalization", "InstanceNormalization": "instance_normalization"}
#: By operator, or for all under "".
REFUSALS = {
    "": r"its (input|output) '\w+' is (?!float32|float16)|it computes in (?!float32|float16)|is empty",
    "Cast": "it casts to",
    "BatchNormalization": "training mode",
    "ConvTranspose": "three spatial",
    "Dropout": "training mode|output 1 is used",
    "MaxPool": "output 1 is used",
    "Resize": "mode is cubic|antialiases|tf_crop_and_resize",
}
#: The cases in which ONNX's reference and ONNX Runtime differ. We follow ONNX Runtime.
AS_IN_ONNX_RUNTIME = (
    # The reference takes a fractional output size, and PyTorch too takes the real one.
    "test_resize_downsample_scales_linear_align_corners",
    # Some releases of the reference count a window's overhang as padding, so that the mean of ones is less than 1.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    # ONNX Runtime pads as if there were no dilation.
    "test_averagepool_1d_dilations_same_upper",
    "test_averagepool_1d_dilations_same_lower",
)


def cases_of(operator):
    with suppress(ModuleNotFoundError), warnings.catch_warnings(action="ignore"):  # An older ONNX lacks some.
        importlib.import_module(f"{suite.__name__}.{MODULES.get(operator, operator.lower())}")
    cases = [case for case in suite._NodeTestCases if [node.op_type for node in case.model.graph.node] == [operator]]
    # Before 1.19, ONNX holds a bfloat16 as an integer, and its cases truncate where they should round.
    return [case for case in cases if "BFLOAT16" not in case.name or Version(onnx.__version__) >= Version("1.19")]


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else value


def run_case(case, operator, folder):
    model, ((given, expected),) = onnx.ModelProto(), case.data_sets
    model.CopyFrom(case.model)
    inputs = []
    for place, (value, array) in enumerate(zip(model.graph.input, map(as_array, given), strict=True)):
        if place and (place >= CONSTANT_FROM.get(operator, len(given)) or array.dtype.kind in "ib"):
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), value.name))
        else:
            inputs.append(np.asarray(array) if isinstance(array, np.generic) else array)
    onnx.save(model, folder / "case.onnx")
    if case.name in AS_IN_ONNX_RUNTIME:
        model.ir_version, model.opset_import[0].version = 10, min(model.opset_import[0].version, newest_opset())
        expected = in_onnx_runtime(model, {model.graph.input[0].name: inputs[0]})
    found = autotune.Model(folder / "case.onnx")(*inputs)
    for y, wanted in zip(found if isinstance(found, tuple) else [found], map(as_array, expected), strict=True):
        assert (y.shape, y.dtype) == (wanted.shape, wanted.dtype), case.name
        np.testing.assert_allclose(y, wanted, case.rtol, max(case.atol, 1e-6), err_msg=case.name)


@pytest.mark.slow
@pytest.mark.parametrize("operator", sorted(OPERATORS))
def test_operator(operator, tmp_path):
    if not (cases := cases_of(operator)):
        pytest.skip("this release of ONNX has no case of it")
    refused = {}
    for case in cases:
        try:
            run_case(case, operator, tmp_path)
        except InputError as error:
            refused[case.name] = str(error).partition("case.onnx: ")[2]
    print(
        f"{operator}: {len(cases) - len(refused)} passed",
        *(f"refused {n}: {why}" for n, why in refused.items()),
        sep="\n",
    )
    allowed = "|".join(REFUSALS[name] for name in {"", operator} & REFUSALS.keys())
    assert {name: why for name, why in refused.items() if not re.search(allowed, why)} == {}
    assert len(refused) < len(cases)
