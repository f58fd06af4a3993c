"""Reads an ONNX model as a graph, or as stages. The rest of `graph` knows nothing of ONNX's operators."""

from autotune.graph.onnx.host import HostStep
from autotune.graph.onnx.reader import Computed, OnnxModel
from autotune.graph.onnx.stages import Stage

__all__ = ["Computed", "HostStep", "OnnxModel", "Stage"]
