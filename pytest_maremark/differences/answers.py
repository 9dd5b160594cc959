"""Whether the two trees' answers to one script differ, and in what.

Values are compared by their outlines (`measuring/values/differences.py`). So floats may differ by rounding, addresses
and temporary folders are left out, and an object counts by its public attributes. A part that the parent's answers do
not agree on among themselves, such as a time or a random id, is passed over.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from pytest_maremark.measuring.values.differences import first_changed_part
from pytest_maremark.record.events import DifferenceKind, Outline

from . import thresholds
from .inside.messages import Answer


class Contrast(NamedTuple):
    kind: DifferenceKind
    part: str = ""
    """The name of the first part of the outline that differs, such as `result[0].id`."""
    words: str = ""
    errors: tuple[str, str] = ("", "")
    """The type of the exception that each tree raises, if it does."""

    def is_like(self, other: "Contrast | None") -> bool:
        """Whether the other one is the same, or has a plain value on a side on which this one raises too."""
        if other is None or other.kind != self.kind:
            return False
        return all(its_error in (error, "") for error, its_error in zip(self.errors, other.errors, strict=True))


def contrast_of(parent: Sequence[Answer], patch: Sequence[Answer], *, is_doubtful: bool = False) -> Contrast | None:
    """Returns how every answer of the patch differs from those of the parent, or None if they do not.

    A crash on a *doubtful* script is no difference, since its input may make no sense (see `varying.py`).
    """
    answers = [*parent, *patch]
    if any(answer.is_void for answer in answers):
        return None
    if is_doubtful and any(answer.raised and not answer.raised.is_deliberate for answer in answers):
        return None
    if any(answer.raised for answer in answers):
        return _contrast_of_exceptions(parent, patch)

    if parent[0].result != patch[0].result:
        before = [_steady_parts_of([answer.result for answer in parent])]
        change = first_changed_part(before, [_outline(answer.result) for answer in patch])
        if change:
            return Contrast("result", change.name, change.words)
    if parent[0].variables != patch[0].variables:
        before = [_steady_parts_of([answer.variables for answer in parent])]
        change = first_changed_part(before, [_outline(answer.variables) for answer in patch])
        if change:
            return Contrast("argument", change.name, change.words)
    return None


def differing_values(parent: Answer, patch: Answer) -> list[str]:
    """Returns the names of the first few single values that differ in two results, the outermost first."""
    if not (parent.result and patch.result):
        return []
    before = _outline(parent.result)
    after = _outline(patch.result)
    names = [name for name, part in before.items() if part.text and name in after and after[name].text != part.text]
    return sorted(names, key=len)[: thresholds.MOST_PARTS_TO_SHOW]


def _contrast_of_exceptions(parent: Sequence[Answer], patch: Sequence[Answer]) -> Contrast | None:
    parent_errors = {answer.raised.kind if answer.raised else "" for answer in parent}
    patch_errors = {answer.raised.kind if answer.raised else "" for answer in patch}
    if len(parent_errors) > 1:
        return None
    before = parent[0].raised
    after = patch[0].raised
    errors = (before.kind if before else "", after.kind if after else "")
    if before and not before.is_deliberate:
        # Neither one crash in place of another is news, nor a call that the parent does not even take.
        is_a_new_way_to_call = not parent[0].branches and before.kind in _ERRORS_OF_AN_UNKNOWN_NAME
        if is_a_new_way_to_call or (after and not after.is_deliberate):
            return None
    if parent_errors.isdisjoint(patch_errors):
        return Contrast("exception", errors=errors)
    if not (before and after and before.is_deliberate and after.is_deliberate):
        return None
    parent_messages = {answer.raised.message for answer in parent if answer.raised}
    patch_messages = {answer.raised.message for answer in patch if answer.raised}
    has_a_new_message = len(parent_messages) == 1 and parent_messages.isdisjoint(patch_messages)
    return Contrast("message", errors=errors) if has_a_new_message else None


_ERRORS_OF_AN_UNKNOWN_NAME = ("TypeError", "AttributeError", "NameError", "ImportError", "ModuleNotFoundError")
_decode_an_outline = msgspec.msgpack.Decoder(Outline).decode


def _steady_parts_of(encoded_outlines: Sequence[bytes]) -> Outline:
    """Returns the parts that all have alike. A part that varies may keep its size by chance, so none of it counts."""
    first, *others = map(_outline, dict.fromkeys(encoded_outlines))
    return {name: part for name, part in first.items() if all(other.get(name) == part for other in others)}


def _outline(encoded: bytes) -> Outline:
    outline: Outline = _decode_an_outline(encoded)
    return outline
