"""Every reason why two records cannot be scored. Each is a sentence for the user, and makes the run incomplete.

A record holds one run for each *shard*, which is one CI job's share of the checks. Each run has a header, a closing
summary, and an *audit* of where the project was imported from. A *contract* binds separate runs to two commits and to
the same seeds (`record/decision.py`).
"""

from collections import Counter
from collections.abc import Callable, Iterator

from pytest_maremark.record import events
from pytest_maremark.record.decision import Contract
from pytest_maremark.record.events import Run
from pytest_maremark.record.sides import RecordedSide

from .kinds import every_kind

_MUST_AGREE: dict[str, Callable[[Run], object]] = {
    "seeds": lambda run: sorted(run.seeds),
    "selection arguments": lambda run: run.selection,
    "Python version": lambda run: run.environment.semantic.get("python"),
    "Hypothesis version": lambda run: run.environment.semantic.get("hypothesis"),
    "contract": lambda run: run.contract_hash,
}
"""Every header of both records must have the same value for each of these. The key is what the user is told."""

_MAX_NAMED_MODULES = 3
"""A sentence names at most this many modules that came from the wrong place, so that it stays short."""

_ANCESTOR_DIGITS = 12
"""A header abbreviates the ancestors of its revision to this many hexadecimal digits."""


def find_problems(
    parent: RecordedSide, patch: RecordedSide, contract: Contract | None, *, one_shard: bool
) -> list[str]:
    """Returns each problem once. With `one_shard`, the other shards may be absent."""
    summaries = [*parent.record.lines.all(events.Summary), *patch.record.lines.all(events.Summary)]
    early_ends = [summary for summary in summaries if not summary.complete]
    problems = sorted(f"the run stopped early: {summary.reason}" for summary in early_ends)
    for side in (parent, patch):
        problems += _problems_of_one_record(side, contract, one_shard)
    if parent.runs and patch.runs:
        problems += _problems_between_the_records(parent, patch)
        # After an early end, it is no news that lines are missing.
        if not early_ends:
            for kind in every_kind():
                problems += kind.missing_lines(parent, patch)
    return list(dict.fromkeys(problems))


def _problems_of_one_record(side: RecordedSide, contract: Contract | None, one_shard: bool) -> Iterator[str]:
    record = side.record
    yield from record.problems
    if side.runs:
        problems = [
            *_problems_of_closing(side),
            *_problems_of_shards(side, one_shard),
            *_problems_of_imports(side),
            *_problems_of_binding(side, contract),
        ]
        for problem in problems:
            yield f"{record.source}: {problem}"
    elif not record.problems:
        yield f"{record.source}:1: no `run` line, so this is not a record of pytest --maremark"


def _problems_of_closing(side: RecordedSide) -> Iterator[str]:
    """Checks that each run has one closing summary, and that the file has the lines which the summaries count."""
    summaries = side.record.lines.all(events.Summary)
    closed_runs = Counter(summary.run_id for summary in summaries)
    if any(run.run_id not in closed_runs for run in side.runs):
        yield "no closing summary: the run was killed, or is still going"
        return
    if closed_runs != Counter(run.run_id for run in side.runs):
        yield "a `run` or `summary` line is missing or doubled"

    written: Counter[str] = Counter()
    for summary in summaries:
        written += Counter(summary.counts)
    present = side.record.counts
    # A summary does not count itself.
    line_types = (written.keys() | present.keys()) - {"summary"}
    for line_type in sorted(line_types):
        if written[line_type] != present[line_type]:
            yield f"the run wrote {written[line_type]} `{line_type}` lines, but the file has {present[line_type]}"


def _problems_of_shards(side: RecordedSide, one_shard: bool) -> Iterator[str]:
    """Checks that the record holds each shard of one suite exactly once."""
    suites = {(run.shard.count, run.suite_hash, run.tree.content) for run in side.runs}
    if len(suites) > 1:
        yield "its runs are not shards of one suite on one tree"
    shard_count = side.header.shard.count
    runs_of_shard = Counter(run.shard.index for run in side.runs)
    for index in range(1, shard_count + 1):
        if runs_of_shard[index] > 1:
            yield f"shard {index}/{shard_count} is repeated" if shard_count > 1 else "it holds more than one run"
        elif runs_of_shard[index] == 0 and not one_shard:
            yield f"shard {index}/{shard_count} is missing"


def _problems_of_imports(side: RecordedSide) -> Iterator[str]:
    """Checks that the side is proven to have run its own tree's code."""
    audits = side.record.lines.all(events.Audit)
    foreign_modules: set[str] = set()
    for audit in audits:
        foreign_modules.update(audit.foreign)
    if foreign_modules:
        names = ", ".join(sorted(foreign_modules)[:_MAX_NAMED_MODULES])
        yield f"the project was imported from outside its own tree: {names}"
    elif len(audits) < len(side.runs) and not side.record.partial:
        yield "there is no audit of where the project was imported from"


def _problems_of_binding(side: RecordedSide, contract: Contract | None) -> Iterator[str]:
    """Checks that the record was made for the side, and under the contract, for which it is given."""
    for run in side.runs:
        if run.side not in (None, side.name):
            yield f"it is a record of the {run.side}, given as the {side.name}"
        if contract is None:
            if run.contract_hash:
                yield f"it is bound to contract {run.contract_hash}; give that file with --maremark-contract"
        elif run.contract_hash != contract.hash:
            yield f"it was not recorded under contract {contract.hash}"


def _problems_between_the_records(parent: RecordedSide, patch: RecordedSide) -> Iterator[str]:
    """Checks that two records, each of which may be sound, can be compared with each other."""
    parent_run_ids = {run.run_id for run in parent.runs}
    if any(run.run_id in parent_run_ids for run in patch.runs):
        yield "one run was given as both sides"

    for subject, read_value in _MUST_AGREE.items():
        values = [str(read_value(run)) for run in (*parent.runs, *patch.runs)]
        distinct_values = dict.fromkeys(values)
        if len(distinct_values) > 1:
            yield f"the runs differ in {subject}: {' and '.join(distinct_values)}"

    unaffected_on_one_side = parent.unaffected ^ patch.unaffected
    unaffected_but_reaching = patch.unaffected & patch.reaches.keys()
    for check in sorted(unaffected_on_one_side | unaffected_but_reaching):
        yield f"{check} is set aside as unaffected, but the records do not agree that it is"

    if _are_reversed(parent.header.tree, patch.header.tree):
        yield "the sides are reversed: the patch is an ancestor of the parent"

    borrowed_modules: set[str] = set()
    for side in (parent, patch):
        for audit in side.record.lines.all(events.Audit):
            borrowed_modules.update(audit.borrowed_native)
    if borrowed_modules and parent.header.tree.native != patch.header.tree.native:
        yield (
            f"the native sources differ, but {', '.join(sorted(borrowed_modules))} came from the installed build; "
            "build it in each tree (maremark_build). If that is set, it ended without an error but did not make this"
        )


def _are_reversed(parent: events.Tree, patch: events.Tree) -> bool:
    """Says whether the tree that is given as the patch is the older one. Outside git, that cannot be told."""
    if not patch.revision:
        return False
    is_an_ancestor = patch.revision[:_ANCESTOR_DIGITS] in parent.ancestors
    only_the_parent_is_edited = parent.revision == patch.revision and parent.dirty and not patch.dirty
    return is_an_ancestor or only_the_parent_is_edited
