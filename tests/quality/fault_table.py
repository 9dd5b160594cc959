"""The faults that `planted_faults.py` plants. Each would change a verdict, or let a run do harm.

A model chose them from the package's code, before it had read any test. One that survives gets a test, and stays.
"""

from typing import NamedTuple


class Fault(NamedTuple):
    what: str
    path: str
    """It is relative to the package."""
    old: str
    """This code occurs exactly once in the file."""
    new: str
    tests: list[str]
    """The node ids, relative to `tests/`, of the narrowest tests that should notice."""


FAULTS = {
    # The scorer, and the tables of the kinds
    1: Fault(
        "a record's own strictness is ignored",
        path="gate/scorer.py",
        old="is_strict = strict or parent.header.strict",
        new="is_strict = strict",
        tests=["gate/test_unjudged.py::test_the_records_of_a_strict_run_are_scored_strictly_without_being_asked"],
    ),
    2: Fault(
        "a rejection that can be signed excuses tests that never ran",
        path="gate/scorer.py",
        old='finding.decision == "reject" and not cover_for(finding)',
        new='finding.decision == "reject"',
        tests=["gate/test_unjudged.py::test_a_rejection_that_could_be_signed_does_not_excuse_tests_that_never_ran"],
    ),
    3: Fault(
        "a metric that the deadline cut short counts as weighed",
        path="gate/scorer.py",
        old="in (change.not_weighed_since, *change.gaps.values())",
        new="in (change.not_weighed_since,)",
        tests=["gate/test_unjudged.py::test_a_metric_that_the_deadline_cut_short_counts_beside_another_gap"],
    ),
    4: Fault(
        "a property may fail in a new way beside the old one",
        path="properties/check/table.py",
        old="if patch.witnesses - parent.witnesses:",
        new="if parent.witnesses - patch.witnesses:",
        tests=["gate/test_scorer.py::test_property_table"],
    ),
    5: Fault(
        "a changed helper is excused by the old version that uses it",
        path="properties/check/table.py",
        old="and old_version_holds and not has_changed_helpers",
        new="and old_version_holds",
        tests=["properties/test_table.py::test_an_old_version_that_holds_excuses_an_edit_but_not_a_changed_helper"],
    ),
    6: Fault(
        "a pass hides a later failure of the same test",
        path="ordinary_tests/table.py",
        old="lines.sort(key=_by_round_and_worst_first)",
        new="lines.sort(key=lambda line: line.round)",
        tests=["costs/test_time.py::test_a_new_flake_is_rejected_and_a_test_that_only_cannot_run_twice_is_not"],
    ),
    7: Fault(
        "a test that the patch leaves out needs no review",
        path="ordinary_tests/table.py",
        old="if test in silenced:",
        new="if test in silenced and result:",
        tests=[
            "gate/test_own_run.py::test_a_function_that_decides_which_tests_there_are_is_put_to_the_parent[a signature]"
        ],
    ),
    8: Fault(
        "a benchmark that the patch skips gets the row of one that never ran",
        path="benchmarks/check/table/rows.py",
        old='benchmark.finding("benchmark_skipped", detail',
        new='benchmark.finding("not_run", detail',
        tests=["gate/test_scorer.py::test_benchmark_table"],
    ),
    9: Fault(
        "a benchmark passes although a large slowdown is not ruled out",
        path="benchmarks/check/table/times.py",
        old="if benchmark.paired and is_undecided(judgement, margin):",
        new="if not benchmark.paired and is_undecided(judgement, margin):",
        tests=["gate/test_scorer.py::test_a_slowdown_of_ten_percent_must_be_ruled_out"],
    ),
    # Tickets
    10: Fault(
        "a ticket expires a day early",
        path="gate/tickets.py",
        old="if ticket.expires < today:",
        new="if ticket.expires <= today:",
        tests=["gate/test_ticket_rules.py::test_a_ticket_holds_through_its_last_day"],
    ),
    11: Fault(
        "a date of signing in the future lengthens a ticket's life",
        path="gate/tickets.py",
        old="min(ticket.signed_on, today)",
        new="ticket.signed_on",
        tests=["gate/test_ticket_rules.py::test_a_date_of_signing_in_the_future_does_not_lengthen_a_tickets_life"],
    ),
    12: Fault(
        "a cover that is bound to nothing holds for another patch",
        path="gate/tickets.py",
        old="if cover.bound_to and cover.bound_to == digests",
        new="if cover.bound_to == digests",
        tests=["gate/test_ticket_rules.py::test_a_cover_that_is_bound_to_nothing_holds_for_no_other_patch"],
    ),
    13: Fault(
        "a ticket covers more failures than were signed",
        path="gate/tickets.py",
        old="set(finding.witnesses) <= set(cover.witnesses)",
        new="set(finding.witnesses) >= set(cover.witnesses)",
        tests=["gate/test_ticket_rules.py::test_a_ticket_covers_fewer_failures_than_were_signed_but_not_more"],
    ),
    14: Fault(
        "a ticket's ceiling is not checked",
        path="gate/tickets.py",
        old="cover.max_ratio is not None and finding.ratio <= cover.max_ratio",
        new="cover.max_ratio is not None",
        tests=["cli/test_tickets.py::test_a_ticket_must_cover_every_finding"],
    ),
    15: Fault(
        "a ticket holds for every patch of the same parent",
        path="gate/tickets.py",
        old="ticket.binding == decision.binding",
        new="ticket.binding.parent_sha == decision.binding.parent_sha",
        tests=["cli/test_tickets.py::test_a_ticket_survives_its_commit_and_covers_no_other_patch"],
    ),
    # Reach
    16: Fault(
        "a partial trace counts as proof",
        path="source/reach/proof.py",
        old="if trace.is_partial:",
        new="if False:",
        tests=[
            "source/reach/test_partial_traces.py::"
            "test_a_check_that_starts_a_child_meets_a_change_that_it_was_not_seen_to_run"
        ],
    ),
    17: Fault(
        "a changed result that an earlier check left in a cache is missed",
        path="source/reach/proof.py",
        old=" | self.changes_reached_in(earlier)",
        new="",
        tests=["source/reach/test_proof.py::test_what_is_met"],
    ),
    18: Fault(
        "a changed function that ran during collection is missed",
        path="source/reach/proof.py",
        old=" | self._run_during_collection",
        new="",
        tests=["source/reach/test_other_test_modules.py::test_a_changed_helper_that_ran_during_collection_is_met"],
    ),
    19: Fault(
        "a file that takes effect before any tracing is missed",
        path="source/reach/proof.py",
        old="files = set(self.surroundings.unseen)",
        new="files = set()",
        tests=["source/reach/test_reach.py::test_what_a_build_may_take_in_reaches_everything"],
    ),
    20: Fault(
        "a function's signature may change without any effect on import",
        path="source/reach/changes.py",
        old="return _signatures_of(edit.old) == _signatures_of(edit.new)",
        new="return True",
        tests=[
            "gate/test_own_run.py::test_a_function_that_decides_which_tests_there_are_is_put_to_the_parent[a signature]"
        ],
    ),
    21: Fault(
        "a new function is harmless even if the parent asks for its name",
        path="source/reach/importing.py",
        old="return not self._may_be_looked_up(function.binds[0])",
        new="return True",
        tests=["source/reach/test_proof.py::test_what_is_met"],
    ),
    22: Fault(
        "a call at the top of a test module is taken to have no effect",
        path="source/reach/importing.py",
        old="return unit.only_binds and not has_a_call(node)",
        new="return unit.only_binds",
        tests=[
            "source/reach/test_other_test_modules.py::"
            "test_a_changed_call_is_met_although_its_statement_only_binds_a_name"
        ],
    ),
    # Stopping, and statistical verdicts
    23: Fault(
        "a slowdown within the margin is called slower",
        path="measuring/statistics/verdicts.py",
        old="if low > 1 + margin:",
        new="if low > 1:",
        tests=["measuring/test_statistics.py::test_verdicts"],
    ),
    24: Fault(
        "a benchmark with no interval at all passes",
        path="measuring/statistics/verdicts.py",
        old="judgement.high is None or judgement.high >",
        new="judgement.high is not None and judgement.high >",
        tests=["gate/test_scorer.py::test_a_slowdown_of_ten_percent_must_be_ruled_out"],
    ),
    25: Fault(
        "every checkpoint spends the whole error rate",
        path="measuring/statistics/error_rates.py",
        old="return comparison_rate / checkpoints",
        new="return comparison_rate",
        tests=[
            "measuring/test_statistics.py::"
            "test_the_first_look_can_rule_out_a_slowdown_and_a_larger_suite_needs_more_pairs_to_claim_one"
        ],
    ),
    26: Fault(
        "a total that is surely slower does not overrule an inconclusive median",
        path="measuring/statistics/verdicts.py",
        old="if total_is_slower:",
        new="if False:",
        tests=["measuring/test_totals.py::test_a_total_that_is_surely_slower_overrules_a_median_on_the_margin"],
    ),
    27: Fault(
        "a benchmark that the deadline cut short counts as settled",
        path="measuring/statistics/stopping.py",
        old='self._stop("out_of_time" if self.is_worrying else "bounded")',
        new='self._stop("bounded")',
        tests=["gate/test_deadline.py::test_what_fits_is_settled_and_what_does_not_is_named"],
    ),
    28: Fault(
        "an apparent slowdown is dropped when its budget ends",
        path="measuring/statistics/stopping.py",
        old="if standing.seems_slower and self.repetitions < first_usable_checkpoint(matchup.rules.error_rate):",
        new="if False:",
        tests=[
            "measuring/test_stopping.py::test_an_apparent_slowdown_is_followed_to_its_first_usable_look_past_any_budget"
        ],
    ),
    # Confirming, choosing and blaming costs
    29: Fault(
        "confirmation is off, so a first reading counts as evidence",
        path="costs/leads.py",
        old="samples = _confirm(lead)",
        new="samples = [Sample(lead.line.parent[0], lead.line.patch[0])] * thresholds.LEAST_PAIRS_OF_TIMES",
        tests=["costs/test_leads.py::test_a_first_reading_counts_only_if_fresh_ones_bear_it_out"],
    ),
    30: Fault(
        "a time blocks although new processes do not bear it out",
        path="costs/confirming.py",
        old="return samples if _shows_in_new_processes(take_in_new_processes, limits) else []",
        new="return samples",
        tests=["costs/test_pure_steps.py::test_one_unlucky_process_does_not_block"],
    ),
    31: Fault(
        "a finding that is only listed swallows a lead that would block",
        path="costs/leads.py",
        old="if lead.may_block and not finding.blocks:",
        new="if False:",
        tests=["costs/test_leads.py::test_a_finding_that_is_only_listed_does_not_explain_a_lead_that_may_block"],
    ),
    32: Fault(
        "the test that runs a change least is chosen",
        path="costs/choosing.py",
        old="not test.is_unedited, -magnitude,",
        new="not test.is_unedited, magnitude,",
        tests=["costs/test_pure_steps.py::test_each_changed_function_and_line_gets_its_busiest_test"],
    ),
    33: Fault(
        "a test that cannot be compared is not replaced",
        path="costs/choosing.py",
        old="[test for test in amounts if test not in unfit]",
        new="list(amounts)",
        tests=["costs/test_pure_steps.py::test_each_changed_function_and_line_gets_its_busiest_test"],
    ),
    34: Fault(
        "the outermost caller is blamed",
        path="costs/blaming.py",
        old="key=lambda name: max(costs[name].parent, costs[name].patch)",
        new="key=lambda name: -max(costs[name].parent, costs[name].patch)",
        tests=["costs/test_pure_steps.py::test_the_innermost_function_that_holds_the_rise_is_blamed"],
    ),
    # Confinement. Name only tests that aim at files, servers and processes which they have set up themselves.
    35: Fault(
        "a folder whose name only begins like the run's own may be written",
        path="effects/boundary.py",
        old="path.startswith(folder + _SEPARATOR)",
        new="path.startswith(folder)",
        tests=["effects/test_boundary.py::test_a_folder_whose_name_only_begins_like_the_runs_own_is_outside"],
    ),
    36: Fault(
        "opening a file for reading and writing counts as reading",
        path="effects/boundary.py",
        old="(os.O_WRONLY | os.O_RDWR | os.O_CREAT)",
        new="(os.O_WRONLY | os.O_CREAT)",
        tests=["effects/test_boundary.py::test_opening_a_file_for_reading_and_writing_changes_it"],
    ),
    37: Fault(
        "a run with no server of its own may connect to any local one",
        path="effects/servers.py",
        old="if not listeners.issubset(self._inodes):",
        new="if not listeners.issuperset(self._inodes):",
        tests=["effects/test_confinement.py::test_nothing_outside_is_touched_and_each_refusal_is_noted[the system]"],
    ),
    38: Fault(
        "a run may signal a process that is not its own",
        path="effects/supervisor.py",
        old="if target != _EVERY_PROCESS and self._is_a_member(abs(target)):",
        new="if target != _EVERY_PROCESS:",
        tests=["effects/test_confinement.py::test_nothing_outside_is_touched_and_each_refusal_is_noted[the system]"],
    ),
    39: Fault(
        "a run of named tests on the other tree's code is not confined",
        path="effects/runs.py",
        old="if not is_in_step:",
        new="if not is_in_step and checks is None:",
        tests=["effects/test_clearance.py::test_a_run_is_confined_unless_its_tests_are_in_step_with_its_code"],
    ),
    40: Fault(
        "the guard lets a write follow a link out of the run's folder",
        path="effects/guard.py",
        old="real_path = self._realpath(path)",
        new="real_path = path",
        tests=["effects/test_confinement.py::test_nothing_outside_is_touched_and_each_refusal_is_noted[audit hooks]"],
    ),
}
