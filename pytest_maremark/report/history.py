"""A history as text for the terminal. Its page uses the same words.

A *history* (`record/history.py`) is the result of a search through many commits. A *total* is how one benchmark's time
changed over all of them, and a *step* is a commit at which it changed. A *break* is the commit from which a check
fails.
"""

from collections.abc import Iterator, Mapping

from pytest_maremark.record.decision import EXIT_CODES
from pytest_maremark.record.history import Break, History, Series, Step, Total
from pytest_maremark.record.text import printable

from . import units
from .columns import aligned
from .findings import cause_text
from .verdict import MAX_TERMINAL_ROWS
from .wording import join_nonempty, short_names

# A commit is shown by this many hex digits of its SHA, which is short to read and enough for git as a rule.
_SHORT_SHA_LENGTH = 8


def history_lines(history: History) -> list[str]:
    """Returns the lines to print."""
    names = names_in(history)
    table = [*_break_and_cost_cells(history, names), *_benchmark_cells(history, names)]

    closing = []
    for skipped in history.skipped:
        first_line_of_reason, _, _ = skipped.reason.partition("\n")
        closing.append(f"passed over {short_sha(skipped.commit)}: {first_line_of_reason}")
    closing += history.notes

    lines = [headline(history)]
    lines += aligned(table, indent="  ")
    lines += [f"  {printable(line)}" for line in closing]
    return lines


def _break_and_cost_cells(history: History, names: Mapping[str, str]) -> Iterator[list[str]]:
    for breakage in history.breaks:
        yield ["broken", names[breakage.id], f"by {commit_text(breakage)}"]
        if breakage.seed is None:
            yield ["", breakage.detail]
        else:
            yield ["", f"on seed {breakage.seed}: {breakage.detail}"]
    for cost in history.costs:
        yield [cost.metric, names[cost.id], f"rose at {commit_text(cost)}"]
        yield ["", cost.detail]


def _benchmark_cells(history: History, names: Mapping[str, str]) -> Iterator[list[str]]:
    """Yields the rows for each benchmark. Those that are slower or have a step come first."""
    keys_with_steps = {step.key for step in history.steps}

    def is_uneventful(total: Total) -> bool:
        return total.key not in keys_with_steps and total.verdict != "slower"

    totals = sorted(history.totals, key=is_uneventful)
    for total in totals[:MAX_TERMINAL_ROWS]:
        yield [total.verdict, title(total, names), change_text(total, history)]
        for step in steps_of(total, history):
            yield ["", f"step: {change_text(step, history)}  at {commit_text(step)}"]
            for cause in step.causes:
                yield ["", f"      cause: {cause_text(cause)}"]
            if not step.causes:
                yield ["", "      cause: not found"]
        for remark in remarks(total):
            yield ["", remark]
    if len(totals) > MAX_TERMINAL_ROWS:
        yield [f"and {len(totals) - MAX_TERMINAL_ROWS:,} more, in history.json"]


def headline(history: History) -> str:
    """Returns the first line. Two spaces part its first words, in capitals, from the rest."""
    counts = []
    if history.totals:
        # A benchmark's first call has a total of its own.
        benchmarks = {(total.id, total.implementation) for total in history.totals}
        slower = {(total.id, total.implementation) for total in history.totals if total.verdict == "slower"}
        counts.append(f"{len(slower)} of {units.count(len(benchmarks), 'benchmark')} slower")
        counts.append(units.count(len(history.steps), "step"))
    if history.costs:
        counts.append(f"{units.count(len(history.costs), 'cost')} rose")
    if history.breaks or not counts:
        counts.append(units.count(len(history.breaks), "broken check"))
    # The oldest commit is only what the others are compared with.
    commits = units.count(len(history.commits) - 1, "commit")
    return f"{_outcome(history)}  {', '.join(counts)}, over {commits}"


def _outcome(history: History) -> str:
    if history.exit_code == EXIT_CODES["accept"]:
        return "NOT SLOWER"
    if history.exit_code == EXIT_CODES["reject"]:
        return "BROKEN" if history.breaks else "SLOWER"
    if history.exit_code == EXIT_CODES["incomplete"]:
        return "INCOMPLETE"
    return "CHANGED"


def names_in(history: History) -> Mapping[str, str]:
    """Returns a short name for each check that the history reports on."""
    ids = [total.id for total in history.totals]
    ids += [breakage.id for breakage in history.breaks]
    ids += [cost.id for cost in history.costs]
    return short_names(ids)


def steps_of(total: Total, history: History) -> list[Step]:
    """Returns the steps of the benchmark that this total is about."""
    return [step for step in history.steps if step.key == total.key]


def title(series: Series, names: Mapping[str, str]) -> str:
    """Returns the benchmark's short name, with its implementation and a note if only first calls were timed."""
    first_call = "(first call)" if series.first_call else ""
    return join_nonempty(" ", (names[series.id], series.implementation, first_call))


def change_text(measured: Total | Step, history: History) -> str:
    """Returns the ratio with its interval, in the one form that suits all ratios of the history."""
    if not measured.ratio:
        return ""
    all_ratios = [total.ratio for total in history.totals]
    all_ratios += [step.ratio for step in history.steps]
    change = units.change(measured.ratio, measured.low, measured.high, units.needs_factors(all_ratios))
    return join_nonempty("  ", change)


def short_sha(sha: str) -> str:
    return sha[:_SHORT_SHA_LENGTH]


def commit_text(event: Step | Break) -> str:
    """Names the commit of a step or a break, and says so if an earlier one could not be ruled out."""
    text = f"{short_sha(event.commit)} {event.subject}"
    if event.since:
        text += f" (or a commit since {short_sha(event.since)})"
    return text


def remarks(total: Total) -> list[str]:
    """Returns the lines that follow a benchmark's steps."""
    lines = []
    if total.since:
        lines.append(f"since {short_sha(total.since)}, where it first runs")
    if total.detail:
        lines.append(total.detail)
    if total.creep:
        lines.append(f"creep: {units.change(total.creep).estimate}, which no one commit explains")
    return lines
