"""One bundle on many devices: which Plan it picks, its check on faulty drivers, and its own tuning."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from autotune.cli.export import _by_size
from autotune.common.errors import InputError
from autotune.export import portable_targets
from autotune.layers import Layer
from autotune.problems.limits import Limits
from autotune.runners.opencl.command_buffers import lists_command_buffers
from autotune.runners.opencl.platforms import is_simulator, opencl_devices
from benchmarks.exported import opencl_environment
from tests.helpers import ROOT, error_of, shape
from tests.support.commands import cli
from tests.support.drivers import driver_of, with_only
from tests.support.models import Net, in_onnx_runtime
from tests.support.remotes import (
    QUICK_BUILDS,
    SANITIZERS,
    STRICT,
    phone_driver,
    sanitizer_environment,
    sanitizer_reports,
    tool,
)

SIZES = (1, 4, 6, 6), (1, 4, 5, 9)
MALI = {"PHONE_GPU": "Mali-G57 MC2"}
#: Only the kernels for Adreno read images.
IMAGES = "#define IMAGE_WEIGHTS 1"
#: Only the generated kernels of the Plan for any device have one work-item in a group.
POOLING = "#define ITEMS 64"
KINDS = (
    "1,8,9,9,8,3,3,pad=1,precision=fp16",
    "1,8,9,9,8,3,3,groups=8,layout=nc4hw4",
    "1,3,4,5,2,3,2,stride=2,transposed=true,activation=gelu,residual=after",
    "2,3,4,5,2,3,2,d=4,t=2,precision=bf16",
    "c=3,h=6,w=7,kernel=3,image_type=uint8",
    "c=1,h=6,w=7,kernel=3,image_type=uint16",
    "matrices=2,rows=3,inner=5,columns=4",
    "1,8,6,7,16,3,3,pad=1,precision=int8,layout=nhwc,input_type=int8,residual=before",
)


class App:
    """A copy of a bundle with a cache of its own, whose example runs under the sanitizers on the stand-in phone."""

    def __init__(self, exported, folder):
        self.folder, self.cache = shutil.copytree(exported, folder / "app"), folder / "app/cache"

    def start(self, *arguments, program="./example", **variables):
        folder = self.folder
        (launches := folder / "launches").write_text("")
        environment = os.environ | sanitizer_environment(folder) | QUICK_BUILDS | {"NET_CACHE": "cache"}
        environment |= {"AUTOTUNE_OPENCL_LIBRARY": f"{folder}/libOpenCL.so", "PHONE": str(folder)}
        environment |= {"PHONE_LAUNCHES": str(launches)} | variables
        done = subprocess.run([program, *arguments], cwd=folder, env=environment, capture_output=True, text=True)
        assert sanitizer_reports(folder) == ""
        self.status, self.said, self.launches = done.returncode, done.stdout + done.stderr, launches.read_text().split()
        return self.status

    def run(self, size=0, **variables):
        """The Plan and the verdict of a run whose output is right, or else the exit status."""
        x = np.random.default_rng(size).standard_normal(SIZES[size], np.float32)
        x.tofile(self.folder / "x")
        if self.start("net.weights", "x", "y", **variables):
            return self.status
        assert self.error(x) < 1e-5
        return re.search(r"Plan: (.+)\. Verdict: (\w+)", self.said).groups()

    def error(self, x):
        (expected,) = in_onnx_runtime(self.folder / "net.onnx", {"x0": x})
        return error_of(np.fromfile(self.folder / "y", np.float32).reshape(expected.shape), expected)

    def records(self):
        return {file: file.read_bytes() for file in self.cache.glob("*.record")}


def export(folder, *options):
    assert cli("export", "--name", "net", "--out", folder, "--db", folder / "none.db", *options)[0] == 0
    phone_driver(folder)
    compile_in(folder, "example.c", "example")
    return folder


def compile_in(folder, source, program, flags=SANITIZERS):
    library = folder.glob("net_*.c")
    subprocess.run(
        [tool("cc"), *STRICT, *flags, "-I.", source, *library, "-ldl", "-o", program], cwd=folder, check=True
    )


def model_options(folder):
    net = Net()
    x = net.Relu(net.conv(net.input(*SIZES[0], declared=[1, 4, "h", "w"]), 4, 8))
    net.MaxPool(x, kernel_shape=[2, 2])
    return "--model", net.save(folder), *(f"--input-shape={'x'.join(map(str, size))}" for size in SIZES)


@pytest.fixture(scope="module")
def mobile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mobile")
    return export(folder, *model_options(folder), "--target", "mobile")


@pytest.fixture
def app(mobile, tmp_path):
    return App(mobile, tmp_path)


@pytest.mark.slow
def test_each_family_gets_its_plan_which_is_checked_once_for_each_driver(app):
    assert app.run() == ("Adreno GPUs", "passed")
    assert "Warning" not in app.said
    assert "QUALCOMM Adreno(TM) (OpenCL 2.0 Adreno(TM) 640, driver E031)" in app.said
    first, records = app.launches, app.records()
    assert app.run() == ("Adreno GPUs", "remembered")
    # The weights are packed, and the example runs the network twice.
    call = ["map", "mobile_repack", "mobile_pointwise", "window", "map"]
    assert app.launches[1:] == 2 * app.launches[1 : len(app.launches) // 2 + 1]
    assert (set(app.launches[1:]) <= set(call), len(first) > len(app.launches), app.records()) == (True, True, records)

    assert app.run(1, **MALI) == ("Mali GPUs", "passed")
    assert "mobile_repack" not in app.launches
    assert app.run(1, PHONE_GPU="PowerVR GE8320") == ("Mali GPUs", "passed")
    (app.folder / "updated").touch()
    assert app.run() == ("Adreno GPUs", "passed")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("find", "put", "plan", "warning"),
    [
        ("filters[3], pixels[p].wwww", "filters[3], pixels[p].wwww * 1.001f", "any device", "computes wrong values"),
        (
            "first >= FILTER_QUADS) return;",
            "first >= FILTER_QUADS || thread.pixels == 1) return;",
            "Adreno GPUs",
            "never written",
        ),
        (IMAGES, "#error refused", "Adreno GPUs", "refused"),
        (
            POOLING,
            "#define ITEMS 64\n#define fmax fmin\n#define max min",
            "any device",
            "the whole of the Plan for Adreno",
        ),
        (POOLING, "#error refused", "any device", "refused"),
    ],
    ids=["a layer miscompiled", "a pixel left out", "a layer refused", "pooling miscompiled", "pooling refused"],
)
def test_what_a_driver_gets_wrong_is_passed_over(app, find, put, plan, warning):
    assert app.run(PHONE_FIND=find, PHONE_PUT=put) == (plan, "passed")
    assert re.search(f"Warning: on QUALCOMM Adreno.*{warning}", app.said)
    assert app.run(PHONE_FIND=find, PHONE_PUT=put) == (plan, "remembered")
    assert "failed an earlier check" in app.said


@pytest.mark.slow
def test_if_no_plan_passes_opening_says_so(app):
    for _ in range(2):
        assert app.run(PHONE_FIND="kernel void window", PHONE_PUT="kernel void another") == 1
        assert app.said.startswith("no Plan of this bundle works here; on QUALCOMM Adreno")
    assert app.launches == []


@pytest.mark.slow
def test_a_crash_in_the_check_does_not_repeat(app):
    assert app.run(PHONE_FIND=IMAGES) == -signal.SIGKILL
    assert app.run(PHONE_FIND=IMAGES) == ("Mali GPUs", "passed")
    assert "crashed, or was cut short" in app.said
    assert app.run(PHONE_FIND=IMAGES) == ("Mali GPUs", "remembered")


@pytest.mark.slow
def test_a_plan_whose_check_was_killed_gets_one_more_try_when_nothing_else_is_left(app):
    always = {"PHONE_FIND": "kernel void"}
    assert [app.run(**always) for _ in range(3)] == 3 * [-signal.SIGKILL]
    shutil.copytree(app.cache, app.folder / "killed")
    assert app.run(NET_CACHE="killed") == ("Adreno GPUs", "passed")
    assert [app.run(**always) for _ in range(5)] == [*3 * [-signal.SIGKILL], 1, 1]


@pytest.mark.slow
def test_tuning_keeps_checked_winners_and_goes_on_after_it_was_killed(app):
    assert app.run(**MALI, NET_TUNE="0") == ("Mali GPUs", "passed")
    assert "Tuning can go on" in app.said
    untuned = len(app.launches)
    # It tries the first kernels' other work-groups before it comes to another algorithm.
    assert app.run(**MALI, NET_TUNE="600", PHONE_FIND="kernel void mobile_direct") == -signal.SIGKILL
    assert len(app.launches) > 10 * untuned
    # Those now return at once, which is faster than anything that is right.
    fast_and_wrong = {"PHONE_FIND": "if (tile.n >= SPLIT_K * BATCH", "PHONE_PUT": "if (true"}
    assert app.run(**MALI, NET_TUNE="600", **fast_and_wrong) == ("Mali GPUs", "remembered")
    assert "Tuning has finished" in app.said
    assert app.launches.count("mobile_pointwise") < untuned + app.launches.count("mobile_direct")
    assert app.run(**MALI, NET_TUNE="600") == ("Mali GPUs", "remembered")
    assert ("mobile_direct" in app.launches, len(app.launches) <= untuned) == (False, True)


@pytest.mark.slow
def test_a_faster_candidate_serves_after_tuning(app):
    slow = {
        "PHONE_FIND": "int x[WORK_PIXELS],",
        "PHONE_PUT": "for (volatile int i = 0; i < 99999; ++i); int x[WORK_PIXELS],",
    }
    assert app.run(**MALI, **slow, NET_TUNE="600") == ("Mali GPUs", "passed")
    assert app.run(**MALI, **slow) == ("Mali GPUs", "remembered")
    assert ("mobile_direct" in app.launches, "mobile_pointwise" in app.launches) == (True, False)


@pytest.mark.slow
def test_command_buffers_serve_where_they_are_faster(tmp_path, cpu_device):
    if not lists_command_buffers(cpu_device.opencl):
        pytest.skip("the device lacks cl_khr_command_buffer")
    net = Net()
    x = net.input(*SIZES[0])
    for _ in range(12):
        x = net.AveragePool(x, kernel_shape=[2, 2], pads=[1, 1, 0, 0])
    app = App(export(tmp_path / "out", "--model", net.save(tmp_path), "--target", "mobile"), tmp_path)
    shutil.copy(tmp_path / "net.onnx", app.folder)
    (app.folder / "hot").touch()  # Each launch but those of a command buffer then runs many times.
    assert (app.run()[1], app.run()[1]) == ("passed", "remembered")
    assert len(app.launches) <= 2 * 2  # The example's two calls each launch the first step and the last.


@pytest.mark.slow
def test_a_damaged_cache_only_costs_builds_and_checks(app):
    assert app.run() == ("Adreno GPUs", "passed")
    rng, files = np.random.default_rng(0), sorted(app.cache.iterdir())
    whole = [file.read_bytes() for file in files]
    for number, (file, data) in enumerate(zip(files, whole, strict=True)):
        damages = data[: rng.integers(len(data))], data[:8] + rng.bytes(len(data) - 8), whole[number - 1]
        file.write_bytes(damages[number % 3])
    assert app.run() == ("Adreno GPUs", "passed")
    assert app.run(NET_CACHE="x/no folder", NET_TUNE="1") == 1
    assert "cannot write to the cache folder x/no folder" in app.said


@pytest.mark.slow
def test_weights_load_from_memory_and_damaged_ones_are_refused(app):
    compile_in(app.folder, ROOT / "tests/export/from_memory.c", "from_memory")
    (x := np.random.default_rng(0).standard_normal(SIZES[1], np.float32)).tofile(app.folder / "x")
    assert app.start(program="./from_memory") == 0
    assert app.said.splitlines() == [
        *("there is no such size", "none"),
        *("the memory has 4 bytes, but this model's weights have 160", "none"),
        *("the memory is damaged, or holds the weights of another export", "none"),
        *("ok", "ok", "tuning needs a cache folder to keep its winners in"),
    ]
    assert app.error(x) < 1e-5


@pytest.mark.slow
def test_a_device_s_own_plan_comes_first_and_needs_no_check(tmp_path, cpu_device):
    devices = "--device", "H100", "--device", cpu_device.index, "--target", "desktop"
    (tmp_path / "bundle").mkdir()
    app = App(export(tmp_path / "bundle", *model_options(tmp_path / "bundle"), *devices), tmp_path)
    assert app.run(1, **opencl_environment()) == (cpu_device.facts.name, "verified")
    assert app.records() == {}
    assert app.run(PHONE_GPU="NVIDIA GeForce RTX 3060")[0] in ("NVIDIA H100 80GB HBM3", "NVIDIA GPUs")
    assert app.run(PHONE_GPU="AMD Radeon RX 7600") == ("AMD GPUs", "passed")
    manifest = json.loads((app.folder / "manifest.json").read_text())
    assert [size["inputs"][0]["shape"] for size in manifest["sizes"]] == list(map(list, SIZES))
    assert [(plan["size"], plan["portable"]) for plan in manifest["plans"]] == [
        (size, portable) for size in (0, 1) for portable in [False] * 2 + [True] * 4
    ]
    assert (app.folder / "net.weights").stat().st_size == 4 * (8 * 4 + 8)


@pytest.mark.slow
def test_a_bundle_of_layers_checks_them_too(tmp_path):
    layer = "--shape", "1,8,6,6,8,1,1", "--precision", "fp16", "--layout", "nc4hw4"
    app = App(export(tmp_path / "bundle", *layer, "--target", "mobile"), tmp_path)
    assert (app.start(PHONE_FIND=IMAGES), app.start(PHONE_FIND=IMAGES)) == (-signal.SIGKILL, 0)
    assert "the whole of the Plan for Adreno GPUs was passed over" in app.said
    wrong_in_half = {"PHONE_FIND": "run[i] += a * b", "PHONE_PUT": "run[i] += a * b * (half)1.02f"}
    assert app.start(**MALI, **wrong_in_half) == 0
    assert re.search("Warning: on Mali-G57 MC2.* mobile_pointwise .* computes wrong values", app.said)
    records, untuned = app.records(), len(app.launches)
    assert app.start(**MALI, **wrong_in_half, NET_TUNE="0.5") == 0
    assert (app.records() != records, len(app.launches) > untuned) == (True, True)


@pytest.mark.slow
@pytest.mark.parametrize(("items", "local_bytes"), [(128, 2**14), (1, 2**10)], ids=["a phone's", "the least"])
def test_it_is_right_on_oclgrind_with_low_limits(app, items, local_bytes):
    if not (simulator := next(filter(is_simulator, opencl_devices()), None)):
        pytest.skip("Oclgrind is not installed")
    compile_in(app.folder, "example.c", "example", flags=())
    limits = {"OCLGRIND_MAX_WGSIZE": str(items), "OCLGRIND_LOCAL_MEM_SIZE": str(local_bytes)}
    variables = opencl_environment() | with_only(driver_of(simulator), app.folder) | limits
    variables |= {"OCLGRIND_DATA_RACES": "1", "OCLGRIND_LOG": str(log := app.folder / "log")}
    for size in range(len(SIZES)):
        assert app.run(size, **variables) == ("Mali GPUs" if items > 1 else "any device", "passed")
        assert items == 1 or log.read_text() == ""


@pytest.mark.slow
def test_it_is_right_on_pocl(app):
    if not (driver := next(Path("/usr/lib").glob("*/libpocl.so.2"), None)):
        pytest.skip("PoCL is not installed")
    compile_in(app.folder, "example.c", "example", flags=())
    assert app.run(1, **opencl_environment() | with_only(driver, app.folder)) == ("Mali GPUs", "passed")


@pytest.mark.slow
def test_every_kind_of_layer_passes_its_check(tmp_path):
    app = App(export(tmp_path / "bundle", *(f"--shape={layer}" for layer in KINDS), "--target", "mobile"), tmp_path)
    assert (app.start(), len(app.records())) == (0, len(KINDS) + 1)
    # This driver lacks Qualcomm's dot product, and has Khronos's.
    assert [("int8" in line, "qcom_dot8" in line) for line in re.findall("Warning.*", app.said)] == [(True, True)]


@pytest.mark.slow
def test_a_network_with_integers_products_and_slices_passes_and_tells_of_a_bad_index(tmp_path):
    net = Net()
    x, rows = net.input(1, 8, 3, 3), net.input(data=np.array([5, -1, 0]))
    joined = net.Concat(net.Relu(net.conv(x, 8, 8)), net.conv(x, 8, 8, 3, 3, pads=[1] * 4), axis=1)
    picked = net.Gather(net.Reshape(net.conv(joined, 16, 8), [8, 9]), rows)
    scores = net.MatMul(picked, net.Transpose(picked))
    file = net.save(tmp_path, scores, net.ArgMax(picked, axis=1), net.Greater(picked, 0.0))
    app = App(export(tmp_path / "bundle", "--model", file, "--target", "mobile"), tmp_path)
    for name, array in net.data.items():
        array.tofile(app.folder / name)
    arguments = "net.weights", *net.data, "y0", "y1", "y2"
    assert (app.start(*arguments, **MALI), "Warning" in app.said) == (0, False)
    for number, expected in enumerate(in_onnx_runtime(file, net.data)):
        np.testing.assert_allclose(np.fromfile(app.folder / f"y{number}", expected.dtype), expected.ravel(), 1e-4, 1e-4)
    np.array([0, 8, 0]).tofile(app.folder / rows)
    assert (app.start(*arguments, **MALI), "an index is outside the axis" in app.said) == (1, True)


@pytest.mark.parametrize("layer", KINDS)
def test_every_target_has_portable_candidates_for_every_kind_of_layer(layer):
    for target in portable_targets(["mobile", "desktop"], Limits(), None):
        candidates = target.candidates(Layer("layer", shape(layer)))
        assert 0 < len(candidates) <= 64  # A record has a bit for each.
        assert candidates[-1].algorithm.portable
        with_dots = "precision=int8" in layer and target.name != "any device"
        assert all(one.algorithm.portable for one in candidates) == candidates[0].algorithm.portable != with_dots
        if (name := candidates[0].algorithm.name).startswith("mobile") and not with_dots:
            config = candidates[0].algorithm.config
            assert config["image_weights"] == (target.name == "Adreno GPUs")
            assert bool(config["half_run"]) == (
                "fp16" in layer and target.name != "any device" and "winograd" not in name
            )


def test_repeated_input_shapes_are_sizes():
    assert _by_size([]) == [[]]
    assert _by_size(["1x3x8x8", "1x5"]) == [["1x3x8x8", "1x5"]]
    assert _by_size(["a=1x8", "b=2", "a=1x4", "a=1x8"]) == [["a=1x8", "b=2"], ["a=1x4", "b=2"]]
    assert _by_size(["h=8", "w=8", "h=4", "w=6"]) == [["h=8", "w=8"], ["h=4", "w=6"]]
    with pytest.raises(InputError, match="once for every size"):
        _by_size(["a=1", "a=2", "b=1", "b=2", "b=3"])
