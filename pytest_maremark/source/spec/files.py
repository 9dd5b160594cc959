"""Reads the spec of one tree: its modules, which of them an import names, and which data files a string names.

A module is given as a `Module` (`modules.py`), a table of its statements by the names that they bind. A data file is
given as a `Part` (`parts.py`), with the text by which it enters a check's hash.
"""

import ast
import fnmatch
import functools
import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from . import syntax
from .layout import Layout
from .modules import Module
from .neutral import Neutraliser, registers_a_marker
from .parts import Part


class SpecFiles:
    """Caches what it reads, since the checks of a project share most of their spec. Paths start from the tree."""

    def __init__(self, root: Path, layout: Layout, test_modules: Iterable[str]) -> None:
        """`test_modules` count as spec even where the layout does not say so."""
        self._root = root
        self._layout = layout
        self.paths = {*layout.spec_files, *test_modules}
        self._paths_by_module_name: dict[str, list[str]] = defaultdict(list)
        for path in sorted(self.paths):
            if path.endswith(".py"):
                module_name = posixpath.basename(_import_path(path))
                self._paths_by_module_name[module_name].append(path)
        self._data_files = [path for path in layout.spec_files if self._may_be_data(path)]
        self.module = functools.cache(self._read_module)
        self._literals_in = functools.cache(self._read_literals)
        self._text_of_data = functools.cache(self._read_data)

    def _may_be_data(self, path: str) -> bool:
        """Says whether a test may open the file by name. That includes a helper module, which may be a script."""
        return not self._layout.is_test_module(path) and not path.endswith(("conftest.py", "__init__.py"))

    def _read_module(self, path: str) -> Module:
        """Returns the module without all that cannot affect a test. It is empty if the file is not Python."""
        parsed = syntax.parse((self._root / path).read_bytes())
        if parsed is None:
            return Module([])
        # A marker of this module may be read by the module itself, by a conftest.py or by a helper.
        readers = [path]
        for other in self.paths:
            if other.endswith(".py") and not self._layout.is_test_module(other):
                readers.append(other)

        def is_marker_read(marker: str) -> bool:
            return any(marker in self._literals_in(reader) for reader in readers)

        return Module(Neutraliser(is_marker_read).visit(parsed).body)

    def _read_literals(self, path: str) -> set[object]:
        """Returns the values of the module's literals, apart from those that only register a marker."""
        parsed = syntax.parse((self._root / path).read_bytes())
        if parsed is None:
            return set()
        nodes: list[ast.AST] = [parsed]
        for node in nodes:  # The list grows as the loop goes.
            if not registers_a_marker(node):
                nodes.extend(ast.iter_child_nodes(node))
        return {node.value for node in nodes if isinstance(node, ast.Constant)}

    def _read_data(self, path: str) -> str:
        """Returns the text by which a data file is hashed. It has the file's name, and not its folder."""
        content = syntax.normal_form(path, (self._root / path).read_bytes())
        return f"{posixpath.basename(path)} {content}"

    def files_above(self, path: str, file_name: str) -> list[str]:
        """Returns the spec files of this name that lie beside `path` or in a folder above it, outermost first."""
        folders = path.split("/")[:-1]
        files = []
        for depth in range(len(folders) + 1):
            candidate = "/".join([*folders[:depth], file_name])
            if candidate in self.paths:
                files.append(candidate)
        return files

    def resolve_import(self, importer: str, level: int, dotted_name: str) -> str | None:
        """Returns the spec module that an import in the file `importer` names, or None if it names none.

        `level` is the number of leading dots of a relative import.
        """
        wanted = dotted_name.replace(".", "/")
        if level:
            return self._resolve_relative_import(importer, level, wanted)
        if dotted_name.partition(".")[0] in sys.stdlib_module_names:
            return None
        # Any folder may be on `sys.path`, so every module whose path ends in the right way is a candidate.
        namesakes = self._paths_by_module_name.get(posixpath.basename(wanted), ())
        candidates = [path for path in namesakes if f"/{_import_path(path)}".endswith(f"/{wanted}")]

        def nearness_to_importer(path: str) -> int:
            return len(posixpath.commonpath([path, importer]))

        return max(candidates, key=nearness_to_importer, default=None)

    def _resolve_relative_import(self, importer: str, level: int, wanted: str) -> str | None:
        steps_up = [".."] * level
        base = posixpath.normpath(posixpath.join(importer, *steps_up, wanted))
        for candidate in (f"{base}.py", f"{base}/__init__.py"):
            if candidate in self.paths:
                return candidate
        return None

    def data_named_by(self, strings: set[str], *, lists_folders: bool) -> list[Part]:
        """Returns the data files that these string literals of a check could name.

        `lists_folders` says whether the check calls something like `glob` or `listdir`.
        """
        words = _path_words(strings)
        patterns = _file_patterns(words)
        named_files = set()
        files_by_named_folder = defaultdict(list)
        for path in self._data_files:
            *folders, file_name = path.split("/")
            if _is_named(file_name, words, patterns):
                named_files.add(path)
            # The outermost folder, such as `tests`, does not count as named.
            for folder in words.intersection(folders[1:]):
                files_by_named_folder[folder].append(path)

        # A folder stands for all its files, unless the check goes on to name those that it reads.
        used_files = set(named_files)
        for files in files_by_named_folder.values():
            if lists_folders or named_files.isdisjoint(files):
                used_files.update(files)
        return [Part("data", path, "", self._text_of_data(path)) for path in sorted(used_files)]


def _import_path(path: str) -> str:
    """Returns `a/b` for both `a/b.py` and `a/b/__init__.py`."""
    return path.removesuffix(".py").removesuffix("/__init__")


def _path_words(strings: Iterable[str]) -> set[str]:
    """Splits the strings as if they were paths. Pieces such as `..` and `*` name nothing, and are left out."""
    words = set()
    for string in strings:
        for word in re.split(r"[/\\]", string):
            if word.strip(".*"):
                words.add(word)
    return words


def _file_patterns(words: Iterable[str]) -> list[str]:
    """Returns a glob pattern for each word that is one already, or that is an ending such as `.json`."""
    patterns = []
    for word in words:
        if "*" in word:
            patterns.append(word)
        elif word.startswith("."):
            patterns.append(f"*{word}")
    return patterns


def _is_named(file_name: str, words: set[str], patterns: list[str]) -> bool:
    """Says whether a file is named in full, by a pattern, or, unless it is a module, without its ending."""
    if file_name in words:
        return True
    stem = file_name.partition(".")[0]
    if stem in words and not file_name.endswith(".py"):
        return True
    return any(fnmatch.fnmatchcase(file_name, pattern) for pattern in patterns)
