"""Reads PyTorch's ATen operators as a graph. Nothing outside this package knows what they compute."""

from autotune.graph.aten.products import fused_names
from autotune.graph.aten.reader import AtenReader, is_convolution, is_view, operator_of

__all__ = ["AtenReader", "fused_names", "is_convolution", "is_view", "operator_of"]
