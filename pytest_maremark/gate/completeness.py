"""Every reason why two records cannot be scored."""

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


def problems(parent: RecordedSide, patch: RecordedSide, contract: Contract | None, *, one_shard: bool) -> list[str]:
    summaries = [line for side in (parent, patch) for line in side.record.lines.all(events.Summary)]
    found = sorted(f"the run stopped early: {line.reason}" for line in summaries if not line.complete)
    for side in (parent, patch):
        found += side.record.problems
        if side.runs:
            own = [*_closing(side), *_shards(side, one_shard)]
            own += [*_imports(side), *_contract(side, contract)]
            found += [f"{side.record.source}: {problem}" for problem in own]
        elif not side.record.problems:
            found.append(f"{side.record.source}:1: no `run` line, so this is not a record of pytest --maremark")
    if parent.runs and patch.runs:
        found += _between(parent, patch)
        if all(line.complete for line in summaries):  # else the gaps are no news
            found += (gap for kind in every_kind() for gap in kind.missing_lines(parent, patch))
    return list(dict.fromkeys(found))


def _closing(side: RecordedSide) -> Iterator[str]:
    summaries = side.record.lines.all(events.Summary)
    closed = Counter(summary.run_id for summary in summaries)
    if any(run.run_id not in closed for run in side.runs):
        yield "no closing summary: the run was killed, or is still going"
        return
    if closed != Counter(run.run_id for run in side.runs):
        yield "a `run` or `summary` line is missing or doubled"
    written = sum((Counter(summary.counts) for summary in summaries), Counter())
    for kind in sorted((written.keys() | side.record.counts.keys()) - {"summary"}):
        if written[kind] != side.record.counts[kind]:
            yield f"the run wrote {written[kind]} `{kind}` lines, but the file has {side.record.counts[kind]}"


def _shards(side: RecordedSide, one_shard: bool) -> Iterator[str]:
    count = side.header.shard.count
    seen = Counter(run.shard.index for run in side.runs)
    if len({(run.shard.count, run.suite_hash, run.tree.content) for run in side.runs}) > 1:
        yield "its runs are not shards of one suite on one tree"
    for index in range(1, count + 1):
        if seen[index] > 1:
            yield f"shard {index}/{count} is repeated" if count > 1 else "it holds more than one run"
        elif not seen[index] and not one_shard:
            yield f"shard {index}/{count} is missing"


def _imports(side: RecordedSide) -> Iterator[str]:
    audits = side.record.lines.all(events.Audit)
    if foreign := sorted({module for audit in audits for module in audit.foreign}):
        yield f"the project was imported from outside its own tree: {', '.join(foreign[:3])}"
    elif len(audits) < len(side.runs) and not side.record.partial:
        yield "there is no audit of where the project was imported from"


def _contract(side: RecordedSide, contract: Contract | None) -> Iterator[str]:
    for run in side.runs:
        if run.side not in (None, side.name):
            yield f"it is a record of the {run.side}, given as the {side.name}"
        if contract is None:
            if run.contract_hash:
                yield f"it is bound to contract {run.contract_hash}; give that file with --maremark-contract"
        elif run.contract_hash != contract.hash:
            yield f"it was not recorded under contract {contract.hash}"


def _between(parent: RecordedSide, patch: RecordedSide) -> Iterator[str]:
    if {run.run_id for run in parent.runs} & {run.run_id for run in patch.runs}:
        yield "one run was given as both sides"
    for what, read in _MUST_AGREE.items():
        if len(values := dict.fromkeys(str(read(run)) for run in (*parent.runs, *patch.runs))) > 1:
            yield f"the runs differ in {what}: {' and '.join(values)}"
    for name in sorted((parent.unaffected ^ patch.unaffected) | (patch.unaffected & patch.reaches.keys())):
        yield f"{name} is set aside as unaffected, but the records do not agree that it is"
    before, after = parent.header.tree, patch.header.tree
    only_parent_edited = before.revision == after.revision and before.dirty and not after.dirty
    if after.revision and (after.revision[:12] in before.ancestors or only_parent_edited):
        yield "the sides are reversed: the patch is an ancestor of the parent"
    audits = [audit for side in (parent, patch) for audit in side.record.lines.all(events.Audit)]
    borrowed = sorted({module for audit in audits for module in audit.borrowed_native})
    if borrowed and before.native != after.native:
        yield (
            f"the native sources differ, but {', '.join(borrowed)} came from the installed build; "
            "build it in each tree (maremark_build). If that is set, it ended without an error but did not make this"
        )
