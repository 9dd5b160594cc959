"""Reads from a Python script's syntax which files it writes and which modules it imports. The script is never run.

A path is seldom written out whole, as in `Path(root, "gen") / f"{name}.py"`. So each expression is turned into the
*patterns* that it may stand for, with `*` for every part that is computed. Here that would be `*/gen/*.py`.
"""

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator

OUTPUT_OF_A_COMMAND = re.compile(r"""(?:>|(?<!\S)-o|(?<!\S)--out[\w-]*=?)\s*["']?([^\s"';&|]+)""")
"""Finds the path that a shell command writes to, after `>`, `-o` or an option such as `--output`."""

_MODE_FOR_WRITING = re.compile(r"[wxa][bt+]*")

# These are called on a path, as in `path.write_text(text)`.
_WRITING_METHOD = re.compile(r"write_(text|bytes)")

# These are given a path, as in `numpy.save(path, array)` or `frame.to_csv(path)`.
_WRITING_FUNCTION = re.compile(r"save\w*|dump|write_\w+|to_(csv|json|parquet|pickle|feather|hdf)")

# These create a database where there is none.
_DATABASE_FUNCTIONS = ("sqlite3.connect", "shelve.open")


def parse(text: str) -> ast.Module:
    """Returns the syntax of a script, or an empty module if this Python cannot read it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def imported_modules(path: str, text: str) -> Iterator[str]:
    """Yields the names of the modules that the script at `path` may import.

    `from a import b` gives both `a` and `a.b`, since `b` may be a module. A relative import is resolved by the folders
    of `path`.
    """
    for node in ast.walk(parse(text)):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield alias.name
        elif isinstance(node, ast.ImportFrom):
            parts = path.split("/")[: -node.level] if node.level else []
            if node.module:
                parts.append(node.module)
            module = ".".join(parts)
            yield module
            for alias in node.names:
                yield f"{module}.{alias.name}"


def written_paths(text: str) -> Iterator[str]:
    """Yields the patterns of the paths that a script writes to, by itself or through a command that it runs."""
    module = parse(text)
    patterns = _PathPatterns(module)
    for node in ast.walk(module):
        if not isinstance(node, ast.Call):
            continue
        for expression in _paths_written_by(node):
            yield from patterns.of(expression)
        if node.args:
            command = _as_a_command(node.args[0], patterns)
            yield from OUTPUT_OF_A_COMMAND.findall(command)


def _as_a_command(argument: ast.expr, patterns: "_PathPatterns") -> str:
    """Reads an argument as a command line, which may be given as one text or as a list of words."""
    words = argument.elts if isinstance(argument, ast.List | ast.Tuple) else [argument]
    # Of several patterns for a word, `min` picks the same one in every run.
    return " ".join(min(patterns.of(word)) for word in words)


def _paths_written_by(call: ast.Call) -> list[ast.expr]:
    """Returns the expressions that may give the path to which a call writes."""
    function_name = _last_name(call.func)
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    receivers = []  # This holds `path` for `path.open()`, and nothing for a plain function.
    qualified_name = function_name
    if isinstance(call.func, ast.Attribute):
        receivers.append(call.func.value)
        qualified_name = f"{_last_name(call.func.value)}.{function_name}"

    if function_name == "open" and any(_is_a_mode_for_writing(argument) for argument in arguments):
        return [*receivers, *call.args[:1]]
    if _WRITING_METHOD.fullmatch(function_name):
        return receivers
    if _WRITING_FUNCTION.fullmatch(function_name) or qualified_name in _DATABASE_FUNCTIONS:
        return arguments
    return []


def _is_a_mode_for_writing(argument: ast.expr) -> bool:
    return isinstance(argument, ast.Constant) and bool(_MODE_FOR_WRITING.fullmatch(str(argument.value)))


def _last_name(node: ast.AST) -> str:
    """Returns `c` for both `c` and `a.b.c`, and an empty text for an expression of any other form."""
    if isinstance(node, ast.Attribute):
        return node.attr
    if isinstance(node, ast.Name):
        return node.id
    return ""


class _PathPatterns:
    """Works out the paths that the expressions of one script may stand for.

    It goes by names alone, and knows no scopes or order: a name stands for every value that the script ever gives it.
    """

    def __init__(self, module: ast.Module) -> None:
        self._values_by_name: dict[str, list[ast.expr]] = defaultdict(list)
        self._patterns_by_name: dict[str, set[str]] = {}
        functions = {node.name: node for node in ast.walk(module) if isinstance(node, ast.FunctionDef)}
        for node in ast.walk(module):
            for name, value in _bindings(node, functions):
                self._values_by_name[name].append(value)

    def of(self, node: ast.expr) -> set[str]:
        """Returns the patterns of an expression. There is always one, since `*` stands for whatever is unknown."""
        match node:
            case ast.Constant(value=str(text)):
                return {text}
            case ast.Name() | ast.Attribute():
                return self._of_name(_last_name(node))
            case ast.JoinedStr(values=parts):
                return self._joined(parts, "")
            case ast.FormattedValue(value=value):
                return self.of(value)
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return self._joined([left, right], "")
            case ast.BinOp(left=left, op=ast.Div(), right=right):
                return self._joined([left, right], "/")
            case ast.Call(args=arguments) if arguments:  # As in `Path(...)`, `os.path.join(...)` or `with_name(...)`.
                return self._joined(arguments, "/")
            case ast.Call(func=ast.Attribute(value=receiver)):  # As in `path.resolve()`.
                return self.of(receiver)
        return {"*"}

    def _of_name(self, name: str) -> set[str]:
        if name not in self._patterns_by_name:
            # This placeholder ends the recursion for a name that is defined by itself, as in `path = path / "x"`.
            self._patterns_by_name[name] = {"*"}
            patterns: set[str] = set()
            for value in self._values_by_name[name]:
                patterns |= self.of(value)
            self._patterns_by_name[name] = patterns or {"*"}
        return self._patterns_by_name[name]

    def _joined(self, parts: list[ast.expr], separator: str) -> set[str]:
        """Returns the patterns of these parts in a row.

        Only the last part may have several patterns, or their combinations would have no bound.
        """
        if not parts:
            return {""}
        *leading_parts, last_part = parts
        start = ""
        for part in leading_parts:
            patterns = self.of(part)
            start += min(patterns) if len(patterns) == 1 else "*"
            start += separator
        return {start + ending for ending in self.of(last_part)}


def _bindings(node: ast.AST, functions: dict[str, ast.FunctionDef]) -> Iterator[tuple[str, ast.expr]]:
    """Yields each name to which a node gives a value, with that value.

    An assignment does so, as does a parameter's default, and a call of one of the script's own `functions`.
    """
    match node:
        case ast.Assign(targets=targets, value=value):
            for target in targets:
                yield _last_name(target), value
        case ast.AnnAssign(target=target, value=ast.expr() as value):
            yield _last_name(target), value
        case ast.arguments(args=parameters, defaults=defaults):
            # The defaults belong to the last parameters.
            for parameter, default in zip(reversed(parameters), reversed(defaults), strict=False):
                yield parameter.arg, default
        case ast.Call(func=ast.Name(id=name), args=arguments) if name in functions:
            parameters = functions[name].args.args
            for parameter, argument in zip(parameters, arguments, strict=False):
                yield parameter.arg, argument
