"""Whether two sides did the same work: the first difference between their outlines that is no matter of chance.

Each side has one outline from each of its processes. A part counts as changed only in an aspect that is the same in all
the parent's outlines, and that none of the patch's outlines has. So a random id is passed over, and a list in a random
order is still compared by its items.

An *outline* is a small summary of a value, with a *part* for each place in it, such as `result[*].id` (see
`outlines.py`). A part is `optional` if the patch may lack it, and `own` if it lies in an object of the project's. An
*amount* is a part that tells only how much such an object holds.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pytest_maremark.record.contents import CaseRecord
from pytest_maremark.record.events import AMOUNT_PREFIX, LAZY, Outline, Part, Work
from pytest_maremark.record.storing import stored_name

PROCESSES_TO_REPEAT = 8
"""A difference must show in this many processes. The toss of a coin then passes for a change once in 30,000 times."""

_Aspect = Callable[[Part, Part], bool]
"""Tells whether a part of the patch, which comes second, is like the parent's in one respect."""


class ChangedPart(NamedTuple):
    name: str
    words: str


def first_difference(
    before: Sequence[Outline], after: Sequence[Outline], *, may_lose_parts: bool = True, by_size: bool = False
) -> str:
    """Describes the first part that changed, or returns an empty text."""
    changed_part = first_changed_part(before, after, may_lose_parts=may_lose_parts, by_size=by_size)
    return changed_part.words if changed_part else ""


def first_changed_part(
    before: Sequence[Outline], after: Sequence[Outline], *, may_lose_parts: bool = True, by_size: bool = False
) -> ChangedPart | None:
    """Returns the first part that changed from the parent's outlines to the patch's.

    A part that one side lacks is an attribute that only the other side's class has, since a container's size and keys
    are parts too. `may_lose_parts` lets the patch drop such an attribute. `by_size` compares nothing but sizes.
    """
    if not before or not after:
        return None
    # Where something is random, a few processes may agree on a single value by chance. Such parts are optional.
    skips_optional_parts = len(before) < PROCESSES_TO_REPEAT and any(outline != before[0] for outline in before)
    parent_outlines = [_with_stored_names(outline) for outline in before]
    patch_outlines = [_with_stored_names(outline) for outline in after]

    for name, part in before[0].items():
        if skips_optional_parts and part.optional:
            continue
        parent_parts = _parts_named(name, parent_outlines)
        if len(parent_parts) < len(before):
            continue

        patch_parts = _parts_named(name, patch_outlines)
        if not patch_parts and not may_lose_parts and not part.optional:
            return ChangedPart(name, f"{name} is gone")
        if len(patch_parts) < len(after):
            continue
        # The thing under test may keep its data in any way.
        if part.own and all(patch_part.own for patch_part in patch_parts):
            continue

        for aspect in _aspects_for(name, by_size=by_size):
            if _has_changed(aspect, part, parent_parts, patch_parts):
                return ChangedPart(name, _in_words(name, part, patch_parts[0]))
    return None


def _with_stored_names(outline: Outline) -> Outline:
    """Names each part as a record stores it. A fresh outline, or an older record's, has a mapping's keys as text."""
    return {stored_name(name): part for name, part in outline.items()}


def _parts_named(name: str, outlines: Sequence[Outline]) -> list[Part]:
    """Returns this part from each of the outlines that have it."""
    key = stored_name(name)
    return [outline[key] for outline in outlines if key in outline]


def _has_changed(aspect: _Aspect, first: Part, parent_parts: Sequence[Part], patch_parts: Sequence[Part]) -> bool:
    """Whether all the parent's parts are like its first in this aspect, and none of the patch's is."""
    is_steady = all(aspect(first, part) and aspect(part, first) for part in parent_parts)
    return is_steady and not any(aspect(first, part) for part in patch_parts)


def _aspects_for(name: str, *, by_size: bool) -> list[_Aspect]:
    if name.startswith(AMOUNT_PREFIX):
        return [_is_no_smaller]
    if by_size:
        return [_has_same_size]
    return [_has_same_size, _has_same_items, _has_same_order, _has_same_floats]


def _has_same_size(before: Part, after: Part) -> bool:
    return before.size == after.size


def _has_same_items(before: Part, after: Part) -> bool:
    return before.unordered == after.unordered


def _has_same_order(before: Part, after: Part) -> bool:
    return before.ordered == after.ordered


def _has_same_floats(before: Part, after: Part) -> bool:
    return abs(before.total - after.total) <= max(before.slack, after.slack)


def _is_no_smaller(before: Part, after: Part) -> bool:
    """An object of the project's may gain or change what it holds. If it holds less, the input may have shrunk."""
    return after.size >= before.size - before.slack


def _in_words(name: str, before: Part, after: Part) -> str:
    if name.startswith(AMOUNT_PREFIX):
        return f"{name.removeprefix(AMOUNT_PREFIX)} holds less than on the parent"
    if before.text and after.text and before.text != after.text:
        return f"{name} was {before.text}, and is {after.text}"
    if before.size == after.size:
        return f"{name} differs"
    return f"{name} differs in size: it was {before.size:,}, and is {after.size:,}"


def changed_inputs(before: CaseRecord, after: CaseRecord, *, by_size: bool = False) -> str:
    """Describes how a benchmark's inputs differ between the parent and the patch, or returns an empty text."""
    return first_difference(_inputs_of(before), _inputs_of(after), by_size=by_size)


def changed_result(before: CaseRecord, after: CaseRecord, old_name: str, name: str) -> str:
    """Does the same for the result of one implementation, which is called `old_name` on the parent."""
    parent_results = _results_of(before, old_name)
    patch_results = _results_of(after, name)
    if not parent_results or not patch_results:
        return ""
    if _is_lazy(patch_results[0]) and not _is_lazy(parent_results[0]):
        return "the result has become lazy, so its work may be left to the caller"
    return first_difference(parent_results, patch_results, may_lose_parts=False)


def _inputs_of(case: CaseRecord) -> list[Outline]:
    return [work.inputs for work in case.all(Work) if work.inputs]


def _results_of(case: CaseRecord, name: str) -> list[Outline]:
    return [work.results[name] for work in case.all(Work) if name in work.results]


def _is_lazy(result: Outline) -> bool:
    """Whether the result is an iterator: one that was drained for its outline, or one that was left unread."""
    return LAZY in result or result.get("result", Part()).text == LAZY
