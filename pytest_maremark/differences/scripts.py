"""A script as a tree that is quick to change and to write out.

Only what can be varied has a node of its own: constants, collections and calls. All other syntax stays as pieces of
text around those. Nodes never change, so a variant shares all but one branch with the script that it came from.

A *script* is a few statements that end in an expression. A *path* leads from its root to a node, by the position of
each child.
"""

import ast
import copy
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from .inside.messages import ANSWER, ARGUMENT

Kind = Literal["script", "constant", "list", "tuple", "set", "dict", "pair", "call", "keyword", "code", "scope"]
Path = tuple[int, ...]

COLLECTIONS = ("list", "tuple", "set", "dict")
_BRACKETS = {"list": ("[", "]"), "tuple": ("(", ")"), "set": ("{", "}"), "dict": ("{", "}")}
_KINDS_OF_DISPLAYS: dict[type, Kind] = {ast.List: "list", ast.Tuple: "tuple", ast.Set: "set"}
_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.FunctionDef, ast.ClassDef)
_CONSTANT_TYPES = (type(None), bool, int, float, str, bytes)
_MOST_INNER_CALLS = 2
"""Calls that lie deeper only make the arguments of others."""
_SUMMARIES = ("len", "isinstance", "type", "bool")
_DATE_FIELDS = 3
_HOLE = "_maremark_hole_"


class Node(NamedTuple):
    """One part of a script.

    kind         value                         children
    script       None                          its statements, and last its expression
    constant     the value                     none
    list, ...    None                          the items, which for a dict are pairs
    pair         None                          the key and the value
    call         the last name of the callee   the callee and the arguments
    keyword      its name                      the argument
    code         the texts around its children the parts that can be varied
    scope        likewise. It is code with variables of its own, such as a lambda.
    """

    kind: Kind
    value: Any = None
    children: tuple["Node", ...] = ()
    is_public: bool = True
    """A constant is not public if it was made from a test's text that stands in no tracked file."""

    def with_children(self, children: Any) -> "Node":
        return Node(self.kind, self.value, tuple(children))


def constant(value: object, *, is_public: bool = True) -> Node:
    return Node("constant", value, (), is_public)


def code(source: str) -> Node:
    """Returns a node that is never varied."""
    return Node("code", (source,))


def nodes_in(node: Node, path: Path = ()) -> Iterator[tuple[Path, Node]]:
    yield path, node
    for position, child in enumerate(node.children):
        yield from nodes_in(child, (*path, position))


def node_at(node: Node, path: Path) -> Node:
    for position in path:
        node = node.children[position]
    return node


def replaced(node: Node, path: Path, new_node: Node) -> Node:
    if not path:
        return new_node
    children = list(node.children)
    children[path[0]] = replaced(children[path[0]], path[1:], new_node)
    return node.with_children(children)


def inner_expressions_of(node: Node) -> list[Node]:
    """Returns the calls and other parts that an expression is made from, as `parse(x)` in `parse(x)[0].name`."""
    if node.kind == "scope":
        return []
    inner = []
    for position, child in enumerate(node.children):
        is_a_callee = node.kind == "call" and position == 0
        if child.kind == "call" or (child.kind == "code" and not is_a_callee):
            inner.append(child)
        inner += inner_expressions_of(child)
    return inner


def variable_assigned_by(statement: Node) -> str:
    """Returns the name in `name = value`, or that of a class or a function. For any other statement it is empty."""
    if statement.kind not in ("code", "scope"):
        return ""
    assignment = re.search(r"^(?:class |def |async def )?(\w+)(?: = |[(:])", statement.value[0], re.MULTILINE)
    return assignment[1] if assignment else ""


def is_a_date(node: Node) -> bool:
    if node.kind != "call" or node.value not in ("date", "datetime"):
        return False
    positional = [argument for argument in node.children[1:] if argument.kind != "keyword"]
    return len(positional) >= _DATE_FIELDS and all(type(argument.value) is int for argument in positional)


def shape_of(node: Node) -> object:
    """Returns what two scripts share if they differ only in their data."""
    if node.kind == "constant" or node.kind in COLLECTIONS:
        return node.kind, type(node.value)
    return node.value, *map(shape_of, node.children)


def with_its_inner_calls(script: Node) -> list[Node]:
    """Returns the script, and others that end in the outermost calls of its expression, whose values tell more."""
    *statements, expression = script.children
    calls = [inner for inner in inner_expressions_of(expression) if inner.kind == "call" and inner.children[1:]]
    inner_scripts = [script.with_children([*statements, call]) for call in calls[:_MOST_INNER_CALLS]]
    tells_less = expression.kind == "call" and expression.value in _SUMMARIES
    return inner_scripts if inner_scripts and tells_less else [script, *inner_scripts]


# From source to nodes


def parse_script(source: str, is_public: Callable[[str], bool]) -> Node:
    """Returns the tree of a script. A variable that is read only once is replaced by its value."""
    statements = with_single_uses_inlined(ast.parse(source).body)
    last = statements[-1]
    assert isinstance(last, ast.Expr)
    return Node("script", None, tuple(_node_of(part, is_public) for part in (*statements[:-1], last.value)))


def parse_expression(source: str) -> Node:
    return _node_of(ast.parse(source, mode="eval").body, lambda _: True)


def _node_of(syntax: ast.AST, is_public: Callable[[str], bool]) -> Node:
    def nodes_of(*parts: Any) -> tuple[Node, ...]:
        return tuple(_node_of(part, is_public) for part in parts)

    match syntax:
        case ast.Constant(value=str(text)):
            return constant(text, is_public=is_public(text))
        case ast.Constant(value=bytes(content)):
            return constant(content, is_public=is_public(content.decode("latin-1")))
        case ast.Constant(value=value) if type(value) in _CONSTANT_TYPES:
            return constant(value)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number) | float(number))):
            return constant(-number)
        case ast.Call(func=ast.Name(id="float"), args=[ast.Constant(value="nan" | "inf" | "-inf" as word)]):
            return constant(float(word))
        case ast.List(elts=items, ctx=ast.Load()) | ast.Tuple(elts=items, ctx=ast.Load()) | ast.Set(elts=items):
            if not any(isinstance(item, ast.Slice) for item in items):
                return Node(_KINDS_OF_DISPLAYS[type(syntax)], None, nodes_of(*items))
        case ast.Dict(keys=keys, values=values) if all(keys):
            return Node(
                "dict", None, tuple(Node("pair", None, nodes_of(*pair)) for pair in zip(keys, values, strict=True))
            )
        case ast.Call(func=callee, args=arguments, keywords=keywords):
            name = getattr(callee, "id", None) or getattr(callee, "attr", "")
            return Node("call", name, nodes_of(callee, *arguments, *keywords))
        case ast.keyword(arg=str(name), value=value):
            return Node("keyword", name, nodes_of(value))
    return _code_around_its_parts(syntax, is_public)


def _code_around_its_parts(syntax: ast.AST, is_public: Callable[[str], bool]) -> Node:
    syntax = copy.deepcopy(syntax)
    holes = _Holes(syntax)
    with_holes = syntax if isinstance(syntax, ast.JoinedStr) else holes.generic_visit(syntax)
    pieces = re.split(rf"{_HOLE}(\d+)", ast.unparse(with_holes))
    texts = pieces[::2]
    needs_brackets = isinstance(syntax, ast.expr) and not isinstance(
        syntax, ast.Name | ast.Attribute | ast.Subscript | ast.Starred | ast.Slice | ast.Tuple | ast.List
    )
    if needs_brackets:
        texts[0] = f"({texts[0]}"
        texts[-1] = f"{texts[-1]})"
    children = tuple(_node_of(holes.parts[int(number)], is_public) for number in pieces[1::2])
    has_a_scope = any(isinstance(node, _SCOPES) for node in ast.walk(with_holes))
    return Node("scope" if has_a_scope else "code", tuple(texts), children)


class _Holes(ast.NodeTransformer):
    """Puts a numbered name in place of each outermost part that has a node of its own."""

    def __init__(self, syntax: ast.AST) -> None:
        self.parts: list[ast.AST] = []
        # The `0` of `parse(text)[0]` picks a part of a result, and is no input.
        self._index = None
        if isinstance(syntax, ast.Subscript) and ast.unparse(syntax.slice).lstrip("-").isdigit():
            self._index = syntax.slice

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.JoinedStr | ast.pattern) or node is self._index:
            return node
        is_a_value = isinstance(node, ast.Constant | ast.Call | ast.Dict | ast.Set | ast.UnaryOp)
        is_a_display = isinstance(node, ast.List | ast.Tuple) and isinstance(node.ctx, ast.Load)
        has_a_slice = any(isinstance(item, ast.Slice) for item in getattr(node, "elts", ()))
        is_a_read_of_a_part = isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Load)
        if is_a_value or is_a_read_of_a_part or (is_a_display and not has_a_slice):
            self.parts.append(node)
            return ast.Name(f"{_HOLE}{len(self.parts) - 1}")
        return self.generic_visit(node)


def with_single_uses_inlined(statements: list[ast.stmt], but: str = "") -> list[ast.stmt]:
    """Returns the statements without each `name = value` whose name is used once, with that value in its place."""
    statements = list(statements)
    for statement in list(statements):
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if name != but:
                later = statements[statements.index(statement) + 1 :]
                if _is_read_once(name, later):
                    for user in later:
                        _Inlining(name, value).visit(user)
                    statements.remove(statement)
    return statements


def _is_read_once(name: str, statements: list[ast.stmt]) -> bool:
    """A use inside a function or a comprehension may run again and again, and one in a target changes the value."""
    uses: Counter[str] = Counter()
    for statement in statements:
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and node.id == name:
                uses["plain"] += 1
            if isinstance(node, (*_SCOPES, ast.JoinedStr)) or isinstance(
                getattr(node, "ctx", None), ast.Store | ast.Del
            ):
                uses["other"] += any(getattr(inner, "id", None) == name for inner in ast.walk(node))
    return uses["plain"] == 1 and not uses["other"]


class _Inlining(ast.NodeTransformer):
    def __init__(self, name: str, value: ast.expr) -> None:
        self._name = name
        self._value = value

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._value if node.id == self._name else node

    def visit_Call(self, call: ast.Call) -> ast.Call:
        """Also writes `f(*[1, 2], **{"a": 3})` as `f(1, 2, a=3)`."""
        self.generic_visit(call)
        arguments = []
        for argument in call.args:
            match argument:
                case ast.Starred(value=ast.List(elts=items) | ast.Tuple(elts=items)):
                    arguments += items
                case _:
                    arguments.append(argument)
        keywords = []
        for keyword in call.keywords:
            match keyword:
                case ast.keyword(arg=None, value=ast.Dict(keys=keys, values=values)) if all(map(_is_a_name, keys)):
                    names = [getattr(key, "value", "") for key in keys]
                    keywords += [ast.keyword(name, value) for name, value in zip(names, values, strict=True)]
                case _:
                    keywords.append(keyword)
        return ast.Call(call.func, arguments, keywords)


def _is_a_name(key: ast.expr | None) -> bool:
    return isinstance(key, ast.Constant) and isinstance(key.value, str) and key.value.isidentifier()


# From nodes to source


def source_of(node: Node) -> str:
    """Returns text that Python accepts. It may have more brackets than a person would write."""
    kind = node.kind
    if kind == "constant":
        return _source_of_a_constant(node.value)
    return _joined(node, [source_of(child) for child in node.children])


def _source_of_a_constant(value: object) -> str:
    text = repr(value)
    return f"float('{text}')" if text in ("nan", "inf", "-inf") else text


def _joined(node: Node, parts: list[str]) -> str:
    kind = node.kind
    if kind == "call":
        return f"{parts[0]}({', '.join(parts[1:])})"
    if kind == "keyword":
        return f"{node.value}={parts[0]}"
    if kind == "pair":
        return f"{parts[0]}: {parts[1]}"
    if kind == "script":
        return "\n".join(parts)
    if kind == "set" and not parts:
        return "set()"
    if kind in _BRACKETS:
        opening, closing = _BRACKETS[kind]
        comma = "," if kind == "tuple" and len(parts) == 1 else ""
        return f"{opening}{', '.join(parts)}{comma}{closing}"
    text: str = node.value[0]
    for child, part, piece in zip(node.children, parts, node.value[1:], strict=True):
        is_a_number = child.kind == "constant" and type(child.value) in (int, float)
        text += f"({part}){piece}" if is_a_number else part + piece  # As in `(-1) ** 2` and `(1).real`.
    return text


def runnable_source_of(script: Node) -> str:
    """Returns the script with its value assigned to `ANSWER`, and each mutable argument to a variable."""
    *statements, expression = script.children
    return "\n".join([*map(source_of, statements), f"{ANSWER} = {_with_named_arguments(expression, ())}"])


def _with_named_arguments(node: Node, path: Path) -> str:
    if node.kind not in ("call", "keyword", "code") or not node.children:
        return source_of(node)
    parts = []
    for position, child in enumerate(node.children):
        part = _with_named_arguments(child, (*path, position))
        is_an_argument = node.kind == "keyword" or (node.kind == "call" and position > 0)
        is_a_record = child.kind == "call" and child.value[:1].isupper()
        if (is_an_argument and child.kind in ("list", "set", "dict")) or is_a_record:
            part = f"({name_of_the_argument_at((*path, position))} := {part})"
        parts.append(part)
    return _joined(node, parts)


def name_of_the_argument_at(path: Path) -> str:
    """`path` begins at the script's last expression."""
    return ARGUMENT + "_".join(map(str, path))


def path_of_the_argument(name: str) -> Path:
    return tuple(int(position) for position in name.removeprefix(ARGUMENT).split("_"))
