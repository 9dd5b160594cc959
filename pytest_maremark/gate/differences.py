"""The stage that keeps the words for each changed input or result, which only this process has."""

from ..analysis.gate.scorer import judge_checks
from ..record import events
from .trees import Side


def put_differences_in_words(parent: Side, patch: Side) -> None:
    if patch.plan.benchmarks or patch.plan.properties:
        for finding in judge_checks(parent.so_far(), patch.so_far()):
            if finding.reason in ("inputs_changed", "result_changed"):
                name = getattr(finding, "implementation", None)
                patch.emit(
                    events.Difference(
                        check=finding.id, implementation=name, reason=finding.reason, detail=finding.detail
                    )
                )
