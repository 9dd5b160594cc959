"""Doing something to a module once the project has imported it, so that we never import it ourselves."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class AfterImport:
    """A finder that finds nothing of its own. `then` gets each module that `is_wanted` by name, once it has run."""

    def __init__(self, is_wanted: Callable[[str], bool], then: Callable[[Any], object]) -> None:
        self._is_wanted, self._then = is_wanted, then
        self._looking_for: set[str] = set()
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name in self._looking_for or not self._is_wanted(name) or name in sys.modules:
            return None
        self._looking_for.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._looking_for.discard(name)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader, self._then)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, real: Any, then: Callable[[Any], object]) -> None:
        self._real, self._then = real, then

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: ModuleType) -> None:
        __tracebackhide__ = True
        if module.__spec__:
            module.__spec__.loader = module.__loader__ = self._real
        self._real.exec_module(module)
        self._then(module)
