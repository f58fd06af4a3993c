"""ONNX's own tests of each operator. We pass every case that ONNX Runtime passes and whose tensors NumPy can hold.

Each case runs as it is given, and again with its settings as constants, as a model has them. `pytest -s` prints the
counts. Kernels are built for every other case of one node, and the other graphs run in NumPy.
With AUTOTUNE_TEST_ROUNDS=2 all are built.
"""

import importlib
import pkgutil
import re
import warnings
from collections import Counter
from contextlib import suppress
from copy import copy
from functools import cache

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case import node as suite
from packaging.version import Version

import autotune
from autotune.common.errors import InputError
from autotune.graph.onnx.operators import OPERATORS
from autotune.graph.onnx.reader import HELD
from autotune.graph.operations import Graph
from autotune.graph.planning import Planner
from autotune.layers.onnx_runtime import newest_opset
from autotune.problems.limits import Limits
from tests.algorithms.test_contract import ROUNDS
from tests.helpers import GPU
from tests.support.models import in_onnx_runtime
from tests.support.stages import run_stages

#: The cases give every operand as an input. A model has these from this place on as constants.
SETTINGS_FROM = dict.fromkeys(
    (
        *("Conv", "ConvTranspose", "Gemm", "Resize", "Upsample", "Pad", "Dropout", "CastLike", "Reshape", "Expand"),
        *("Slice", "Split", "Squeeze", "Unsqueeze", "Tile", "CumSum", "Trilu", "QuantizeLinear", "DequantizeLinear"),
        *("QLinearConv", "QLinearMatMul", "ConvInteger", "MatMulInteger", "ScatterND"),
        *(name for name in OPERATORS if name.startswith("Reduce")),
    ),
    1,
)
#: Why a case of an operator that the device has may still go to the host. Those under "" hold for all.
REASONS = {
    "": r"it computes in (float64|string)|is empty|the opset is",
    "Attention": "output 3 is used|the lengths of its sequences",
    "BatchNormalization": "training mode",
    "Dropout": "training mode|output 1 is used",
    "Identity": "depend on the data",
    "MaxPool": "output 1 is used",
    "Pow": "it computes in int",
    "Resize": "tf_crop_and_resize",
    "ScatterND": "its reduction is",
}


@cache
def cases_of(module):
    """Importing a module of ONNX's adds its cases to one list."""
    before = len(suite._NodeTestCases)
    with warnings.catch_warnings(action="ignore"):
        importlib.import_module(module)
    # Before 1.19, ONNX holds a bfloat16 as an integer, and its cases truncate where they should round.
    held = HELD.keys() - [TensorProto.BFLOAT16] * (Version(onnx.__version__) < Version("1.19")) | {0}
    return [
        case
        for case in suite._NodeTestCases[before:]
        if all(one.type.tensor_type.elem_type in held for one in (*case.model.graph.input, *case.model.graph.output))
    ]


def as_value(value):
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic | int | float) else value


def assert_close(found, expected, case):
    if not isinstance(expected, np.ndarray):
        assert (found is None) == (expected is None)
        for pair in zip(found or (), expected or (), strict=True):
            assert_close(*map(as_value, pair), case)
    elif expected.dtype.kind in "OUS":
        assert found.tolist() == expected.tolist()
    else:
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        if "float" not in expected.dtype.name:
            return np.testing.assert_array_equal(found, expected)
        # Two ways to compute a value in 16 bits may round apart.
        rounding = {"float16": 2**-9, "bfloat16": 2**-6}.get(expected.dtype.name, 0)
        np.testing.assert_allclose(found.astype(float), expected.astype(float), max(case.rtol, rounding), 1e-6)


def is_close(found, expected, case):
    with suppress(AssertionError, ValueError):
        assert_close(found, expected, case)
        return True
    return False


def with_settings(model, inputs):
    """The model of one node with its settings as constants, and the inputs that are left."""
    model, (node, *others) = copy(model), model.graph.node
    settings = set() if others else inputs.keys() & node.input[SETTINGS_FROM.get(node.op_type, len(node.input)) :]
    model.graph.initializer.extend(numpy_helper.from_array(inputs[name], name) for name in sorted(settings))
    return model, {name: x for name, x in inputs.items() if name not in settings}


def computed(model, inputs, build):
    """The outputs, and the reasons for the steps on the host."""
    planner = Planner(model, None, Limits())
    stages = planner.stages({name: getattr(x, "shape", ()) for name, x in inputs.items()}, GPU)
    stages = [stages] if isinstance(stages, Graph) else stages
    reasons = [stage.reason for stage in stages if not isinstance(stage, Graph)]
    if build or len(reasons) == len(stages):
        found = autotune.Model(model)(**inputs)
        return list(found) if isinstance(found, tuple) else [found], reasons

    return run_stages(planner, stages, inputs), reasons


def check(case, counts, build):
    given, expected = ([as_value(value) for value in values] for values in case.data_sets[0])
    model, inputs, theirs = (
        copy(case.model),
        dict(zip((x.name for x in case.model.graph.input), given, strict=True)),
        None,
    )
    model.ir_version = 10
    for one in model.opset_import:
        one.version = min(one.version, newest_opset())
    with suppress(Exception):
        theirs = in_onnx_runtime(model, inputs)
    passes = theirs is not None and is_close(theirs, expected, case)
    counts["that NumPy can hold"] += 1
    counts["that ONNX Runtime passes"] += passes

    forms = {"as given": (case.model, inputs), "with constant settings": with_settings(case.model, inputs)}
    for form, (model, own) in forms.items():
        try:
            if form == "as given" or len(own) < len(inputs):
                is_last = len(own) == len(forms["with constant settings"][1])
                found, reasons = computed(model, own, ROUNDS > 1 or (build and is_last))
        except InputError:
            if passes:
                raise
            return
        # Where ONNX Runtime differs from ONNX's reference, the device must follow one of them.
        if passes or not (reasons or (theirs and is_close(found, theirs, case))):
            assert_close(found, expected, case)
        counts[f"of those on the device, {form}"] += passes and not reasons
    if len(model.graph.node) == 1 and (operator := model.graph.node[0].op_type) in OPERATORS:
        allowed = "|".join(REASONS[name] for name in {"", operator} & REASONS.keys())
        assert all(re.search(allowed, reason) for reason in reasons), reasons


@pytest.fixture(scope="module")
def counts():
    yield (counts := Counter())
    print("", *(f"{count} cases {kind}" for kind, count in counts.items()), sep="\n")


MODULES = [one.name for one in pkgutil.walk_packages(suite.__path__, f"{suite.__name__}.") if not one.ispkg]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*run on the host")
@pytest.mark.parametrize("module", MODULES, ids=lambda name: name.rpartition(".")[2])
def test_cases(module, counts):
    failures = {}
    for number, case in enumerate(cases_of(module)):
        try:
            check(case, counts, build=len(case.model.graph.node) == 1 and number % 2 == 0)
        except Exception as error:
            failures[case.name] = f"{type(error).__name__}: {' '.join(str(error).split()):.400}"
    assert not failures, "\n".join(f"{name}: {why}" for name, why in failures.items())
