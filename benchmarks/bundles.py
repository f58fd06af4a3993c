"""Bundles that were exported with no device: their errors, what their check costs, and what their own tuning gains.

python -m benchmarks.bundles errors resnet18.onnx 1x3x224x224 1x3x160x256 [--cc CC] [--emulator COMMAND]
python -m benchmarks.bundles check               MobileNetV2's start with and without the check
python -m benchmarks.bundles tuning [--budget 40] [--seconds 20]
"""

import argparse
import itertools
import math
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from autotune.common.wording import duration, relative_error
from autotune.devices import choose_device
from autotune.graph.lowering import layers_of
from autotune.graph.planning import Planner
from autotune.layers.onnx_runtime import session_for
from autotune.problems.limits import Limits
from autotune.tuning import Settings, Tuner
from benchmarks.exported import opencl_environment

DRIVER = Path(__file__).with_suffix(".c")
TURNS = 5
#: MobileNetV2's stages: the expansion, the filters, the blocks, and the first block's stride.
STAGES = (1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)


def mobilenet_v2(file: Path, batch: int) -> Path:
    """Writes the network with random weights, and with its batch norms folded."""
    rng, numbers, nodes, constants = np.random.default_rng(0), itertools.count(), list[Any](), list[Any]()

    def node(operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [one if isinstance(one, str) else f"constant{next(numbers)}" for one in inputs]
        arrays = ((one, name) for one, name in zip(inputs, names, strict=True) if not isinstance(one, str))
        constants.extend(numpy_helper.from_array(np.asarray(one, np.float32), name) for one, name in arrays)
        nodes.append(helper.make_node(operator, names, [name := f"{operator}{next(numbers)}"], name, **attributes))
        return name

    def conv(x: str, channels: int, filters: int, side: int = 1, stride: int = 1, groups: int = 1) -> str:
        weights = rng.normal(0, math.sqrt(1.5 * groups / channels) / side, (filters, channels // groups, side, side))
        geometry = {"strides": [stride] * 2, "pads": [side // 2] * 4, "group": groups}
        return node("Conv", x, weights, rng.normal(0, 0.1, filters), **geometry)

    x, channels = node("Clip", conv("x", 3, 32, 3, 2), 0, 6), 32
    for expansion, filters, blocks, first_stride in STAGES:
        for stride in (first_stride, *[1] * (blocks - 1)):
            wide = expansion * channels
            y = node("Clip", conv(x, channels, wide), 0, 6) if expansion > 1 else x
            y = conv(node("Clip", conv(y, wide, wide, 3, stride, wide), 0, 6), wide, filters)
            x, channels = node("Add", x, y) if channels == filters else y, filters
    x = node("Flatten", node("GlobalAveragePool", node("Clip", conv(x, channels, 1280), 0, 6)))
    logits = node("Gemm", x, rng.normal(0, 0.03, (1280, 1000)), np.zeros(1000))
    image = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, (batch, 3, 224, 224))
    graph = helper.make_graph(nodes, "mobilenet_v2", [image], [onnx.ValueInfoProto(name=logits)], constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10), file)
    return file


def run(*command: object, folder: Path | None = None, **variables: str) -> str:
    done = subprocess.run(
        list(map(str, command)), cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{shlex.join(done.args)} ended with status {done.returncode}:\n{done.stderr[-2000:]}")
    return done.stdout


def export(model: Path, folder: Path, *options: object, db: Path | None = None) -> None:
    named = "--model", model, "--name", "net", "--out", folder, "--db", db or folder / "none.db"
    run(sys.executable, "-m", "autotune", "export", *named, *options)


class Timing(NamedTuple):
    open_ms: float
    call_us: float
    plan: str


def start(folder: Path, *tuning_seconds: float) -> Timing:
    """Runs bundles.c. NVIDIA's own cache is off, so that the bundle gains nothing from the builds of another."""
    if not (folder / "timed").exists():
        run("cc", "-O2", "-I.", DRIVER, "-ldl", "-o", "timed", folder=folder)
    said = run("./timed", *tuning_seconds, folder=folder, CUDA_CACHE_DISABLE="1", **opencl_environment())
    open_ms, call_us, plan = said.strip().split(maxsplit=2)
    return Timing(float(open_ms), float(call_us), plan)


def errors(options: argparse.Namespace, folder: Path) -> None:
    """Runs the example at each size. The environment says which OpenCL library and driver it finds."""
    if not (folder / "manifest.json").exists():
        export(
            options.model,
            folder,
            "--target=mobile",
            "--target=desktop",
            *(f"--input-shape={one}" for one in options.shapes),
        )
    run(
        options.cc,
        "-O2",
        "example.c",
        "net_model.c",
        "-ldl",
        "-o",
        program := f"example-{Path(options.cc).name}",
        folder=folder,
    )
    reference, name = session_for(options.model), onnx.load(options.model).graph.input[0].name
    for shape in options.shapes:
        x = np.random.default_rng(1).standard_normal(list(map(int, shape.split("x"))), np.float32)
        x.tofile(folder / "x")
        said = run(
            *shlex.split(options.emulator), f"./{program}", "net.weights", "x", "y", folder=folder, NET_CACHE="cache"
        )
        expected, y = reference({name: x})[0].ravel(), np.fromfile(folder / "y", np.float32)
        error = float(np.linalg.norm(y - expected) / np.linalg.norm(expected))
        print(f"{said}At {shape} it differs from ONNX Runtime by {relative_error(error)}.", flush=True)


def check(options: argparse.Namespace, folder: Path) -> None:
    """Times starts whose programs are all cached: with no verdict yet, and with one."""
    model, portable = mobilenet_v2(folder / "net.onnx", options.batch), folder / "portable"
    export(model, portable, "--target=mobile")
    start(portable)
    turns = []
    for _ in range(TURNS):
        for record in portable.glob("cache/*.record"):
            record.unlink()
        turns.append((start(portable).open_ms, start(portable).open_ms))
    checking, remembering = map(statistics.median, zip(*turns, strict=True))
    print(f"Opening takes {checking:.0f} ms with the check, and {remembering:.0f} ms once its verdict is kept.")


def tuning(options: argparse.Namespace, folder: Path) -> None:
    """Compares a `--target desktop` bundle with one that was tuned here. Each builds while the other one tunes."""
    model, db = mobilenet_v2(folder / "net.onnx", options.batch), folder / "tuned.db"
    portable, tuned, device, limits = folder / "portable", folder / "tuned", choose_device(), Limits(portable=True)
    planner = Planner(model, None, limits)
    layers = layers_of(planner.graph(planner.model.shapes(), device.facts))

    def first_start(bundle: Path, *flags: str, db: Path | None = None) -> None:
        export(model, bundle, *flags, db=db)
        start(bundle)

    with ThreadPoolExecutor() as meanwhile:
        building = meanwhile.submit(first_start, portable, "--target=desktop")
        Tuner(layers, device, db, Settings(budget=options.budget, limits=limits)).run()
        building.result()
        building = meanwhile.submit(first_start, tuned, "--portable", db=db)
        before = start(portable, options.seconds)
        print(f"The Plan for {before.plan} takes {duration(before.call_us)} before its tuning.", flush=True)
        building.result()
    turns = [(start(portable).call_us, start(tuned).call_us) for _ in range(3)]
    after_us, tuned_us = map(statistics.median, zip(*turns, strict=True))
    print(f"Afterwards it takes {duration(after_us)}, and one that was tuned here {duration(tuned_us)}.")
    print(f"So it has {tuned_us / after_us:.0%} of that one's speed.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=(benchmarks := {one.__name__: one for one in (errors, check, tuning)}))
    parser.add_argument("model", nargs="?", type=Path)
    parser.add_argument("shapes", nargs="*")
    parser.add_argument("--cc", default="cc")
    parser.add_argument("--emulator", default="", help="a command to run the program under")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--budget", type=float, default=40, help="seconds of autotune's tuning")
    parser.add_argument("--seconds", type=float, default=20, help="of the bundle's own tuning")
    parser.add_argument("--folder", type=Path, help="where to keep the bundle, so that `errors` can run it again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        (folder := (options.folder or Path(temporary)).resolve()).mkdir(exist_ok=True)
        benchmarks[options.what](options, folder)


if __name__ == "__main__":
    main()
