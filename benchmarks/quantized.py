"""Quantised networks beside ONNX Runtime's int8 on the CPU: the time of a call, and how near the logits stay to float.

python -m benchmarks.quantized resnet50 mobilenetv2_100                 random weights and inputs
python -m benchmarks.quantized resnet50.a1_in1k --photos FOLDER         pretrained, from huggingface.co

With --batches they run on a card instead, beside our own float model at the first batch:

python -m benchmarks.quantized resnet50 --batches 32 128 256
python -m benchmarks.quantized resnet50 mobilenetv2_100 --batches 32 --beside fp32 --without mma wgmma
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnxruntime import quantization

import autotune

Images = NDArray[np.float32]
MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
ROUNDS, CALLS = 10, 10


class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, images: Images) -> None:
        self._feeds = iter({"x": image[None]} for image in images)

    def get_next(self) -> dict[str, Images] | None:
        return next(self._feeds, None)


def photographs(folder: Path) -> Iterator[Images]:
    """Each picture whole, and then each of its quarters."""
    from PIL import Image, ImageOps  # type: ignore[import-not-found, unused-ignore]

    for file in sorted(folder.iterdir()):
        photo = Image.open(file).convert("RGB")
        x, y = photo.width // 2, photo.height // 2
        for part in (photo, *(photo.crop((left, top, left + x, top + y)) for left in (0, x) for top in (0, y))):
            pixels = np.asarray(ImageOps.fit(part, (224, 224)), np.float32) / 255
            yield ((pixels - MEAN) / DEVIATION).transpose(2, 0, 1)


def export(name: str, file: Path, images: Images, *, pretrained: bool, any_batch: bool = False) -> None:
    import timm
    import torch

    torch.manual_seed(0)
    network = timm.create_model(name, pretrained=pretrained)
    for module in () if pretrained else network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):  # Some start with a scale of zero.
            module.momentum = 1.0
            torch.nn.init.uniform_(module.weight, 0.5, 1)
    with torch.no_grad():
        network.train(not pretrained)(torch.from_numpy(images[:4]))
    example, axes = (torch.from_numpy(images[:1]),), {"x": {0: "batch"}} if any_batch else None
    torch.onnx.export(network.eval(), example, file, input_names=["x"], dynamic_axes=axes, dynamo=False)


def quantized(floats: Path, form: str, images: Images) -> Path:
    if not (file := floats.with_suffix(f".{form}.onnx")).exists():
        settings = {"quant_format": quantization.QuantFormat[form], "activation_type": quantization.QuantType.QUInt8}
        quantization.quantize_static(floats, file, Calibration(images), per_channel=True, **settings)
    return file


def session(file: Path, threads: int) -> Callable[[Images], Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Or its threads take cores from the next.
    opened = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    return lambda x: opened.run(None, {"x": x})[0]


def milliseconds(
    contenders: dict[str, Callable[[Images], Any]], x: Images, clock: Callable[[], float]
) -> dict[str, list[float]]:
    """The time of each call. The contenders take turns."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, run in contenders.items():
            for _ in range(CALLS):
                start = clock()
                run(x)
                times[name].append(1e3 * (clock() - start))
    return times


def compare(name: str, folder: Path, images: Images, options: argparse.Namespace) -> None:
    """Every fifth image calibrates, and the others are compared."""
    floats, tested = folder / f"{name}.onnx", [x[None] for number, x in enumerate(images) if number % 5]
    if not floats.exists():
        export(name, floats, images, pretrained=bool(options.photos))
    exact = np.array(list(map(session(floats, options.threads), tested)))
    for form in options.forms:
        file = quantized(floats, form, images[::5])
        model = autotune.Model(file, fallback=False)
        if options.budget:
            model.tune(budget=options.budget)
        contenders: dict[str, Any] = {"ours": model, "ONNX Runtime": session(file, options.threads)}
        logits = {who: np.array(list(map(run, tested))) for who, run in contenders.items()}
        clock = time.process_time if options.cpu_time else time.perf_counter
        for who, times in milliseconds(contenders, tested[0], clock).items():
            error = np.linalg.norm(logits[who] - exact) / np.linalg.norm(exact)
            same = (logits[who].argmax(-1) == exact.argmax(-1)).sum()
            print(
                f"{name} {form:9} {who:12} median {statistics.median(times):6.2f} ms, least {min(times):6.2f}; "
                f"logits off by {error:.4f}, same class in {same} of {len(tested)}",
                flush=True,
            )


def on_card(name: str, folder: Path, images: Images, options: argparse.Namespace) -> None:
    """Prints the wall time of a call with PyTorch's tensors, and how far the logits are from the float model's."""
    import torch

    from benchmarks.contender import TORCH_DEVICE, wall_clock_us
    from benchmarks.model_contenders import CALLS, withhold

    if not (floats := folder / f"{name}.batches.onnx").exists():
        export(name, floats, images, pretrained=bool(options.photos), any_batch=True)
    if options.without:
        withhold(tuple(options.without))
    file, exact = quantized(floats, options.forms[0], images[::5]), session(floats, options.threads)(images[1:2])
    theirs = np.linalg.norm(session(file, options.threads)(images[1:2]) - exact) / np.linalg.norm(exact)
    print(f"{name}: in int8, ONNX Runtime's logits are off by {theirs:.4f}")
    image_us: list[float] = []
    for precision, batch in [(options.beside, options.batches[0]), *(("int8", batch) for batch in options.batches)]:
        model = autotune.Model(file) if precision == "int8" else autotune.Model(floats, precision=precision)
        x = np.resize(images[1:], (batch, *images.shape[1:]))
        x = torch.from_numpy(x).cuda() if TORCH_DEVICE == "cuda" else x
        if options.budget and precision == "int8":
            model.tune(x.shape, budget=options.budget)
        error = np.linalg.norm(torch.as_tensor(model(x))[:1].cpu().numpy() - exact) / np.linalg.norm(exact)
        wait = torch.cuda.synchronize if TORCH_DEVICE == "cuda" else lambda: None
        call_us = wall_clock_us([partial(model, x)] * CALLS, wait, passes=7) / CALLS
        image_us.append(call_us / batch)
        print(
            f"{name} {precision} batch {batch:4}: {call_us:6,.0f} us, {1e6 / image_us[-1]:7,.0f} images/s, "
            f"{image_us[0] / image_us[-1]:.2f}x {options.beside}; logits off by {error:.4f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("networks", nargs="+", help="timm's names")
    parser.add_argument("--forms", nargs="+", default=["QDQ", "QOperator"], choices=["QDQ", "QOperator"])
    parser.add_argument("--photos", type=Path, help="a folder of photographs, for pretrained weights")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the models from run to run")
    parser.add_argument("--threads", type=int, default=0, help="ONNX Runtime's; by default one for each core")
    parser.add_argument("--budget", type=float, default=0, help="seconds of tuning for each int8 model")
    parser.add_argument("--cpu-time", action="store_true", help="for one core of a busy machine")
    parser.add_argument("--batches", nargs="+", type=int, help="run on a card, at each of these")
    parser.add_argument("--beside", default="fp16", help="the precision of the float model on a card")
    parser.add_argument("--without", nargs="+", help="features that the card must do without")
    options = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)
    noise = np.random.default_rng(0).standard_normal((10, 3, 224, 224), np.float32)
    images = np.array(list(photographs(options.photos))) if options.photos else noise
    with tempfile.TemporaryDirectory() as folder:
        for name in options.networks:
            (on_card if options.batches else compare)(name, options.keep or Path(folder), images, options)


if __name__ == "__main__":
    main()
