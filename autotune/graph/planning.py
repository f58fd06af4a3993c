"""From an ONNX file to a Plan, for the library and the commands alike."""

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from autotune.algorithms.matrix.instructions import wmma_or_dpas
from autotune.common.errors import InputError, extra, unknown
from autotune.common.wording import printable, some_of
from autotune.graph.lowering import PlannedNetwork
from autotune.graph.operations import Graph
from autotune.graph.passes import optimised
from autotune.graph.selecting import Selection
from autotune.graph.tensors import Shape
from autotune.plans.facts import Facts
from autotune.problems.limits import Limits
from autotune.problems.precisions import FLOAT_PRECISIONS
from autotune.selection import Selector

if TYPE_CHECKING:
    from autotune.graph.onnx import Computed, Stage


class Planner:
    """Makes a model's fused graphs for each shape of its inputs. Its arguments are those of `Model`."""

    def __init__(
        self,
        source: object,
        precision: str | None,
        limits: Limits,
        external_data: Mapping[str, bytes] | None = None,
        outputs: Sequence[str] | None = None,
    ) -> None:
        if precision == "int8":
            raise InputError(
                "a model runs in int8 where it is quantised; use onnxruntime.quantization, not a precision"
            )
        if precision not in (None, *FLOAT_PRECISIONS):
            raise unknown("precision", precision, FLOAT_PRECISIONS)
        with extra("onnx"):
            from autotune.graph.onnx import OnnxModel
        self.model, self.precision, self.limits = OnnxModel(source, external_data, outputs), precision, limits
        self._has_warned = False

    def graph(self, shapes: Mapping[str, Shape], facts: Facts, layout: str | None = None) -> Graph:
        """The fused graph for inputs of these shapes. A model that needs the host is refused."""
        return self._optimised(self.model.graph(shapes, layout or self._layout(facts), self.precision), facts)

    def stages(self, shapes: Mapping[str, Shape], facts: Facts, layout: str | None = None) -> "list[Stage] | Graph":
        """The same graph, or the stages of a model that needs the host."""
        stages = self.model.stages(shapes, layout or self._layout(facts), self.precision)
        return self._optimised(stages, facts) if isinstance(stages, Graph) else self._fused(stages, facts)

    def rest(self, computed: "Computed", facts: Facts, layout: str | None = None) -> "list[Stage]":
        """The stages that are left once a call has computed these tensors, and so found their sizes."""
        return self._fused(self.model.rest(computed, layout or self._layout(facts), self.precision), facts)

    def _fused(self, stages: "list[Stage]", facts: Facts) -> "list[Stage]":
        """The stages with their graphs fused. The first convolutions that are left to the host get a warning."""
        slow = [one for one in stages if not isinstance(one, Graph) and one.is_planned and one.convolutions]
        if slow and not self._has_warned:
            self._has_warned, names = True, some_of([name for step in slow for name in step.convolutions])
            message = f"{self.model.name}: these convolutions run on the host: {names}. The cause is {slow[0].reason}"
            warnings.warn(printable(message), RuntimeWarning, stacklevel=2)
        return [self._optimised(one, facts) if isinstance(one, Graph) else one for one in stages]

    def _optimised(self, graph: Graph, facts: Facts) -> Graph:
        return optimised(graph, facts, portable=self.limits.portable)

    def _layout(self, facts: Facts) -> str:
        precision = self.precision or ("fp16" if self.model.is_half else "fp32")
        precision = "int8" if self.model.is_quantized and precision in ("fp32", "tf32") else precision
        return layout_for(facts, precision, portable=self.limits.portable)


def layout_for(facts: Facts | None, precision: str, *, portable: bool) -> str:
    """Channels come last for int8, for CPU and mobile kernels, and where tensor cores take their operands unsplit."""
    if facts is None:
        return "nchw"
    if precision == "int8":
        return "nhwc"
    unsplit = precision != "fp32" if "mma" in facts.features else precision in ("fp16", "bf16") and wmma_or_dpas(facts)
    return "nhwc" if facts.profile != "desktop" or (unsplit and not portable) else "nchw"


def planned(graph: Graph, selector: Selector, *, exact: bool = False) -> PlannedNetwork:
    """Plans a network for the graph's own sizes."""
    return Selection(graph, selector, exact=exact).planned()
