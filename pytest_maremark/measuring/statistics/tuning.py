"""What a tuning's measurements allow: the Pareto frontier, and a policy whose gain was confirmed."""

import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from pytest_maremark.record.events import Candidate, Observation
from pytest_maremark.record.policy import Parameters, Policy, Switch, fallback

from .crossover import locate
from .verdicts import Judgement, judge


def pareto(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Those that no other beats in both time and cost, the cheapest first. Without costs, the fastest alone."""
    frontier: list[Candidate] = []
    scored = [(one.cost or 0, one.score, one.id, one) for one in candidates if one.score is not None]
    fastest = math.inf
    for _, score, _, candidate in sorted(scored, key=lambda row: row[:3]):
        if score < fastest:
            fastest = score
            frontier.append(candidate)
    return frontier


@dataclass
class Evidence:
    """The frozen candidates' times on one dataset that the search never saw."""

    scale: str
    number: float | None
    held_out: bool
    times: dict[str, list[Observation]]
    margin: float
    error_rate: float
    outliers: str = "report"

    def judge(self, baseline: str, other: str) -> Judgement:
        if baseline == other:
            return Judgement(verdict="equivalent", ratio=1, low=1, high=1)
        sides = (self.times.get(name, []) for name in (baseline, other))
        return judge(*sides, margin=self.margin, error_rate=self.error_rate, outliers=self.outliers)


@dataclass
class Proposal:
    """What the search would deploy, frozen before any evidence is taken."""

    default: str
    choice: str
    specialists: dict[str, str]
    """By scale, a candidate that beat the choice there."""
    parameters: Mapping[str, Parameters]

    @property
    def contestants(self) -> list[str]:
        return list(dict.fromkeys([self.default, self.choice, *self.specialists.values()]))


def policy_for(proposal: Proposal, evidence: Sequence[Evidence]) -> Policy:
    default = proposal.parameters[proposal.default]
    doubt = "no candidate beat the default"
    if proposal.choice != proposal.default:
        doubt = _doubt(proposal.default, lambda _: proposal.choice, evidence)
    general = proposal.default if doubt else proposal.choice
    policy = Policy(kind="global", reason="", default=default, parameters=proposal.parameters[general])
    if switch := _switch(proposal, evidence):
        policy.kind, policy.switch = "piecewise", switch
        policy.reason = f"two candidates change places at {switch.threshold:g}, and the gain held"
    elif table := _table(proposal, general, evidence):
        policy.kind, policy.table = "lookup", table
        policy.reason = "some scales have a confirmed winner of their own, but there is no rule between them"
    elif doubt:
        return fallback(default, doubt)
    else:
        policy.reason = "the gain held on data that played no part in the search"
    return policy


def _doubt(default: str, pick: Callable[[Evidence], str], evidence: Sequence[Evidence]) -> str:
    """Why a gain is not confirmed; empty if it is."""
    judged = [(one, one.judge(default, pick(one))) for one in evidence]
    for one, judgement in judged:
        if judgement.high is None:
            return f"the gain is not confirmed: the budget left too few blocks at {one.scale}"
        if judgement.verdict == "slower":
            return f"the gain did not hold: the choice is slower than the default at {one.scale}"
    held_out = [row for row in judged if row[0].held_out]
    for rows, place in ((judged, "fresh data"), (held_out, "the held-out data")):
        # The intervals hold together, so the mean of their upper ends bounds the mean ratio.
        highs = [judgement.high or 1 for _, judgement in rows]
        if rows and statistics.geometric_mean(highs) >= 1 - rows[0][0].margin:
            return f"the gain did not hold on {place}"
    return ""


def _switch(proposal: Proposal, evidence: Sequence[Evidence]) -> Switch | None:
    searched = sorted((one.number, one.scale) for one in evidence if one.number is not None and not one.held_out)
    winners = [proposal.specialists.get(scale, proposal.choice) for _, scale in searched]
    if len(set(winners)) != 2 or winners[0] == winners[-1] or any(one.number is None for one in evidence):
        return None
    small, large = winners[0], winners[-1]
    kind, _, threshold, top = locate([(one.number or 0, one.judge(small, large).verdict) for one in evidence])
    if kind != "found" or top != "faster" or threshold is None:
        return None
    if _doubt(proposal.default, lambda one: small if (one.number or 0) < threshold else large, evidence):
        return None
    return Switch(threshold=threshold, below=proposal.parameters[small], at_or_above=proposal.parameters[large])


def _table(proposal: Proposal, general: str, evidence: Sequence[Evidence]) -> dict[str, Parameters]:
    """Only for a proposal with specialists: a lone choice that fails on held-out data is overfitted."""
    table = {}
    for scale in dict.fromkeys(one.scale for one in evidence if proposal.specialists and not one.held_out):
        name = proposal.specialists.get(scale, proposal.choice)
        here = [one for one in evidence if one.scale == scale]
        if all(one.judge(rival, name).verdict == "faster" for one in here for rival in (general, proposal.default)):
            table[scale] = proposal.parameters[name]
    return table
