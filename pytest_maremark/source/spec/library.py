"""Finds what a property checks with outside the spec: the library's own checking helpers, and data files.

The *library* is the code under test. A patch that weakens `check_invariants` there weakens each property that calls
it, although the spec is as it was. So these count as parts of a property too:

- all that a module such as `pkg/testing.py` defines under a name that the property uses, and the library's fixtures;
- a function that only checks, and the assertions of one that also does work;
- the constants that those use, and the further helpers that they call.

Helpers are found by name alone, since one may be re-exported, or be a method.

A *part* (`parts.py`) is one thing that a check depends on, such as a function, an import or a data file. Each part is
hashed, so that an edit to it is noticed.
"""

import ast
import copy
import functools
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from . import syntax
from .helpers import Uses, callee_of_statement, has_a_checking_name, is_assertion, uses_in
from .layout import Layout
from .modules import Module
from .neutral import Neutraliser
from .parts import Part, text_of
from .syntax import Function

_TEST_SUPPORT = re.compile(
    r"(.*/)?_?(testing|test_?(utils?|tools|helpers?|support)|assert(s|ions)?|pytest_plugin|fixtures)(/.*|\.py)"
)
"""Matches the path of a library's module that exists for tests, at any depth."""
_TOP_LEVEL_TEST_SUPPORT = re.compile(r"_?(helpers?|oracles?|strategies)\.py")
"""These names only suggest such a module at the top of the tree, where it may lie beside the tests."""
_NOT_DATA = re.compile(r".*\.py|[^./]*|(.*/)?(pyproject\.toml|setup\.cfg|(tox|pytest)\.ini|\.git\w*)")
"""Matches modules, top-level files without an ending, and configuration."""
_MAY_FAIL = re.compile(rb"assert|raise|fail")
_FUNCTION_NAME = re.compile(rb"def (\w+)")
_CONSTANT_NAME = re.compile(rb"(?m)^([A-Z_][A-Z_0-9]*) *[:=]")
_MAX_CALL_DEPTH = 3
"""Calls are followed this many levels deep to show that a function only checks. The limit also ends a circle."""


class Library:
    """The files of one tree that lie outside its spec. They are read when they are first needed."""

    def __init__(self, root: Path, layout: Layout) -> None:
        self._root = root
        self._layout = layout
        self._syntax_of = functools.cache(self._parse)
        self._functions_named = functools.cache(self._find_functions)

    def parts_used_by(self, uses: Uses, fixtures: Iterable[tuple[str, str]], *, lists_folders: bool) -> list[Part]:
        """Returns the checking helpers and the data files that a check uses.

        `fixtures` are the file and name of its fixtures that are defined outside the spec. `lists_folders` says
        whether it calls something like `glob`, in which case a folder that it names stands for all the files there.
        """
        versions_by_name: dict[str, dict[str, ast.stmt]] = defaultdict(dict)
        for name, statement in self._helper_statements(uses, fixtures):
            bare = _without_messages(statement)
            versions_by_name[name][text_of([bare])] = bare

        parts = []
        for name, statement_by_text in versions_by_name.items():
            texts = sorted(statement_by_text)
            statements = [statement_by_text[text] for text in texts]
            parts.append(Part("library", "", name, "\n".join(texts), statements))
        for path in self._data_named_by(uses.strings, lists_folders=lists_folders):
            content_digest = hashlib.sha256((self._root / path).read_bytes()).hexdigest()
            parts.append(Part("data", path, "", content_digest))
        # Several strings may lead to the same file.
        by_label = {part.label: part for part in parts}
        return list(by_label.values())

    # Checking helpers

    def _helper_statements(self, uses: Uses, fixtures: Iterable[tuple[str, str]]) -> list[tuple[str, ast.stmt]]:
        """Returns the statements that the check uses directly or through others, each with the name that led to it."""
        helpers: list[tuple[str, ast.stmt]] = []
        users = [uses]

        def add(name: str, statements: Iterable[ast.stmt]) -> None:
            for statement in statements:
                helpers.append((name, statement))
                users.append(uses_in(list(ast.walk(statement))))

        for path, name in fixtures:
            if path in self._layout.code:
                add(name, self._bindings_in(path).get(name, ()))

        looked_up: set[tuple[str, bool, bool]] = set()
        for user in users:  # `add` makes the list grow as the loop goes.
            is_a_helper = user is not uses
            for name in user.names:
                may_check = name in user.called_as_statements or has_a_checking_name(name)
                if (name, may_check, is_a_helper) in looked_up:
                    continue
                looked_up.add((name, may_check, is_a_helper))
                add(name, self._test_support.get(name, ()))
                if may_check:
                    add(name, self._checks_in_functions_named(name))
                if is_a_helper and name.isupper():
                    add(name, self._constants_named(name))
        return helpers

    def _checks_in_functions_named(self, name: str) -> Iterator[ast.stmt]:
        """Yields each function of this name that only checks, and only the assertions of any other."""
        for function in self._functions_named(name):
            if self._only_checks(function, _MAX_CALL_DEPTH):
                yield function
            else:
                yield from _assertions_in(function)

    def _constants_named(self, name: str) -> Iterator[ast.stmt]:
        """Yields the statements that define a constant, such as a tolerance that a helper imports."""
        for path in self._paths_defining(name):
            yield from self._bindings_in(path).get(name, ())

    def _only_checks(self, function: Function, levels_left: int) -> bool:
        """Says whether the function can fail and does nothing else: it returns no value, and changes nothing."""
        is_named_as_a_check = has_a_checking_name(function.name)
        can_fail = False
        for node in ast.walk(function):
            if _changes_state(node) or _gives_a_value(node):
                return False
            if is_assertion(node):
                can_fail = True
            elif isinstance(node, ast.Raise):
                if is_named_as_a_check:
                    can_fail = True
            elif callee_name := callee_of_statement(node):
                namesakes = self._functions_named(callee_name)
                if not namesakes and not is_named_as_a_check:  # A function that is not known may do anything.
                    return False
                callees = [namesake for namesake in namesakes if namesake is not function]
                for callee in callees:
                    if levels_left == 0 or not self._only_checks(callee, levels_left - 1):
                        return False
                    can_fail = True
        return can_fail

    @functools.cached_property
    def _test_support(self) -> dict[str, list[ast.stmt]]:
        """All that modules such as `pkg/testing.py` define, by name."""
        definitions: dict[str, list[ast.stmt]] = defaultdict(list)
        for path in self._layout.code:
            if _TEST_SUPPORT.fullmatch(path) or _TOP_LEVEL_TEST_SUPPORT.fullmatch(path):
                for name, statements in self._bindings_in(path).items():
                    definitions[name].extend(statements)
        return definitions

    # Finding definitions

    def _parse(self, path: str) -> ast.Module | None:
        return syntax.parse((self._root / path).read_bytes())

    def _bindings_in(self, path: str) -> dict[str, list[ast.stmt]]:
        """Returns the statements that make or change each name at the top of a module."""
        parsed = self._syntax_of(path)
        return Module(parsed.body).bindings if parsed else {}

    def _find_functions(self, name: str) -> list[Function]:
        """Returns the functions and methods of this name, in the modules that have a way to fail."""
        functions = []
        for path in self._paths_defining(name):
            parsed = self._syntax_of(path)
            if parsed is None:
                continue
            for node in ast.walk(parsed):
                if isinstance(node, Function) and node.name == name:
                    functions.append(node)
        return functions

    def _paths_defining(self, name: str) -> list[str]:
        return self._paths_by_defined_name.get(name.encode(), [])

    @functools.cached_property
    def _paths_by_defined_name(self) -> dict[bytes, list[str]]:
        """For each constant, and each function that may fail, the modules that seem to define it.

        It searches the text, so that only the modules which turn out to matter need be parsed.
        """
        paths = defaultdict(list)
        for path in self._layout.code:
            source = (self._root / path).read_bytes()
            names = set(_CONSTANT_NAME.findall(source))
            if _MAY_FAIL.search(source):
                names.update(_FUNCTION_NAME.findall(source))
            for name in names:
                paths[name].append(path)
        return paths

    # Data files

    def _data_named_by(self, strings: set[str], *, lists_folders: bool) -> Iterator[str]:
        """Yields the data files whose names, or whose folders if those are listed, are in one of these strings."""
        words: set[str] = set()
        for string in strings:
            words.update(re.split(r"[/\\]", string))
        for word in words:
            yield from self._data_by_name.get(word, ())
            if lists_folders:
                yield from self._data_by_name.get(f"{word}/", ())

    @functools.cached_property
    def _data_by_name(self) -> dict[str, list[str]]:
        """The data files outside the spec, by their own names and by `folder/` for each folder above them.

        A file in a package belongs to the code under test, and is left out.
        """
        files = self._layout.files
        packages = tuple(path.removesuffix("__init__.py") for path in files if path.endswith("/__init__.py"))
        paths = defaultdict(list)
        for path in files:
            if _NOT_DATA.fullmatch(path) or path.startswith(packages) or self._layout.is_spec(path):
                continue
            *folders, file_name = path.split("/")
            paths[file_name].append(path)
            for folder in folders:
                paths[f"{folder}/"].append(path)
        return paths


def _changes_state(node: ast.AST) -> bool:
    """Says whether the node sets or deletes an attribute or an item, or declares a global."""
    if isinstance(node, ast.Attribute | ast.Subscript):
        return not isinstance(node.ctx, ast.Load)
    return isinstance(node, ast.Global)


def _gives_a_value(node: ast.AST) -> bool:
    """Says whether the node yields or returns a result. A `return True` only says that the checks passed."""
    if isinstance(node, ast.Return):
        return node.value is not None and ast.unparse(node.value) not in ("None", "True")
    return isinstance(node, ast.Yield | ast.YieldFrom)


def _assertions_in(function: Function) -> Iterator[ast.stmt]:
    """Yields the function's assertions. `if wrong: raise AssertionError` is given as `assert not wrong`."""
    for node in ast.walk(function):
        if isinstance(node, ast.If):
            if any(isinstance(statement, ast.Raise) and is_assertion(statement) for statement in node.body):
                yield ast.Assert(ast.UnaryOp(ast.Not(), node.test))
        elif isinstance(node, ast.Assert | ast.Expr) and is_assertion(node):
            yield node


def _without_messages(statement: ast.stmt) -> ast.stmt:
    """Returns a neutral copy in which exceptions have no arguments, so that rewording an error changes no digest."""
    keeping_all_markers = Neutraliser(is_marker_read=lambda marker: True)
    neutral: ast.stmt = keeping_all_markers.visit(copy.deepcopy(statement)) or ast.Pass()
    for node in ast.walk(neutral):
        if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
            node.exc = node.exc.func
    return neutral
