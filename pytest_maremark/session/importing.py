"""Does something to a module once the project has imported it, so that we never import it ourselves.

A finder at the front of `sys.meta_path` lets the other finders find the module. It then wraps the module's loader in
one that calls back after the module has run.

The callbacks run behind a *barrier*, which keeps their exceptions from the project (see `faults.py`).
"""

import functools
import sys
from _thread import get_ident
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from .faults import Barrier
from .like_importlib_bootstrap import NotifyingLoader
from .unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS

_barrier = Barrier()


class AfterImport:
    """A finder that finds nothing of its own. Creating one installs it.

    `is_wanted` is asked about the name of each module that is imported. Once a wanted module has run, `then` is called
    with its name and the module.
    """

    def __init__(self, is_wanted: Callable[[str], bool], then: Callable[[str, ModuleType], object]) -> None:
        self._is_wanted = _barrier(is_wanted)
        self._then = _barrier(then)
        self._open_searches: set[tuple[int, str]] = set()
        """Each is a thread and a module's name. Another finder of this sort may ask us in turn, and gets no answer."""
        sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Returns the spec that another finder has for a wanted module, with its loader wrapped."""
        __tracebackhide__ = True
        search = (get_ident(), name)
        if not self._is_wanted(name):
            return None
        if search in self._open_searches or name in sys.modules:
            return None
        self._open_searches.add(search)
        try:
            # This stands outside the barrier, since what the other finders raise is the project's to see.
            spec = self._ask_the_other_finders(name, path, target)
        finally:
            self._open_searches.discard(search)
        with _barrier:
            if spec and hasattr(spec.loader, "exec_module"):
                after_running = functools.partial(self._then, name)
                spec.loader = NotifyingLoader(spec.loader, after_running)  # type: ignore[assignment]
        return spec

    def _ask_the_other_finders(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None
    ) -> ModuleSpec | None:
        """Returns the first spec that another finder has.

        `importlib.util.find_spec` would do this, but tests replace it to pretend that a library is missing.
        """
        __tracebackhide__ = True
        for finder in list(sys.meta_path):
            if finder is not self and hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)
                if spec is not None:
                    return spec
        return None
