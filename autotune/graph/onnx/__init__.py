"""Reads an ONNX model as a graph. The rest of `graph` knows nothing of ONNX's operators."""

from autotune.graph.onnx.reader import OnnxModel

__all__ = ["OnnxModel"]
