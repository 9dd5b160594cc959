"""A history as text."""

from collections.abc import Iterator, Mapping

from pytest_maremark.record.history import Break, History, Series, Step, Total
from pytest_maremark.record.text import printable

from . import units
from .columns import aligned
from .verdict import MAX_TERMINAL_ROWS, cause_text


def headline(history: History) -> str:
    word = {0: "NOT SLOWER", 1: "BROKEN" if history.breaks else "SLOWER", 12: "INCOMPLETE"}.get(
        history.exit_code, "CHANGED"
    )
    slower = sum(one.verdict == "slower" for one in history.totals)
    parts = [f"{slower} of {units.count(len(history.totals), 'benchmark')} slower"] if history.totals else []
    parts += [units.count(len(history.steps), "step")] if history.totals else []
    parts += [f"{units.count(len(history.costs), 'cost')} rose"] if history.costs else []
    parts += [units.count(len(history.breaks), "broken check")] if history.breaks or not parts else []
    return f"{word}  {', '.join(parts)}, over {units.count(len(history.commits) - 1, 'commit')}"


def names_in(history: History) -> Mapping[str, str]:
    return units.short_names(
        [*(one.id for one in history.totals), *(one.id for one in (*history.breaks, *history.costs))]
    )


def title(series: Series, names: Mapping[str, str]) -> str:
    return " ".join(
        filter(None, (names[series.id], series.implementation, "(first call)" if series.first_call else ""))
    )


def change(one: Total | Step, history: History) -> str:
    as_factor = units.needs_factors([*(one.ratio for one in history.totals), *(one.ratio for one in history.steps)])
    return "  ".join(units.change(one.ratio, one.low, one.high, as_factor)).strip() if one.ratio else ""


def place(one: Step | Break) -> str:
    doubt = f" (or a commit since {one.since[:8]})" if one.since else ""
    return f"{one.commit[:8]} {one.subject}{doubt}"


def remarks(total: Total) -> list[str]:
    creep = f"creep: {units.change(total.creep, None, None)[0]}, which no one commit explains" if total.creep else ""
    return list(
        filter(None, (f"since {total.since[:8]}, where it first runs" if total.since else "", total.detail, creep))
    )


def history_lines(history: History) -> list[str]:
    lines = [headline(history), *aligned(list(_cells(history)), indent="  ")]
    skipped = [f"passed over {one.commit[:8]}: {one.reason.partition(chr(10))[0]}" for one in history.skipped]
    return [*lines, *(f"  {printable(line)}" for line in (*skipped, *history.notes))]


def _cells(history: History) -> Iterator[list[str]]:
    names = names_in(history)
    for one in history.breaks:
        yield ["broken", names[one.id], f"by {place(one)}"]
        yield ["", one.detail if one.seed is None else f"on seed {one.seed}: {one.detail}"]
    for cost in history.costs:
        yield [cost.metric, names[cost.id], f"rose at {place(cost)}"]
        yield ["", cost.detail]
    with_steps = {step.key for step in history.steps}
    for number, total in enumerate(
        sorted(history.totals, key=lambda one: one.key not in with_steps and one.verdict != "slower")
    ):
        if number == MAX_TERMINAL_ROWS:
            yield [f"and {len(history.totals) - number:,} more, in history.json"]
            return
        yield [total.verdict, title(total, names), change(total, history)]
        for step in (step for step in history.steps if step.key == total.key):
            yield ["", f"step: {change(step, history)}  at {place(step)}"]
            yield from (["", f"      cause: {text}"] for text in list(map(cause_text, step.causes)) or ["not found"])
        yield from (["", text] for text in remarks(total))
