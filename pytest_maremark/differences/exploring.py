"""The search itself: batches of variants, steered by the branches that the changed functions take.

For each branch of either tree, the quickest script that takes it is kept. Variants are drawn from those and from the
seeds, so a script that gets one condition further is varied again. A *pool* is the scripts of one host. A script with
two different answers becomes a *candidate*, which is yet to be shrunk and confirmed.

A *seed* is a script as a test made it, and its *origin* names that test. A *target* is a function that the patch
changed or affects.
"""

import itertools
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pytest_maremark.costs.cap import Cap
from pytest_maremark.costs.changed_code import ChangedCode
from pytest_maremark.costs.sides import PARENT, PATCH

from . import thresholds
from .answers import Contrast
from .boundaries import Boundary
from .hosts import Answers, Host, Origin
from .ingredients import Ingredients
from .inside.describing import Describing
from .inside.messages import Branch
from .scripts import Node, Path, constant, node_at, replaced, shape_of
from .varying import Variant, Varying

_Feature = tuple[int, Branch, int]
"""A side, a branch that a script takes there, and whether it does so once, twice or more often.

In place of the last, 0 says that the branch's function returns something else on the other side.
"""


class Trial(NamedTuple):
    """A script that is to be run."""

    origin: Origin
    script: Node
    is_doubtful: bool = False


class Tried(NamedTuple):
    trial: Trial
    answers: Answers
    length: int

    @property
    def path(self) -> tuple[frozenset[Branch], frozenset[Branch]]:
        return self.answers.parent.branches, self.answers.patch.branches

    @property
    def targets(self) -> set[str]:
        return {target for branches in self.path for target, _, _ in branches}

    @property
    def changes(self) -> set[str]:
        """The changes of which its answers say anything."""
        parent, patch = self.answers
        is_void = parent.is_void or patch.is_void or not (parent.has_run_the_project or patch.has_run_the_project)
        return set() if is_void else self.targets.union(self.trial.origin.suspects)


class Candidate(NamedTuple):
    host: Host
    tried: Tried
    contrast: Contrast


class _OpenBoundary(NamedTuple):
    trial: Trial
    number_at: Path
    boundary: Boundary


class _Drawn(NamedTuple):
    base: Tried
    variant: Variant

    @property
    def trial(self) -> Trial:
        origin, _, is_doubtful = self.base.trial
        return Trial(origin, self.variant.script, is_doubtful or self.variant.is_doubtful)


@dataclass(eq=False)
class _Pool:
    host: Host
    seeds: list[Tried] = field(default_factory=list)
    boundaries: list[_OpenBoundary] = field(default_factory=list)
    edges: Iterator[_Drawn] = field(default_factory=lambda: iter(()))
    """These plain variants of its seeds are tried before chance is relied on."""
    batches: int = 0
    is_exhausted: bool = False


class Exploring:
    def __init__(self, changed: ChangedCode, ingredients: Ingredients, cap: Cap, effort: float) -> None:
        self.candidates: list[Candidate] = []
        self.scripts_by_change: Counter[str] = Counter()
        """How many scripts that ran each target, or may depend on it, were compared."""
        self.varied_from_outside: set[str] = set()
        """Variants of the tests' own statements have run these targets."""
        self.hosts_that_agree: set[Host] = set()
        """In these, some script got the same value from both trees."""
        self.compared_scripts = 0
        self._changed = changed
        self._ingredients = ingredients
        self._cap = cap
        self._effort = effort
        self._steps_left = self._effort
        self._chance = random.Random(0)
        self._pools: list[_Pool] = []
        self._best: dict[_Feature, tuple[_Pool, Tried]] = {}
        self._times_taken: Counter[_Feature] = Counter()
        self._sources_tried: set[str] = set()
        self._changes_with_a_candidate: set[str] = set()
        self._doubted_parts: set[tuple[Origin, str]] = set()
        self._behaviours_seen: set[object] = set()
        self._boundaries_by_turn: Counter[object] = Counter()

    def add_host(self, host: Host, origins: Sequence[Origin], share: float) -> None:
        """Runs the seeds of one host, within its `share` of the effort for seeds. Those that run no change drop out."""
        pool = _Pool(host)
        steps_at_the_end = self._steps_left - share * thresholds.SHARE_OF_THE_EFFORT_FOR_SEEDS * self._effort
        waiting = [Trial(origin, origin.script) for origin in _most_varied_first(origins)]
        size = thresholds.LEAST_SCRIPTS_IN_A_BATCH
        while waiting and (self._steps_left > steps_at_the_end or not pool.seeds) and not self._cap.is_reached:
            for tried in self._run_trials(pool, waiting[:size], notes_values=True):
                self._ingredients.add_noted(tried.answers.parent.noted_values, tried.answers.patch.noted_values)
                if tried.changes:
                    pool.seeds.append(tried)
            waiting = waiting[size:]
            size *= 2
        if not pool.seeds:
            return
        quickest = min(map(rounded_steps, pool.seeds))
        pool.seeds = [
            seed for seed in pool.seeds if rounded_steps(seed) <= thresholds.TIMES_THE_QUICKEST_SEED * quickest
        ]
        by_shape = {shape_of(seed.trial.script): seed.trial for seed in sorted(pool.seeds, key=_rank, reverse=True)}
        described = host.ask(Describing([trial.origin.text_of(trial.script) for trial in by_shape.values()]))
        if described:
            # A parameter that only the patch has would make every call of the parent fail.
            self._ingredients.add_description(described[PARENT])
        for origin in origins:
            if not origin.seed.variables:
                self._ingredients.add_seed(origin.script)
        self._pools.append(pool)

    def run(self) -> None:
        """Gives batches to the pools, each by the weight of the branches that it is best for."""
        varying = Varying(self._ingredients, self._chance)
        for pool in self._pools:
            of_each_seed = [zip(itertools.repeat(seed), varying.edges_of(seed.trial.script)) for seed in pool.seeds]
            in_turns = itertools.chain.from_iterable(itertools.zip_longest(*of_each_seed))
            pool.edges = itertools.islice((_Drawn(*edge) for edge in in_turns if edge), thresholds.MOST_EDGES)
        while self._is_worth_going_on() and not self._cap.is_reached:
            pools = [pool for pool in self._pools if pool.host.is_usable and not pool.is_exhausted]
            if not pools:
                break
            weights = {pool: self._weights_in(pool) for pool in pools}
            pool = min(pools, key=lambda pool: (pool.batches + 1) / (1 + sum(weight for _, weight in weights[pool])))
            pool.batches += 1
            self._run_a_batch(pool, self._draw_variants(pool, weights[pool], varying), varying)

    def _is_worth_going_on(self) -> bool:
        """The search ends early once it has something to show, and late while it has a sign that it is near."""
        share_spent = 1 - self._steps_left / self._effort
        if self._changes_with_a_candidate:
            has_one_for_each = self._changes_with_a_candidate.issuperset(self.scripts_by_change)
            return share_spent < (thresholds.SHARE_OF_THE_EFFORT_WITH_A_CANDIDATE if has_one_for_each else 1)
        return share_spent < 1 or (share_spent < thresholds.SHARE_OF_THE_EFFORT_WITH_A_LEAD and self._has_a_lead())

    def _has_a_lead(self) -> bool:
        """Whether a changed function has returned something else, or a changed branch has been taken only seldom."""
        for (side, branch, times), count in self._times_taken.items():
            is_rare = times == 1 and count < thresholds.TIMES_A_BRANCH_IS_RARE and self._is_changed(side, branch)
            if is_rare or not times:
                return True
        return False

    def _weights_in(self, pool: _Pool) -> list[tuple[Tried, float]]:
        """A branch that few scripts have taken is the front of the search."""
        weights = []
        for feature, (its_pool, tried) in self._best.items():
            if its_pool is pool:
                side, branch, times = feature
                weight = thresholds.WEIGHT_OF_A_CHANGED_BRANCH if self._is_changed(side, branch) else 1
                weight = weight if times else thresholds.WEIGHT_OF_A_HIDDEN_DIFFERENCE
                weights.append((tried, weight / self._times_taken[feature] ** 0.5))
        return weights

    def _is_changed(self, side: int, branch: Branch) -> bool:
        target, line, next_line = branch
        changed_lines = self._changed.targets[target].lines[side] or ()
        return line in changed_lines or next_line in changed_lines

    def _draw_variants(self, pool: _Pool, weights: list[tuple[Tried, float]], varying: Varying) -> list[_Drawn]:
        cumulative_weights = list(itertools.accumulate(weight for _, weight in weights))
        drawn: list[_Drawn] = []
        steps = 0
        for tries in itertools.count():
            is_full = steps >= thresholds.STEPS_IN_A_BATCH and len(drawn) >= thresholds.LEAST_SCRIPTS_IN_A_BATCH
            if is_full or tries > thresholds.TRIES_FOR_EACH_SCRIPT * (len(drawn) + thresholds.LEAST_SCRIPTS_IN_A_BATCH):
                break
            edge = next(pool.edges, None) if tries % thresholds.DRAWS_FOR_EACH_EDGE == 0 else None
            if edge:
                base = edge.base
            elif not weights or self._chance.random() < thresholds.CHANCE_OF_A_SEED:
                base = min(self._chance.choices(pool.seeds, k=2), key=_rank)
            else:
                ((base, _),) = self._chance.choices(weights, cum_weights=cumulative_weights)
            variant = edge.variant if edge else varying.variant_of(base.trial.script)
            source = base.trial.origin.text_of(variant.script).source
            if source not in self._sources_tried and len(source) <= thresholds.MOST_CHARACTERS_OF_A_SCRIPT:
                self._sources_tried.add(source)
                drawn.append(_Drawn(base, variant))
                steps += rounded_steps(base)
        return drawn

    def _run_a_batch(self, pool: _Pool, drawn: list[_Drawn], varying: Varying) -> None:
        pool.boundaries = [opened for opened in pool.boundaries if opened.boundary.probes()]
        trials = [entry.trial for entry in drawn]
        for trial, number_at, boundary in pool.boundaries:
            scripts = [replaced(trial.script, number_at, constant(number)) for number in boundary.probes()]
            trials += [trial._replace(script=script) for script in scripts]
        pool.is_exhausted = not trials
        usual_steps = max((rounded_steps(entry.base) for entry in drawn), default=thresholds.MOST_STEPS_OF_A_SCRIPT)
        most_steps = min(thresholds.TIMES_THE_STEPS_OF_A_VARIANT * usual_steps, thresholds.MOST_STEPS_OF_A_SCRIPT)
        results = self._run_trials(pool, trials, most_steps=most_steps)
        if not results:
            pool.boundaries = []
            return

        probed = results[len(drawn) :]
        for _, _, boundary in pool.boundaries:
            numbers = boundary.probes()
            boundary.narrow(numbers, [tried.path for tried in probed[: len(numbers)]])
            probed = probed[len(numbers) :]
        for (base, variant), tried in zip(drawn, results, strict=False):
            if not tried.trial.origin.seed.is_direct:
                self.varied_from_outside |= tried.targets
            varying.learn(variant, was_news=self._is_news(tried))
            if variant.number_at is not None:
                self._open_a_boundary(pool, base, tried, variant.number_at)

    def _is_news(self, tried: Tried) -> bool:
        """Whether the script ran a change without crashing, and took a new path or got a new value there."""
        answer = tried.answers.parent
        has_crashed = answer.is_void or (answer.raised is not None and not answer.raised.is_deliberate)
        if has_crashed or not (answer.branches or tried.trial.origin.suspects):
            return False
        behaviour = (answer.branches, answer.returns, answer.result)
        is_new = behaviour not in self._behaviours_seen
        self._behaviours_seen.add(behaviour)
        return is_new

    def _run_trials(self, pool: _Pool, trials: list[Trial], **options: Any) -> list[Tried]:
        """Runs one batch with these options of `Running`, and takes in what it shows. A lost one has no results."""
        texts = [trial.origin.text_of(trial.script) for trial in trials]
        self._sources_tried.update(text.source for text in texts)
        all_answers = pool.host.run(texts, **options)
        self._steps_left -= thresholds.STEPS_OF_A_BATCH + sum(answers.steps for answers in all_answers)
        if not all_answers:
            return []
        contrasts, steps = pool.host.contrasts_of(texts, all_answers, [trial.is_doubtful for trial in trials])
        self._steps_left -= steps
        results = []
        for trial, text, answers, contrast in zip(trials, texts, all_answers, contrasts, strict=True):
            tried = Tried(trial, answers, len(text.source))
            results.append(tried)
            if tried.changes:
                self._take_in(pool, tried, contrast)
        return results

    def _take_in(self, pool: _Pool, tried: Tried, contrast: Contrast | None) -> None:
        answers = tried.answers
        self.compared_scripts += 1
        self.scripts_by_change.update(tried.changes)
        origin = tried.trial.origin
        if contrast and tried.trial.script is origin.script and origin.seed.variables:
            # The objects of a test may differ by themselves, as by an id. Only new sessions will tell.
            self._doubted_parts.add((origin, contrast.part))
            self.candidates.append(Candidate(pool.host, tried, contrast))
        elif contrast and (origin, contrast.part) not in self._doubted_parts:
            self.candidates.append(Candidate(pool.host, tried, contrast))
            self._changes_with_a_candidate |= tried.changes
        elif not contrast and not answers.parent.raised:
            self.hosts_that_agree.add(pool.host)

        rank = _rank(tried)
        features = _features_of(answers, with_hidden_differences=not contrast)
        self._times_taken.update(features)
        improved = [
            feature for feature in features if feature not in self._best or rank < _rank(self._best[feature][1])
        ]
        for feature in sorted(improved, key=str):  # The order of a set would differ from run to run.
            self._best[feature] = (pool, tried)

    def _open_a_boundary(self, pool: _Pool, base: Tried, tried: Tried, number_at: Path) -> None:
        """Follows up a number whose change has turned a branch in a changed line.

        Each turn is tried a few times, since the other numbers of a script may keep a total from meeting its bound.
        """
        turned = {branch for branch in base.path[PATCH] ^ tried.path[PATCH] if self._is_changed(PATCH, branch)}
        key = (frozenset(turned), number_at)
        is_new = turned and self._boundaries_by_turn[key] < thresholds.BOUNDARIES_OF_A_TURN
        if is_new and tried.targets and self._boundaries_by_turn.total() < thresholds.MOST_BOUNDARIES:
            self._boundaries_by_turn[key] += 1
            near = node_at(base.trial.script, number_at).value
            far = node_at(tried.trial.script, number_at).value
            pool.boundaries.append(_OpenBoundary(base.trial, number_at, Boundary(near, far, base.path)))


def _features_of(answers: Answers, *, with_hidden_differences: bool) -> list[_Feature]:
    features = []
    for side, answer in enumerate(answers):
        features += [(side, branch, 1) for branch in answer.branches]
        features += [(side, branch, times) for branch, times in answer.repeated_branches]
    if with_hidden_differences:
        parent_returns = dict(answers.parent.returns)
        differing = [
            target for target, returned in answers.patch.returns if parent_returns.get(target, returned) != returned
        ]
        features += [(PATCH, (target, 0, 0), 0) for target in differing]
    return features


def _rank(tried: Tried) -> tuple[bool, bool, bool, int, int]:
    """The best start is plausible, is a statement of a test, ends well, and is quick and short."""
    has_raised = bool(tried.answers.parent.raised)
    return tried.trial.is_doubtful, tried.trial.origin.seed.is_direct, has_raised, rounded_steps(tried), tried.length


def rounded_steps(tried: Tried) -> int:
    """They are rounded up to a power of two, so that a cache which is warm in one run seldom changes the search."""
    return 1 << tried.answers.steps.bit_length()


def _most_varied_first(origins: Sequence[Origin]) -> list[Origin]:
    """Puts behind all others the seeds whose shape has had its turns, and the long ones behind the short."""
    seen: Counter[object] = Counter()
    turns = {}
    for origin in origins:
        shape = shape_of(origin.script)
        turns[origin] = seen[shape] // thresholds.MOST_SEEDS_OF_A_SHAPE
        seen[shape] += 1
    return sorted(
        origins, key=lambda origin: (turns[origin], len(origin.seed.source) > thresholds.LONGEST_TEXT_OF_ANOTHER_TEST)
    )
