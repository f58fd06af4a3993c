"""Checks a Plan's whole output against a reference, on any runner."""

from autotune.checking import block, image, pooled, quantized, transposed  # noqa: F401 (each registers a reference)
from autotune.checking.checker import ReferenceChecker, support_plans
from autotune.checking.reference import reference_of

__all__ = ["ReferenceChecker", "reference_of", "support_plans"]
