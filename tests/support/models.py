"""Builds small ONNX models, and runs them in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from autotune.layers.onnx_file import KINDS


class Net:
    """`net.Relu(x)` adds a node and gives its output's name. Arrays and numbers among its inputs become constants."""

    def __init__(self, opset=21, dtype=np.float32):
        self.opset, self.dtype, self.rng = opset, dtype, np.random.default_rng(0)
        self.nodes, self.constants, self.inputs, self.data = [], [], [], {}

    def noise(self, *shape):
        return np.asarray(self.rng.standard_normal(shape)).astype(self.dtype)

    def input(self, *shape, declared=None, data=None):
        name = f"x{len(self.inputs)}"
        self.data[name] = self.noise(*shape) if data is None else data
        kind = KINDS[self.data[name].dtype]
        self.inputs.append(helper.make_tensor_value_info(name, kind, declared or self.data[name].shape))
        return name

    def conv(self, x, channels, filters, *kernel, **attributes):
        kernel = kernel or (1, 1)
        weights = self.noise(filters, channels // attributes.get("group", 1), *kernel)
        return self.Conv(x, weights / self.dtype(np.sqrt(weights[0].size)), self.noise(filters), **attributes)

    def batch_norm(self, x, channels):
        return self.BatchNormalization(x, *(self.noise(channels) for _ in range(3)), self.noise(channels) ** 2 + 0.5)

    def __getattr__(self, operator):
        def add(*inputs, outputs=1, **attributes):
            name = f"{operator}{len(self.nodes)}"
            results = [f"{name}.{number}" for number in range(outputs)]
            self.nodes.append(helper.make_node(operator, list(map(self.name, inputs)), results, name, **attributes))
            return results[0] if outputs == 1 else results

        return add

    def model(self, *outputs, open_sizes=False):
        """With `open_sizes`, ONNX Runtime cannot check the model against ONNX's shape inference."""
        results = [onnx.ValueInfoProto(name=name) for name in outputs or self.nodes[-1].output]
        graph = helper.make_graph(self.nodes, "net", self.inputs, results, self.constants)
        for value in graph.input if open_sizes else ():
            for dim in value.type.tensor_type.shape.dim:
                dim.Clear()
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def save(self, folder, *outputs, **options):
        onnx.save(self.model(*outputs), folder / "net.onnx", **options)
        return folder / "net.onnx"

    def name(self, value):
        if isinstance(value, str):
            return value
        array, name = (
            np.asarray(value, self.dtype if isinstance(value, float) else None),
            f"constant{len(self.constants)}",
        )
        if array.dtype.name == "bfloat16":  # ONNX converts it only from 1.19 on.
            self.constants.append(
                onnx.TensorProto(name=name, data_type=KINDS[array.dtype], dims=array.shape, raw_data=array.tobytes())
            )
        else:
            self.constants.append(numpy_helper.from_array(array, name))
        return name


def in_onnx_runtime(model, inputs):
    """The outputs of a file or a ModelProto."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL, 4
    options.intra_op_num_threads = 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, enable_fallback=False).run(None, inputs)


def residual_network(net, batch=2, declared=None):
    """A small classifier with what a ResNet has."""
    x = net.input(batch, 3, 12, 12, declared=declared)
    x = net.Relu(net.batch_norm(net.conv(x, 3, 8, 3, 3, pads=[1] * 4), 8))
    x = net.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = net.Relu(net.Add(net.batch_norm(net.conv(x, 8, 8), 8), x))
    return net.Gemm(net.Flatten(net.GlobalAveragePool(x)), net.noise(5, 8), net.noise(5), transB=1)
