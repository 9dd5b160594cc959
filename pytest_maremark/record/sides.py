"""One record as one side of the gate, with its shards joined and its lines grouped by check.

The tables of all kinds of check judge two such sides. What else they share is here too: matching the checks that were
renamed, and the wording of failures and of commands.

A *shard* is one of several runs among which the checks were divided. A *table* is the function that judges one kind of
check. A *witness* tells one failure from another, as `TYPE#ID` for an exception (`runner/items/witness.py`).
"""

import posixpath
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from .contents import Record
from .events import (
    Drawn,
    Failure,
    Planned,
    PlannedBenchmark,
    PlannedProperty,
    Property,
    Reach,
    Run,
    Side,
    Skip,
    Test,
    Unaffected,
)
from .text import clip

_REVISION_DIGITS = 12
"""A command names a commit by this many digits of its SHA, to stay short enough to read."""

_MAX_MESSAGE_CHARACTERS = 80
"""`in_words` quotes at most this much of an exception's message, so that the result fits into a line."""

_MAX_CAUSE_CHARACTERS = 120
"""`remark_on_a_fix` quotes at most this much of how a check fails on the parent's code."""


@dataclass(slots=True)
class PropertyRun:
    """All that one side's record says about one property."""

    plan: PlannedProperty
    seeds: tuple[int, ...] = ()
    """The seeds that were planned, over all shards."""
    results: list[Property] = field(default_factory=list)
    skips: list[Skip] = field(default_factory=list)
    drawn: list[Drawn] = field(default_factory=list)

    @property
    def failures(self) -> list[Property]:
        """The lines of the seeds that failed, in the order of the seeds."""
        failed = [line for line in self.results if line.status == "fail"]
        return sorted(failed, key=lambda line: line.seed)

    @property
    def witnesses(self) -> set[str]:
        """The witnesses of all failures, on any seed."""
        witnesses: set[str] = set()
        for line in self.failures:
            witnesses.update(witnesses_of(line))
        return witnesses


def witnesses_of(line: Property | Test) -> set[str]:
    """Returns all witnesses of one failed run. If the line names none, the empty text stands for it."""
    witnesses = {line.witness or ""}
    if line.failure:
        witnesses.update(line.failure.other_witnesses)
    return witnesses


class RecordedSide:
    """One record, as the scorer reads it. The mappings and sets here go by the ids of checks."""

    def __init__(self, name: Side, record: Record) -> None:
        self.name = name
        self.record = record
        self.runs = record.runs
        """The header of each shard."""
        self.properties: dict[str, PropertyRun] = {}
        self.benchmarks: dict[str, PlannedBenchmark] = {}
        self.tests: set[str] = set()
        self.unplanned: set[str] = set()
        """The properties that have results or skips, although no plan names them."""
        self.unaffected = {line.check for line in record.lines.all(Unaffected)}
        self.reaches = {line.check: line for line in record.lines.all(Reach)}
        for run in self.runs:
            self._add_plan_of(run)
        self._group_lines_by_property()

    def _add_plan_of(self, run: Run) -> None:
        self.tests.update(run.plan.tests)
        for benchmark in run.plan.benchmarks:
            self.benchmarks[benchmark.id] = benchmark
        for planned in run.plan.properties:
            # The seeds of one property may be spread over several shards.
            property_run = self.properties.setdefault(planned.id, PropertyRun(planned))
            property_run.seeds += run.seeds if planned.seeds is None else planned.seeds

    def _group_lines_by_property(self) -> None:
        for result in self.record.lines.all(Property):
            if result.property_id in self.properties:
                self.properties[result.property_id].results.append(result)
            else:
                self.unplanned.add(result.property_id)
        for skip in self.record.lines.all(Skip):
            if skip.property_id in self.properties:
                self.properties[skip.property_id].skips.append(skip)
            else:
                self.unplanned.add(skip.property_id)
        for drawn in self.record.lines.all(Drawn):
            if drawn.property_id in self.properties:
                self.properties[drawn.property_id].drawn.append(drawn)

    def reaches_a_change(self, check: str) -> bool:
        """Returns whether the record has a `reach` line for this check, which names the changes that may affect it."""
        return check in self.reaches

    @property
    def checks(self) -> list[Planned]:
        """The planned benchmarks and properties."""
        properties = [property_run.plan for property_run in self.properties.values()]
        return [*self.benchmarks.values(), *properties]

    @property
    def is_a_refactoring(self) -> bool:
        """Whether any shard ran under `--maremark-refactoring`."""
        return any(run.refactoring for run in self.runs)

    @property
    def header(self) -> Run:
        """The header of the first shard."""
        return self.runs[0]


class _Identity(NamedTuple):
    """What stays the same when a check is only renamed or moved."""

    kind: type[Planned]
    spec_hash: str
    parameters: str
    """What follows the first `[` in the test's name. It tells the cases of one parametrized test apart."""


def _identity_of(check: Planned) -> _Identity:
    _, _, test_name = check.id.partition("::")
    _, _, parameters = test_name.partition("[")
    return _Identity(type(check), check.spec_hash, parameters)


def renames(parent: Iterable[Planned], patch: Iterable[Planned]) -> Mapping[str, str]:
    """Returns the id on the parent of each check that was only renamed or moved, by its id on the patch.

    If several checks are alike, their old and new ids are matched in sorted order.
    """
    on_parent = {check.id: check for check in parent}
    on_patch = {check.id: check for check in patch}
    removed_ids_by_identity = defaultdict(list)
    for old_id in sorted(on_parent.keys() - on_patch.keys(), reverse=True):  # They are taken from the end.
        removed_ids_by_identity[_identity_of(on_parent[old_id])].append(old_id)
    old_id_by_new_id = {}
    for new_id in sorted(on_patch.keys() - on_parent.keys()):
        candidates = removed_ids_by_identity[_identity_of(on_patch[new_id])]
        if candidates:
            old_id_by_new_id[new_id] = candidates.pop()
    return old_id_by_new_id


def command_to_judge(parent: RecordedSide, patch: RecordedSide, checks: Iterable[str], *options: str) -> str:
    """Returns the command that runs the gate again on these checks alone, with these options added.

    The result is empty if the records do not tell enough, as outside git.
    """
    revision = parent.header.tree.revision
    if not revision:
        return ""
    rerun = patch.header.rerun
    if not rerun:
        return ""
    # An id starts from pytest's root folder, and the command is for the folder in which pytest was started.
    arguments = []
    for check in checks:
        path, separator, name = check.partition("::")
        path_from_start = posixpath.normpath(posixpath.join(rerun.root, path))
        arguments.append(path_from_start + separator + name)
    against = f"--maremark-against={revision[:_REVISION_DIGITS]}"
    return shlex.join(["pytest", against, *options, *arguments, *rerun.options])


def in_words(witness: str, failure: Failure | None) -> str:
    """Returns a failure in a few words, such as `KeyError at shop.py:12 ('id')`."""
    if failure is None or not failure.message:
        return witness
    error_type, _, _ = witness.partition("#")
    if failure.where:
        description = f"{error_type} at {failure.where}"
    elif error_type == "Crash":
        description = witness  # The rest of the witness says how the process ended.
    else:
        description = error_type
    # An assertion's message is mostly its inputs, so its place says enough. Any other message names the cause.
    if error_type == "AssertionError" and failure.where:
        return description
    _, _, message = failure.message.partition(": ")
    first_line, _, _ = message.partition("\n")
    if not first_line:
        return description
    return f"{description} ({clip(first_line, _MAX_MESSAGE_CHARACTERS)})"


def remark_on_a_fix(cause: str) -> str:
    """Returns the remark for a check that shows a fix. `cause` says how it fails on the parent's code."""
    return f"it passes here, and fails on the parent's code: {clip(cause, _MAX_CAUSE_CHARACTERS)}"
