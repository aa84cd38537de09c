"""Benchmarks. README.md gives the method."""
