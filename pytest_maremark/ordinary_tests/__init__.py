"""Ordinary tests: those that are neither benchmarks nor properties."""
