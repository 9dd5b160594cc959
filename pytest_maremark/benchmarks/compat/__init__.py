"""Suites written for pytest-benchmark or CodSpeed. PYTEST_DONT_REWRITE"""
