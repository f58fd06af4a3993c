"""Whole networks for benchmarks, by name: any of timm's or torchvision's, and some of our own."""

from collections.abc import Callable

import torch
from torch import nn

from benchmarks.deployed_networks import Interpolator, Recogniser, Yolo, attention_decoder
from benchmarks.plain_networks import Detector, decoder, upscaler

OWN: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "detector": (Detector, (3, 640, 640)),
    "decoder": (decoder, (4, 64, 64)),
    "upscaler": (upscaler, (3, 256, 256)),
    "yolo": (Yolo, (3, 640, 640)),
    "attention_decoder": (attention_decoder, (4, 64, 64)),
    "interpolator": (Interpolator, (6, 256, 448)),
    "recogniser": (Recogniser, (3, 48, 320)),
}


def network(name: str, device: str, shape: tuple[int, ...] | None = None) -> tuple[nn.Module, tuple[int, ...]]:
    """A network in evaluation mode, with batch norms that have seen data, and the shape of one input."""
    torch.manual_seed(0)
    make, usual = OWN.get(name, (lambda: from_a_library(name), (3, 224, 224)))
    model, shape = make().to(device), shape or usual
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
        nn.init.uniform_(norm.weight, 0.3, 0.6)
    if norms:
        with torch.no_grad(), torch.backends.cudnn.flags(enabled=False):  # It would remember unsearched algorithms.
            model.train()(torch.randn(4, *shape, device=device))
    return model.eval(), shape


def from_a_library(name: str) -> nn.Module:
    """timm's network of that name, or else torchvision's, which `torchvision.NAME` always means."""
    import timm
    import torchvision

    if timm.is_model(name):
        return timm.create_model(name)
    return torchvision.models.get_model(name.removeprefix("torchvision."))
