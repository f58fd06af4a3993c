"""A Choice, loaded so that it runs on PyTorch's tensors."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

import torch
from torch import Tensor

from autotune.plans.plan import Plan
from autotune.selection import Choice

Prepared = TypeVar("Prepared")


class Kernels(ABC, Generic[Prepared]):
    """`Prepared` holds the bias and the weights in the forms that the Plan's launches read."""

    def __init__(self, choice: Choice, place: object) -> None:
        """`place` names the memory that prepared weights lie in."""
        plan, problem = choice.plan, choice.algorithm.problem
        self.choice, self.dtype = choice, getattr(torch, problem.dtype)
        self.reads_raw_weights = any("weights" in launch.arguments for launch in plan.launches)
        used = tuple(buffer for buffer in plan.buffers if any(buffer.name in step.arguments for step in plan.prepare))
        #: Equal for all Kernels that can share their prepared weights.
        self.weights_form = f"{place} {self.dtype} {self.reads_raw_weights} {Plan(used, plan.prepare, ()).digest}"

    @abstractmethod
    def prepare(self, weight: Tensor, bias: Tensor | None, *, lasting: bool, into: Prepared | None = None) -> Prepared:
        """`lasting` ones serve later calls too. They keep no reference to the tensors."""

    @abstractmethod
    def run(self, x: Tensor, residual: Tensor | None, prepared: Prepared, y: Tensor) -> None:
        """The tensors are dense, and in the problem's layout."""

    def is_capturing(self) -> bool:
        """Whether its launches would be recorded in a CUDA graph rather than run."""
        return False


def aligned(tensor: Tensor, alignment: int) -> Tensor:
    """A view may start anywhere, and is then copied."""
    return tensor.clone() if tensor.data_ptr() % alignment else tensor
