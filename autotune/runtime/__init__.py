"""The library calls that run a convolution or a network."""

from autotune.problems.quantized import Quantization
from autotune.runtime.convolution import Conv2d, conv2d
from autotune.runtime.image_filter import filter2d
from autotune.runtime.model import Model
from autotune.runtime.recording import record
from autotune.runtime.transposed import ConvTranspose2d, conv_transpose2d
from autotune.runtime.volumes import Conv3d, conv3d

__all__ = [
    "Conv2d",
    "Conv3d",
    "ConvTranspose2d",
    "Model",
    "Quantization",
    "conv2d",
    "conv3d",
    "conv_transpose2d",
    "filter2d",
    "record",
]
