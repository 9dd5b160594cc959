"""Every check whose behaviour a patch changes is judged, and an edit that never ran leaves all of them out."""

import ast
import random

import pytest

from .packages import in_a_fork, judged, outcome_of, write_tree

PACKAGE = {
    "pkg/__init__.py": """
from pkg import generic
from pkg import fast
from pkg.core import *
try:
    from pkg._speedups import step
except ImportError:
    from pkg._plain import step
""",
    "pkg/registry.py": "HANDLERS = {}\ndef register(function):\n"
    "    HANDLERS[function.__name__] = function\n    return function",
    "pkg/generic.py": "from pkg.registry import register\n@register\ndef handle():\n    return 1",
    "pkg/fast.py": "from pkg.registry import register\n@register\ndef handle():\n    return 2",
    "pkg/_speedups.py": "def step():\n    return 3",
    "pkg/_plain.py": "def step():\n    return 4",
    "pkg/settings.py": "SIZE = 5\nDEPTH = 6",
    "pkg/lazy.py": "LIMIT = 7\ndef late():\n    return LIMIT + 8",
    "pkg/plugins/__init__.py": "",
    "pkg/plugins/first.py": "WEIGHT = 9",
    "pkg/data/rates.txt": "10",
    "pkg/data/native.txt": "11",
    "pkg/data/flag": "",
    "pkg/data/pooled.txt": "21",
    "pkg/sizes/asked.txt": "22",
    "pkg/sizes/scanned/one.txt": "23",
    "pkg/core.py": '''
import concurrent.futures, functools, importlib, pathlib, typing
DATA = pathlib.Path(__file__).with_name("data")
CONFIG = {key.lower(): value for key, value in vars(importlib.import_module("pkg.settings")).items() if key.isupper()}
with concurrent.futures.ThreadPoolExecutor(1) as POOL:
    (POOLED,) = POOL.map(pathlib.Path.read_text, [DATA / "pooled.txt"])
@typing.runtime_checkable
class Flat(typing.Protocol):
    def area(self): ...
def make_table():
    return list(range(12))
TABLE = make_table()
def default(cost=13):
    return cost
def unused():
    return 14
def documented(value: int):
    """15"""
@functools.cache
def rates():
    return (DATA / "rates.txt").read_text()
class Shape:
    weight = 16
    def area(self):
        return 17
    def load_en(self):
        return 18
    def load_de(self):
        return 19
    def table(self, language):
        if language not in vars(self):
            setattr(self, language, getattr(self, "load_" + language)())
        return getattr(self, language)
class Square(Shape):
    def area(self):
        return 20
SHAPE = Shape()
''',
}
CHECKS = {
    "handler": "pkg.registry.HANDLERS['handle']()",
    "accelerator": "pkg.step()",
    "setting": "pkg.CONFIG",
    "table": "len(pkg.TABLE)",
    "default": "pkg.default()",
    "attribute": "pkg.Square.weight",
    "override": "pkg.Square().area()",
    "fills_a_cache": "pkg.SHAPE.table('en')",
    "uses_that_cache": "pkg.SHAPE.table('en')",
    "reads_a_file": "pkg.rates()",
    "uses_that_file": "pkg.rates()",
    "reads_from_c": "os.read(ctypes.CDLL(None).open(bytes(pkg.DATA / 'native.txt'), 0), 9)",
    "asks_for_a_file": "(pkg.DATA / 'flag').exists()",
    "asks_for_a_size": "os.path.getsize('pkg/sizes/asked.txt')",
    "scans_sizes": "[entry.stat().st_size for entry in os.scandir('pkg/sizes/scanned')]",
    "pooled": "pkg.POOLED",
    "protocol": "isinstance(pkg.SHAPE, pkg.Flat)",
    "lists_modules": "[module.name for module in pkgutil.iter_modules(['pkg/plugins'])]",
    "imports_late": "importlib.import_module('pkg.lazy').late()",
    "members": "[name for name in vars(pkg.Shape) if name[0] != '_']",
    "docstring": "pkg.documented.__doc__, pkg.documented.__annotations__",
}
PACKAGE["test_it.py"] = "import ctypes, importlib, os, pkgutil\nimport pkg\n" + "".join(
    f"def test_{name}(): return {expression}\n" for name, expression in CHECKS.items()
)
NAMES = [f"test_{name}" for name in CHECKS]


def _edit_a_module(source, rng):
    """Changes a constant or a name, or removes or moves a statement."""
    module = ast.parse(source)
    nodes, kind = list(ast.walk(module)), rng.choice(["constant", "constant", "rename", "remove", "swap"])
    blocks = [node.body for node in nodes if isinstance(getattr(node, "body", None), list) and len(node.body) > 1]
    if kind == "constant" and (constants := [node for node in nodes if isinstance(node, ast.Constant)]):
        chosen = rng.choice(constants)
        chosen.value = chosen.value * 2
    elif kind == "rename" and (named := [node for node in nodes if isinstance(node, ast.FunctionDef)]):
        rng.choice(named).name += "_now"
    elif blocks:
        place = rng.randrange(len(block := rng.choice(blocks)) - 1)
        block[place : place + 2] = (
            block[place : place + 2][::-1] if kind == "swap" else [rng.choice(block[place : place + 2])]
        )
    return ast.unparse(module)


def edited(rng):
    files = dict(PACKAGE)
    path = rng.choice([*(path for path in files if path != "test_it.py"), *["pkg/core.py"] * 8])
    text, luck = files.pop(path), rng.random() * (5 if path == "pkg/core.py" else 1)
    if luck < 0.2:
        files[path.replace(".", "_new.")] = text
    elif luck > 0.4:
        files[path] = _edit_a_module(text, rng) if path.endswith(".py") else text + "0"
    return files


def behaviour(tree, checks):
    """Each check's outcome after those before it, and in the opposite order."""
    forwards, backwards = (
        in_a_fork(tree, lambda order=order: {name: outcome_of(name) for name in order})
        for order in (checks, checks[::-1])
    )
    return {name: (forwards[name], backwards[name]) for name in checks}


def test_every_check_that_behaves_differently_is_judged(tmp_path):
    parent, differing, skipped = write_tree(tmp_path / "a", PACKAGE), set(), 0
    before = behaviour(parent, NAMES)
    for seed in range(30):
        rng = random.Random(seed)
        patch, order = write_tree(tmp_path / str(seed), edited(rng)), rng.sample(NAMES, len(NAMES))
        after, found = behaviour(patch, NAMES), judged(parent, patch, order)
        changed = {name for name in NAMES if before[name] != after[name]}
        assert changed <= found, (seed, parent.differing(patch))
        differing, skipped = differing | changed, skipped + len(NAMES) - len(found)
    assert (len(differing), skipped > 0) == (len(NAMES), True)


QUIET = ["test_default", "test_override", "test_reads_a_file"]
CORE, TESTS = "pkg/core.py", "test_it.py"


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        (CORE, "return 14", "return 0", []),
        (CORE, "return 14", "# Why.\n    return (\n14)", []),
        (CORE, '"""15"""', '"""Words."""', []),
        (CORE, "def unused", "def brand_new(cost=1):\n    return 0\ndef unused", []),
        (CORE, "def unused", "def len(value):\n    return 0\ndef unused", QUIET),
        (CORE, "return 20", "return 0", QUIET[1:]),
        (CORE, "range(12)", "range(0)", QUIET),
        (CORE, "SHAPE = Shape()", "SHAPE = Shape()\nif __name__ == '__main__':\n    pass", QUIET),
        ("pkg/lazy.py", "LIMIT = 7", "LIMIT = 0", []),
        ("pkg/data/native.txt", "11", "0", []),
        ("pkg/data/rates.txt", "10", "0", QUIET[2:]),
        ("README.md", "", "Words.", []),
        ("docs/conf.py", "", "import pkg", []),
        (TESTS, "import pkg\n", "import pkg\ndef test_more(): pass\n", []),
        (TESTS, "import pkg\n", "import pkg\npkg.TABLE.clear()\n", QUIET),
    ],
)
def test_what_is_met(tmp_path, path, old, new, expected):
    assert old in PACKAGE.get(path, "")
    patch = write_tree(tmp_path / "b", PACKAGE | {path: PACKAGE.get(path, "").replace(old, new)})
    assert judged(write_tree(tmp_path / "a", PACKAGE), patch, QUIET) == set(expected)


@pytest.mark.parametrize(
    ("path", "old", "new", "check"),
    [
        (CORE, "    def area(self): ...", "    def area(self): ...\n    def girth(self): ...", "test_protocol"),
        ("pkg/data/pooled.txt", "21", "0", "test_pooled"),
        ("pkg/sizes/asked.txt", "22", "0", "test_asks_for_a_size"),
        ("pkg/sizes/scanned/one.txt", "23", "0", "test_scans_sizes"),
    ],
)
def test_a_change_is_met_although_the_check_neither_calls_nor_opens_it(tmp_path, path, old, new, check):
    parent = write_tree(tmp_path / "a", PACKAGE)
    patch = write_tree(tmp_path / "b", PACKAGE | {path: PACKAGE[path].replace(old, new)})
    assert behaviour(parent, [check]) != behaviour(patch, [check])
    assert judged(parent, patch, [check]) == {check}
