"""The requirements that stand as text in a `setup.py`. It is never run."""

import ast
import re
from collections import Counter, defaultdict

from pytest_maremark.session.codes import syntax_of

Values = dict[str, list[ast.expr]]


def requirements_in(source: str) -> tuple[list[str], list[str]]:
    """Its own, and those of its extras."""
    module = syntax_of(source)
    values: Values = defaultdict(list)
    for node in ast.walk(module):
        match node:
            case ast.keyword(str(name), value) | ast.Assign([ast.Name(name)], value):
                values[name].append(value)
            case ast.AugAssign(ast.Name(name), value=value) | ast.AnnAssign(ast.Name(name), value=ast.expr() as value):
                values[name].append(value)
    main = set(_lines_under("install_requires", values))
    # Two for one distribution, without markers, lie in branches of which only a run would tell the live one.
    counts = Counter(_name(line) for line in main if ";" not in line)
    return sorted(line for line in main if counts[_name(line)] < 2), _lines_under("extras_require", values)


def _name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0].lower()


def _lines_under(keyword: str, values: Values) -> list[str]:
    found, seen, lines = list(values[keyword]), {keyword}, []
    for node in found:
        match node:
            case _ if (text := _text_of(node, values)) is not None:
                lines += [line.partition(" #")[0].strip() for line in text.splitlines()]
            case ast.Name(name) if name not in seen:
                seen.add(name)
                found += values[name]
            case ast.List(parts) | ast.Tuple(parts) | ast.Dict(values=parts):
                found += parts
            case ast.BinOp(left, ast.Add(), right):
                found += [left, right]
    return list(filter(None, lines))


def _text_of(node: ast.expr, values: Values) -> str | None:
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.Name(name) if len(values[name]) == 1 and isinstance(values[name][0], ast.Constant):
            parts = values[name]
        case ast.BinOp(left, ast.Add(), right):
            parts = [left, right]
        case ast.JoinedStr(pieces):
            parts = [one.value if isinstance(one, ast.FormattedValue) else one for one in pieces]
        case _:
            return None
    texts = [_text_of(part, values) for part in parts]
    return None if None in texts else "".join(map(str, texts))
