"""The decision, as a pure function of two records."""

from collections.abc import Iterator

from pytest_maremark.record import events
from pytest_maremark.record.contents import Record
from pytest_maremark.record.decision import Binding, Contract, Decision, RecordReference, Ruling, SuiteFinding, worst_of
from pytest_maremark.record.reasons import cover_for
from pytest_maremark.record.sides import RecordedSide
from pytest_maremark.record.text import digest
from pytest_maremark.report.untimed import NO_BENCHMARKS

from . import completeness, tickets
from .changes import name_breaking_bumps, name_suspects, summarize_changes
from .kinds import every_kind

MAX_LISTED_PROBLEMS = 20


def score(
    parent_record: Record,
    patch_record: Record,
    *,
    contract: Contract | None = None,
    strict: bool = False,
    one_shard: bool = False,
) -> Decision:
    """With `one_shard`, judge the part of the suite that these records hold, not the patch."""
    parent, patch = RecordedSide("parent", parent_record), RecordedSide("patch", patch_record)
    decision = Decision(
        decision="incomplete",
        contract=contract,
        contract_hash=contract.hash if contract else _hash_of_headers(parent, patch),
        line_counts={side.name: side.record.counts["property"] for side in (parent, patch)},
        records={
            side.name: RecordReference(path=side.record.source, digest=side.record.digest) for side in (parent, patch)
        },
    )
    problems = completeness.problems(parent, patch, contract, one_shard=one_shard)
    if not problems:
        findings_of_checks(parent, patch, decision)
        decision.changes = summarize_changes(patch)
        name_suspects(decision, patch)
        decision.suite = [*_collection(parent, patch), *_settings(parent, patch), *_sessions(parent, patch)]
        decision.suite += [*_untested_pins(patch), *_dropped_imports(patch), *_shared_files(patch)]
        name_breaking_bumps(decision, patch)
        _put_differences_in_words(decision, patch)
        decision.notes = sorted(set(_notes(parent, patch)))
        decision.binding = Binding(parent_sha=parent.header.tree.revision, patch_content=patch.header.tree.content)
        problems = list(_unjudged(decision, strict or parent.header.strict, one_shard))
        # Tests that did not run keep a patch out, unless it is past all help anyway.
        (decision.notes if _is_broken(decision) else problems).extend(_not_reached(patch))
    elif _is_a_partial_run(parent, patch):
        _judge_what_was_finished(decision, parent, patch)
    if len(problems) > MAX_LISTED_PROBLEMS:
        problems[MAX_LISTED_PROBLEMS:] = [f"and {len(problems) - MAX_LISTED_PROBLEMS} more"]
    decision.incomplete = problems
    decision.decision = "incomplete" if problems else worst_of({finding.decision for finding in decision.findings})
    reasons = {finding.reason for finding in decision.blocking or decision.findings}
    decision.reasons = ["incomplete"] if problems else sorted(reasons)
    tickets.bind(decision, parent, patch)
    return decision


def findings_of_checks(parent: RecordedSide, patch: RecordedSide, decision: Decision | None = None) -> Decision:
    """Has each kind judge its checks. The gate also asks this while it runs, of the lines that it has so far."""
    decision = decision or Decision(decision="incomplete", contract_hash="", line_counts={})
    for kind in every_kind():
        kind.judge(parent, patch, decision)
    return decision


def _put_differences_in_words(decision: Decision, patch: RecordedSide) -> None:
    lines = patch.record.lines.all(events.Difference)
    words = {(line.check, line.implementation, line.reason): line.detail for line in lines}
    for one in decision.findings if words else ():
        one.detail = words.get((one.id, getattr(one, "implementation", None), one.reason), one.detail)


def _is_broken(decision: Decision) -> bool:
    return any(finding.decision == "reject" and not cover_for(finding) for finding in decision.findings)


def _not_reached(patch: RecordedSide) -> Iterator[str]:
    for line in sorted(patch.record.lines.all(events.NotReached), key=lambda line: line.tests):
        others = f" and {len(line.tests) - 1:,} more" if len(line.tests) > 1 else ""
        yield f"pytest did not get to {line.tests[0]}{others}, since {line.reason}"


def _is_a_partial_run(*sides: RecordedSide) -> bool:
    readable = all(side.runs and (side.record.torn_tail or not side.record.problems) for side in sides)
    paired = readable and [(side.header.side, side.header.pairing) for side in sides] == [
        (side.name, sides[0].header.pairing) for side in sides
    ]
    return paired and any(side.record.partial for side in sides)


def _judge_what_was_finished(decision: Decision, parent: RecordedSide, patch: RecordedSide) -> None:
    findings_of_checks(parent, patch, decision)
    kinds, decision.spec_edits = every_kind(), []
    decision.keep_only(lambda finding: any(kind.finished(parent, patch, finding) for kind in kinds))
    planned = {check.id for check in patch.checks} | {line.id for line in patch.record.lines.all(events.Test)}
    planned.update(test for line in patch.record.lines.all(events.NotReached) for test in line.tests)
    decision.not_judged = sorted((planned | patch.tests) - {finding.id for finding in decision.findings})


def _hash_of_headers(*sides: RecordedSide) -> str:
    return digest(
        [
            [(run.tree.revision, run.tree.content, run.suite_hash, run.seeds, run.hash_seed) for run in side.runs[:1]]
            for side in sides
        ]
    )


def _unjudged(decision: Decision, strict: bool, one_shard: bool) -> Iterator[str]:
    speed = [one for one in decision.benchmarks if one.reason in ("inconclusive", "unpaired", "undecided")]
    skipped = [one for one in decision.benchmarks if one.reason == "not_run" and one.implementation is None]
    if strict and (speed or skipped):
        yield f"speed not judged for {len(speed + skipped)} benchmarks, which --maremark-strict does not allow"
    if strict and not one_shard and (unchecked := [one.id for one in decision.changes if one.is_unchecked]):
        yield f"no check runs {', '.join(unchecked[:5])}, which --maremark-strict does not allow"
    left_out = [one.id for one in decision.changes if one.is_code and one.weighed is False and not one.is_unchecked]
    if strict and not one_shard and left_out:
        yield f"the costs of {', '.join(left_out[:5])} were not weighed, which --maremark-strict does not allow"
    if late := [
        one.id for one in decision.changes if events.OUT_OF_TIME in (one.not_weighed_since, *one.gaps.values())
    ]:
        yield f"the costs of {', '.join(late[:5])} were not weighed, since {events.OUT_OF_TIME}"
    # A benchmark whose speed stays open was still validated on both sides.
    judged = (one for one in decision.findings if one.decision or one.reason in ("flaky", "old_test_fails"))
    if not (one_shard or speed or any(judged)):
        yield "nothing was judged: no check passed" if decision.findings else "nothing was judged: no check ran"


def _collection(parent: RecordedSide, patch: RecordedSide) -> Iterator[SuiteFinding]:
    before, after = (
        dict(sorted((line.module, line.message) for line in side.record.lines.all(events.CollectionError)))
        for side in (parent, patch)
    )
    for module in sorted(before.keys() | after.keys()):
        if module in after:
            detail = ("on the parent too: " if before.get(module) == after[module] else "") + after[module]
            account = max(one.account for one in patch.record.lines.all(events.CollectionError) if one.module == module)
            yield SuiteFinding(id=module, reason="collection_failed", decision="reject", detail=detail, account=account)
        else:
            yield SuiteFinding(
                id=module, reason="parent_collection_failed", decision="spec_review", detail=before[module]
            )


def _settings(parent: RecordedSide, patch: RecordedSide) -> Iterator[SuiteFinding]:
    before: dict[str, object] = dict(parent.header.settings)
    after: dict[str, object] = dict(patch.header.settings)
    for name in parent.benchmarks.keys() & patch.benchmarks.keys():
        for option in ("margin", "protocol"):
            before[f"{option} of {name}"] = getattr(parent.benchmarks[name], option)
            after[f"{option} of {name}"] = getattr(patch.benchmarks[name], option)
    old_own, new_own = parent.header.pytest_settings, patch.header.pytest_settings
    if old_own is not None and new_own is not None:
        for key in old_own.keys() | new_own.keys():
            if not _only_fails_more(key, old_own.get(key, ""), new_own.get(key, "")):
                before[key], after[key] = old_own.get(key), new_own.get(key)
    for key in sorted(before.keys() | after.keys()):
        if before.get(key) != after.get(key):
            old, new = ("unset" if side.get(key) is None else side[key] for side in (before, after))
            yield SuiteFinding(id=key, reason="settings_changed", decision="spec_review", detail=f"from {old} to {new}")


def _only_fails_more(key: str, before: str, after: str) -> bool:
    """As warning filters do that only lost exceptions, or gained errors."""
    if key != "filterwarnings":
        return key == "xfail_strict" and after == "true"
    old, new = before.splitlines(), after.splitlines()
    kept = [line for line in new if line in old or not line.startswith("error")]
    return kept == [line for line in old if line in new or not line.startswith("ignore")]


def _sessions(parent: RecordedSide, patch: RecordedSide) -> Iterator[SuiteFinding]:
    before, after = (side.record.lines.all(events.SessionFailure) for side in (parent, patch))
    if after:
        old, new = (min((line.message for line in side), default="") for side in (before, after))
        detail = f"on the parent too: {new}" if old == new else f"{new}; on the parent, {old}" if old else new
        ruling: Ruling = "propose_freeze" if before else "reject"
        account = max(line.account for line in after)
        yield SuiteFinding(id="session", reason="session_failed", decision=ruling, detail=detail, account=account)


def _untested_pins(patch: RecordedSide) -> Iterator[SuiteFinding]:
    for path, line in sorted({one.path: one for one in patch.record.lines.all(events.UntestedPins)}.items()):
        listed = ", ".join(line.packages[:8])
        detail = f"both sides ran on what is installed, since the gate cannot follow the change to {listed}"
        if line.is_condas:
            detail = f"both sides ran on the installed {listed or 'packages'}, since conda's are not fetched"
        yield SuiteFinding(id=path, reason="pins_not_tested", decision="spec_review", detail=detail)


def _dropped_imports(patch: RecordedSide) -> Iterator[SuiteFinding]:
    for name, line in sorted({one.package: one for one in patch.record.lines.all(events.DroppedImport)}.items()):
        detail = f"the patch takes it out of {line.file}, and {line.where} still imports {line.module}"
        yield SuiteFinding(id=name, reason="dependency_dropped", decision="spec_review", detail=detail)


def _shared_files(patch: RecordedSide) -> Iterator[SuiteFinding]:
    lines = {line.path or f"the server of {line.check}": line for line in patch.record.lines.all(events.Leftover)}
    for name, line in sorted(lines.items()):
        if line.path:
            detail = f"the patch's code wrote it, and {line.check} reads it on both sides. Keep it under tmp_path"
        else:
            detail = "it kept a result of your run, so changed code did not run again. Have a fixture empty it"
        yield SuiteFinding(id=name, reason="shared_file", decision="spec_review", detail=detail)


def _notes(parent: RecordedSide, patch: RecordedSide) -> Iterator[str]:
    was_weighed = any(line.functions or line.done for line in patch.record.lines.all(events.Weighed))
    for side in (parent, patch):
        texts = (note.text for note in side.record.lines.all(events.Note))
        yield from (text for text in texts if not (was_weighed and text.endswith(NO_BENCHMARKS)))
    if parent.header.tree.native != patch.header.tree.native and any(one.failures for one in patch.properties.values()):
        yield "the patch changes native sources: rebuild before you reproduce a failure, or the old build will run"
    if parent.header.hash_seed is None or parent.header.hash_seed != patch.header.hash_seed:
        yield "the two runs did not share a hash seed, so they may have drawn different inputs"
