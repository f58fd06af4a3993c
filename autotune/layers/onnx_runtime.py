"""Runs a model, or some of its nodes, in ONNX Runtime on the CPU."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import onnx
from onnx import GraphProto, ModelProto, helper

from autotune.common.errors import InputError, extra
from autotune.layers.network import Unsupported

#: A graph of up to this many bytes is arithmetic on sizes, and its session is kept for the next input shape.
SMALL_BYTES = 4096

#: A loaded model: a function from its inputs by name to the list of its outputs.
Session = Callable[[Mapping[str, Any]], list[Any]]


def imported() -> Any:
    """The `onnxruntime` module. Unless the user has chosen otherwise, it sends its makers no reports of our use."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    with extra("onnx"):
        import onnxruntime
    return onnxruntime


def session_for(model: Path | bytes, *, light: bool = False, spinning: bool = True) -> Session:
    """Loads a model. A `light` session is for a quick run: it starts no threads, rewrites nothing, keeps no memory.

    Without `spinning`, its threads sleep as soon as a run ends, which leaves the cores to a CPU device.
    """
    onnxruntime = imported()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    if not spinning:
        options.add_session_config_entry("session.force_spinning_stop", "1")
    if light:
        options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    with _refusals():
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=False)
    return _refusals()(lambda inputs: session.run(None, inputs))


def run(graph: GraphProto, opsets: Mapping[str, int], inputs: Mapping[str, Any]) -> list[Any]:
    """The outputs of a graph that has no external data."""
    model = loadable(graph, opsets)
    return (_kept_session(model) if len(model) <= SMALL_BYTES else session_for(model, light=True))(inputs)


def loadable(graph: GraphProto, opsets: Mapping[str, int]) -> bytes:
    """A model that has this graph, in an opset that ONNX Runtime accepts."""
    return serialised(graph, {**opsets, "": min(opsets.get("", newest_opset()), newest_opset())})


@cache
def operators() -> frozenset[tuple[str, str]]:
    """The domain and the name of each operator that ONNX Runtime knows."""
    return frozenset((one.domain, one.name) for one in imported().capi._pybind_state.get_all_operator_schema())


@lru_cache(256)
def _kept_session(model: bytes) -> Session:
    return session_for(model, light=True)


@cache
def newest_opset() -> int:
    """The last opset that ONNX Runtime accepts. A release of ONNX may be ahead of it."""
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [])
    for opset in range(onnx.defs.onnx_opset_version(), 0, -1):
        with suppress(InputError):
            session_for(serialised(GraphProto(input=[x], output=[x]), {"": opset}), light=True)
            break
    return opset


def serialised(graph: GraphProto, opsets: Mapping[str, int]) -> bytes:
    """A model that has this graph, given the version of each domain."""
    imports = [{"domain": domain, "version": version} for domain, version in opsets.items()]
    return bytes(ModelProto(ir_version=10, opset_import=imports, graph=graph).SerializeToString())


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors have no base class of their own.
        raise Unsupported(f"ONNX Runtime cannot run it ({' '.join(str(error).split()):.400})") from None
