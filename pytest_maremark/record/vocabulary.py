"""The words that come from software and not from a test's data: ours, Python's, and those of installed libraries."""

import contextlib
import errno
import os
import re
import signal
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path

_OF_PROTOCOLS = """
    select distinct from where inner outer cross lateral join using group having order asc desc nulls limit offset
    fetch union intersect insert into values conflict returning update delete exists between like ilike escape
    coalesce nullif cast count avg over partition nowait varchar bigint smallint numeric timestamp jsonb anon
    get head options post put patch localhost testserver
"""
"""Database mappers and test clients write these, so a project's own files may lack them."""
_OF_THE_INTERPRETER = "unhashable subscriptable unsupported operand concatenate positional unpack traceback falsifying"
"""These stand in common messages that are compiled into Python or come from Hypothesis."""
_LIBRARY_FILE = re.compile(r"(?:-packages|python3\.\d+t?|\bLib)[/\\]((?:\w+[/\\])*\w+\.py)\b")


def common_words() -> Iterator[str]:
    """Yields texts that hold the words of our own messages, and those of Python's."""
    yield _OF_PROTOCOLS
    yield _OF_THE_INTERPRETER
    yield os.path.basename(sys.executable)
    yield from map(os.strerror, errno.errorcode)
    yield from errno.errorcode.values()
    yield from signal.Signals.__members__
    yield from _texts_of(Path(__file__).parents[1].rglob("*.py"))
    standard_library = Path(sysconfig.get_path("stdlib"))
    yield from _texts_of(standard_library.glob("*.py"))
    yield from _texts_of([standard_library / "pydoc_data" / "topics.py"])  # the language reference


def library_files_in(traceback: str) -> set[str]:
    """Returns their paths from a folder of `sys.path`."""
    return set(_LIBRARY_FILE.findall(traceback))


def library_source(path: str) -> Iterator[str]:
    folders = [folder for folder in sys.path if folder.endswith("-packages")]
    folders.append(sysconfig.get_path("stdlib"))
    return _texts_of(Path(folder, path) for folder in folders)


def _texts_of(files: Iterable[Path]) -> Iterator[str]:
    for file in files:
        with contextlib.suppress(OSError):
            yield file.read_text(encoding="utf-8", errors="replace")
