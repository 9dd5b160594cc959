"""The document as one self-contained HTML page. This file prepares the values that `assets/page.html` lays out.

The *document* (`document.py`) holds all that a report shows of a run. A *case* is one benchmark with one set of
parameters, and a *crossover* is the size at which one of its implementations overtakes another. The *forest plot* has a
row for each ratio of two times, with its interval.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from markupsafe import Markup

from pytest_maremark.report.drawing.axes import ratio_ticks
from pytest_maremark.report.drawing.canvas import fixed_settings
from pytest_maremark.report.drawing.forest import forest_scale

from . import units
from .document import Document, summary
from .drawing import draw
from .findings import Row, rows_of
from .page_findings import Entry, Link, entries_of, ruling_in_words
from .plots import Plot
from .results import CaseResult, by_test
from .templates import MAX_PLOTTED_CASES, anchor, inline_svg, render
from .wording import as_words, readable, short_names

# The most findings that are shown with their details, which bounds the size of the page.
_MAX_FINDINGS = 1000
# The most checks with nothing to report that are listed. Each takes only one line.
_MAX_OTHER_CHECKS = 50_000
# The forest plot has room for about this many labels on a narrow screen.
_FOREST_TICK_COUNT = 5
# A winner whose ratio is above this is said to take a percentage less time. A better one is said to be so many times
# faster.
_LEAST_RATIO_AS_PERCENTAGE = 0.5


class _Figure(NamedTuple):
    plot: Plot
    picture: Markup


class _Forest:
    """The forest plot. The page builds it from HTML, so that its rows are links, and can be filtered."""

    def __init__(self, plot: Plot) -> None:
        self.plot = plot
        self._scale = forest_scale(plot, 0, 100)
        self.ticks = ratio_ticks(self._scale, _FOREST_TICK_COUNT)

    def place(self, ratio: float) -> float:
        """Returns where a ratio lies, in percent of the track's width. One beyond the track lies at its edge."""
        within_track = min(100, max(0, self._scale(ratio)))
        return round(within_track, 1)


def as_html(document: Document, saved_as: str | None = None) -> str:
    """Returns the page. `saved_as` is the decision's file, if it has one."""
    decision = document.decision
    unplotted = {case.case for case in document.cases[MAX_PLOTTED_CASES:]}
    figures = _draw_figures(document, unplotted)

    rows = rows_of(decision) if decision else []
    entries = entries_of(rows[:_MAX_FINDINGS])
    entries_by_id: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        entries_by_id[entry.row.finding.id].append(entry)
    rows_by_id = _all_rows_by_id(document)

    # Benchmarks and properties have a section of their own. A link can lead there, or else to a finding.
    detailed = {case.case for case in document.cases} | {row.id for row in document.properties.rows}
    others = _other_rows(rows_by_id, detailed, entries)

    unfinished = dict.fromkeys(document.unfinished, "did not run")
    for check in document.cut_off:
        unfinished[check] = "was cut off"

    return render(
        "page.html",
        document=document,
        decision=decision,
        saved_as=saved_as,
        summary=summary(document),
        winners=list(_winners(document)),
        unfinished=unfinished,
        rows=rows,
        entries=entries,
        entries_by_id=entries_by_id,
        failures=[] if decision else list(_failures(document)),
        rows_by_id=rows_by_id,
        detailed=detailed,
        others=others[:_MAX_OTHER_CHECKS],
        others_left_out=len(others[_MAX_OTHER_CHECKS:]),
        tests=by_test(document.cases),
        names=short_names(case.case for case in document.cases),
        filter_words=_filter_words(document, rows_by_id),
        figures=figures,
        forest=_forest_of(document),
        unplotted=len(unplotted),
    )


def _draw_figures(document: Document, unplotted: set[str]) -> dict[str, list[_Figure]]:
    """Draws the plots, and returns them by the part of the page that shows them. Any other key gives an empty list."""
    figures: dict[str, list[_Figure]] = defaultdict(list)
    with fixed_settings():
        for index, plot in enumerate(document.plots):
            if plot.subject in unplotted or plot.kind == "forest":
                continue
            picture = inline_svg(draw(plot), f"p{index}", plot.title)
            figures[_part_of_page(plot)].append(_Figure(plot, picture))
    return figures


def _part_of_page(plot: Plot) -> str:
    if plot.kind == "pareto":
        return f"tuning {plot.subject}"
    if plot.kind in ("distribution", "by_block", "by_position"):
        return f"case {plot.subject}"
    return f"test {plot.subject}"


def _forest_of(document: Document) -> _Forest | None:
    for plot in document.plots:
        if plot.kind == "forest":
            return _Forest(plot)
    return None


def _all_rows_by_id(document: Document) -> dict[str, list[Row]]:
    """Returns the rows of each check, with the routine ones. Any other key gives an empty list."""
    rows_by_id: dict[str, list[Row]] = defaultdict(list)
    if document.decision:
        for row in rows_of(document.decision, routine=True):
            rows_by_id[row.finding.id].append(row)
    return rows_by_id


def _other_rows(rows_by_id: Mapping[str, list[Row]], detailed: set[str], entries: list[Entry]) -> list[Row]:
    """Returns the rows that no other section shows. A test that passes has one, even if a cost was found through it."""
    # A finding cannot be hashed, so its identity stands for it.
    listed = {id(entry.row.finding) for entry in entries}
    others = []
    for check, rows in rows_by_id.items():
        if check not in detailed:
            others += [row for row in rows if id(row.finding) not in listed]
    return others


def _failures(document: Document) -> Iterator[Link]:
    """Yields a link to each thing that failed in a run without a decision."""
    for index, failure in enumerate(document.differential.failures):
        yield Link(f"{readable(failure.case)} {failure.implementation}", f"wrong-{index}")
    for index, (name, _reason) in enumerate(document.problems):
        yield Link(readable(name), f"problem-{index}")
    for grid in document.properties.rows:
        if grid.witnesses:
            yield Link(readable(grid.id), anchor(grid.id))


def _filter_words(document: Document, rows_by_id: Mapping[str, list[Row]]) -> dict[str, str]:
    """Returns the words by which the page's filter finds each check. Any other key gives an empty text.

    Every element about a check carries them beside its own text, so that a finding and its details stay together.
    """
    words: dict[str, list[str]] = defaultdict(list)
    for check, rows in rows_by_id.items():
        for row in rows:
            last_text_by_label = dict(row.details)
            words[check] += [row.label, row.name, row.text, ruling_in_words(row), *last_text_by_label.values()]
    for case in document.cases:
        case_words = words[case.case]
        for timing in case.timings:
            case_words += [timing.implementation, timing.status]
        if not document.decision:
            case_words += [comparison.verdict for comparison in case.comparisons]
    for grid in document.properties.rows:
        if grid.witnesses:
            words[grid.id] += [f"failed {witness_class.witness}" for witness_class in grid.witnesses]
        else:
            words[grid.id].append("property")

    text_by_check: dict[str, str] = defaultdict(str)
    for check, words_of_check in words.items():
        text = " ".join([readable(check), *words_of_check])
        # A reader may type a word with its underscores, or as the page shows it.
        text_by_check[check] = f"{text} {as_words(text)}"
    return text_by_check


def _winners(document: Document) -> Iterator[tuple[str, str]]:
    """Yields the largest case of each test without a crossover, with a sentence on its clear winner, if any."""
    tests_with_a_crossover = {crossover.case for crossover in document.crossovers if crossover.kind == "found"}
    for test, cases in by_test(document.cases).items():
        if test in tests_with_a_crossover:
            continue
        largest = max(cases, key=lambda case: case.description.scale_value or 0)
        sentence = _winner_text(largest)
        if sentence:
            yield largest.case, sentence


def _winner_text(case: CaseResult) -> str | None:
    """Compares the baseline with its fastest rival, if that one is faster, or if all rivals are slower."""
    judged = [comparison for comparison in case.comparisons if comparison.ratio]
    if not judged:
        return None
    fastest = min(judged, key=lambda comparison: (comparison.ratio, comparison.implementation))
    ratio = fastest.ratio or 1
    if fastest.verdict == "faster":
        return f"{fastest.implementation} beats {fastest.baseline}, {_gain_text(ratio)}"
    if all(comparison.verdict == "slower" for comparison in judged):
        return f"{fastest.baseline} beats {fastest.implementation}, {_gain_text(1 / ratio)}"
    return None


def _gain_text(ratio: float) -> str:
    """Words the ratio of the winner's time to the loser's."""
    if ratio > _LEAST_RATIO_AS_PERCENTAGE:
        return f"{1 - ratio:.1%} less time"
    return units.change(ratio).estimate
