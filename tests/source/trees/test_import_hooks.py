"""Pinning chooses a module's file, and leaves its loader to the import hooks that the user's run has too."""

import subprocess
import sys

import pytest

from pytest_maremark.source.trees.imports import SITE, ImportPins

LOADER = """
import os, sys
from importlib.machinery import FileFinder, PathFinder, SourceFileLoader

class Rewriting(SourceFileLoader):
    def exec_module(self, module):
        super().exec_module(module)
        module.HOOKED = True
"""
PATH_HOOK = """
def hook(folder):
    if {"tree", "checkout"}.isdisjoint(folder.split(os.sep)):
        raise ImportError
    return FileFinder(folder, (Rewriting, [".py"]))
sys.path_hooks.insert(0, hook)
sys.path_importer_cache.clear()
"""
FINDER = """
class Finder:
    def find_spec(self, name, path, target=None):
        for other in {others}:
            if other is not self and (spec := other.find_spec(name, path)):
                spec.loader = Rewriting(name, spec.origin)
                return spec
sys.meta_path.insert({place}, Finder())
"""
HOOKS = {
    "path hook": PATH_HOOK,
    "finder before ours": FINDER.format(others="[PathFinder]", place=0),
    "finder after ours": FINDER.format(others="[PathFinder]", place=1),
    "finder that asks all others": FINDER.format(others="sys.meta_path", place=1),
}
SHOW = """
import shop.cart, single
for module in (shop, shop.cart, single):
    print(module.SIDE, module.HOOKED)
"""


@pytest.mark.parametrize("hook", HOOKS)
def test_the_projects_modules_pass_through_import_hooks(tmp_path, hook):
    for side in ("tree", "checkout"):
        (tmp_path / side / "shop").mkdir(parents=True)
        for file in ("shop/__init__.py", "shop/cart.py", "single.py"):
            (tmp_path / side / file).write_text(f"SIDE = {side!r}")
    tree, checkout = str(tmp_path / "tree"), str(tmp_path / "checkout")
    pins = ImportPins(
        tree=tree, packages={"shop": "shop", "single": "single.py"}, roots=[tree], others=[checkout], installed=[]
    )
    command = [sys.executable, "-P", "-c", LOADER + HOOKS[hook] + SHOW]
    output = subprocess.check_output(command, env=pins.environment({"PYTHONPATH": checkout}), text=True)
    assert output.splitlines() == ["tree True"] * 3


def test_a_trees_own_dependency_comes_before_one_on_the_python_path(tmp_path):
    for folder, version in ((tmp_path / "tree" / SITE, 1), (tmp_path / "target", 2)):
        folder.mkdir(parents=True)
        (folder / "codec.py").write_text(f"print({version})")
    pins = ImportPins(tree=str(tmp_path / "tree"), packages={}, roots=[], others=[], installed=[])
    environment = pins.environment({"PYTHONPATH": str(tmp_path / "target")})
    assert subprocess.check_output([sys.executable, "-P", "-c", "import codec"], env=environment, text=True) == "1\n"
