"""Searches for the parameters that make something fastest. It knows nothing about convolution."""

from autotune.search.study import Proposal, Search

__all__ = ["Proposal", "Search"]
