"""The words for the queries that a patch changes. A statement is long, so only the part that differs is shown."""

from collections.abc import Sequence

from pytest_maremark.record.events import Cause, ChangedStatement
from pytest_maremark.record.text import clip

from . import units
from .costs import place_of

_MOST_SHOWN = 3
"""`decision.json` has the others."""
_WORDS_OF_CONTEXT = 6
"""So many words are kept on each side of a difference, and at the start, where they name the table."""
_MOST_CHARACTERS = 200


def in_words(statements: Sequence[ChangedStatement]) -> list[str]:
    """One line may send several forms of a statement, which all change alike, so each place is shown once."""
    first_of_each_place: dict[tuple[str, int], ChangedStatement] = {}
    for statement in statements:
        first_of_each_place.setdefault((statement.function, statement.line), statement)
    shown = list(first_of_each_place.values())[:_MOST_SHOWN]
    lines = []
    for statement in shown:
        place = place_of(Cause(function=statement.function, line=statement.line or None)) or "A request"
        if statement.parent and statement.patch:
            before, after = _differing_parts(statement.parent.split(), statement.patch.split())
            lines += [f"{place} sends another statement", f"  was: {before}", f"  now: {after}"]
        elif statement.patch:
            lines.append(f"{place} now also sends: {clip(statement.patch, _MOST_CHARACTERS)}")
        else:
            lines.append(f"{place} no longer sends: {clip(statement.parent, _MOST_CHARACTERS)}")
    if len(statements) > len(shown):
        lines.append(f"decision.json has {units.count(len(statements) - len(shown), 'more changed statement')}")
    return lines


def _length_of_the_common_start(first: list[str], second: list[str]) -> int:
    length = 0
    while length < min(len(first), len(second)) and first[length] == second[length]:
        length += 1
    return length


def _differing_parts(before: list[str], after: list[str]) -> tuple[str, str]:
    same_at_the_start = _length_of_the_common_start(before, after)
    same_at_the_end = _length_of_the_common_start(before[same_at_the_start:][::-1], after[same_at_the_start:][::-1])

    def shortened(words: list[str]) -> str:
        start = same_at_the_start - _WORDS_OF_CONTEXT
        end = len(words) - same_at_the_end + _WORDS_OF_CONTEXT
        shown = words[:end]
        if start > _WORDS_OF_CONTEXT:
            shown = [*words[:_WORDS_OF_CONTEXT], "[...]", *words[start:end]]
        if end < len(words):
            shown.append("[...]")
        return clip(" ".join(shown), _MOST_CHARACTERS)

    return shortened(before), shortened(after)
