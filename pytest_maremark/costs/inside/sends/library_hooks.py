"""Attaching to the libraries through which a project sends queries and requests, without importing any of them.

A *tally* counts what is sent under one test, and the *barrier* keeps our exceptions from that test (see `tally.py`).
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from pytest_maremark.session.importing import AfterImport
from pytest_maremark.session.like_importlib_bootstrap import Afterwards as Afterwards
from pytest_maremark.session.listening import listen_to
from pytest_maremark.session.unmocked import REAL_BUILTINS

from .tally import MALFORMED_ARGUMENTS, Tally, barrier

__builtins__ = REAL_BUILTINS


Hooks = Mapping[str, Callable[[Any], object]]
"""By the name of a library's module, a function that is given that module, and makes it call `tally.note`."""


def hook_on_import(hooks: Hooks) -> None:
    """Runs each hook when the project has imported its module, or at once if the module is loaded already."""

    def run_hook(name: str, module: ModuleType) -> None:
        with contextlib.suppress(AttributeError):  # another version, or a stand-in, may lack what we need
            hooks[name](module)

    AfterImport(hooks.__contains__, run_hook)
    for name in hooks:
        module = sys.modules.get(name)
        if type(module) is ModuleType:  # a lazy one would import itself at our touch
            with barrier:
                run_hook(name, module)


def call_before(library_class: type, method_name: str, count: Callable[..., Afterwards | None]) -> None:
    """Has `count` called with the arguments of each call of a method, before the method, whenever a tally is running.

    If `count` returns a function, that is called with the method's result.

    The method is replaced on the library's own class. So the project's objects keep their real types, and its
    subclasses and patches come on top of ours as they would on top of the library's.
    """

    def listener(arguments: tuple[Any, ...], options: dict[str, Any]) -> Afterwards | None:
        if Tally.running:
            with barrier:
                try:
                    afterwards = count(*arguments, **options)
                except MALFORMED_ARGUMENTS:
                    return None
                return afterwards and functools.partial(_call_guarded, afterwards)
        return None

    listen_to(library_class, method_name, listener)


def _call_guarded(afterwards: Afterwards, result: object) -> None:
    with barrier:
        try:
            afterwards(result)
        except MALFORMED_ARGUMENTS:
            return
