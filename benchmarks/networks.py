"""`autotune.Model` beside ONNX Runtime on whole networks: the outputs' difference, the memory, and the time to load.

python -m benchmarks.networks                the nine networks of the onnx package, with random weights
python -m benchmarks.networks model.onnx     any models, at batch 1
python -m benchmarks.networks --planning     how the time to plan grows with the graph

`autotune bench --model` gives the speed.
"""

import argparse
import math
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import autotune
from autotune.common import paths
from autotune.common.wording import relative_error, size
from autotune.devices import Device, choose_device
from autotune.graph.planning import Planner, planned
from autotune.graph.timing import noise_inputs
from autotune.layers.onnx_runtime import session_for
from autotune.problems.limits import Limits
from autotune.selection import Selector

PACKAGED = Path(onnx.__file__).parent / "backend/test/data/light"


def with_random_weights(file: Path) -> onnx.ModelProto:
    """The package's networks fill their weights with one number. A last Softmax would hide errors, so it goes."""
    model, rng = onnx.load(file), np.random.default_rng(0)
    graph = model.graph
    shapes = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape = tuple(shapes[node.input[0]])
        fan_in = math.prod(shape[1:]) if shape[0] > 1 else shape[-1]
        values = rng.standard_normal(shape, np.float32) * math.sqrt(2 / fan_in)
        if len(shape) == 1:  # A bias, a scale or a variance.
            values = rng.uniform(0.3, 0.9, shape).astype(np.float32)
        graph.initializer.append(numpy_helper.from_array(values, node.output[0]))
        graph.node.remove(node)
    if graph.node[-1].op_type == "Softmax":
        graph.output[0].CopyFrom(onnx.ValueInfoProto(name=graph.node.pop().input[0]))
    model.ir_version = 4  # From here on, weights need not be listed as inputs.
    return model


def packaged(folder: Path) -> Iterator[Path]:
    for file in sorted(PACKAGED.glob("*.onnx")):
        onnx.save(with_random_weights(file), own := folder / file.name.removeprefix("light_"))
        yield own
        own.unlink()


def compare(file: Path, device: Device) -> str:
    planner = Planner(file, None, Limits())
    shapes = planner.model.shapes(batch=1)
    network = planned(planner.graph(shapes, device.facts), Selector.open(device, Limits(), paths.database(None)))
    inputs = noise_inputs(network)
    expected = session_for(file)(inputs)[0]
    autotune.Model(file, device=device.index)(**inputs)  # Its programs are now cached.

    start = time.perf_counter()
    found = autotune.Model(file, device=device.index)(**inputs)
    seconds = time.perf_counter() - start
    difference = np.linalg.norm((found[0] if isinstance(found, tuple) else found) - expected) / np.linalg.norm(expected)
    memory = f"{size(network.plan.workspace_bytes)} | {network.plan.workspace_bytes / network.most_alive_bytes:.2f}"
    counts = f"{len(planner.model.proto.graph.node)} | {len(network.steps)}"
    return f"| {file.stem} | {counts} | {relative_error(float(difference))} | {memory} | {seconds:.2f} s |"


def planning_seconds(nodes: int, folder: Path, device: Device) -> float:
    """The time from the file to the Plan, for a chain of residual blocks whose one kernel is already checked."""
    rng, blocks, constants, x = np.random.default_rng(0), [], [], "x"
    for n in range(nodes // 4):
        for name, shape in ((f"w{n}", (16, 16, 3, 3)), (f"scale{n}", (16, 1, 1))):
            constants.append(numpy_helper.from_array(rng.standard_normal(shape, np.float32), name))
        blocks += [
            helper.make_node("Conv", [x, f"w{n}"], [f"a{n}"], pads=[1] * 4),
            helper.make_node("Mul", [f"a{n}", f"scale{n}"], [f"b{n}"]),
            helper.make_node("Add", [f"b{n}", x], [f"c{n}"]),
            helper.make_node("Relu", [f"c{n}"], [x := f"d{n}"]),
        ]
    first, last = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (1, 16, 8, 8)) for name in ("x", x))
    onnx.save(helper.make_model(helper.make_graph(blocks, "chain", [first], [last], constants)), folder / "chain.onnx")
    times = []
    for _ in range(4):
        start, planner = time.perf_counter(), Planner(folder / "chain.onnx", None, Limits())
        planned(planner.graph(planner.model.shapes(), device.facts), Selector.open(device, Limits(), None))
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--planning", action="store_true")
    parser.add_argument("--device", help="as for autotune run")
    given = parser.parse_args()
    device = choose_device(given.device)
    print(f"{device.facts.name}, driver {device.facts.driver}")
    with tempfile.TemporaryDirectory() as folder:
        if given.planning:
            for nodes in (200, 2000):
                print(f"{nodes} nodes: {planning_seconds(nodes, Path(folder), device):.3f} s")
            return
        print("| Network | Nodes | Steps | Difference | Scratch | Over the most alive | To the first result |")
        for file in given.files or packaged(Path(folder)):
            print(compare(file, device), flush=True)


if __name__ == "__main__":
    main()
