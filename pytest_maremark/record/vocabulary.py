"""The words that come from software and not from a test's data: ours, Python's, and those of installed libraries.

No list of them is kept. They are taken from the sources that hold the messages, and `public.py` lets them stand.
"""

import contextlib
import errno
import os
import re
import signal
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path

_SQL_AND_HTTP_WORDS = """
    select distinct from where inner outer cross lateral join using group having order asc desc nulls limit offset
    fetch union intersect insert into values conflict returning update delete exists between like ilike escape
    coalesce nullif cast count avg over partition nowait varchar bigint smallint numeric timestamp jsonb anon
    get head options post put patch localhost testserver
"""
"""Database mappers and test clients write these words, so a project's own files may lack them."""

_INTERPRETER_WORDS = "unhashable subscriptable unsupported operand concatenate positional unpack traceback falsifying"
"""These words stand in common messages that are compiled into Python or come from Hypothesis."""

_LIBRARY_FILE = re.compile(r"(?:-packages|python3\.\d+t?|\bLib)[/\\]((?:\w+[/\\])*\w+\.py)\b")
"""The path of a file of an installed package or of the standard library. The group starts at the top-level module."""


def common_words() -> Iterator[str]:
    """Yields texts that hold the words of our own messages, and those of Python's."""
    yield _SQL_AND_HTTP_WORDS
    yield _INTERPRETER_WORDS
    yield os.path.basename(sys.executable)
    for error_number in errno.errorcode:
        yield os.strerror(error_number)
    yield from errno.errorcode.values()
    yield from signal.Signals.__members__
    our_package = Path(__file__).parents[1]
    yield from _contents_of(our_package.rglob("*.py"))
    standard_library = Path(sysconfig.get_path("stdlib"))
    yield from _contents_of(standard_library.glob("*.py"))
    language_reference = standard_library / "pydoc_data" / "topics.py"
    yield from _contents_of([language_reference])


def library_files_in(traceback: str) -> set[str]:
    """Returns the libraries' files that a traceback names, each as a path from a folder of `sys.path`."""
    return set(_LIBRARY_FILE.findall(traceback))


def library_source(path: str) -> Iterator[str]:
    """Yields the source of each file with this path among the installed packages and in the standard library."""
    folders = [folder for folder in sys.path if folder.endswith("-packages")]
    folders.append(sysconfig.get_path("stdlib"))
    return _contents_of(Path(folder, path) for folder in folders)


def _contents_of(files: Iterable[Path]) -> Iterator[str]:
    """Yields the text of each of these files that can be read."""
    for file in files:
        with contextlib.suppress(OSError):
            yield file.read_text(encoding="utf-8", errors="replace")
