"""Whether two sides did the same work: the first difference between their outlines that is no matter of chance."""

from collections.abc import Callable, Sequence

from pytest_maremark.record.contents import CaseRecord
from pytest_maremark.record.events import AMOUNT, LAZY, Outline, Part, Work
from pytest_maremark.record.storing import stored_name

PROCESSES_TO_REPEAT = 8
"""In which a difference must show. A coin then passes for a changed value once in 30,000 times."""
_ASPECTS: tuple[Callable[[Part, Part], bool], ...] = (
    lambda one, other: one.size == other.size,
    lambda one, other: one.unordered == other.unordered,
    lambda one, other: one.ordered == other.ordered,
    lambda one, other: abs(one.total - other.total) <= max(one.slack, other.slack),
)


def first_difference(
    before: Sequence[Outline], after: Sequence[Outline], *, may_lose_parts: bool = True, by_size: bool = False
) -> str:
    """Each outline comes from another process. What the parent does not repeat, or the patch ever gives, is left out.

    A part that one side lacks is an attribute of one side's class, since a container's size and keys are parts too.
    """
    # Where something is random, a few processes may agree on some single value by chance.
    only_columns = len(before) < PROCESSES_TO_REPEAT and any(one != before[0] for one in before)
    if before and after:
        # An older record has the keys of a mapping as text.
        sides = [[{stored_name(name): one[name] for name in one} for one in side] for side in (before, after)]
        for name, part in before[0].items():
            repeats, others = ([one.get(stored_name(name)) for one in side] for side in sides)
            if None in repeats or (only_columns and part.optional):
                continue
            if not any(others):
                if not may_lose_parts and not part.optional:
                    return f"{name} is gone"
                continue
            if all(one is None or one.own for one in others) and part.own:
                continue
            is_amount = name.startswith(AMOUNT)
            for alike in (_is_no_smaller,) if is_amount else _ASPECTS[:1] if by_size else _ASPECTS:
                steady = all(one and alike(part, one) and alike(one, part) for one in repeats)
                if steady and not any(one is None or alike(part, one) for one in others):
                    return _in_words(name, part, others[0] or Part())
    return ""


def _is_no_smaller(before: Part, after: Part) -> bool:
    """The project's own object may gain or change what it holds. Less of it may be a smaller input."""
    return after.size >= before.size - before.slack


def _in_words(name: str, before: Part, after: Part) -> str:
    if name.startswith(AMOUNT):
        return f"{name.removeprefix(AMOUNT)} holds less than on the parent"
    if before.text != after.text and before.text and after.text:
        return f"{name} was {before.text}, and is {after.text}"
    if before.size == after.size:
        return f"{name} differs"
    return f"{name} differs in size: it was {before.size:,}, and is {after.size:,}"


def changed_inputs(before: CaseRecord, after: CaseRecord, *, by_size: bool = False) -> str:
    sides = ([line.inputs for line in side.all(Work) if line.inputs] for side in (before, after))
    return first_difference(*sides, by_size=by_size)


def changed_result(before: CaseRecord, after: CaseRecord, old_name: str, name: str) -> str:
    old, new = (
        [line.results[one] for line in side.all(Work) if one in line.results]
        for side, one in ((before, old_name), (after, name))
    )
    if old and new and _is_lazy(new[0]) and not _is_lazy(old[0]):
        return "the result has become lazy, so its work may be left to the caller"
    return first_difference(old, new, may_lose_parts=False)


def _is_lazy(result: Outline) -> bool:
    return LAZY in result or result.get("result", Part()).text == LAZY
