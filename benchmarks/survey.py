"""Whether networks of many kinds run in `autotune.Model`, agree with ONNX Runtime, and stay on the device.

python -m benchmarks.survey --jobs 8           40 drawn from timm and torchvision and four of ours, by both exporters
python -m benchmarks.survey --plan-only        only what would go to the host; it builds no kernel
python -m benchmarks.survey yolo model.onnx    some networks by name, and files, whose inputs may lie in model.npz

Weights are random and inputs are small, so it says nothing of speed.
"""

import argparse
import multiprocessing
import os
import random
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

import autotune
from autotune.common.wording import some_of
from autotune.graph.onnx import HostStep, OnnxModel
from autotune.graph.timing import Arrays, difference, noise
from autotune.layers.onnx_runtime import session_for
from benchmarks.torch_networks import from_a_library, network

EXPORTERS = ("torchscript", "dynamo")
#: Our own networks, with the shape of a small input.
OWN = {"yolo": (3, 96, 96), "attention_decoder": (4, 8, 8), "interpolator": (6, 64, 96), "recogniser": (3, 48, 96)}
#: A drawn network has at most this many weights, and gets the first of these sizes that it takes.
MAX_WEIGHTS, SIDES = 30e6, (64, 128, 224, 256, 384)
#: The largest relative difference from ONNX Runtime that counts as agreement. A network that magnifies roundings may
#: differ by more: by SPREADS times as much as ONNX Runtime does from itself, with and without its own rewrites.
LIMIT, SPREADS = 1e-4, 3


class Row(NamedTuple):
    name: str
    #: The reason for each step on the host, or the error.
    remarks: Sequence[str]
    #: The relative differences of our outputs and of ONNX Runtime's own. NaN if the network failed.
    difference: float = 0.0
    spread: float = 0.0
    #: Whether no step on the host comes before a step on the device.
    stays_on_device: bool = False
    #: Whether PyTorch could export it.
    is_exported: bool = True

    @property
    def passed(self) -> bool:
        return self.difference <= max(LIMIT, SPREADS * self.spread)

    def __str__(self) -> str:
        figures = (f"{one:.1e}" if one else "" for one in (self.difference, self.spread))
        return f"| {' | '.join([self.name, *figures, 'FAILED. ' * (not self.passed) + some_of(self.remarks)])} |"


def drawn(seed: int, count: int) -> list[str]:
    """Networks of different families, a quarter of them from torchvision."""
    import timm
    import torchvision

    def is_small(name: str) -> bool:
        with suppress(Exception), torch.device("meta"), warnings.catch_warnings(action="ignore"):
            return bool(sum(one.numel() for one in from_a_library(name).parameters()) <= MAX_WEIGHTS)
        return False

    def one_of_each(families: list[list[str]]) -> Iterator[str]:
        for family in rng.sample(families, len(families)):
            yield from next(([name] for name in rng.sample(family, len(family))[:8] if is_small(name)), [])

    rng, theirs = random.Random(seed), dict[str, list[str]]()
    for name in torchvision.models.list_models(torchvision.models):
        theirs.setdefault(torchvision.models.get_model_builder(name).__module__, []).append(f"torchvision.{name}")
    ours = [timm.list_models(module=one, exclude_filters="test_*") for one in timm.list_modules()]
    shares = (ours, count - count // 4), (list(theirs.values()), count // 4)
    return [name for families, share in shares for _, name in zip(range(share), one_of_each(families), strict=False)]


def exported(name: str, exporter: str, folder: Path) -> Path:
    """The network's file, which is made unless the folder has it. The detector gets its non-maximum suppression."""
    if (file := folder / f"{name}.{exporter}.onnx").exists():
        return file
    model, x = _with_small_input(name)
    torch.onnx.export(model, (x,), file, dynamo=exporter == "dynamo", external_data=False, verbose=False)
    if name == "yolo":
        onnx.save(_with_suppression(onnx.load(file)), file)
    return file


def surveyed(name: str, exporter: str, folder: Path, *, plan_only: bool = False) -> Row:
    """`name` is a network's or a file's. Whatever goes wrong becomes the row's remark."""
    label = Path(name).name if name.endswith(".onnx") else f"{name}, {exporter}"
    file = None
    try:
        with warnings.catch_warnings(action="ignore"):
            file = Path(name) if name.endswith(".onnx") else exported(name, exporter, folder)
            steps, apart, spread = (_planned(file), 0.0, 0.0) if plan_only else _compared(file)
    except Exception as error:
        remark = f"{type(error).__name__}: {' '.join(str(error).split()):.200}"
        return Row(label, [remark], np.nan) if file else Row(label, [f"Not exported. {remark}"], is_exported=False)
    places = [step["source"] in ("host", "unplanned") for step in steps]
    remarks = [step["reason"] for step in steps if "reason" in step]
    return Row(label, remarks, apart, spread, places == sorted(places) and not places[0])


def _with_small_input(name: str) -> tuple[torch.nn.Module, torch.Tensor]:
    failure = None
    for shape in [OWN[name]] if name in OWN else [(3, side, side) for side in SIDES]:
        try:
            model, x = network(name, "cpu", shape)[0], torch.randn(1, *shape)
            with torch.no_grad():
                for weights in model.parameters():
                    if weights.abs().max() < 1e-3:  # Such a scale would hide any error in its block.
                        weights.normal_(0, 0.1)
                model(x)
            return model, x
        except (AssertionError, RuntimeError, ValueError) as error:
            failure = error
    raise RuntimeError(f"it takes none of the sizes {SIDES}: {failure}")


def _with_suppression(model: onnx.ModelProto) -> onnx.ModelProto:
    """The detector's outputs become the boxes, scores and classes of its best 20 objects."""
    graph, node = model.graph, helper.make_node
    constants: dict[str, Any] = {
        "sizes": [4, 80],
        "most": [20],
        "overlap": np.float32(0.5),
        "least": np.float32(0.25),
        "two": 2,
    }
    graph.initializer.extend(numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items())
    added = [
        node("Split", [graph.output[0].name, "sizes"], ["centred", "by class"], axis=1),
        node("Transpose", ["centred"], ["all boxes"], perm=[0, 2, 1]),
        node("ArgMax", ["by class"], ["all classes"], axis=1),
        node("GatherElements", ["by class", "all classes"], ["all scores"], axis=1),
        node(
            "NonMaxSuppression", ["all boxes", "all scores", "most", "overlap", "least"], ["hits"], center_point_box=1
        ),
        node("Gather", ["hits", "two"], ["kept"], axis=1),
    ]
    graph.node.extend(added)
    del graph.output[:]
    for name, axis in (("boxes", 1), ("scores", 2), ("classes", 2)):
        graph.node.append(node("Gather", [f"all {name}", "kept"], [name], axis=axis))
        graph.output.add(name=name)
    return model


def _inputs(file: Path, model: OnnxModel) -> Arrays:
    if (sample := file.with_suffix(".npz")).exists():
        return model.sample(sample)
    shapes = model.shapes(batch=1)
    return noise({name: (shapes[name], np.dtype(dtype)) for name, dtype in model.dtypes.items()})


def _planned(file: Path) -> list[dict[str, Any]]:
    model = OnnxModel(file)
    shapes = {name: x.shape for name, x in _inputs(file, model).items()}
    stages = found if isinstance(found := model.stages(shapes, "nchw", None), list) else [found]
    return [one.report() if isinstance(one, HostStep) else {"source": "device"} for one in stages]


def _compared(file: Path) -> tuple[list[dict[str, Any]], float, float]:
    inputs, model = _inputs(file, OnnxModel(file)), autotune.Model(file)
    found, expected = model(**inputs), session_for(file, light=True)(inputs)
    ours, theirs = (
        float(np.max([difference(*pair) for pair in zip(outputs, expected, strict=True)]))
        for outputs in (found if isinstance(found, tuple) else [found], session_for(file, spinning=False)(inputs))
    )
    return model.summary(*(x.shape for x in inputs.values())), ours, theirs


def _silence() -> None:
    """Keeps a worker's output out of the table. An exporter that fails prints its whole graph."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME|FILE.onnx")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=40, help="how many networks to draw")
    parser.add_argument("--exporter", choices=EXPORTERS, action="append")
    parser.add_argument("--plan-only", action="store_true")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes to use")
    parser.add_argument("--folder", type=Path, help="keeps the exported files for the next run")
    given = parser.parse_args()
    names, rows = given.names or [*OWN, *drawn(given.seed, given.count)], []
    exporters = given.exporter or EXPORTERS
    cases = [(name, one) for one in exporters for name in names if one == exporters[0] or not name.endswith(".onnx")]
    torch.set_num_threads(1)
    # Forking spares each process the imports. It is safe, since this one never opens a device.
    pool = ProcessPoolExecutor(given.jobs, multiprocessing.get_context("fork"), _silence)
    with tempfile.TemporaryDirectory() as temporary, pool:
        (folder := given.folder or Path(temporary)).mkdir(exist_ok=True)
        print("| Network | Difference | ONNX Runtime's own | On the host |\n|---|---|---|---|")
        for row in pool.map(partial(surveyed, folder=folder, plan_only=given.plan_only), *zip(*cases, strict=True)):
            rows += [row] * row.is_exported
            print(row, flush=True)
    passed, staying = sum(row.passed for row in rows), sum(row.stays_on_device for row in rows)
    print(
        f"Of {len(rows)} files, {passed} {'were planned' if given.plan_only else 'agree with ONNX Runtime'}", end=", "
    )
    print(f"and {staying} have no step on the host but at their end.")
    sys.exit(passed < len(rows))


if __name__ == "__main__":
    main()
