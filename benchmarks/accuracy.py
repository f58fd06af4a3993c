"""Each layer's error against float64 on several kinds of data, beside PyTorch's (on a GPU, cuDNN's).

python -m benchmarks.accuracy --layers vgg16 --batch 32
python -m benchmarks.accuracy --pretrained      # ResNet-18 on photographs; needs timm and scikit-image

The data are made here, and share nothing with those that the tuner checks. Outputs that see padding are left out.
"""

import argparse
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

import autotune
from autotune.checking.patterns import interior
from autotune.cli.output import print_table
from autotune.common.wording import relative_error
from autotune.devices import choose_device
from autotune.layers import problem_from, read_layers
from autotune.problems.convolution import Problem
from autotune.problems.limits import Limits
from autotune.problems.precisions import FLOAT_PRECISIONS
from autotune.torch.options import LAYOUTS
from benchmarks import pytorch
from benchmarks.contender import TORCH_DEVICE, torch_convolution

#: The input and the weights, by the name of their kind.
Data = dict[str, tuple[Any, Any]]
PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket")


def synthetic(problem: Problem) -> Data:
    torch.manual_seed(0)
    size = problem.batch, problem.in_channels, problem.height, problem.width
    noise, w = torch.randn(size, device=TORCH_DEVICE), torch.randn(problem.weights_shape, device=TORCH_DEVICE)
    w /= problem.gemm_k**0.5
    # A random grid of values from 0 to 255, enlarged eight times.
    grid = 255 * torch.rand((*size[:2], problem.height // 8 + 2, problem.width // 8 + 2), device=TORCH_DEVICE)
    smooth = functional.interpolate(grid, scale_factor=8, mode="bicubic")[..., 4 : 4 + size[2], 4 : 4 + size[3]]
    return {
        "noise": (noise, w),
        "smooth": (smooth.contiguous(), w - w.mean((2, 3) if problem.taps > 1 else 1, keepdim=True)),
        "outliers": (noise.relu() * (1 + 999 * (torch.rand_like(noise) < 1e-4)), w),
        "constants": (torch.full_like(noise, 0.7), w.abs()[:, :1, :1, :1].expand_as(w).contiguous()),
    }


def pretrained(weights: Path | None, precision: str) -> Iterator[tuple[str, Problem, Data]]:
    """The convolutions of timm's resnet18.a1_in1k, each with the input that some photographs give it."""
    import skimage.data
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=weights is None, checkpoint_path=weights).eval()
    photographs = (torch.from_numpy(getattr(skimage.data, name)()).permute(2, 0, 1)[None] / 255 for name in PHOTOGRAPHS)
    images = torch.cat(
        [functional.interpolate(one, (224, 224), mode="bilinear", antialias=True) for one in photographs]
    )
    mean, deviation = (torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))

    layers = {name: layer for name, layer in model.named_modules() if isinstance(layer, torch.nn.Conv2d)}
    inputs: dict[Any, Any] = {}
    for layer in layers.values():
        layer.register_forward_pre_hook(lambda layer, arguments: inputs.update({layer: arguments[0].clone()}))
    model((images - mean) / deviation)
    for name, layer in layers.items():
        fields = dict(zip(("batch", "in_channels", "height", "width"), inputs[layer].shape, strict=True))
        fields |= {"out_channels": layer.out_channels, "kernel": layer.kernel_size}
        problem = problem_from(fields | {"stride": layer.stride, "padding": layer.padding}, precision=precision)
        yield name, problem, {"real": (inputs[layer].to(TORCH_DEVICE), layer.weight.to(TORCH_DEVICE))}


def errors(problem: Problem, x: Any, w: Any, options: dict[str, Any]) -> tuple[str, float, float]:
    """Our algorithm and its error, and the error of PyTorch in its faster layout."""
    x, w = (tensor.to(getattr(torch, problem.dtype)) for tensor in (x, w))
    top, left, bottom, right = interior(problem)
    exact = torch_convolution(problem, x.double(), w.double())()[..., top:bottom, left:right]
    arguments = problem.stride, problem.padding, problem.dilation, problem.groups
    convolution = autotune.Conv2d(w.cpu().numpy(), None, *arguments, precision=problem.precision, **options)
    ours = torch.from_numpy(convolution(x.cpu().numpy())).to(TORCH_DEVICE)
    with pytorch.fastest_algorithms(problem.precision):
        calls = [pytorch.convolution_in(layout, problem, x, w) for layout in LAYOUTS]
        theirs = min(calls, key=pytorch.alone_us)()
    found = [float((y[..., top:bottom, left:right] - exact).norm() / exact.norm()) for y in (ours, theirs)]
    return convolution.selection(x.shape)["algorithm"], found[0], found[1]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--layers", default="vgg16", help="a layers file or a bundled network")
    add("--batch", type=int)
    add("--pretrained", action="store_true", help="ResNet-18 with real weights and activations instead")
    add("--weights", type=Path, help="its model.safetensors, where that cannot be downloaded")
    add("--precision", default="fp32", choices=FLOAT_PRECISIONS, help="for both sides")
    add("--max-error", type=float, help="a tighter error budget for our side")
    add("--portable", action="store_true", help="use no tensor cores")
    add("--device", help="as for autotune run")
    add("--db", type=Path, help="tuned results; else the shipped ones")
    given = parser.parse_args(arguments)

    device, limits = choose_device(given.device), Limits(None, given.max_error, given.portable)
    options = {"device": device.index, "db": given.db, **dataclasses.asdict(limits)}
    print(f"{device.facts.name}, driver {device.facts.driver}; {pytorch.versions()}; each cell is ours / theirs")
    layers = read_layers(given.layers, batch=given.batch, precision=given.precision)
    cases = ((layer.name, layer.problem, synthetic(layer.problem)) for layer in layers)
    rows, kinds = [], []
    with torch.inference_mode():
        for name, problem, data in pretrained(given.weights, given.precision) if given.pretrained else cases:
            found, kinds = [errors(problem, *tensors, options) for tensors in data.values()], list(data)
            rows.append([name, found[0][0], *(" / ".join(map(str, map(relative_error, one[1:]))) for one in found)])
    print_table(["layer", "algorithm", *(f">{kind}" for kind in kinds)], rows)


if __name__ == "__main__":
    main()
