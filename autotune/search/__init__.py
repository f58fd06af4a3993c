"""Searches for the parameters that make something fastest. It knows nothing about convolution."""

from autotune.search.minimizing import minimize

__all__ = ["minimize"]
