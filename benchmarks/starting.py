"""How long a user waits: for a first result, for a new input size, and for copies. Also memory over many sizes.

python -m benchmarks.starting --precision fp16 --batch 8               every row, as for a GPU
python -m benchmarks.starting first:resnet50 first:densenet121 frames  some rows; a network may follow a colon

first     from the start of a process to Model's first result, with cold caches and then with warm ones
backend   the first call of a network compiled with the backend, at batch 32 on a card
frames    the first frame of a network whose sizes are open, and then each further size
sizes     20 sizes through a compiled two-layer model
copies    a call with NumPy arrays, over one with arrays on the device
memory    the process's memory over 1,000 sizes of a small network

Each row runs in a new process. Its caches are empty, the driver's and PyTorch's included.
Only `copies`, which times no start, keeps the caches of the same network's `first`.
"""

import argparse
import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import autotune

CACHES = ("AUTOTUNE_CACHE", "AUTOTUNE_BUILD_CACHE", "XDG_CACHE_HOME", "CUDA_CACHE_PATH", "POCL_CACHE_DIR")
TORCH_CACHES = "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"
DEFAULT_ROWS = "first:detector", "backend:resnet50", "frames:detector", "sizes", "copies:detector", "memory"
FRAMES = (384, 640), (480, 640), (640, 352), (512, 512), (416, 736), (608, 608)


def seconds(work: Callable[[], object]) -> float:
    return timeit.timeit(work, "import gc; gc.enable()", number=1)


def loaded(given: argparse.Namespace) -> tuple[Any, Any]:
    """The row's exported network, and an input for it. Open sizes are 640."""
    model = autotune.Model(given.file, precision=given.precision)
    shape = [size if isinstance(size, int) else 640 for size in model.inputs[0]["shape"][1:]]
    return model, np.full((given.batch, *shape), 0.5, np.float32)


def first(given: argparse.Namespace) -> str:
    model, x = loaded(given)
    model(x)
    cpu = sum(os.times()[:4])
    return f"{time.time() - given.started:.1f} s ({cpu:.1f} s of CPU time)"


def frames(given: argparse.Namespace) -> str:
    model, x = loaded(given)
    initial = seconds(partial(model, x[:1]))
    times = [seconds(partial(model, np.zeros((1, x.shape[1], *size), np.float32))) for size in FRAMES]
    further = f"second {times[0]:.2f} s, median {statistics.median(times):.2f} s, longest {max(times):.2f} s"
    return f"first size {initial:.1f} s, {further}"


def copies(given: argparse.Namespace) -> str:
    import pyopencl as cl
    import torch
    from pyopencl.array import to_device

    from autotune.devices import choose_device

    def median_ms(work: Callable[[], object]) -> float:
        return 1000 * statistics.median(timeit.repeat(work, number=1, repeat=15))

    model, x = loaded(given)
    if torch.cuda.is_available():
        tensor = torch.from_numpy(x).cuda()
        on_device = median_ms(lambda: (model(tensor), torch.cuda.synchronize()))
    else:
        context = cl.Context([choose_device().opencl])  # On Intel's runtime, a queue does not keep it alive.
        array = to_device(cl.CommandQueue(context), x)
        on_device = median_ms(lambda: model(array).finish())
    return f"{median_ms(partial(model, x)) - on_device:.1f} ms more than {on_device:.1f} ms"


def memory(given: argparse.Namespace) -> str:
    model, megabytes = autotune.Model(given.file, precision=given.precision), []
    every_size = [(height, width) for height in range(24, 64) for width in range(24, 49)]
    for size in np.random.default_rng(0).permutation(every_size):
        model(np.zeros((1, 3, *size), np.float32))
        megabytes.append(psutil.Process().memory_info().rss / 2**20)
    return ", ".join(f"{megabytes[count - 1]:.0f} MB after {count}" for count in (1, 50, 200, 500, 1000))


def through_the_backend(given: argparse.Namespace, make: Callable[[str], tuple[Any, list[tuple[int, ...]]]]) -> str:
    import torch

    import autotune.torch  # noqa: F401 (it registers the backend of a checkout)

    device, dtype = "cuda" if torch.cuda.is_available() else "cpu", torch.half if given.precision == "fp16" else None
    model, shapes = make(device)
    model = model.to(dtype=dtype or torch.float, memory_format=torch.channels_last)
    inputs = [torch.randn(shape, device=device, dtype=dtype).to(memory_format=torch.channels_last) for shape in shapes]
    fast = torch.compile(model, backend="autotune")
    with torch.no_grad():
        times = [seconds(lambda x=x: fast(x).cpu()) for x in inputs]  # type: ignore[misc]
    return f"{sum(times):.1f} s" + (f", of which the first two {times[0]:.1f} and {times[1]:.1f}" if times[1:] else "")


def backend(given: argparse.Namespace) -> str:
    from benchmarks.torch_networks import network

    def make(device: str) -> tuple[Any, list[tuple[int, ...]]]:
        model, shape = network(given.network, device)
        return model, [(32 if device == "cuda" else given.batch, *shape)]

    return through_the_backend(given, make)


def sizes(given: argparse.Namespace) -> str:
    shapes: list[tuple[int, ...]] = [(1, 3, 64 + 7 * step, 96 + 5 * step) for step in range(20)]
    return through_the_backend(given, lambda device: (two_layers().to(device), shapes))


def two_layers() -> Any:
    from torch import nn

    pooled = nn.Conv2d(3, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*pooled, nn.Conv2d(32, 32, 3, padding=1), nn.ReLU()).eval()


ROWS = {row.__name__: row for row in (first, backend, frames, sizes, copies, memory)}


def export(name: str, file: Path, *, open_sizes: bool) -> None:
    import torch

    from benchmarks.torch_networks import network

    model, shape = network(name, "cpu") if name else (two_layers(), (3, 32, 32))
    axes = {"x": {0: "batch"} | ({2: "height", 3: "width"} if open_sizes else {})}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, (torch.zeros(1, *shape),), file, input_names=["x"], dynamic_axes=axes, dynamo=False)


def measure(text: str, given: argparse.Namespace, folders: Path) -> str:
    row, _, name = text.partition(":")
    name = name or next(one for one in DEFAULT_ROWS if one.startswith(row)).partition(":")[2]
    folder = folders / f"{'first' if row == 'copies' else row} {name}"
    if row != "copies" or not folder.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        if row not in ("backend", "sizes"):
            export(name, folder / "model.onnx", open_sizes=row in ("frames", "memory"))
    environment = os.environ | {key: str(folder / key) for key in (*CACHES, *TORCH_CACHES, "AUTOTUNE_DB")}
    options = f"--precision={given.precision}", f"--batch={given.batch}", f"--file={folder / 'model.onnx'}"

    def in_a_new_process() -> str:
        command = [sys.executable, "-m", __spec__.name, f"{row}:{name}", *options, f"--started={time.time()}"]
        return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True).stdout.strip() or "failed"

    return f"cold {in_a_new_process()}, warm {in_a_new_process()}" if row == "first" else in_a_new_process()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", default=DEFAULT_ROWS, metavar="ROW[:NETWORK]")
    parser.add_argument("--precision", choices=("fp32", "fp16"), default="fp32")
    parser.add_argument("--batch", type=int, default=1, help="of the rows first and copies")
    parser.add_argument("--file", help=argparse.SUPPRESS)
    parser.add_argument("--started", type=float, help=argparse.SUPPRESS)
    given = parser.parse_args()
    for text in given.rows:
        if (row := text.partition(":")[0]) not in ROWS:
            parser.error(f"there is no row {row!r}; choose from {', '.join(ROWS)}")
    if given.started:
        row, _, given.network = given.rows[0].partition(":")
        print(ROWS[row](given))
        return
    compileall.compile_dir(Path(autotune.__file__).parent, quiet=1)  # As pip does when it installs the package.
    with tempfile.TemporaryDirectory() as folders:
        for text in given.rows:
            print(f"| {text} | {measure(text, given, Path(folders))} |", flush=True)


if __name__ == "__main__":
    main()
