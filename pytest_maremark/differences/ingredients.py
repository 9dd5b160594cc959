"""The values from which variants are made: those of the changed code, and those of other tests.

A *seed* is a script as a test made it. A *target* is a function that the patch changed or affects.
"""

import ast
import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

from pytest_maremark.costs.enlarging.patterns import samples_of_a_pattern

from . import thresholds
from .inside.messages import Description, Parameter
from .scripts import Node, Path, nodes_in, source_of, variable_assigned_by

Value = TypeVar("Value")

VALUES_BY_TYPE = {
    "bool": ("True", "False"),
    "int": ("0", "1", "2"),
    "float": ("0.0", "0.5", "1"),
    "str": ("''", "'a'"),
    "bytes": ("b''", "b'a'"),
    "None": ("None",),
    "Optional": ("None",),
    "tuple": ("()",),
    **dict.fromkeys(("list", "List", "Sequence", "Iterable", "Collection"), ("[]",)),
    **dict.fromkeys(("dict", "Dict", "Mapping"), ("{}",)),
}
"""The source of some values of each type that an annotation or a check may name."""
_LOOKS_LIKE_A_PATTERN = re.compile(r"\\[dswb]|\[\^?.+\]|\(\?|[)\]][*+?]|\w\|\w")
_LITERAL_ANNOTATION = re.compile(r"Literal\[(.*?)\]")
_NOT_FINITE = re.compile(r"is(finite|nan|inf)|nan|inf")


class Argument(NamedTuple):
    """What a call passes for one parameter."""

    path: Path
    node: Node
    key: tuple[str, str | int]
    """The callee's name, and the parameter's name or else its position."""
    parameter: Parameter | None


class Stock(Generic[Value]):
    """Values of the changed code, among which those of its changed lines are the likeliest."""

    def __init__(self) -> None:
        self.every: list[Value] = []
        self._changed: list[Value] = []

    def add(self, value: Value, *, is_changed: bool) -> None:
        for values in (self.every, self._changed) if is_changed else (self.every,):
            if value not in values:
                values.append(value)

    def likely(self, chance: random.Random) -> list[Value]:
        """Returns those to choose one from."""
        return self._changed if self._changed and chance.random() < thresholds.CHANCE_OF_A_CHANGED_VALUE else self.every


class Ingredients:
    def __init__(self, is_public: Callable[[str], bool]) -> None:
        self._is_public = is_public
        self.words: Stock[str] = Stock()
        """Short texts that the changed code looks for."""
        self.numbers: Stock[float] = Stock()
        self.checked_values: list[str] = []
        """The source of each value, or of a sample of each type, that a changed line checks for by `is` or by type."""
        self.statements: dict[str, dict[str, Node]] = defaultdict(dict)
        """Those of the seeds that do something to a variable, by its name and then by their source."""
        self.texts_of_tests: list[str] = []
        self.description = Description({}, {})
        self.passed: dict[tuple[str, str | int], dict[str, Node]] = defaultdict(dict)
        """What the seeds pass for each parameter, by its source."""
        self.handles_nan = False
        """The changed code has a word for what is no finite number, so such a value is a plausible input."""
        self._noted: set[object] = set()

    def add_code(self, syntax: ast.AST, changed_lines: Iterable[int]) -> set[str]:
        """Takes the constants of a target, of which those in its changed lines count most.

        Returns the names that those lines call.
        """
        lines = set(changed_lines)
        called = set()
        for node in _without_prose(syntax):
            name = getattr(node, "id", None) or getattr(node, "attr", "")
            self.handles_nan |= bool(_NOT_FINITE.fullmatch(name))
            is_changed = getattr(node, "lineno", 0) in lines
            match node:
                case ast.Constant(value=value):
                    self._add(value.decode("latin-1") if isinstance(value, bytes) else value, is_changed=is_changed)
                case ast.BinOp(left=ast.Constant(value=int(left)), right=ast.Constant(value=int(right))):
                    self._add(_folded(left, node.op, right), is_changed=is_changed)
                case ast.Compare(ops=[ast.Is() | ast.IsNot()], comparators=[ast.Constant(value=value)]) if is_changed:
                    self.checked_values.append(repr(value))
                case ast.Call(func=ast.Name(id="isinstance"), args=[_, types]) if is_changed:
                    for word in re.findall(r"\w+", ast.unparse(types)):
                        self.checked_values += VALUES_BY_TYPE.get(word, ())
                case ast.Call(func=ast.Name(id=callee) | ast.Attribute(attr=callee)) if is_changed:
                    called.add(callee)
        return called

    def add_noted(self, on_the_parent: Sequence[object], on_the_patch: Sequence[object]) -> None:
        """Takes what the changed lines had at hand as a seed ran.

        A number that only one tree has may be a time or an address, which would be another one in the next run.
        """
        numbers = [value for value in on_the_patch if value in on_the_parent and not isinstance(value, str)]
        texts = [value for value in (*on_the_parent, *on_the_patch) if isinstance(value, str)]
        for value in (*numbers, *texts):
            if value not in self._noted:
                self._noted.add(value)
                if not isinstance(value, str) or self._is_public(value):
                    self._add(value, is_changed=False)

    def _add(self, value: object, *, is_changed: bool) -> None:
        if isinstance(value, int | float) and not isinstance(value, bool):
            self.numbers.add(value, is_changed=is_changed)
        elif isinstance(value, str) and _LOOKS_LIKE_A_PATTERN.search(value):
            for sample in samples_of_a_pattern(value):
                self.words.add(sample, is_changed=is_changed)
        elif isinstance(value, str) and 0 < len(value) <= thresholds.LONGEST_NOTED_TEXT:
            self.words.add(value, is_changed=is_changed)

    def add_test(self, syntax: ast.AST) -> None:
        """Takes the texts of a test's source, with those of its parameters."""
        for node in _without_prose(syntax):
            match node:
                case ast.Constant(value=str(text)) if 0 < len(text) <= thresholds.LONGEST_TEXT_OF_ANOTHER_TEST:
                    self.texts_of_tests.append(text)

    def add_description(self, description: Description) -> None:
        self.description.parameters.update(description.parameters)
        self.description.members.update(description.members)

    def add_seed(self, script: Node) -> None:
        """Takes the arguments and the statements of a seed that names no variable of its test."""
        *statements, _ = script.children
        variables = {name for name in map(variable_assigned_by, statements) if name}
        for statement in statements:
            source = source_of(statement)
            used = variables.intersection(re.findall(r"\w+", re.sub(r"'[^']*'", "", source)))
            if len(used) == 1 and not variable_assigned_by(statement):
                self.statements[used.pop()].setdefault(source, statement)
        for path, node in nodes_in(script):
            for argument in self.arguments_of(node, path):
                source = source_of(argument.node)
                if variables.isdisjoint(re.findall(r"\w+", source)) or argument.node.kind == "constant":
                    self.passed[argument.key].setdefault(source, argument.node)

    def parameters_of(self, call: Node) -> list[Parameter]:
        return self.description.parameters.get(call.value, [])

    def arguments_of(self, call: Node, path: Path) -> list[Argument]:
        """Takes any node. The value in `doc[key] = value` counts as an argument too."""
        if call.kind == "code" and call.value[0].endswith("[") and call.value[-2:] == ("] = ", ""):
            return [Argument((*path, len(call.children) - 1), call.children[-1], ("[]=", 0), None)]
        if call.kind != "call":
            return []
        parameters = self.parameters_of(call)
        by_name = {parameter.name: parameter for parameter in parameters}
        by_position = {parameter.position: parameter for parameter in parameters}
        arguments = []
        for position, node in enumerate(call.children[1:]):
            its_path = (*path, position + 1)
            if node.kind == "keyword":
                key = (call.value, node.value)
                arguments.append(Argument((*its_path, 0), node.children[0], key, by_name.get(node.value)))
            elif not (node.kind == "code" and node.value[0].startswith("*")):
                parameter = by_position.get(position)
                key = (call.value, parameter.name if parameter else position)
                arguments.append(Argument(its_path, node, key, parameter))
        return arguments


def choices_of(parameter: Parameter | None) -> list[object]:
    """Returns the values of an annotation such as `Literal["up", "down"]`, or none for any other."""
    literal = _LITERAL_ANNOTATION.search(parameter.annotation) if parameter else None
    if not literal:
        return []
    try:
        return list(ast.literal_eval(f"[{literal[1]}]"))
    except (ValueError, SyntaxError):
        return []


def _folded(left: int, operator: ast.operator, right: int) -> int | None:
    """Returns the value of a bound that is written as `10**6`, `60 * 60` or `1 << 16`."""
    if isinstance(operator, ast.Mult):
        return left * right
    if not 0 <= right <= thresholds.LARGEST_EXPONENT:
        return None
    if isinstance(operator, ast.Pow):
        return int(left**right)
    return left << right if isinstance(operator, ast.LShift) else None


def _without_prose(syntax: ast.AST) -> list[ast.AST]:
    """Returns all nodes but docstrings and the messages of errors."""
    nodes = [syntax]
    for node in nodes:  # The list grows as it is walked.
        is_a_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if not (is_a_docstring or isinstance(node, ast.Raise)):
            nodes += ast.iter_child_nodes(node)
    return nodes
