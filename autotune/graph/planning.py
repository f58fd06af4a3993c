"""From an ONNX file to a Plan, for the library and the commands alike."""

from collections.abc import Mapping
from functools import cache

from autotune.algorithms.matrix.instructions import wmma_or_dpas
from autotune.common.errors import extra, unknown
from autotune.graph.lowering import PlannedNetwork, lower
from autotune.graph.operations import Graph
from autotune.graph.passes import optimised
from autotune.graph.tensors import Shape
from autotune.plans.facts import Facts
from autotune.problems.convolution import Problem
from autotune.problems.limits import Limits
from autotune.problems.precisions import PRECISIONS
from autotune.selection import Choice, Selector


class Planner:
    """Makes a model's fused graph for each shape of its inputs. `source` and `external_data` are those of `Model`."""

    def __init__(
        self, source: object, precision: str | None, limits: Limits, external_data: Mapping[str, bytes] | None = None
    ) -> None:
        if precision not in (None, *PRECISIONS):
            raise unknown("precision", precision, PRECISIONS)
        with extra("onnx"):
            from autotune.graph.onnx import OnnxModel
        self.model, self.precision, self.limits = OnnxModel(source, external_data), precision, limits

    def graph(self, shapes: Mapping[str, Shape], facts: Facts, layout: str | None = None) -> Graph:
        """The fused graph for inputs of these shapes."""
        precision = self.precision or ("fp16" if self.model.is_half else "fp32")
        layout = layout or layout_for(facts, precision, portable=self.limits.portable)
        return optimised(self.model.graph(shapes, layout, self.precision), facts)


def layout_for(facts: Facts | None, precision: str, *, portable: bool) -> str:
    """Channels come last for CPU and mobile kernels, and where tensor cores take their operands unsplit."""
    if facts is None:
        return "nchw"
    unsplit = precision != "fp32" if "mma" in facts.features else precision in ("fp16", "bf16") and wmma_or_dpas(facts)
    return "nhwc" if facts.profile != "desktop" or (unsplit and not portable) else "nchw"


def planned(graph: Graph, selector: Selector, *, exact: bool = False) -> PlannedNetwork:
    """Plans a network for the command line, checking each kernel if the device is attached."""
    device = selector.device

    @cache
    def select(problem: Problem) -> Choice:
        return selector.select(problem, exact=exact, check=device.handle is not None)

    portable = selector.limits.portable
    return lower(graph, device.facts, lambda layer: select(layer.problem), portable=portable)
