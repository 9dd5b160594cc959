"""A whole tuning: search, freeze the choice, and confirm it on data that played no part in it."""

from collections.abc import Sequence

from pytest_maremark import system
from pytest_maremark.measuring.statistics import error_rates
from pytest_maremark.measuring.statistics.tuning import Evidence, Proposal, policy_for
from pytest_maremark.measuring.timing.timer import undisturbed
from pytest_maremark.record.events import Confirmation, Tuning
from pytest_maremark.record.policy import environment_here
from pytest_maremark.record.text import has_plain_form

from .arena import Arena, Times, TuningDataset, whole_cycles
from .search import Search
from .space import Point

CONFIRMATION_LOOKS = (32, 96, 288, 864)
"""In blocks."""


class DefaultFailed(Exception):
    """Without a sound default there is nothing to confirm against, and no fallback."""


def tune(
    arena: Arena, default: Point, searched: Sequence[TuningDataset], fresh: Sequence[TuningDataset], margin: float
) -> tuple[Tuning, Point]:
    """Returns the result, and the point whose parameters are its `best`."""

    def require_default() -> None:
        if arena.tried[default].status not in ("scored", "untimed"):
            raise DefaultFailed(f"the default candidate failed: {arena.tried[default].reason}")

    arena.budget.began = system.seconds()
    with undisturbed():
        arena.enter(default, searched)
        require_default()
        search = Search(arena, default, searched, margin, searched[0].study.seeds.derive("search"))
        search.run_heats()
        require_default()
        finalists = search.run_final([*searched, *fresh])
        while True:  # again only if a frozen candidate proves wrong
            require_default()
            choice, specialists = search.choose(finalists)
            points = list(dict.fromkeys([default, choice, *specialists.values()]))
            evidence = _confirm(arena, points, fresh, margin) if len(points) > 1 else []
            if evidence is not None:
                break
            finalists = [point for point in finalists if arena.tried[point].score is not None]
    lines = arena.tried
    arena.emit_all()
    proposal = Proposal(
        lines[default].id,
        lines[choice].id,
        {scale: lines[point].id for scale, point in specialists.items()},
        {lines[point].id: lines[point].parameters for point in points},
    )
    policy = policy_for(proposal, evidence)
    policy.environment = environment_here()
    if len(search.ranking()) == 1 and not search.exhaustive:
        policy.reason = "the budget ended before any other candidate had a score"
    confirmed = policy.kind != "fallback"
    best = choice if policy.parameters == lines[choice].parameters else default
    result = Tuning(
        case=arena.case,
        default=proposal.default,
        choice=proposal.choice,
        best=lines[best].parameters,
        confirmed=confirmed,
        margin=margin,
        confirmations=[
            _confirmation(data, one, proposal.default, name)
            for data, one in zip(fresh, evidence, strict=False)
            for name in proposal.contestants[1:]
        ],
        policy=policy,
        unexportable=sorted(
            {
                name
                for point in points
                for name, value in arena.candidates.space.parameters(point).items()
                if not has_plain_form(value)
            }
        ),
        exhaustive=search.exhaustive,
        measurements=arena.budget.used,
        seconds=round(arena.budget.spent_s, 3),
    )
    return result, best


def _confirm(
    arena: Arena, points: list[Point], datasets: Sequence[TuningDataset], margin: float
) -> list[Evidence] | None:
    """None if one of the points fails."""
    # Built anew, so that a lucky place in memory does not come along from the search.
    if not all(arena.enter(point, datasets) for point in points):
        return None
    error_rate = error_rates.of_confirmation(len(datasets), len(points))
    default, *others = (arena.tried[point].id for point in points)
    evidence = []
    for index, data in enumerate(datasets):
        one = Evidence(data.scale, data.number, data.held_out, {}, margin, error_rate, arena.outliers)

        def decided(times: Times, one: Evidence = one) -> bool:
            one.times = times
            return all(one.judge(default, name).verdict not in ("inconclusive", "not_slower") for name in others)

        seconds, measurements = (left / (len(datasets) - index) for left in arena.budget.left(1))
        affordable = whole_cycles(min(measurements / len(points), CONFIRMATION_LOOKS[-1]), len(points))
        if affordable > 0:
            looks = sorted({min(look, affordable) for look in CONFIRMATION_LOOKS})
            one.times = arena.time(points, data, blocks=looks, seconds=seconds, phase="confirmatory", decided=decided)
        if not all(map(arena.is_in, points)):
            return None
        evidence.append(one)
    return evidence if all(arena.recheck(point, datasets) for point in points) else None


def _confirmation(data: TuningDataset, evidence: Evidence, default: str, name: str) -> Confirmation:
    judgement = evidence.judge(default, name)
    return Confirmation(
        scale=data.scale,
        held_out=data.held_out,
        dataset_id=data.id,
        candidate=name,
        verdict=judgement.verdict if judgement.ratio else "inconclusive",
        ratio=judgement.ratio,
        low=judgement.low,
        high=judgement.high,
    )
