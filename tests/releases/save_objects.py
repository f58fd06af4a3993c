"""Saves small objects with a release, as its users would. Run it once, with that release's package first on the path:

    python -m tests.releases.save_objects tests/releases/COMMIT/saved

Each NAME.npz has an input `x` and the output `y` that the release gave for it.
"""

import os
import pickle
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

import autotune
import autotune.torch
from tests.releases.user_modules import Adapter, Doubled
from tests.support.models import Net, residual_network

#: Release 7d1894e had no `Model`, and only plain 2-D layers.
FIRST = not hasattr(autotune, "Model")
#: Where the pickled models' ONNX files were.
MODELS = Path("/tmp/models")
rng = np.random.default_rng(0)


def noise(*shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def save(folder, name, made, x, protocol=pickle.DEFAULT_PROTOCOL):
    (folder / f"{name}.pickle").write_bytes(pickle.dumps(made, protocol))
    np.savez(folder / f"{name}.npz", x=x, y=made(x))


def save_convolutions(folder):
    limits = {"max_workspace": 2**20, "max_error": 1e-5, "portable": True}
    convolution = autotune.Conv2d(noise(4, 2, 3, 3), noise(4), 2, (1, 2), 1, 2, activation="relu6", **limits)
    save(folder, "conv2d", convolution, 3 * noise(1, 4, 6, 6))
    if FIRST:
        return
    keywords = {"padding_mode": "reflect", "activation": ("leaky_relu", 0.3), "layout": "nhwc", "device": 0}
    convolution = autotune.Conv2d(noise(4, 2, 3, 3, dtype=np.float16), padding="same", dilation=2, **keywords)
    save(folder, "conv2d_half", convolution, noise(1, 6, 6, 2, dtype=np.float16), protocol=2)
    convolution = autotune.ConvTranspose2d(noise(2, 3, 3, 3), noise(3), 2, 1, 1, activation="silu")
    save(folder, "conv_transpose2d", convolution, noise(1, 2, 4, 4))
    save(folder, "conv3d", autotune.Conv3d(noise(2, 2, 2, 3, 3), padding=(0, 1, 1)), noise(1, 2, 3, 4, 4))
    on_server = autotune.Conv2d(noise(2, 2, 1, 1), db="postgresql://user:secret@127.0.0.1:1/results")
    (folder / "on_server.pickle").write_bytes(pickle.dumps(on_server))


def save_models(folder):
    MODELS.mkdir(exist_ok=True)
    residual_network(net := Net(), declared=["batch", 3, 12, 12])
    save(folder, "model", autotune.Model(net.save(MODELS), portable=True, max_error=1e-5), net.data["x0"])
    (net := Net()).conv(net.input(1, 4, 5, 5), 4, 8, 3, 3)
    file = net.save(MODELS, save_as_external_data=True, location="external.weights", size_threshold=0)
    # Protocol 0 is text, in which a test can change the folder.
    save(folder, "model_external", autotune.Model(file, precision="fp16"), net.data["x0"], protocol=0)
    (MODELS / "external.weights").replace(folder / "external.weights")


def save_converted(folder, name, *modules, **options):
    model, x = nn.Sequential(*modules), torch.randn(2, 3, 6, 6)
    model(x)  # It gives a batch norm its statistics.
    converted = autotune.torch.convert(model, **options)
    np.savez(folder / f"{name}.npz", x=x.numpy(), y=converted(x).numpy())
    torch.save(converted, folder / f"{name}.pt")
    return converted, x


def save_torch(folder):
    torch.manual_seed(0)
    block = nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU()
    converted, x = save_converted(folder, "converted", *block)
    modules = nn.Conv2d(3, 4, 3, padding=1, padding_mode="reflect"), Doubled(4, 2, 1)
    options = {"layout": "nhwc", "precision": "fp32", "max_error": 1e-5, "max_workspace": 2**20, "portable": True}
    save_converted(folder, "converted_options", *modules, **options, device=0, db=os.environ["AUTOTUNE_DB"])
    if FIRST:
        return
    adapted = nn.Conv2d(2, 2, 1)
    adapted.forward = Adapter(adapted)
    save_converted(folder, "converted_adapter", nn.ConvTranspose2d(3, 2, 2, stride=2), adapted)
    program = torch.export.export(converted, (x,))
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It has the paths of this machine.
    torch.export.save(program, folder / "converted.pt2")


if __name__ == "__main__":
    os.environ["AUTOTUNE_DB"] = "/tmp/absent/results.db"
    (target := Path(sys.argv[1])).mkdir(parents=True)
    save_convolutions(target)
    if not FIRST:
        save_models(target)
    save_torch(target)
