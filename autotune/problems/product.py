"""A batched product of two tensors that both change from call to call."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from autotune.problems.convolution import Problem
from autotune.problems.tunable import Traits

PRODUCT_KEYS = ("matrices", "rows", "inner", "columns")


@dataclass(frozen=True, kw_only=True)
class ProductProblem(Problem):
    """A 1×1 convolution with a group for each pair of matrices, whose weights are packed in each call.

    The weights are the first operand, [matrices][rows][inner], and the bias has a value for each row. The input is the
    second, and each of a batch meets the same weights:

        nchw   input [batch][matrices][inner][columns]   output [batch][matrices][rows][columns]
        nhwc   input [batch][columns][matrices][inner]   output [batch][columns][matrices][rows]
    """

    has_constant_weights = False
    can_skip_zeros = False

    @cached_property
    def traits(self) -> Traits:
        """The traits of the convolution, so that the winners of 1×1 layers serve it too."""
        traits = super().traits
        return traits._replace(details={**traits.details, "packing": (0.5, True)})

    def shape(self) -> dict[str, Any]:
        sizes = self.groups, self.group_filters, self.group_channels, self.width
        return {"batch": self.batch, **dict(zip(PRODUCT_KEYS, sizes, strict=True)), **self.epilogue.fields()}

    def _words(self) -> dict[str, str]:
        sizes = f"{self.group_filters}x{self.group_channels} by {self.group_channels}x{self.width}"
        product = f"{self.groups} product{'s' * (self.groups > 1)} of {sizes}"
        return {"batch": f"batch {self.batch}" * (self.batch > 1), "product": product, "epilogue": str(self.epilogue)}
