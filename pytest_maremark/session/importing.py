"""Doing something to a module once the project has imported it, so that we never import it ourselves."""

import functools
import sys
from _thread import get_ident
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from .faults import Barrier
from .like_importlib_bootstrap import LoaderThatTells
from .unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS

_barrier = Barrier()


class AfterImport:
    """A finder that finds nothing of its own. `then` gets the name and the module, once a wanted one has run."""

    def __init__(self, is_wanted: Callable[[str], bool], then: Callable[[str, ModuleType], object]) -> None:
        self._is_wanted, self._then = _barrier(is_wanted), _barrier(then)
        self._looking_for: set[tuple[int, str]] = set()
        """By thread and name. Another finder of this sort may ask us in turn."""
        sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        __tracebackhide__ = True
        search = (get_ident(), name)
        if not self._is_wanted(name) or search in self._looking_for or name in sys.modules:
            return None
        self._looking_for.add(search)
        try:
            spec = self._ask_the_others(name, path, target)  # what they raise is the project's to see
        finally:
            self._looking_for.discard(search)
        with _barrier:
            if spec and hasattr(spec.loader, "exec_module"):
                spec.loader = LoaderThatTells(spec.loader, functools.partial(self._then, name))  # type: ignore[assignment]
        return spec

    def _ask_the_others(self, name: str, path: Sequence[str] | None, target: ModuleType | None) -> ModuleSpec | None:
        """`importlib.util.find_spec` would do this, but tests replace it to pretend that a library is missing."""
        __tracebackhide__ = True
        for finder in list(sys.meta_path):
            if finder is not self and hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)
                if spec is not None:
                    return spec
        return None
