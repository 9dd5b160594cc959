"""What a tuning's measurements allow: the Pareto frontier, and a policy whose gain was confirmed.

The scores of a search flatter its winners. So the search ends in a `Proposal`, whose candidates are timed again on
fresh data to give the `Evidence`. `policy_for` then takes the first kind of policy that this evidence confirms:

1. `piecewise`: one candidate below a threshold of the scale, and another from there on;
2. `lookup`: a table of the scales that have a winner of their own;
3. `global`: one candidate for all scales;
4. `fallback`: the default.

A *policy* says which parameters to use at which *scale*, or size of the input. The *margin* is the share of the time
that a gain must exceed.
"""

import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from pytest_maremark.record.events import Candidate, Observation
from pytest_maremark.record.policy import Parameters, Policy, Switch, fallback

from .crossover import locate
from .verdicts import Judgement, judge


def pareto(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Returns the candidates that no other beats in both time and cost, the cheapest first.

    Without costs, that is the fastest alone.
    """
    cheapest_first = sorted(candidates, key=lambda candidate: (candidate.cost or 0, candidate.score or 0, candidate.id))
    frontier = []
    best_score = math.inf
    for candidate in cheapest_first:
        if candidate.score is not None and candidate.score < best_score:
            best_score = candidate.score
            frontier.append(candidate)
    return frontier


@dataclass
class Evidence:
    """The times of a proposal's candidates on one dataset that the search never saw."""

    scale: str
    number: float | None
    """The scale as a number, if it is one."""
    held_out: bool
    """Whether the search never saw this scale or workload either."""
    times: dict[str, list[Observation]]
    margin: float
    error_rate: float
    outliers: str = "report"

    def judge(self, baseline: str, other: str) -> Judgement:
        """Judges the candidate `other` against the candidate `baseline`."""
        if baseline == other:
            return Judgement(verdict="equivalent", ratio=1, low=1, high=1)
        return judge(
            self.times.get(baseline, []),
            self.times.get(other, []),
            margin=self.margin,
            error_rate=self.error_rate,
            outliers=self.outliers,
        )


@dataclass
class Proposal:
    """What the search would deploy. It is frozen before any evidence is taken, and names candidates by their ids."""

    default: str
    choice: str
    """The search's pick for all scales together."""
    specialists: dict[str, str]
    """By scale, a candidate that beat the choice there."""
    parameters: Mapping[str, Parameters]

    @property
    def contestants(self) -> list[str]:
        """The candidates that need evidence, each once."""
        return list(dict.fromkeys([self.default, self.choice, *self.specialists.values()]))

    def winner_at(self, scale: str) -> str:
        """Returns the candidate that the search would use at this scale."""
        return self.specialists.get(scale, self.choice)


def policy_for(proposal: Proposal, evidence: Sequence[Evidence]) -> Policy:
    """Returns a policy with as much of the proposal as the evidence confirms."""
    default_parameters = proposal.parameters[proposal.default]
    if proposal.choice == proposal.default:
        doubt = "no candidate beat the default"
    else:
        doubt = _doubt_about_gain(proposal.default, lambda _: proposal.choice, evidence)
    general = proposal.default if doubt else proposal.choice
    policy = Policy(kind="global", reason="", default=default_parameters, parameters=proposal.parameters[general])

    switch = _confirmed_switch(proposal, evidence)
    if switch:
        policy.kind = "piecewise"
        policy.switch = switch
        policy.reason = f"two candidates change places at {switch.threshold:g}, and the gain held"
        return policy

    table = _confirmed_table(proposal, general, evidence)
    if table:
        policy.kind = "lookup"
        policy.table = table
        policy.reason = "some scales have a confirmed winner of their own, but there is no rule between them"
        return policy

    if doubt:
        return fallback(default_parameters, doubt)
    policy.reason = "the gain held on data that played no part in the search"
    return policy


def _doubt_about_gain(default: str, candidate_for: Callable[[Evidence], str], evidence: Sequence[Evidence]) -> str:
    """Returns why the gain of these candidates over the default is not confirmed, or an empty text if it is."""
    judged = [(dataset, dataset.judge(default, candidate_for(dataset))) for dataset in evidence]
    for dataset, judgement in judged:
        if judgement.high is None:
            return f"the gain is not confirmed: the budget left too few blocks at {dataset.scale}"
        if judgement.verdict == "slower":
            return f"the gain did not hold: the choice is slower than the default at {dataset.scale}"

    if _lacks_a_mean_gain(judged):
        return "the gain did not hold on fresh data"
    held_out = [(dataset, judgement) for dataset, judgement in judged if dataset.held_out]
    if _lacks_a_mean_gain(held_out):
        return "the gain did not hold on the held-out data"
    return ""


def _lacks_a_mean_gain(judged: Sequence[tuple[Evidence, Judgement]]) -> bool:
    """Whether there are datasets, and the mean ratio over them may fall short of a gain past the margin."""
    if not judged:
        return False
    first_dataset, _ = judged[0]
    # The intervals all hold together, so the mean of their upper ends bounds the mean ratio.
    upper_ends = [judgement.high or 1 for _, judgement in judged]
    return statistics.geometric_mean(upper_ends) >= 1 - first_dataset.margin


def _confirmed_switch(proposal: Proposal, evidence: Sequence[Evidence]) -> Switch | None:
    """Returns a switch if one candidate wins at small scales and another at large ones, and that gain is confirmed."""
    if any(dataset.number is None for dataset in evidence):
        return None
    searched = sorted((dataset.number, dataset.scale) for dataset in evidence if not dataset.held_out)
    winners = [proposal.winner_at(scale) for _, scale in searched]
    if len(set(winners)) != 2 or winners[0] == winners[-1]:
        return None
    for_small = winners[0]
    for_large = winners[-1]

    location = locate([(dataset.number or 0, dataset.judge(for_small, for_large).verdict) for dataset in evidence])
    threshold = location.at_or_above
    if location.kind != "found" or location.top_verdict != "faster" or threshold is None:
        return None

    def candidate_for(dataset: Evidence) -> str:
        return for_small if (dataset.number or 0) < threshold else for_large

    if _doubt_about_gain(proposal.default, candidate_for, evidence):
        return None
    return Switch(threshold=threshold, below=proposal.parameters[for_small], at_or_above=proposal.parameters[for_large])


def _confirmed_table(proposal: Proposal, general: str, evidence: Sequence[Evidence]) -> dict[str, Parameters]:
    """Returns the parameters for each searched scale whose winner beats both `general` and the default.

    Only a proposal with specialists gets a table. A lone choice that fails on held-out data is overfitted.
    """
    if not proposal.specialists:
        return {}
    searched_scales = dict.fromkeys(dataset.scale for dataset in evidence if not dataset.held_out)
    table = {}
    for scale in searched_scales:
        winner = proposal.winner_at(scale)
        datasets = [dataset for dataset in evidence if dataset.scale == scale]
        if all(_beats_all(winner, (general, proposal.default), dataset) for dataset in datasets):
            table[scale] = proposal.parameters[winner]
    return table


def _beats_all(candidate: str, rivals: Iterable[str], dataset: Evidence) -> bool:
    return all(dataset.judge(rival, candidate).verdict == "faster" for rival in rivals)
