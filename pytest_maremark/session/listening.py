"""Puts a listener in front of a method of a library's class, even of a compiled one."""

import gc
import sys

from .like_importlib_bootstrap import Listener, with_a_listener
from .unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS


def listen_to(library_class: type, method_name: str, listener: Listener) -> None:
    """Replaces the method on the class itself with one that first tells the listener of each call."""
    method = with_a_listener(getattr(library_class, method_name), listener)
    try:
        setattr(library_class, method_name, method)
    except TypeError:
        _set_on_a_compiled_class(library_class, method_name, method)


def _set_on_a_compiled_class(compiled_class: type, method_name: str, method: object) -> None:
    """Sets a method on a class that refuses `setattr`.

    Python shows such a class's namespace only through a read-only view, but the collector sees what is behind it.
    """
    (namespace,) = gc.get_referents(vars(compiled_class))
    namespace[method_name] = method
    # The interpreter remembers where it found each method.
    if sys.version_info >= (3, 13):
        sys._clear_internal_caches()
    else:
        sys._clear_type_cache()
