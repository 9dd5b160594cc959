"""Making a script with two answers as small as it can be, while the answers still differ in the same way.

Each round tries the boldest reductions in one batch, and goes on from the shortest that holds. Values keep their types,
and tuples their lengths, so the script stays as plausible as it was.
"""

import itertools
from collections.abc import Iterator

from pytest_maremark.measuring.values.reductions import reductions_of, shortened

from . import thresholds
from .exploring import Candidate, Tried, rounded_steps
from .scripts import Node, constant, inner_expressions_of, is_a_date, nodes_in, replaced

_LONGEST_TEXT_TO_CUT_ANYWHERE = 40
"""In a text of up to so many characters, every short stretch is tried, and not only halves and quarters."""


def shrink(candidate: Candidate) -> Candidate:
    steps_left = thresholds.STEPS_OF_SHRINKING
    origin = candidate.tried.trial.origin
    sources_tried = {origin.text_of(candidate.tried.trial.script).source}
    reductions = _reductions_of(candidate.tried.trial.script)
    while steps_left > 0:
        # A slow script is cut down by its boldest reductions, before many others have been paid for.
        most_scripts = max(
            thresholds.LEAST_SCRIPTS_IN_A_ROUND, thresholds.STEPS_IN_A_ROUND // rounded_steps(candidate.tried)
        )
        scripts = {}
        for script in reductions:
            text = origin.text_of(script)
            if text.source not in sources_tried:
                sources_tried.add(text.source)
                scripts[text] = script
            if len(scripts) == most_scripts:
                break
        first_runs = candidate.host.run(list(scripts))
        if not first_runs:
            break
        trial = candidate.tried.trial
        contrasts, _ = candidate.host.contrasts_of(list(scripts), first_runs, [trial.is_doubtful] * len(scripts))
        steps_left -= thresholds.STEPS_OF_A_BATCH + sum(answers.steps for answers in first_runs)

        smaller = []
        for (text, script), answers, contrast in zip(scripts.items(), first_runs, contrasts, strict=True):
            tried = Tried(trial._replace(script=script), answers, len(text.source))
            if contrast and candidate.contrast.is_like(contrast) and tried.changes:
                smaller.append(Candidate(candidate.host, tried, contrast))
        if smaller:
            candidate = min(smaller, key=lambda entry: entry.tried.length)
            reductions = _reductions_of(candidate.tried.trial.script)
    return candidate


def _reductions_of(script: Node) -> Iterator[Node]:
    """Yields those of the statements, and then in turn one of each node, so that all bold ones come early."""
    *statements, expression = script.children
    for fewer in shortened(statements):
        yield script.with_children([*fewer, expression])
    for inner in inner_expressions_of(expression):
        if inner.children:
            yield script.with_children([*statements, inner])
    for position, statement in enumerate(statements):
        for inner in [statement, *inner_expressions_of(statement)]:
            if inner.kind == "call":
                yield script.with_children([*statements[:position], inner])

    dates = {path for path, node in nodes_in(script) if is_a_date(node)}  # A date is no plainer in the year 4.
    nodes = [(path, node) for path, node in nodes_in(script) if path[:-1] not in dates]
    of_each_node = [zip(itertools.repeat(path), _smaller_than(node)) for path, node in nodes]
    for row in itertools.zip_longest(*of_each_node):
        for path, smaller in filter(None, row):
            yield replaced(script, path, smaller)


def _smaller_than(node: Node) -> Iterator[Node]:
    if node.kind in ("list", "set", "dict"):
        for items in shortened(node.children):
            yield node.with_children(items)
    elif node.kind == "call":
        for position, argument in enumerate(node.children):
            if argument.kind == "keyword" or 1 < position == len(node.children) - 1:
                yield node.with_children(node.children[:position] + node.children[position + 1 :])
    elif node.kind == "constant" and type(node.value) is not bool:
        for value in _smaller_values(node.value):
            yield constant(value, is_public=node.is_public or not value)


def _smaller_values(value: object) -> Iterator[object]:
    if isinstance(value, str) and "\n" in value:
        yield from map("".join, shortened(value.splitlines(keepends=True)))
    if isinstance(value, str) and "\n" not in value[:-1] and " " in value:
        yield from map(" ".join, shortened(value.split(" ")))
    if isinstance(value, float):
        yield from (
            round(value, decimals) for decimals in range(3) if len(repr(round(value, decimals))) < len(repr(value))
        )
    if isinstance(value, int) and value > 0:
        yield 10 ** (len(str(value)) - 1)
    for smaller in reductions_of(value):
        # Counting down by one would take a round for each step.
        if not isinstance(value, int) or abs(value) < 10 or smaller != value - 1:
            yield smaller
    if isinstance(value, str | bytes) and len(value) <= _LONGEST_TEXT_TO_CUT_ANYWHERE:
        for length in (2, 3):
            yield from (value[:start] + value[start + length :] for start in range(len(value) - length))  # type: ignore[operator]
    if isinstance(value, str) and len(value) <= _LONGEST_TEXT_TO_CUT_ANYWHERE:
        # An odd character that stays makes the reader think that the difference depends on it.
        for position, character in enumerate(value):
            if character.isspace() or not (character.isascii() and character.isprintable()):
                yield f"{value[:position]}a{value[position + 1 :]}"
