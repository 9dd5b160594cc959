"""Imports point one way, and private names and system calls each have one home."""

import ast
import re
from pathlib import Path

import pytest_maremark

ROOT = Path(pytest_maremark.__file__).parent
LAYERS = ["errors", "system", "record", "analysis", "experiment", "report", "trees", "cli", "plugin"]
MODULES = {path.relative_to(ROOT).with_suffix("").parts: path.read_text("utf-8") for path in ROOT.rglob("*.py")}


def imported(module):
    for node in ast.walk(ast.parse(MODULES[module])):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = ["pytest_maremark", *module[: len(module) - node.level]] if node.level else []
            yield from (".".join(filter(None, [*base, node.module, alias.name])) for alias in node.names)


def users_of(pattern):
    return {"/".join(module) for module in MODULES if any(re.match(pattern, name) for name in imported(module))}


def test_imports_point_only_to_earlier_layers():
    pairs = {
        (module[0], name.split(".")[1])
        for module in MODULES.keys() - {("__init__",)}
        for name in imported(module)
        if name.startswith("pytest_maremark.")
    }
    assert len(pairs) > 20
    assert [pair for pair in pairs if LAYERS.index(pair[1]) > LAYERS.index(pair[0])] == []
    assert ("report", "experiment") not in pairs


def test_each_kind_of_import_has_one_home():
    assert users_of(r"_pytest\b") == {"plugin/pytest_private"}
    assert users_of(r"hypothesis\b") == {"experiment/hypothesis_private", "experiment/shrinking"}
    assert users_of(r"(fcntl|resource|msvcrt|ctypes)\b") == {"system"}
    assert all(name.startswith("plugin/") for name in users_of(r"pytest\b"))
    assert not any(name.startswith(("analysis", "report")) for name in users_of(r"(os|pathlib|subprocess|time)\b"))
