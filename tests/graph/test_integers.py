"""Integers and booleans on the device: exact values, bytes in and out, and indices that are out of range."""

import os
import subprocess
import sys

import numpy as np
import pyopencl.array
import pytest
from onnx import TensorProto

import autotune
from autotune.common.errors import InputError
from autotune.graph.lowering import lower
from autotune.graph.planning import Planner
from autotune.problems.limits import Limits
from autotune.runners.opencl.platforms import is_simulator, opencl_devices
from tests.helpers import GPU, ROOT
from tests.support.compilers import TARGETS, scratch_bytes
from tests.support.models import Net, in_onnx_runtime

pytestmark = pytest.mark.slow


def on_device(net, *outputs):
    return autotune.Model(net.model(*outputs), fallback=False)


def planned(net, *outputs, facts=GPU, precision=None):
    planner = Planner(net.model(*outputs), precision, Limits())
    graph = planner.graph(planner.model.shapes(), facts, "nhwc")
    return graph, lower(graph, facts, None).plan


def test_an_upscaler_takes_bytes_and_gives_bytes():
    net = Net()
    x = net.Cast(net.input(data=net.rng.integers(256, size=(1, 6, 8, 3), dtype=np.uint8)), to=TensorProto.FLOAT)
    y = net.conv(net.Div(net.Transpose(x, perm=[0, 3, 1, 2]), 255.0), 3, 12, 3, 3, pads=[1] * 4)
    y = net.Round(net.Mul(net.Clip(net.DepthToSpace(y, blocksize=2), 0.0, 1.0), 255.0))
    net.Transpose(net.Cast(y, to=TensorProto.UINT8), perm=[0, 2, 3, 1])
    found = on_device(net)(*net.data.values())
    assert found.dtype == np.uint8
    np.testing.assert_array_equal(found, in_onnx_runtime(net.model(), net.data)[0])


def test_long_integers_pass_through_no_float():
    net, a = Net(), np.int64([2**63 - 1, -(2**63), 2**53 + 1, 2**53, -(2**24) - 1, 7])
    x = net.input(data=a)
    outputs = (
        net.Pad(net.Add(x, 2**53 + 1), [1, 0], -(2**60) - 1),
        net.ReduceSum(x),
        net.Equal(x, 2**53),
        net.Div(x, -1),
    )
    padded, total, equal, negated = on_device(net, *outputs)(a)
    assert padded.tolist() == [-(2**60) - 1, *(a + (2**53 + 1)).tolist()]
    assert (total.tolist(), equal.tolist(), negated.tolist()) == ([a.sum()], (a == 2**53).tolist(), (-a).tolist())


def test_a_whole_quotient_is_not_truncated_to_the_number_below():
    net, divisors = Net(), np.arange(1, 4097, dtype=np.float32)
    net.Cast(net.Div(net.input(data=3 * divisors), net.input(data=divisors)), to=TensorProto.INT32)
    assert (on_device(net)(*net.data.values()) == 3).all()


def test_the_first_nan_is_the_largest():
    net = Net()
    net.ArgMax(
        net.input(data=np.float32([[1, np.nan, 9, np.nan], [-np.inf] * 4, [-0.0, 0, -1, 0]])), axis=1, keepdims=0
    )
    assert on_device(net)(*net.data.values()).tolist() == [1, 0, 0]


@pytest.mark.parametrize("index", [4, -5, 2**32 + 1, -(2**63)])
def test_an_index_out_of_range_is_an_error_and_the_next_call_is_right(index, queue):
    net, good = Net(), np.int64([3, -4])
    net.Gather(table := net.noise(4, 3), net.input(data=good))
    model = on_device(net)
    for bad in (np.int64([0, index]), pyopencl.array.to_device(queue, np.int64([index, 0]))):
        with pytest.raises(InputError, match="'Gather0': an index is outside the axis, whose size is 4"):
            model(bad)
    np.testing.assert_array_equal(model(good), table[good])


def test_a_division_by_zero_is_an_error_that_names_its_node():
    net = Net()
    net.Mod(net.Gather(x := net.input(data=np.int32([1, 0])), x), x)
    with pytest.raises(InputError, match="'Mod1': it divides an integer by 0"):
        on_device(net)(*net.data.values())


def test_indices_that_cannot_be_out_of_range_need_no_check():
    def checks(rows):
        net = Net()
        labels, shades = net.ArgMax(net.input(2, 5, 3), axis=1), net.Cast(net.input(data=np.uint8([1])), to=7)
        return len(planned(net, net.Gather(net.noise(rows, 3), labels), net.Gather(net.noise(256), shades))[0].checks)

    assert (checks(5), checks(4)) == (0, 1)


def test_only_a_model_with_long_integers_needs_them_of_the_device():
    def needs(dtype):
        net = Net()
        net.Gather(net.Gather(net.input(4, 5), [2, 0]), net.input(data=np.zeros(2, dtype)))
        return any("LONG_INTEGERS" in program.preamble for program in planned(net)[1].programs)

    assert (needs(np.int32), needs(np.int64)) == (False, True)


@pytest.mark.parametrize("target", TARGETS)
def test_each_vendors_compiler_keeps_them_in_registers(target):
    net = Net()
    warped = net.GridSample(net.Relu(net.input(2, 16, 64, 64)), net.input(2, 64, 64, 2))
    net.Gather(net.rng.integers(256, size=(16, 3), dtype=np.uint8), net.Mod(net.ArgMax(warped, axis=1), 16))
    _, plan = planned(net, facts=TARGETS[target].facts, precision="fp16")
    assert [launch.kernel for launch in plan.launches if scratch_bytes(target, launch.program)] == []


def test_no_index_and_no_coordinate_reads_outside_its_tensor(tmp_path):
    """Oclgrind logs each bad access. It reads its settings when it is loaded, and so needs a process of its own."""
    if not any(map(is_simulator, opencl_devices())):
        pytest.skip("Oclgrind is not installed")
    net, wild = Net(), np.float32([np.nan, np.inf, -np.inf, 1e30, -3e9, 1, -1, 0])
    x, indices = net.input(1, 4, 3, 3), net.input(data=np.int64([3, -4, 2**31, 2**32, 2**63 - 1, -(2**63)]))
    grid = net.input(data=np.stack(np.meshgrid(wild, wild), -1)[None])
    sampled = (net.GridSample(x, grid, mode=mode) for mode in ("nearest", "linear", "cubic"))
    path = net.save(tmp_path, net.Gather(x, indices, axis=3), *sampled)
    np.savez(tmp_path / "inputs.npz", **net.data)
    code = "import sys, autotune, numpy; autotune.Model(sys.argv[1], device='Oclgrind')(**numpy.load(sys.argv[2]))"
    arguments, log = [sys.executable, "-c", code, path, tmp_path / "inputs.npz"], tmp_path / "log"
    environment = os.environ | {"OCLGRIND_LOG": str(log)}
    done = subprocess.run(arguments, env=environment, cwd=ROOT, capture_output=True, text=True, timeout=200)
    assert "an index is outside the axis" in done.stderr
    assert log.read_text() == ""
