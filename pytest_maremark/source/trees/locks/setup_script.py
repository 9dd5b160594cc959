"""Finds the requirements that stand as text in a `setup.py`. The script is never run.

The search starts at `install_requires` and `extras_require`, and follows names, lists, dictionaries and sums down to
their texts. It knows no scopes or branches: a name stands for every value that the script ever gives it.
"""

import ast
import re
from collections import Counter, defaultdict

from pytest_maremark.session.codes import syntax_of

ValuesByName = dict[str, list[ast.expr]]
"""Maps each variable and each keyword argument of a script to all the expressions that are given to it."""


def requirements_in(source: str) -> tuple[list[str], list[str]]:
    """Returns the requirements of a setup script, and those of all its extras."""
    values = _values_by_name(syntax_of(source))
    requirements = set(_lines_under("install_requires", values))
    # Two requirements for one distribution, without markers, lie in branches of which only a run would tell the live
    # one. So that distribution is left out.
    counts = Counter(_distribution_of(requirement) for requirement in requirements if ";" not in requirement)
    unambiguous = [requirement for requirement in requirements if counts[_distribution_of(requirement)] <= 1]
    return sorted(unambiguous), _lines_under("extras_require", values)


def _values_by_name(module: ast.Module) -> ValuesByName:
    values: ValuesByName = defaultdict(list)
    for node in ast.walk(module):
        match node:
            case (
                ast.keyword(arg=str(name), value=value)
                | ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AugAssign(target=ast.Name(id=name), value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ):
                values[name].append(value)
    return values


def _distribution_of(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0].lower()


def _lines_under(keyword: str, values: ValuesByName) -> list[str]:
    """Returns the lines of every text that may reach an argument of `setup()`, without comments and blank lines."""
    expressions = list(values[keyword])
    followed_names = {keyword}
    lines = []
    for expression in expressions:  # The list grows as the parts of each expression are found.
        text = _text_of(expression, values)
        if text is not None:
            lines += [line.partition(" #")[0].strip() for line in text.splitlines()]
            continue
        match expression:
            case ast.Name(id=name) if name not in followed_names:
                followed_names.add(name)
                expressions += values[name]
            case ast.List(elts=parts) | ast.Tuple(elts=parts) | ast.Dict(values=parts):
                expressions += parts
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                expressions += [left, right]
    return [line for line in lines if line]


def _text_of(expression: ast.expr, values: ValuesByName) -> str | None:
    """Returns the text of an expression that is put together from constants alone, and None for any other."""
    match expression:
        case ast.Constant(value=str(text)):
            return text
        case ast.Name(id=name) if len(values[name]) == 1 and isinstance(values[name][0], ast.Constant):
            parts = values[name]
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            parts = [left, right]
        case ast.JoinedStr(values=pieces):
            parts = [piece.value if isinstance(piece, ast.FormattedValue) else piece for piece in pieces]
        case _:
            return None

    whole_text = ""
    for part in parts:
        part_text = _text_of(part, values)
        if part_text is None:
            return None
        whole_text += part_text
    return whole_text
