"""The places in a project's own files that write a given file: a script, a rule of a Makefile, or a command.

Nothing here runs the project. A file that only mentions another, or that writes something else, is no recipe for it.
"""

import ast
import fnmatch
import posixpath
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

_OPENS_FOR_WRITING = re.compile(r"[wxa][bt+]*")
# Called on a path, as in `path.write_text(text)`.
_WRITING_METHOD = re.compile(r"write_(text|bytes)")
# Given a path, as in `numpy.save(path, array)` or `frame.to_csv(path)`.
_WRITING_FUNCTION = re.compile(r"save\w*|dump|write_\w+|to_(csv|json|parquet|pickle|feather|hdf)")
# These create a database where there is none.
_DATABASES = ("sqlite3.connect", "shelve.open")
_OUTPUT_OF_A_COMMAND = re.compile(r"""(?:>|(?<!\S)-o|(?<!\S)--out[\w-]*=?)\s*["']?([^\s"';&|]+)""")
_MAKE_VARIABLE = re.compile(r"^(\w+) *[:?]?= *(.*)$", re.MULTILINE)
_MAKE_RULE = re.compile(r"^([^\s:#=][^:=\n]*):(?!=).*(?:\n\t.*)*", re.MULTILINE)


class Recipe(NamedTuple):
    file: str
    text: str
    """The part of the file that makes the product, and so names its inputs. Of a script, that is all."""


def recipes_in(file: str, text: str, product: str) -> list[Recipe]:
    if not file.endswith(".py"):
        return [Recipe(file, command) for command in _commands_that_write(file, text, product)]
    if any(_is_path_of(target, product) for target in _targets_of_a_script(text)):
        return [Recipe(file, text)]
    return []


def parse(text: str) -> ast.Module:
    """Empty for a file that this Python cannot read."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def _is_path_of(target: str, product: str) -> bool:
    """`target` is the end of a path, with `*` for any part that is computed."""
    parts = [part for part in target.split("/") if part not in ("", ".", "..")]
    ending = "/".join(parts)
    without_suffix = posixpath.splitext(ending)[0]
    if not parts or parts[-1] == "*" or not without_suffix.strip("*/"):
        return False  # it would fit any file of a folder, or of a kind
    return fnmatch.fnmatchcase(f"/{product}", f"*/{ending.removeprefix('*/')}")


def _commands_that_write(file: str, text: str, product: str) -> Iterator[str]:
    text = text.replace("\\\n", " ")
    if posixpath.basename(file).lower().endswith(("makefile", ".mk")):
        for name, value in reversed(_MAKE_VARIABLE.findall(text)):
            text = text.replace(f"$({name})", value).replace(f"${{{name}}}", value)
        for rule in _MAKE_RULE.finditer(text):
            if any(_is_path_of(target, product) for target in rule[1].split()):
                yield rule[0]
    for line in text.splitlines():
        if any(_is_path_of(target, product) for target in _OUTPUT_OF_A_COMMAND.findall(line)):
            yield line


def _targets_of_a_script(text: str) -> Iterator[str]:
    module = parse(text)
    paths = _Paths(module)
    for call in ast.walk(module):
        if not isinstance(call, ast.Call):
            continue
        for expression in _written_by(call):
            yield from paths.of(expression)
        for argument in call.args[:1]:
            # It may be a command, as one text or as a list of words.
            words = argument.elts if isinstance(argument, ast.List | ast.Tuple) else [argument]
            command = " ".join(min(paths.of(word)) for word in words)
            yield from _OUTPUT_OF_A_COMMAND.findall(command)


def _written_by(call: ast.Call) -> list[ast.expr]:
    """The expressions that may give the path to which this call writes."""
    name = _name_of(call.func)
    owner = [call.func.value] if isinstance(call.func, ast.Attribute) else []
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    if name == "open" and any(map(_is_a_mode_for_writing, arguments)):
        return [*owner, *call.args[:1]]
    if _WRITING_METHOD.fullmatch(name):
        return owner
    if _WRITING_FUNCTION.fullmatch(name) or (owner and f"{_name_of(owner[0])}.{name}" in _DATABASES):
        return arguments
    return []


def _is_a_mode_for_writing(argument: ast.expr) -> bool:
    return isinstance(argument, ast.Constant) and bool(_OPENS_FOR_WRITING.fullmatch(str(argument.value)))


def _name_of(node: ast.AST) -> str:
    """Its last name, as `c` in `a.b.c`."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


class _Paths:
    """What the expressions of one script may stand for as paths. It goes by names, and knows no scopes or order."""

    def __init__(self, module: ast.Module) -> None:
        self._values: dict[str, list[ast.expr]] = defaultdict(list)
        self._known: dict[str, set[str]] = {}
        functions = {node.name: node for node in ast.walk(module) if isinstance(node, ast.FunctionDef)}
        for node in ast.walk(module):
            for name, value in _bindings(node, functions):
                self._values[name].append(value)

    def of(self, node: ast.expr) -> set[str]:
        """Never empty. `*` stands for whatever is not written out."""
        match node:
            case ast.Constant(value=str(text)):
                return {text}
            case ast.Name() | ast.Attribute():
                return self._of_name(_name_of(node))
            case ast.JoinedStr(values=parts):
                return self._joined(parts, "")
            case ast.FormattedValue(value=value):
                return self.of(value)
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return self._joined([left, right], "")
            case ast.BinOp(left=left, op=ast.Div(), right=right):
                return self._joined([left, right], "/")
            case ast.Call(args=[_, *_] as parts):  # such as `Path(...)`, `os.path.join(...)` or `with_name(...)`
                return self._joined(parts, "/")
            case ast.Call(func=ast.Attribute(value=owner)):  # such as `path.resolve()`
                return self.of(owner)
        return {"*"}

    def _of_name(self, name: str) -> set[str]:
        if name not in self._known:
            self._known[name] = {"*"}  # for a name that is defined by itself
            found = [self.of(value) for value in self._values[name]]
            self._known[name] = set().union(*found) or {"*"}
        return self._known[name]

    def _joined(self, parts: list[ast.expr], separator: str) -> set[str]:
        """Only the last part may have several values, or their combinations would have no bound."""
        if not parts:
            return {""}
        start = ""
        for part in parts[:-1]:
            values = self.of(part)
            start += (min(values) if len(values) == 1 else "*") + separator
        return {start + ending for ending in self.of(parts[-1])}


def _bindings(node: ast.AST, functions: dict[str, ast.FunctionDef]) -> Iterator[tuple[str, ast.expr]]:
    match node:
        case ast.Assign(targets=targets, value=value):
            for target in targets:
                yield _name_of(target), value
        case ast.AnnAssign(target=target, value=ast.expr() as value):
            yield _name_of(target), value
        case ast.arguments(args=parameters, defaults=defaults):
            for parameter, default in zip(reversed(parameters), reversed(defaults), strict=False):
                yield parameter.arg, default
        case ast.Call(func=ast.Name(id=name), args=arguments) if name in functions:
            for parameter, argument in zip(functions[name].args.args, arguments, strict=False):
                yield parameter.arg, argument
