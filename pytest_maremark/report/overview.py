"""The words for a decision as a whole: its headline, what it leaves open, what to do next, and the review note.

A *finding* is the judgement of one check or cost, and a *ticket* is a person's signed acceptance of findings that block
(`record/decision.py`). A *bump* is a dependency of which the sides need different versions. A changed function was
*weighed* if its costs were compared under the ordinary tests (`costs.py`).
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pytest_maremark import system
from pytest_maremark.record.decision import ChangeSummary, Decision, DifferenceFinding, Finding, Ruling
from pytest_maremark.record.events import SpecEdit

from . import costs, differences, statements, units
from .findings import ROUTINE_REASONS, implementation_of, is_searched_cost
from .wording import first_few, join_nonempty, short_names

REVIEW_NOTE_TITLE = "To paste into a review (the contract is a digest of what was compared):"
IF_DOWNLOADED = "If you have downloaded the run's folder, name the decision.json in it."

# The title of an edit to the spec names this many of the checks that it affects, so that it stays about one line long.
_MAX_CHECKS_IN_A_TITLE = 6

# The headline of a patch that may merge counts these reasons, each in the singular or the plural.
_GOOD_NEWS = {
    "faster": ("benchmark became faster", "benchmarks became faster"),
    "costs_less": ("cost fell", "costs fell"),
}
_HEADLINE_WORDS: dict[Ruling, str] = {
    "accept": "ACCEPT",
    "reject": "REJECT",
    "incomplete": "INCOMPLETE",
    "spec_review": "NEEDS REVIEW",
    "propose_freeze": "ALREADY FAILING",
}
# The headline of a patch that needs a person says what happened, for each reason in the singular or the plural.
_WHAT_HAPPENED = {
    "already_failing": ("check fails", "checks fail"),
    "shared_variant": ("check sometimes fails", "checks sometimes fail"),
    "session_failed": ("run of pytest fails", "runs of pytest fail"),
    "spec_changed": ("check was edited", "checks were edited"),
    "old_test_fails": ("test was weakened", "tests were weakened"),
    "test_skipped": ("test is skipped now", "tests are skipped now"),
    "property_removed": ("property no longer runs in full", "properties no longer run in full"),
    "benchmark_removed": ("benchmark was removed", "benchmarks were removed"),
    "benchmark_skipped": ("benchmark is skipped now", "benchmarks are skipped now"),
    "newly_unsupported": ("implementation no longer runs", "implementations no longer run"),
    "not_compared": ("benchmark has no time on the parent", "benchmarks have no time on the parent"),
    "inputs_changed": ("check gets other inputs", "checks get other inputs"),
    "result_changed": ("benchmark returns something else", "benchmarks return something else"),
    "parent_collection_failed": ("module does not load on the parent", "modules do not load on the parent"),
    "settings_changed": ("setting was changed", "settings were changed"),
    "pins_not_tested": ("changed pin was not tested", "changed pins were not tested"),
    "dependency_dropped": ("dropped package is still imported", "dropped packages are still imported"),
    "shared_file": ("file or server is read by both sides", "files or servers are read by both sides"),
}
_WHAT_ELSE_HAPPENED = ("check needs a person", "checks need a person")
_WHY_A_PERSON_DECIDES = {
    "spec_review": "What is tested, or its answer, changed.",
    "propose_freeze": "A check that fails anyway cannot show whether the patch is right, so it is best mended.",
    "reject": "The cost may be a price worth paying.",
}


class NextStep(NamedTuple):
    """What a person can do about a decision that blocks. Either text may be empty."""

    advice: str
    command: str


def headline(decision: Decision) -> str:
    """Returns the first line of the verdict. Two spaces part its first words, in capitals, from the rest."""
    ruling = _HEADLINE_WORDS[decision.decision]
    if _is_allowed_by_a_ticket(decision):
        covered = _count_checks(decision.blocking)
        checks = units.count(_count_checks_that_ran(decision), "check")
        text = f"MAY MERGE  {covered} of {checks} covered by a ticket"
    elif decision.not_judged:
        planned = units.count(_count_checks(decision.findings) + len(decision.not_judged), "check")
        return f"{ruling}  a partial run: {len(decision.not_judged):,} of {planned} not judged"
    else:
        grounds = _grounds(decision)
        text = f"{ruling}  {grounds}" if grounds else ruling
    return "; ".join([text, *_further_news(decision)])


def _is_allowed_by_a_ticket(decision: Decision) -> bool:
    return decision.ticket is not None and decision.ticket.granted


def _count_checks(findings: Iterable[Finding]) -> int:
    """Counts each check and implementation once. It may have several findings, as for its first call or its result."""
    return len({(finding.id, implementation_of(finding)) for finding in findings})


def _count_checks_that_ran(decision: Decision) -> int:
    not_skipped = [finding for finding in decision.findings if finding.reason != "not_run"]
    return _count_checks(finding for finding in not_skipped if not _comes_from_a_search(finding))


def _comes_from_a_search(finding: Finding) -> bool:
    return is_searched_cost(finding) or isinstance(finding, DifferenceFinding)


def _grounds(decision: Decision) -> str:
    """Returns the count behind the ruling, as in "2 of 40 checks failed". It is empty if no check ran."""
    if decision.decision == "accept":
        return routine_summary(decision)
    if decision.decision in ("spec_review", "propose_freeze"):
        return join_nonempty("; ", [_what_happened(decision), routine_summary(decision)])
    deciding_findings = [finding for finding in decision.blocking if finding.decision == decision.decision]
    if decision.decision == "reject" and all(map(_comes_from_a_search, deciding_findings)):
        risen = sum(map(is_searched_cost, deciding_findings))
        changed = len(deciding_findings) - risen
        phrases = [f"{units.count(risen, 'cost')} rose" if risen else ""]
        phrases.append(f"{differences.count_of(changed)} in a refactoring" if changed else "")
        return join_nonempty("; ", [*phrases, routine_summary(decision)])

    check_count = _count_checks_that_ran(decision)
    if not check_count:
        return ""
    checks = units.count(check_count, "check")
    deciding = _count_checks(deciding_findings)
    if not deciding:
        return checks
    outcome = "failed" if decision.decision == "reject" else "could not be judged"
    return f"{deciding:,} of {checks} {outcome}"


def _what_happened(decision: Decision) -> str:
    """Counts the findings that ask for a person, as in "2 checks were edited, 1 benchmark was removed"."""
    findings_by_words: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for finding in decision.blocking:
        if finding.decision == decision.decision:
            findings_by_words[_WHAT_HAPPENED.get(finding.reason, _WHAT_ELSE_HAPPENED)].append(finding)
    text = ", ".join(units.count(_count_checks(findings), *words) for words, findings in findings_by_words.items())
    return f"{text} with and without this patch" if decision.decision == "propose_freeze" else text


def _further_news(decision: Decision) -> list[str]:
    """Returns what the headline says beside the ruling: failures that it hides, gains, and speed that is not judged."""
    news = []
    if decision.decision == "incomplete":
        failed = [finding for finding in decision.blocking if finding.decision == "reject"]
        if failed:
            news.append(f"{_count_checks(failed)} failed")
    if not decision.exit_code:
        news += _counts_in_words(decision, _GOOD_NEWS)
    if differences.news_of(decision):
        news.append(differences.news_of(decision))
    timed = [finding for finding in decision.benchmarks if finding.verdict not in (None, "unaffected")]
    unjudged = [finding for finding in timed if finding.reason in ("inconclusive", "unpaired", "undecided")]
    if unjudged:
        news.append(f"speed not judged for {len(unjudged)} of {len(timed)}")
    return news


def routine_summary(decision: Decision) -> str:
    """Counts the routine findings, as in "412 tests pass; 3 benchmarks are equivalent"."""
    return "; ".join(_counts_in_words(decision, ROUTINE_REASONS))


def routine_phrase(decision: Decision, reason: str) -> str:
    """Counts the routine findings that have one reason. The text is empty if there are none."""
    return "".join(_counts_in_words(decision, {reason: ROUTINE_REASONS[reason]}))


def _counts_in_words(decision: Decision, words_by_reason: Mapping[str, tuple[str, str]]) -> list[str]:
    """Returns a phrase for each of these reasons that some finding has."""
    counts: Counter[str] = Counter(finding.reason for finding in decision.findings)
    counts["passed"] += counts["fails_on_parent"]  # Such a test passes on the patch like any other.
    phrases = []
    for reason, (singular, plural) in words_by_reason.items():
        if counts[reason]:
            phrases.append(units.count(counts[reason], singular, plural))
    return phrases


def remarks(decision: Decision) -> list[str]:
    """Returns the lines that follow the findings: what was not judged or not checked, and then the notes."""
    lines = []
    if decision.not_judged:
        names = list(short_names(decision.not_judged).values())
        lines.append(f"Not judged: {first_few(names)}")
    lines += statements.in_words(decision.statements)
    lines += coverage_lines(decision)
    lines += decision.notes
    if decision.ticket:
        lines += decision.ticket.notes
    return lines


def coverage_lines(decision: Decision) -> list[str]:
    """Says briefly how far the checks covered the patch's changes. The reports list every change."""
    changes = decision.changes
    bumps = [change for change in changes if change.kind == "dependency"]
    checked_functions = [change for change in changes if change.is_code and not change.is_unchecked]

    ids_by_label = {
        "Each side ran on its own version": [bump.id for bump in bumps if bump.reached_by],
        "No check reaches": [bump.id for bump in bumps if not bump.reached_by],
        "Changed, but run by no check": [change.id for change in changes if change.is_unchecked],
    }
    if decision.benchmarks:
        untimed = [function.id for function in checked_functions if not function.benchmarks]
        ids_by_label["Changed, but run by no benchmark"] = untimed
    ids_by_gap: dict[str, list[str]] = defaultdict(list)
    for function in checked_functions:
        if function.weighed is False:
            for gap in costs.gaps_of(function):
                ids_by_gap[gap].append(function.id)

    lines = [costs.how_many_were_weighed(changes), *_labelled(ids_by_gap)]
    lines += [differences.what_was_compared(decision), *_labelled(ids_by_label)]
    unrun = differences.unrun_ranges(changes)
    if unrun:
        lines.append(f"No test runs: {first_few(unrun)}{differences.caveat_for(changes)}")
    return [line for line in lines if line]


def _labelled(ids_by_label: Mapping[str, list[str]]) -> list[str]:
    return [f"{label}: {first_few(ids)}" for label, ids in ids_by_label.items() if ids]


def sorted_changes(decision: Decision) -> list[ChangeSummary]:
    """Returns the changes that no check ran first, then code before spec, and last in each what a benchmark ran."""
    return sorted(
        decision.changes, key=lambda change: (not change.is_unchecked, change.in_spec, bool(change.benchmarks))
    )


def edit_title(edit: SpecEdit) -> str:
    """Returns the line above the diff of an edit to the spec."""
    part = f"{edit.part} (line {edit.line})" if edit.line else edit.part
    checks = list(short_names(edit.properties).values())
    return f"{part} changed, which bears on {first_few(checks, _MAX_CHECKS_IN_A_TITLE)}"


def next_step(decision: Decision, saved_as: str | None) -> NextStep:
    """Says how to sign a ticket, if one would let the patch through. `saved_as` is the decision's file, if any."""
    if not decision.exit_code or not decision.signable:
        return NextStep(advice="", command="")
    why = _WHY_A_PERSON_DECIDES[decision.decision]
    if decision.decision == "reject" and {"behaviour_changed", "old_test_fails"} & set(decision.reasons):
        why = "The change may be meant after all."
    if saved_as is None:
        remedy = "To let it through, save the decision with --maremark-decision, and give that to `maremark sign`."
        return NextStep(advice=f"{why} {remedy}", command="")
    command = system.command_line(["maremark", "sign", saved_as, "--reason", "reviewed"])
    return NextStep(advice=f"{why} To let it through once it is reviewed:", command=command)


def review_note(decision: Decision) -> list[str]:
    """Returns the four lines that a person pastes into a review."""
    ruling: str = decision.decision
    if _is_allowed_by_a_ticket(decision):
        ruling += ", which a ticket allows, so it may merge"
    return [
        f"contract: {decision.contract_hash}",
        f"decision: {ruling}",
        f"reasons: {', '.join(decision.reasons) or 'none'}",
        f"lines: {_count_of_results(decision)}",
    ]


def _count_of_results(decision: Decision) -> str:
    """Counts the results in the records. A property has one for each seed, on each side.

    Where no property ran, the tests and benchmarks are counted instead.
    """
    line_counts = decision.line_counts
    if any(line_counts.values()):
        return f"parent {line_counts['parent']}, patch {line_counts['patch']}"
    tests = {finding.id for finding in decision.tests}
    benchmarks = {finding.id for finding in decision.benchmarks}
    counted = []
    if tests:
        counted.append(units.count(len(tests), "test"))
    if benchmarks:
        counted.append(units.count(len(benchmarks), "benchmark"))
    return f"the results of {' and '.join(counted) or 'no check'}"
