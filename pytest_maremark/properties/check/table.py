"""The table that judges each property. The first row that matches decides."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec import structs

from pytest_maremark.measuring.statistics.signs import sign_test
from pytest_maremark.measuring.values.differences import first_difference
from pytest_maremark.record.decision import PropertyFinding, PropertyReason, Ruling
from pytest_maremark.record.events import (
    Example,
    FailsOnParent,
    LostCoverage,
    OldSpec,
    PlannedProperty,
    Property,
    SpecEdit,
)
from pytest_maremark.record.sides import PropertyRun, RecordedSide, credit, in_words, renames, witnesses_of
from pytest_maremark.settings import SpecReview

_ABSENT = PropertyRun(PlannedProperty(id="", spec_hash="", fixture_hash=""))


def judge_properties(parent: RecordedSide, patch: RecordedSide) -> Iterator[PropertyFinding]:
    old_names = renames(parent.checks, patch.checks)
    old_specs = {line.property_id: line for line in patch.record.lines.all(OldSpec)}
    examples = {line.property_id: line for line in patch.record.lines.all(Example)}
    policy = parent.header.spec_review
    hash_alike = parent.header.hash_seed is not None and parent.header.hash_seed == patch.header.hash_seed
    fixes = {line.check: line.cause for line in parent.record.lines.all(FailsOnParent)}
    lost = {line.property_id: line.functions for line in patch.record.lines.all(LostCoverage)}
    for name in sorted((parent.properties.keys() - old_names.values()) | patch.properties.keys()):
        old_name = old_names.get(name, name)
        before, after = parent.properties.get(old_name, _ABSENT), patch.properties.get(name, _ABSENT)
        old = old_specs.get(old_name)
        reason, ruling = ("unaffected", "accept") if name in patch.unaffected else _row(before, after, old, policy)
        difference = ""
        if ruling == "accept" and hash_alike:
            difference = old.other_inputs if old else changed_draws(before, after)
        if difference:
            reason, ruling = "inputs_changed", "spec_review"
        finding = PropertyFinding(
            id=name,
            reason=reason,
            decision=ruling,
            parent=_counts(before),
            patch=_counts(after),
            renamed_from=old_names.get(name),
        )
        if difference:
            finding.detail = f"the same spec is given other inputs: {difference}"
        elif reason not in ("both_pass", "unaffected"):
            _explain(finding, before, after, old)
        elif old:
            finding.detail = "its spec only asks for more"
        if name in examples:
            _add_example(finding, examples[name])
        if name in fixes and not after.failures:
            finding.detail = "; ".join(filter(None, (credit(fixes[name]), finding.detail)))
        if reason in ("both_pass", "property_removed") and after.results and name in lost:
            finding.no_longer_runs = lost[name]
            listed = f"it no longer runs {', '.join(lost[name][:3])}" + (" and more" if lost[name][3:] else "")
            finding.detail = "; ".join(filter(None, (finding.detail, listed)))
        yield finding


def _row(
    parent: PropertyRun, patch: PropertyRun, old: OldSpec | None, policy: SpecReview
) -> tuple[PropertyReason, Ruling | None]:
    failed_before, failed_after = ({line.seed for line in side.failures} for side in (parent, patch))
    if not parent.results:
        if not patch.results:
            return "not_run", None
        return ("new_property_failed", "reject") if failed_after else ("new_property", "accept")
    if not failed_after and {line.seed for line in parent.results} - {line.seed for line in patch.results}:
        return "property_removed", "spec_review"
    rewritten, helpers = parent.plan.hashes != patch.plan.hashes, changed_helpers(parent.plan, patch.plan)
    if rewritten and failed_after:
        return "spec_changed", "reject"
    if not failed_after and (_lost_subtests(parent, patch) or _lost_assertion(parent, patch)):
        return "property_removed", "spec_review"
    if not failed_after and old and old.predicates and not failed_before:
        return "spec_changed", "spec_review"
    old_holds = old is not None and old.passed >= len(parent.results) and not old.failed
    if (rewritten or helpers) and not failed_after and not (old and old_holds and old.strengthened):
        # The old version leans on the patch's helpers, so it says nothing about a change to those.
        is_excused = policy == "old_spec_fails" and old_holds and not helpers
        return "spec_changed", "accept" if is_excused else "spec_review"
    if not failed_before:
        return ("regression", "reject") if failed_after else ("both_pass", "accept")
    if not failed_after:
        return "parent_fail_cleared", "accept"
    if patch.witnesses - parent.witnesses:
        return "witness_mismatch", "reject"
    if len(failed_before) == len(parent.results) and len(failed_after) == len(patch.results):
        return "stable_miss", "reject"
    if sign_test(len(failed_after - failed_before), len(failed_before - failed_after)) < 0.05:
        return "failure_rate_increased", "reject"
    return "shared_variant", "propose_freeze"


def changed_helpers(parent: PlannedProperty, patch: PlannedProperty) -> list[str]:
    """One that the parent lacks is no weakening: the patch's code only gained a check of its own."""
    return [name for name, digest in sorted(parent.helpers.items()) if patch.helpers.get(name) != digest]


def _lost_subtests(parent: PropertyRun, patch: PropertyRun) -> str:
    before = {line.seed: line.subtests or (0, 0) for line in parent.results}
    for line in sorted(patch.results, key=lambda line: line.seed):
        (passed, skipped), (had_passed, had_skipped) = line.subtests or (0, 0), before.get(line.seed, (0, 0))
        if line.seed in before and (passed < had_passed or skipped > had_skipped):
            return f"{passed} subtests pass and {skipped} are skipped; on the parent, {had_passed} and {had_skipped}"
    return ""


def _lost_assertion(parent: PropertyRun, patch: PropertyRun) -> str:
    """Only where the spec and the inputs are the same, so that it is the code which leads around it."""
    before, after = (next((line for line in side.drawn if not line.again), None) for side in (parent, patch))
    is_like_for_like = parent.plan.hashes == patch.plan.hashes and not parent.failures
    if not (before and after and is_like_for_like) or seeds_drawn_differently(parent, patch):
        return ""
    lost = [text for text, ran in after.assertions.items() if not ran and before.assertions.get(text)]
    return f"on the same inputs, it no longer gets to `{lost[0]}`" if lost else ""


def seeds_drawn_differently(parent: PropertyRun, patch: PropertyRun) -> list[int]:
    """A failure changes what is drawn after it, so only the stretch before one is compared."""
    before = {line.seed: line for line in parent.results}
    return sorted(
        line.seed
        for line in patch.results
        if (old := before.get(line.seed))
        if (line.inputs != old.inputs if line.status == old.status == "pass" else _trails_part(old, line))
    )


def _trails_part(one: Property, other: Property) -> bool:
    return any(mine != theirs for mine, theirs in zip(one.trail, other.trail, strict=False))


def changed_draws(parent: PropertyRun, patch: PropertyRun) -> str:
    """The first difference. Whatever the parent itself did not repeat, when it was run again, is left out."""
    first, other = (next((line for line in side.drawn if not line.again), None) for side in (parent, patch))
    if first is None or other is None or (first.seed, first.pool) != (other.seed, other.pool):
        return ""
    inputs = {line.seed: line.inputs for line in parent.results}
    if any(line.inputs != inputs.get(line.seed) for line in parent.drawn if line.again):
        return ""
    values = [first.values, *(line.values for line in parent.drawn if line.again and line.seed == first.seed)]
    failed = first.seed in {line.seed for line in (*parent.failures, *patch.failures)}
    if not failed and (difference := first_difference(values, [other.values])):
        return f"on seed {first.seed}, {difference}"
    seeds = seeds_drawn_differently(parent, patch)
    return f"seed {seeds[0]} draws, or assumes, something else" if seeds else ""


def _counts(side: PropertyRun) -> dict[str, int]:
    failed = sum(line.status == "fail" for line in side.results)
    return {"pass": len(side.results) - failed, "fail": failed}


def telling_failure(parent: PropertyRun | None, patch: PropertyRun) -> tuple[Property, str]:
    """The one that is most clearly the patch's own, with its witness."""
    known, failed_before = (parent or _ABSENT).witnesses, {line.seed for line in (parent or _ABSENT).failures}
    shown = min(patch.failures, key=lambda line: (witnesses_of(line) <= known, line.seed in failed_before))
    return shown, min(witnesses_of(shown), key=lambda one: (one in known, one != shown.witness, one))


def _add_example(finding: PropertyFinding, line: Example) -> None:
    finding.example, finding.paste = line.input, line.paste
    finding.assertion = "\n".join(filter(None, (line.assertion, line.message.partition("\n")[0])))
    if line.repeats:
        kind = "follows the input" if line.failed_on_patch == line.repeats else "comes and goes"
        counts = (
            f"{line.failed_on_patch} of {line.repeats} repeats fail on the patch, {line.failed_on_parent} on the parent"
        )
        finding.repeats = f"the failure {kind}: {counts}"


def _explain(finding: PropertyFinding, parent: PropertyRun, patch: PropertyRun, old: OldSpec | None) -> None:
    remarks = []
    if failures := patch.failures:
        failed_before = {line.seed for line in parent.failures}
        finding.witnesses = sorted(patch.witnesses)
        finding.patch_only_seeds = [line.seed for line in failures if line.seed not in failed_before]
        shown, witness = telling_failure(parent, patch)
        remarks.append(in_words(witness, shown.failure if witness == shown.witness else None))
        if shown.failure:
            finding.reproduce = [shown.failure.replay_command, *shown.failure.replay_arguments]
            finding.account = shown.failure.account
        if finding.reason == "stable_miss":
            remarks.append("it was already failing, so mend it, or mark it xfail")
        if finding.reason == "regression" and {line.seed for line in failures}.intersection(
            seeds_drawn_differently(parent, patch)
        ):
            remarks.append("the two sides drew different inputs, so the bug may be older than the patch")
    elif patch.skips:
        skip = min(patch.skips, key=lambda line: line.seed)
        remarks.append(f"{skip.kind} on {len(patch.skips)} seeds: {skip.reason}".removesuffix(": "))
    elif finding.reason == "parent_fail_cleared":
        remarks.append("take a second look: did the patch mean to fix this?")
    elif finding.reason == "property_removed":
        remarks.append(_lost_subtests(parent, patch) or _lost_assertion(parent, patch))
    if finding.reason == "spec_changed" and (helpers := changed_helpers(parent.plan, patch.plan)):
        remarks.append(f"what it checks with has changed: {', '.join(helpers[:5])}")
    elif old is not None:
        remarks.append(_old_spec(old))
    finding.detail = "; ".join(filter(None, remarks))


def _old_spec(old: OldSpec) -> str:
    seeds = old.passed + old.failed
    if old.predicates:
        outcome = f"fails on {old.failed} of {seeds} seeds: {old.detail}" if seeds else f"does not run: {old.detail}"
        return f"with the parent's {', '.join(old.predicates)}, it {outcome.removesuffix(': ')}"
    if old.failed:
        return f"the old version fails on the patch's code, on {old.failed} of {seeds} seeds: {old.detail}"
    if old.passed:
        return "the old version still passes on the patch's code, on every seed"
    return f"the old version cannot run on the patch's code: {old.detail}"


def missing_lines(side: RecordedSide) -> Iterator[str]:
    for name in sorted(side.unplanned):
        yield f"{name} has lines, but is not in the run's plan"
    for name, entry in sorted(side.properties.items()):
        seeds = [line.seed for line in entry.results] + [line.seed for line in entry.skips]
        if sorted(seeds) != sorted(() if name in side.unaffected else set(entry.seeds)):
            lines = Counter(seeds)
            for seed in sorted({*seeds, *entry.seeds}):
                if seed not in entry.seeds:
                    yield f"{name} has a line for seed {seed}, which was not planned"
                elif lines[seed] != 1:
                    yield f"the line of {name} for seed {seed} is {'doubled' if lines[seed] else 'missing'}"


def spec_edits(findings: list[PropertyFinding], patch: RecordedSide) -> list[SpecEdit]:
    changed = {one.id for one in findings if one.reason == "spec_changed"}
    edits = (
        structs.replace(line, properties=sorted(changed.intersection(line.properties)))
        for line in patch.record.lines.all(SpecEdit)
    )
    joined: dict[tuple[str, str], list[str]] = defaultdict(list)  # each shard has its own properties
    first = {}
    for edit in edits:
        joined[edit.part, edit.diff] += edit.properties
        first[edit.part, edit.diff] = edit
    return [structs.replace(first[key], properties=sorted(names)) for key, names in sorted(joined.items()) if names]
