"""Benchmarks, which are timed in pairs of processes."""
