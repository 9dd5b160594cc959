"""A whole tuning: it searches, freezes the choice, and confirms it on data that played no part in the search.

A *point* is one candidate's parameters, and the *arena* builds, validates and times candidates (see `arena.py`). A
*specialist* is a candidate that beats the overall choice at one *scale*, or size of the input. The *policy* says which
parameters to use at which scale, as far as the evidence confirms a gain (see `measuring/statistics/tuning.py`).
"""

from collections.abc import Sequence

from pytest_maremark import system
from pytest_maremark.measuring.statistics.tuning import Evidence, Proposal, policy_for
from pytest_maremark.measuring.timing.timer import undisturbed
from pytest_maremark.record.events import Confirmation, Tuning
from pytest_maremark.record.policy import environment_here
from pytest_maremark.record.text import has_plain_form

from .arena import Arena, TuningDataset
from .confirming import confirm, confirmation_line
from .search import CandidateSearch, Choice
from .space import Point, Space


class DefaultFailed(Exception):
    """The default candidate is not sound, so there is nothing to confirm against, and no fallback."""


def tune(
    arena: Arena, default: Point, searched: Sequence[TuningDataset], fresh: Sequence[TuningDataset], margin: float
) -> tuple[Tuning, Point]:
    """Searches on the `searched` datasets, and confirms on the `fresh` ones.

    Returns the tuning's line for the record, and the point whose parameters are that line's `best`.
    """
    arena.budget.began_s = system.seconds()
    with undisturbed():
        arena.enter(default, searched)
        _require_sound_default(arena, default)
        seed = searched[0].study.seeds.derive("search")
        search = CandidateSearch(arena, default, searched, margin, seed)
        search.run_heats()
        _require_sound_default(arena, default)
        finalists = search.run_final([*searched, *fresh])
        choice, evidence = _choose_and_confirm(arena, search, default, finalists, fresh, margin)
    arena.emit_all()

    proposal = _proposal_for(arena, default, choice)
    policy = policy_for(proposal, evidence)
    policy.environment = environment_here()
    if len(search.ranking()) == 1 and not search.is_exhaustive:
        policy.reason = "the budget ended before any other candidate had a score"
    policy_uses_choice = policy.parameters == arena.tried[choice.overall].parameters
    best = choice.overall if policy_uses_choice else default
    tuning = Tuning(
        case=arena.case,
        default=proposal.default,
        choice=proposal.choice,
        best=arena.tried[best].parameters,
        confirmed=policy.kind != "fallback",
        margin=margin,
        confirmations=_confirmation_lines(proposal, fresh, evidence),
        policy=policy,
        unexportable=_unexportable_parameters(arena.candidates.space, _contestants(default, choice)),
        exhaustive=search.is_exhaustive,
        measurements=arena.budget.used_measurements,
        seconds=round(arena.budget.spent_s, 3),
    )
    return tuning, best


def _require_sound_default(arena: Arena, default: Point) -> None:
    candidate = arena.tried[default]
    if candidate.status not in ("scored", "untimed"):
        raise DefaultFailed(f"the default candidate failed: {candidate.reason}")


def _choose_and_confirm(
    arena: Arena,
    search: CandidateSearch,
    default: Point,
    finalists: list[Point],
    fresh: Sequence[TuningDataset],
    margin: float,
) -> tuple[Choice, list[Evidence]]:
    """Freezes a choice, and takes the evidence on it. It chooses again only if a frozen candidate proves wrong."""
    while True:
        _require_sound_default(arena, default)
        choice = search.choose(finalists)
        contestants = _contestants(default, choice)
        if contestants == [default]:
            return choice, []
        evidence = confirm(arena, contestants, fresh, margin)
        if evidence is not None:
            return choice, evidence
        finalists = [point for point in finalists if arena.tried[point].score is not None]


def _contestants(default: Point, choice: Choice) -> list[Point]:
    """Returns each point that a policy could use once, with the default first."""
    return list(dict.fromkeys([default, choice.overall, *choice.specialists.values()]))


def _proposal_for(arena: Arena, default: Point, choice: Choice) -> Proposal:
    """Restates the choice by the candidates' ids, which is how the record knows them."""
    tried = arena.tried
    specialist_ids = {scale: tried[point].id for scale, point in choice.specialists.items()}
    parameters_by_id = {tried[point].id: tried[point].parameters for point in _contestants(default, choice)}
    return Proposal(tried[default].id, tried[choice.overall].id, specialist_ids, parameters_by_id)


def _confirmation_lines(
    proposal: Proposal, datasets: Sequence[TuningDataset], all_evidence: list[Evidence]
) -> list[Confirmation]:
    _default_id, *other_ids = proposal.contestants
    lines = []
    for dataset, evidence in zip(datasets, all_evidence, strict=False):  # There is none if the default was chosen.
        for candidate_id in other_ids:
            lines.append(confirmation_line(dataset, evidence, proposal.default, candidate_id))
    return lines


def _unexportable_parameters(space: Space, points: list[Point]) -> list[str]:
    """Returns the names of the parameters whose value, at one of these points, a policy's JSON cannot hold."""
    names = set()
    for point in points:
        for name, value in space.parameters(point).items():
            if not has_plain_form(value):
                names.add(name)
    return sorted(names)
