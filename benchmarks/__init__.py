"""Benchmarks against peers. docs/performance.md has their commands and figures."""
