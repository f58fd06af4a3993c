"""Finds the sizes that depend on an ONNX model's data, by running it on a sample input with ONNX Runtime."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from onnx import ModelProto, ValueInfoProto, helper

from autotune.common.errors import InputError, extra, unknown
from autotune.layers import npz
from autotune.layers.onnx_inputs import real_inputs

Arrays = dict[str, NDArray[Any]]


def read_sample(path: Path, model: ModelProto) -> Arrays:
    """The arrays of an .npz file, which are named like the model's inputs, in the inputs' own types."""
    inputs = real_inputs(model.graph)
    with npz.opened(path) as arrays:
        for name in arrays:
            if name not in inputs:
                raise unknown("input in the sample", name, inputs)
        if missing := [name for name in inputs if name not in arrays]:
            raise InputError(f"{path} has no array for {', '.join(missing):.200}; save one with that name")
        return {name: arrays[name].astype(helper.tensor_dtype_to_np_dtype(inputs[name].elem_type)) for name in inputs}


def observed_types(model: ModelProto, folder: Path, sample: Arrays, names: Sequence[str]) -> dict[str, Any]:
    """The types of some tensors of the outermost graph."""
    if not (names := [name for name in dict.fromkeys(names) if name not in sample]):
        return {}
    watched = ModelProto()
    watched.CopyFrom(model)
    del watched.graph.output[:], watched.graph.value_info[:]
    watched.graph.output.extend(ValueInfoProto(name=name) for name in names)
    arrays = run_in_onnx_runtime(watched, folder)(sample)
    return {
        name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in zip(names, arrays, strict=True)
    }


def run_in_onnx_runtime(model: ModelProto, folder: Path) -> Any:
    """A function from the inputs by name to the list of outputs, which runs on the CPU."""
    with extra("onnx"):
        import onnxruntime

    def refusing(action: Any, *arguments: Any) -> Any:
        try:
            return action(*arguments)
        except Exception as error:  # ONNX Runtime's errors have no base class of their own.
            raise InputError(f"ONNX Runtime cannot run it ({' '.join(str(error).split()):.400})") from None

    onnxruntime.set_seed(0)  # A size may depend on random numbers too.
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
    session = refusing(onnxruntime.InferenceSession, model.SerializeToString(), options, ["CPUExecutionProvider"])
    return lambda inputs: refusing(session.run, None, inputs)
