"""Larger contents for a file that an argument names, or is open on.

A sandboxed fork can write no file. So for the length of one trial, `open` answers for that path from memory.
"""

import builtins
import contextlib
import io
import os
from collections.abc import Iterator
from typing import Any

from pytest_maremark.costs import thresholds

_OPEN_FILES = (io.TextIOWrapper, io.BufferedReader)
_LONGEST_PATH = 4096

_real_open = io.open
_contents_by_path: dict[str, bytes] = {}
_opened_paths: set[str] = set()


def content_of(value: Any) -> bytes | None:
    """Returns what is in the file that a value names or reads, or None unless there is a small one."""
    path = _path_of(value)
    with contextlib.suppress(OSError, ValueError):
        if path and os.path.isfile(path) and os.path.getsize(path) <= thresholds.MOST_BYTES_OF_A_SOURCE:
            with _real_open(path, "rb") as file:
                return file.read()
    return None


def _path_of(value: Any) -> str:
    if type(value) in _OPEN_FILES:
        value = getattr(value, "name", "")
    is_a_path = type(value) is str or type(value).__module__.startswith("pathlib")
    if not is_a_path or not 0 < len(str(value)) < _LONGEST_PATH:
        return ""
    try:
        return os.path.abspath(str(value))
    except FileNotFoundError:  # The test has worked in a temporary folder, and removed that since.
        return ""


def with_content(value: Any, content: bytes) -> Any:
    """Returns what to pass in place of a path or an open file, so that the call reads this content."""
    _contents_by_path[_path_of(value)] = content
    if type(value) in _OPEN_FILES:
        return _open(value.name, value.mode, encoding=getattr(value, "encoding", None))
    return value


@contextlib.contextmanager
def standing_in() -> Iterator[None]:
    """Has `open` give the contents that `with_content` is told of in this context."""
    patched_before = (builtins.open, io.open)
    is_mocked = patched_before != (_real_open, _real_open)
    if not is_mocked:
        builtins.open = io.open = _open
    try:
        yield
    finally:
        builtins.open, io.open = patched_before
        _contents_by_path.clear()
        _opened_paths.clear()


def were_all_opened() -> bool:
    """Compiled code, or another name for `open`, reads the real file, and then its time is not that of a larger one."""
    return _opened_paths == _contents_by_path.keys()


class _NamedBytes(io.BytesIO):
    name: Any
    mode: str


def _open(
    file: Any,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    *more: Any,
    **options: Any,
) -> Any:
    content = _contents_by_path.get(_path_of(file)) if _contents_by_path else None
    if content is None or not mode.startswith("r"):
        return _real_open(file, mode, buffering, encoding, errors, newline, *more, **options)
    _opened_paths.add(_path_of(file))
    stream = _NamedBytes(content)
    stream.name = file
    stream.mode = mode
    return stream if "b" in mode else io.TextIOWrapper(stream, encoding, errors, newline)
