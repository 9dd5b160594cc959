"""What a property checks with that lies outside the spec: the library's own checking helpers, and data files.

They are found by name, since a helper may be re-exported, or be a method.
"""

import ast
import copy
import functools
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from . import syntax
from .layout import Layout
from .neutral import Function, Neutraliser
from .parts import Part, text_of

_TEST_SUPPORT = re.compile(
    r"(.*/)?_?(testing|test_?(utils?|tools|helpers?|support)|assert(s|ions)?|pytest_plugin|fixtures)(/.*|\.py)"
)
_BESIDE_TESTS = re.compile(r"_?(helpers?|oracles?|strategies)\.py")
_NO_DATA = re.compile(r".*\.py|[^./]*|(.*/)?(pyproject\.toml|setup\.cfg|(tox|pytest)\.ini|\.git\w*)")
_CHECKING_NAME = re.compile(r"_*(assert|check|verify|ensure|expect)(?![a-z]).*|.*invariants?")
_ASSERTING_CALL = re.compile(r"_*assert.*|fail|raises")
_NO_VERDICT = {"assume", "reject", "event", "note", "target", "print", "skip", "skipTest"}


class Uses(NamedTuple):
    names: set[str]
    """Names and attributes."""
    statements: set[str]
    """Those that are called with no use for their result."""
    strings: set[str]


def uses_in(nodes: list[ast.AST]) -> Uses:
    return Uses(
        {name for node in nodes if (name := _last_name(node))},
        {name for node in nodes if isinstance(node, ast.Expr) and (name := _called(node.value))},
        {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)},
    )


def _last_name(node: ast.AST) -> str | None:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else None


def _called(node: ast.AST) -> str | None:
    node = node.value if isinstance(node, ast.Await) else node
    return _last_name(node.func) if isinstance(node, ast.Call) else None


class Library:
    def __init__(self, root: Path, layout: Layout) -> None:
        self.root, self.layout = root, layout
        self._parsed = functools.cache(lambda path: syntax.parse((root / path).read_bytes()))
        self._definitions = functools.cache(self._find_definitions)

    def helpers(self, uses: Uses, fixtures: Iterable[tuple[str, str]], *, lists_folders: bool) -> list[Part]:
        """`fixtures` are the file and name of those that the library defines."""
        checks: dict[str, dict[str, ast.stmt]] = defaultdict(dict)
        pending, seen = [uses], set()

        def add(name: str, statements: Iterable[ast.stmt]) -> None:
            for statement in statements:
                bare = _without_messages(statement)
                checks[name][text_of([bare])] = bare
                pending.append(uses_in(list(ast.walk(statement))))

        for path, name in fixtures:
            if path in self.layout.code and (module := self._parsed(path)):
                add(name, syntax.Module(module.body).bindings.get(name, ()))
        for one in pending:
            for name in one.names:
                is_checker = name in one.statements or bool(_CHECKING_NAME.fullmatch(name))
                if (name, is_checker) not in seen:
                    seen.add((name, is_checker))
                    add(name, self._checks_named(name, is_checker))
                    add(name, self._constants(name) if one is not uses and name.isupper() else ())
        found = [
            Part("library", "", name, "\n".join(sorted(own)), [own[text] for text in sorted(own)])
            for name, own in checks.items()
        ]
        for word in {word for string in uses.strings for word in re.split(r"[/\\]", string)}:
            for path in (*self._data.get(word, ()), *(self._data.get(f"{word}/", ()) if lists_folders else ())):
                found.append(Part("data", path, "", hashlib.sha256((self.root / path).read_bytes()).hexdigest()))
        return list({part.label: part for part in found}.values())

    def _checks_named(self, name: str, is_checker: bool) -> Iterator[ast.stmt]:
        yield from self._support.get(name, ())
        if is_checker:
            for function in self._definitions(name):
                yield from [function] if self._only_checks(function) else _assertions(function)

    def _constants(self, name: str) -> Iterator[ast.stmt]:
        """Such as a tolerance that a helper imports."""
        for module in filter(None, map(self._parsed, self._defined_in.get(name.encode(), ()))):
            yield from syntax.Module(module.body).bindings.get(name, ())

    def _only_checks(self, function: Function, depth: int = 3) -> bool:
        """It can fail, and does nothing else: it returns no value, and changes nothing."""
        fails = False
        for node in ast.walk(function):
            stores = isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)
            if stores or isinstance(node, ast.Yield | ast.YieldFrom | ast.Global) or _returns_a_value(node):
                return False
            if isinstance(node, ast.Expr) and (name := _called(node.value)) and not _is_assertion(node):
                callees = [one for one in self._definitions(name) if one is not function]
                if callees and not (depth and all(self._only_checks(one, depth - 1) for one in callees)):
                    return False
                if not self._definitions(name) and not _CHECKING_NAME.fullmatch(function.name):
                    return False
                fails |= bool(callees)
            fails |= _is_assertion(node) or (
                isinstance(node, ast.Raise) and bool(_CHECKING_NAME.fullmatch(function.name))
            )
        return fails

    @functools.cached_property
    def _defined_in(self) -> dict[bytes, list[str]]:
        found = defaultdict(list)
        for path in self.layout.code:
            source = (self.root / path).read_bytes()
            functions = re.findall(rb"def (\w+)", source) if re.search(rb"assert|raise|fail", source) else []
            for name in {*functions, *re.findall(rb"(?m)^([A-Z_][A-Z_0-9]*) *[:=]", source)}:
                found[name].append(path)
        return found

    def _find_definitions(self, name: str) -> list[Function]:
        modules = filter(None, map(self._parsed, self._defined_in.get(name.encode(), ())))
        return [one for module in modules for one in ast.walk(module) if isinstance(one, Function) and one.name == name]

    @functools.cached_property
    def _support(self) -> dict[str, list[ast.stmt]]:
        """By name, all that modules such as `pkg/testing.py` define."""
        found: dict[str, list[ast.stmt]] = defaultdict(list)
        for path in self.layout.code:
            if (_TEST_SUPPORT.fullmatch(path) or _BESIDE_TESTS.fullmatch(path)) and (module := self._parsed(path)):
                for name, statements in syntax.Module(module.body).bindings.items():
                    found[name] += statements
        return found

    @functools.cached_property
    def _data(self) -> dict[str, list[str]]:
        """By the name of the file, and of each folder above it. What lies in a package is the code's own."""
        packages = tuple(
            path.removesuffix("__init__.py") for path in self.layout.files if path.endswith("/__init__.py")
        )
        found = defaultdict(list)
        for path in self.layout.files:
            if not (_NO_DATA.fullmatch(path) or path.startswith(packages) or self.layout.is_spec(path)):
                *folders, name = path.split("/")
                for key in (name, *(f"{folder}/" for folder in folders)):
                    found[key].append(path)
        return found


def _returns_a_value(node: ast.AST) -> bool:
    return isinstance(node, ast.Return) and node.value is not None and ast.unparse(node.value) not in ("None", "True")


def _is_assertion(node: ast.AST) -> bool:
    if isinstance(node, ast.Raise):
        return node.exc is not None and (_called(node.exc) or _last_name(node.exc)) == "AssertionError"
    is_call = isinstance(node, ast.Expr) and _ASSERTING_CALL.fullmatch(_called(node.value) or "")
    return isinstance(node, ast.Assert) or bool(is_call)


def is_check(node: ast.stmt) -> bool:
    """A statement that a passing test runs for its verdict."""
    if isinstance(node, ast.With | ast.AsyncWith):
        return any(_called(one.context_expr) in ("raises", "warns", "assertRaises") for one in node.items)
    match node:
        case ast.Expr(ast.Call(ast.Name(name) | ast.Attribute(ast.Name("self"), name))):  # it may be a helper
            return name not in _NO_VERDICT
        case ast.Expr(call):
            return bool(_CHECKING_NAME.fullmatch(_called(call) or ""))
    return isinstance(node, ast.Assert) and not isinstance(node.test, ast.Constant)


def predicates_in(nodes: Sequence[ast.AST]) -> set[str]:
    """Functions whose answer is an assertion's, as in `assert is_sorted(result)`."""
    answers, values = [answer for node in nodes for answer in _asserted(node)], defaultdict(list)
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), value=ast.expr() as value):
                values[name].append(value)
    for answer in answers:
        match answer:
            case ast.BoolOp(values=parts) | ast.Call(ast.Name("all" | "any" | "bool"), parts):
                answers += parts
            case ast.Call(ast.Name("map"), [function, *_]):
                answers.append(ast.Call(function, [], []))
            case ast.UnaryOp(operand=part) | ast.GeneratorExp(part) | ast.ListComp(part) | ast.NamedExpr(value=part):
                answers.append(part)
            case ast.Compare(part, comparators=[ast.Constant(bool())]):
                answers.append(part)
            case ast.Name(name):
                answers += values.pop(name, ())
            case ast.Attribute(attr=name):  # a property, such as `tree.is_balanced`
                answers.append(ast.Call(ast.Name(name), [], []))
    return set(filter(None, map(_called, answers)))


def _asserted(node: ast.AST) -> list[ast.expr]:
    """What it takes for true or false."""
    match node:
        case ast.Assert(test):
            return [test]
        case ast.If(test, body, orelse) if any(map(_is_failure, (*body, *orelse))):
            return [test]
        case ast.Call(args=[first, *others]) if _ASSERTING_CALL.fullmatch(name := _called(node) or ""):
            is_against_a_truth = any(ast.unparse(one) in ("True", "False") for one in others[:1])
            return [first] if is_against_a_truth or name.lower().endswith(("true", "false", "assert_")) else []
    return []


def _is_failure(statement: ast.stmt) -> bool:
    match statement:
        case ast.Raise() | ast.Assert(ast.Constant(False)):
            return True
    return isinstance(statement, ast.Expr) and _called(statement.value) == "fail"


def _assertions(function: Function) -> Iterator[ast.stmt]:
    """Of a function that does work too, each with the `if` that guards it."""
    for node in ast.walk(function):
        if isinstance(node, ast.If) and any(isinstance(one, ast.Raise) and _is_assertion(one) for one in node.body):
            yield ast.Assert(ast.UnaryOp(ast.Not(), node.test))
        elif isinstance(node, ast.Assert | ast.Expr) and _is_assertion(node):
            yield node


def _without_messages(statement: ast.stmt) -> ast.stmt:
    statement = Neutraliser(lambda marker: True).visit(copy.deepcopy(statement)) or ast.Pass()
    for node in ast.walk(statement):
        if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
            node.exc = node.exc.func
    return statement
