"""From a pretrained model to a classified photograph, with the whole network on an OpenCL device.

    pip install ".[onnx,torch]" transformers pillow onnxscript
    python examples/classify.py PHOTO [--budget 90] [--int8]

It downloads microsoft/resnet-50 (100 MB) from huggingface.co, and writes resnet50.onnx and the prepared photograph,
photo.raw, to the working folder. docs/export.md runs those two from C. With --int8, ONNX Runtime
quantises the model to resnet50_int8.onnx, and that runs in its place.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
import torch
from PIL import Image, ImageOps
from transformers import ResNetForImageClassification

import autotune

MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("photo", type=Path)
parser.add_argument("--budget", type=float, default=0, help="seconds of tuning")
parser.add_argument("--int8", action="store_true", help="quantise the model first")
options = parser.parse_args()

pixels = np.asarray(ImageOps.fit(Image.open(options.photo).convert("RGB"), (224, 224)), np.float32) / 255
x = ((pixels - MEAN) / DEVIATION).transpose(2, 0, 1)[None]
x.tofile("photo.raw")

network = ResNetForImageClassification.from_pretrained("microsoft/resnet-50", use_kernels=False).eval()
torch.onnx.export(network, (torch.from_numpy(x),), "resnet50.onnx", verbose=False)

if options.int8:
    from onnxruntime import quantization

    class Calibration(quantization.CalibrationDataReader):
        """Finds each tensor's range on this photograph and its mirror image. For real use, take a few hundred."""

        name = onnx.load("resnet50.onnx").graph.input[0].name
        feeds = iter([{name: x}, {name: x[..., ::-1].copy()}])

        def get_next(self):
            return next(self.feeds, None)

    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        "resnet50.onnx", "resnet50_int8.onnx", Calibration(), per_channel=True, activation_type=unsigned
    )

model = autotune.Model("resnet50_int8.onnx" if options.int8 else "resnet50.onnx")
if options.budget:
    model.tune(budget=options.budget)
best = int(model(x).argmax())
print(f"Class {best}: {network.config.id2label[best]}")
