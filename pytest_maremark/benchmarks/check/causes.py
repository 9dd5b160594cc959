"""For each benchmark that became slower or faster, the change that did it.

Each such finding becomes a question, whose suspects are the changes that the benchmark ran or read (`Reach.ran`), and
the others that may affect it (`Reach.reached`).
`cause_search.py` tests the suspects, and the answer goes into the patch's record as an `explanation` line.

The *spec* is the project's tests, with their helpers, fixtures and data. An *overlay* is a tree with one side's code
under the other's spec.
"""

from pathlib import Path

from pytest_maremark.benchmarks.check.table.findings import judge_benchmarks
from pytest_maremark.measuring.statistics import causes
from pytest_maremark.record import events
from pytest_maremark.record.decision import BenchmarkFinding
from pytest_maremark.record.events import old_version_id
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.source.reach.changes import Edit

from .cause_search import CauseSearch, Question
from .timer import TimedInTrees

_MOST_QUESTIONS = 40
"""At most this many findings are explained, to limit the work. Those with the highest ratios are chosen."""


def find_causes(comparison: Comparison, timed: dict[str, TimedInTrees], deadline: float) -> None:
    """Searches until the deadline, and writes an explanation for each question, even one without an answer."""
    if not any(in_trees.benchmark.seems_moved for in_trees in timed.values()):
        return
    edits = {edit.id: edit for edit in comparison.tracing_pass.edits}
    questions = []
    for finding in _findings_to_explain(comparison):
        recorded_as = old_version_id(finding.id) if finding.old_version else finding.id
        questions.append(_question_about(finding, timed[recorded_as], comparison, edits))
    if questions:
        comparison.trees.request.progress.stage("looking for the cause")

    trees = comparison.trees.until(deadline)
    for questions_of_one_pair in _grouped_by_trees(questions):
        CauseSearch(trees, questions_of_one_pair, edits, deadline).run()
    for question in questions:
        comparison.patch.emit(_explanation(question, edits))


def _findings_to_explain(comparison: Comparison) -> list[BenchmarkFinding]:
    """Returns the findings whose time moved, with the largest slowdown first."""
    moved = []
    for finding in judge_benchmarks(comparison.parent.so_far(), comparison.patch.so_far()):
        if isinstance(finding, BenchmarkFinding) and finding.reason in ("slower", "faster") and finding.ratio:
            moved.append(finding)
    moved.sort(key=lambda finding: -(finding.ratio or 1))
    return moved[:_MOST_QUESTIONS]


def _question_about(
    finding: BenchmarkFinding, timed: TimedInTrees, comparison: Comparison, edits: dict[str, Edit]
) -> Question:
    """Returns the question of which change caused this finding, with its suspects still untested."""
    reach = comparison.tracing_pass.reaches[finding.id]
    names = [name for name in (*reach.ran, *reach.reached) if _is_suspect(edits[name], edits, timed)]
    additions = {name for name in names if edits[name].new and not edits[name].old}
    return Question(finding, timed, causes.Suspects(finding.ratio or 1, names, additions))


def _is_suspect(edit: Edit, edits: dict[str, Edit], timed: TimedInTrees) -> bool:
    """Returns whether this change can explain a difference between the two trees in which a benchmark was timed."""
    if edit.dependency:
        return True
    # A module as a whole is no suspect beside the edits inside it.
    if edit.is_file and any(other.path == edit.path and not other.is_file for other in edits.values()):
        return False
    # Nor is a file that both trees share, as they share the spec if one is an overlay.
    old_content = _content_of(timed.old.folder / edit.path)
    new_content = _content_of(timed.new.folder / edit.path)
    return old_content is None or old_content != new_content


def _content_of(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() else None


def _grouped_by_trees(questions: list[Question]) -> list[list[Question]]:
    groups: dict[tuple[Path, Path], list[Question]] = {}
    for question in questions:
        folders = (question.timed.old.folder, question.timed.new.folder)
        groups.setdefault(folders, []).append(question)
    return list(groups.values())


def _explanation(question: Question, edits: dict[str, Edit]) -> events.Explanation:
    finding = question.finding
    return events.Explanation(
        check=finding.id,
        implementation=finding.implementation,
        first_call=finding.first_call,
        old_version=finding.old_version,
        causes=[_cause(question, edits[name], share) for name, share in question.suspects.causes.items()],
        parent=question.parent_profile,
        patch=question.patch_profile,
    )


def _cause(question: Question, edit: Edit, share: float) -> events.Cause:
    """Describes one change that accounts for this share of the difference in time."""
    line = edit.new[0].node.lineno if edit.new else None
    detail = ""
    if question.parent_profile and question.patch_profile:
        detail = causes.what_differs(edit.id, question.parent_profile, question.patch_profile, question.suspects.ratio)
    return events.Cause(function=edit.id, share=round(share, 2), line=line, detail=detail)
