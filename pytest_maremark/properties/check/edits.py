"""Recording, as short diffs for a reviewer, how the patch has edited the spec of its properties.

A *part* is one thing that a property depends on, such as a definition, an import or a data file
(`source/spec/parts.py`). Its *effort* is how hard Hypothesis searches: its examples, steps and phases.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from pytest_maremark.record import events
from pytest_maremark.record.events import PlannedProperty
from pytest_maremark.record.text import clip
from pytest_maremark.runner.comparison.trees import Side
from pytest_maremark.source.spec.parts import Part, short_diff
from pytest_maremark.source.spec.strengthening import only_strengthens

from .spec_reader import SpecReader

_MAX_DIFF_CHARACTERS = 5000
"""The diff of one edit is stored up to this length, which keeps a line of the record small."""


class Versions(NamedTuple):
    """One property, as the parent and the patch have it."""

    old: PlannedProperty
    new: PlannedProperty


class _Edit(NamedTuple):
    label: str
    path: str
    diff: str
    line: int | None


def record_edits(parent: Side, patch: Side, properties: list[Versions]) -> set[str]:
    """Records each edit once, with all the properties that it affects.

    It returns the parent's ids of those properties that only became stricter.
    """
    old_spec = SpecReader(parent)
    new_spec = SpecReader(patch)
    only_stricter = set()
    properties_by_edit: dict[_Edit, list[str]] = defaultdict(list)
    for old, new in properties:
        old_parts = old_spec.parts(old.id)
        new_parts = new_spec.parts(new.id)
        old_effort = old_spec.effort(old.id)
        new_effort = new_spec.effort(new.id)
        gained_cases = new_spec.number_of_cases(new.id) > old_spec.number_of_cases(old.id)
        if new_effort.covers(old_effort) and only_strengthens(old_parts, new_parts, gained_cases=gained_cases):
            only_stricter.add(old.id)

        edits = list(_edits_between(old_spec, new_spec, old_parts, new_parts))
        # A profile can change the effort without any edit that would show it.
        shows_settings = any("settings" in edit.diff for edit in edits)
        if old_effort != new_effort and not shows_settings:
            edits.append(_Edit("Hypothesis's settings", path="", diff=f"-{old_effort}\n+{new_effort}", line=None))
        for edit in edits:
            properties_by_edit[edit].append(new.id)

    for edit, property_ids in properties_by_edit.items():
        patch.emit(
            events.SpecEdit(
                part=clip(edit.label),
                path=clip(edit.path),
                line=edit.line,
                diff=clip(edit.diff, _MAX_DIFF_CHARACTERS),
                properties=property_ids,
            )
        )
    return only_stricter


def _edits_between(
    old_spec: SpecReader, new_spec: SpecReader, old_parts: dict[str, Part], new_parts: dict[str, Part]
) -> Iterator[_Edit]:
    """Yields an edit for each part that differs, unless the diff of another part already shows it."""
    for label, part in (old_parts | new_parts).items():
        old_part = old_parts.get(label)
        new_part = new_parts.get(label)
        if old_part and new_part:
            is_worth_showing = old_part.text != new_part.text
        else:
            # A name that came into use, or went out of it, shows in the diff of what uses it. But side effects, data
            # files and fixtures can count without being named there.
            is_worth_showing = part.kind in ("effects", "data") or "fixture" in part.text
        if is_worth_showing:
            diff, first_line = short_diff(old_spec.lines(old_part), new_spec.lines(new_part))
            # The lines of these two kinds are not numbered as in their file.
            has_line_numbers = part.kind not in ("import", "library")
            yield _Edit(label, part.path, diff, first_line if has_line_numbers else None)
