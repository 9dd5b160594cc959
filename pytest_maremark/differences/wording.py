"""Putting a confirmed difference into words: the call, both answers, and a line that pins the parent's answer.

A large result says little, so the call is narrowed to the part that differs, as in `parse(text)[0].name`. Each such
*view* is tried on both trees. A pin is only given once it has passed on the parent and failed on the patch.
"""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from pytest_maremark.record.text import clip

from . import thresholds
from .answers import differing_values
from .confirming import Confirmation
from .hosts import Host
from .inside.describing import Showing
from .inside.messages import ANSWER, ARGUMENT, RESULT, RESULT_AS_TEXT, Shown
from .inside.running import Text
from .scripts import code, node_at, path_of_the_argument, replaced, source_of, with_single_uses_inlined

_FIRST_NAME = re.compile(r"\w+")
_STEPS = re.compile(r"(?:\.\w+\b(?!\()|\[(?:\d+|'[^']*')\])*")
_NAME_OF_AN_ARGUMENT = "argument"
_CHARACTERS_BEFORE_A_DIFFERENCE = 30
"""Two long answers are shown from so far before the place at which they part."""


class Wording(NamedTuple):
    call: str
    parent: str
    patch: str
    pin: str = ""


class _View(NamedTuple):
    statements: list[str]
    expression: str


def wording_of(confirmation: Confirmation) -> Wording:
    contrast = confirmation.contrast
    assert contrast is not None
    seed = confirmation.candidate.tried.trial.origin.seed
    host = confirmation.host
    views = [_tidied(view) for view in _views_of(confirmation)]
    wordings = []
    for view in views:
        text = Text(
            seed.module, "\n".join([*seed.imports, *view.statements, f"{ANSWER} = {view.expression}"]), seed.variables
        )
        shown = host.ask(Showing(text))
        if shown is None or shown[0].text == shown[1].text:
            continue
        parent, patch = shown
        if contrast.kind in ("result", "argument") and (parent.raises or patch.raises):
            continue
        if parent.is_an_iterator or patch.is_an_iterator:
            view = view._replace(expression=f"list({view.expression})")
        wording = Wording(_on_one_line([*view.statements, view.expression]), *_where_they_part(parent, patch))
        for pin in _pins_of(view, parent, is_about_the_message=contrast.kind == "message"):
            imports = [line for line in (*seed.imports, *parent.imports) if line.rpartition(" ")[2] in _names_in(pin)]
            whole_pin = _on_one_line([*dict.fromkeys(imports), *pin])
            if _holds_only_on_the_parent(Text(seed.module, whole_pin, seed.variables), host):
                return wording._replace(pin=whole_pin)
        wordings.append(wording)
    if wordings:
        return wordings[0]
    whole = views[0]
    words = contrast.words.replace(ARGUMENT, "argument ")
    return Wording(_on_one_line([*whole.statements, whole.expression]), "one value", f"another: {words}")


def _views_of(confirmation: Confirmation) -> Iterator[_View]:
    """Yields the whole value first."""
    contrast = confirmation.contrast
    assert contrast is not None
    script = confirmation.candidate.tried.trial.script
    *statements, last = script.children
    lines = [source_of(statement) for statement in statements]
    expression = source_of(last)
    first_name = _FIRST_NAME.match(contrast.part)
    root = first_name[0] if first_name else ""

    if contrast.kind == "argument":
        variable = root
        if root.startswith(ARGUMENT):
            path = path_of_the_argument(root)
            variable = _NAME_OF_AN_ARGUMENT
            lines.append(f"{variable} = {source_of(node_at(last, path))}")
            expression = source_of(replaced(last, path, code(variable)))
        elif not any(line.startswith(f"{root} = ") for line in lines):  # The part is named after a class.
            yield _View(lines, expression)
            return
        lines.append(expression)
        expression = variable
    yield _View(lines, expression)
    if contrast.kind in ("exception", "message"):
        return
    if contrast.part == RESULT_AS_TEXT:
        yield _View(lines, f"str({expression})")
    for part in dict.fromkeys([contrast.part, *differing_values(*confirmation.runs[0])]):
        # A part such as `[0].tags[*]` or `.keys()` lies in something that can be shown whole.
        steps = _STEPS.match(part.removeprefix(root if contrast.kind == "argument" else RESULT))
        if steps and steps[0]:
            yield _View(lines, f"({expression}){steps[0]}")
            if steps[0].startswith("["):
                yield _View(lines, f"list({expression}){steps[0]}")
    yield _View(lines, f"repr({expression})")
    yield _View(lines, f"str({expression})")


def _tidied(view: _View) -> _View:
    """Drops needless brackets, and the variables that shrinking has left with a single use."""
    statements = ast.parse("\n".join([*view.statements, view.expression])).body
    *lines, expression = map(ast.unparse, with_single_uses_inlined(statements))
    return _View(lines, expression)


def _pins_of(view: _View, parent: Shown, *, is_about_the_message: bool) -> Iterator[list[str]]:
    """Yields the statements of each pin that is worth trying, the plainest first."""
    if not parent.source or len(parent.source) > thresholds.LONGEST_PINNED_VALUE:
        return
    if parent.raises:
        _, _, message = parent.text.partition(": ")
        pattern = "^" + re.sub(r"([][(){}.*+?^$|\\])", r"\\\1", message.removesuffix("..."))
        pattern += "" if message.endswith("...") else "$"
        match = f", match={pattern!r}" if is_about_the_message else ""
        header = f"with {parent.raises}({parent.source}{match}):"
        yield [*view.statements, f"{header} {view.expression}"]
        if not any("\n" in statement for statement in view.statements):  # An earlier statement may be what raises.
            yield [f"{header} {'; '.join([*view.statements, view.expression])}"]
        return
    conditions = {"True": [f"({view.expression})"], "False": [f"not ({view.expression})"]}.get(parent.source, [])
    operator = "is" if parent.source in ("True", "False", "None") else "=="
    for condition in (*conditions, f"({view.expression}) {operator} {parent.source}"):
        yield [*view.statements, ast.unparse(ast.parse(f"assert {condition}"))]


def _names_in(statements: list[str]) -> set[str]:
    """Returns the plain names, and the dotted ones, as which a module may be imported."""
    source = " ".join(statements)
    return {*re.findall(r"\w+", source), *re.findall(r"[\w.]+", source)}


def _on_one_line(statements: list[str]) -> str:
    """Joins statements with semicolons, as far as Python allows that."""
    has_a_block = any("\n" in statement for statement in statements)
    if has_a_block:
        return "\n".join(statements)
    *earlier, last = statements
    separator = "\n" if last.startswith("with ") else "; "
    return separator.join(["; ".join(earlier), last]) if earlier else last


def _holds_only_on_the_parent(pin: Text, host: Host) -> bool:
    runs = host.run([pin])
    if not runs:
        return False
    parent, patch = runs[0]
    return not (parent.raised or parent.is_void) and patch.raised is not None


def _where_they_part(parent: Shown, patch: Shown) -> tuple[str, str]:
    texts = [f"raises {shown.text}" if shown.raises else shown.text for shown in (parent, patch)]
    start = _length_in_common(*texts) - _CHARACTERS_BEFORE_A_DIFFERENCE
    if start > 0 and max(map(len, texts)) > thresholds.LONGEST_ANSWER:
        texts = [f"...{text[start:]}" for text in texts]
    return clip(texts[0], thresholds.LONGEST_ANSWER), clip(texts[1], thresholds.LONGEST_ANSWER)


def _length_in_common(first: str, second: str) -> int:
    for position, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return position
    return min(len(first), len(second))
