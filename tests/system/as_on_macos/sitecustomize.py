"""With this folder on `PYTHONPATH`, our code takes the paths that it takes on macOS.

It sees "darwin" as the platform, and finds no /proc. All other code still sees Linux.
"""

import importlib
import sys
from importlib.machinery import PathFinder, SourceFileLoader

REPLACEMENTS = {"sys.platform": "('darwin')", '"/proc': '"/no-proc'}


class Loader(SourceFileLoader):
    def get_code(self, name):
        with open(self.path, encoding="utf-8") as file:
            original = file.read()
        source = original
        for on_linux, on_macos in REPLACEMENTS.items():
            source = source.replace(on_linux, on_macos)
        if source == original:
            return super().get_code(name)
        return compile(source, self.path, "exec")  # This must not get into the cache of bytecode.


class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        spec = PathFinder.find_spec(name, path) if name.startswith("pytest_maremark.") else None
        if spec:
            spec.loader = Loader(name, spec.origin)
        return spec


sys.meta_path.insert(0, Finder)

# pytest puts a finder before ours, which loads the modules of an installed plugin. So those that matter come first.
for name in ("system", "effects.sandbox"):
    importlib.import_module(f"pytest_maremark.{name}")
