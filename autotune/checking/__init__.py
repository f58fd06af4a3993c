"""Checks a Plan's whole output against a reference, on any runner."""

from autotune.checking.testbed import Testbed, support_plans

__all__ = ["Testbed", "support_plans"]
