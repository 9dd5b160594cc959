"""The search itself: batches of variants, steered by the branches that the changed functions take.

Each host has a *pool*: its seeds, and for each branch the shortest script that takes it on either tree. Variants are
drawn from the pool, so a script that gets one condition further is varied again. A script with two different answers
becomes a *candidate*, which is yet to be shrunk and confirmed.

A *seed* is a script as a test made it, and its *origin* names that test. A *target* is a function that the patch
changed or affects.
"""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_maremark.costs.cap import Cap
from pytest_maremark.costs.changed_code import ChangedCode
from pytest_maremark.costs.sides import PARENT, PATCH

from . import thresholds
from .answers import Contrast, contrast_of
from .boundaries import Boundary
from .hosts import Answers, Host, Origin
from .ingredients import Ingredients
from .inside.describing import Describing
from .inside.messages import Branch
from .scripts import Node, Path, constant, node_at, replaced
from .varying import Varying

_Feature = tuple[int, Branch]
"""A side, and a branch that a script takes there."""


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


class Candidate(NamedTuple):
    host: Host
    tried: Tried
    contrast: Contrast


class _OpenBoundary(NamedTuple):
    trial: Trial
    number_at: Path
    boundary: Boundary


@dataclass(eq=False)
class _Pool:
    host: Host
    seeds: list[Tried] = field(default_factory=list)
    shortest: dict[_Feature, Tried] = field(default_factory=dict)
    times_taken: Counter[_Feature] = field(default_factory=Counter)
    boundaries: list[_OpenBoundary] = field(default_factory=list)
    batches: int = 0
    is_exhausted: bool = False


class Exploring:
    def __init__(self, changed: ChangedCode, ingredients: Ingredients, cap: Cap, effort: int) -> None:
        self.candidates: list[Candidate] = []
        self.scripts_by_target: Counter[str] = Counter()
        """How many scripts that ran each target were compared."""
        self.varied_from_outside: set[str] = set()
        """Variants of the tests' own statements have run these targets."""
        self.hosts_that_agree: set[Host] = set()
        """In these, some script got the same value from both trees."""
        self.compared_scripts = 0
        self._changed = changed
        self._ingredients = ingredients
        self._cap = cap
        self._effort = effort
        self._steps_left = effort
        self._chance = random.Random(0)
        self._varying = Varying(ingredients, self._chance)
        self._pools: list[_Pool] = []
        self._sources_tried: set[str] = set()
        self._boundaries_seen: set[object] = set()

    def add_host(self, host: Host, origins: Sequence[Origin], share: float) -> None:
        """Runs the seeds of one host, within its `share` of the effort for seeds. Those that run no change drop out."""
        pool = _Pool(host)
        steps_left = share * thresholds.SHARE_OF_THE_EFFORT_FOR_SEEDS * thresholds.EFFORT
        waiting = [Trial(origin, origin.script) for origin in origins]
        size = thresholds.LEAST_SCRIPTS_IN_A_BATCH
        while waiting and steps_left > 0 and not self._cap.is_reached:
            steps_before = self._steps_left
            pool.seeds += self._run_seeds(pool, waiting[:size])
            steps_left -= steps_before - self._steps_left
            waiting = waiting[size:]
            size *= 2
        if not pool.seeds:
            return
        shortest_first = sorted(pool.seeds, key=lambda seed: seed.length)
        by_callees = {_callees_in(seed.trial.script): seed.trial for seed in reversed(shortest_first)}
        described = host.ask(Describing([trial.origin.text_of(trial.script) for trial in by_callees.values()]))
        if described:
            # A parameter that only the patch has would make every call of the parent fail.
            self._ingredients.add_description(described[PARENT])
        self._pools.append(pool)

    def _run_seeds(self, pool: _Pool, trials: list[Trial]) -> list[Tried]:
        texts = [trial.origin.text_of(trial.script) for trial in trials]
        self._sources_tried.update(text.source for text in texts)
        first_answers = pool.host.run(texts, notes_values=True)
        second_answers = pool.host.run(texts, random_seed=1)
        self._steps_left -= 2 * thresholds.STEPS_OF_A_BATCH
        seeds = []
        for trial, text, first, second in zip(trials, texts, first_answers, second_answers, strict=False):
            self._steps_left -= first.steps + second.steps
            trial.origin.is_steady = _says_the_same(first, second)
            self._ingredients.add_noted((*first.parent.noted_values, *first.patch.noted_values))
            tried = Tried(trial, first, len(text.source))
            if self._take_in(pool, tried, [first, second]):
                seeds.append(tried)
        return seeds

    def run(self) -> None:
        """Gives each pool a batch in turn, until the effort is spent."""
        for pool in self._pools:
            for seed in pool.seeds:
                if not seed.trial.origin.seed.variables and len(seed.trial.script.children) == 1:
                    self._ingredients.add_seed(seed.trial.script)
        while self._steps_left > 0 and not self._cap.is_reached:
            pools = [pool for pool in self._pools if pool.host.is_usable and not pool.is_exhausted]
            if not pools:
                break
            pool = min(pools, key=lambda pool: pool.batches / len(pool.seeds) ** 0.5)
            pool.batches += 1
            self._run_a_batch(pool)

    def _run_a_batch(self, pool: _Pool) -> None:
        probes = [(opened, opened.boundary.probes()) for opened in pool.boundaries]
        probes = [(opened, numbers) for opened, numbers in probes if numbers]
        pool.boundaries = [opened for opened, _ in probes]
        trials = []
        for opened, numbers in probes:
            for number in numbers:
                trials.append(
                    opened.trial._replace(script=replaced(opened.trial.script, opened.number_at, constant(number)))
                )
        variants = self._draw_variants(pool)
        pool.is_exhausted = not (trials or variants)

        results = self._run_trials(pool, trials + [trial for _, trial, _ in variants])
        if not results:
            pool.boundaries = []
            return
        for opened, numbers in probes:
            opened.boundary.narrow(numbers, [tried.path for tried in results[: len(numbers)]])
            results = results[len(numbers) :]
        for (base, _, number_at), tried in zip(variants, results, strict=True):
            if number_at is not None:
                self._open_a_boundary(pool, base, tried, number_at)

    def _draw_variants(self, pool: _Pool) -> list[tuple[Tried, Trial, Path | None]]:
        """Returns each with the script that it came from, and the path of its one changed number if it has that."""
        features = list(pool.shortest)
        weights = [self._weight_of(feature, pool) for feature in features]
        variants: list[tuple[Tried, Trial, Path | None]] = []
        steps = 0
        tries = 0
        while steps < thresholds.STEPS_IN_A_BATCH or len(variants) < thresholds.LEAST_SCRIPTS_IN_A_BATCH:
            tries += 1
            if tries > thresholds.TRIES_FOR_EACH_SCRIPT * (len(variants) + thresholds.LEAST_SCRIPTS_IN_A_BATCH):
                break
            if not features or self._chance.random() < thresholds.CHANCE_OF_A_SEED:
                base = min(self._chance.choices(pool.seeds, k=2), key=lambda seed: seed.length)
            else:
                base = pool.shortest[self._chance.choices(features, weights)[0]]
            variant = self._varying.variant_of(base.trial.script)
            source = base.trial.origin.text_of(variant.script).source
            if source not in self._sources_tried and len(source) <= thresholds.MOST_CHARACTERS_OF_A_SCRIPT:
                self._sources_tried.add(source)
                trial = Trial(base.trial.origin, variant.script, variant.is_doubtful or base.trial.is_doubtful)
                variants.append((base, trial, variant.number_at))
                steps += 1 << base.answers.steps.bit_length()  # Rounded, so that a cache seldom changes a batch.
        return variants

    def _weight_of(self, feature: _Feature, pool: _Pool) -> float:
        """A branch that few scripts have taken is the front of the search."""
        side, branch = feature
        weight = thresholds.WEIGHT_OF_A_CHANGED_BRANCH if self._is_changed(side, branch) else 1
        return weight / pool.times_taken[feature].bit_length()

    def _is_changed(self, side: int, branch: Branch) -> bool:
        target, line, next_line = branch
        changed_lines = self._changed.targets[target].lines[side] or ()
        return line in changed_lines or next_line in changed_lines

    def _run_trials(self, pool: _Pool, trials: list[Trial]) -> list[Tried]:
        texts = [trial.origin.text_of(trial.script) for trial in trials]
        all_answers = pool.host.run(texts)
        self._steps_left -= thresholds.STEPS_OF_A_BATCH + sum(answers.steps for answers in all_answers)
        if not all_answers:
            return []
        unsteady = [position for position, trial in enumerate(trials) if not trial.origin.is_steady]
        second_answers = pool.host.run([texts[position] for position in unsteady], random_seed=1)
        self._steps_left -= sum(answers.steps for answers in second_answers)
        second_by_position = dict(zip(unsteady, second_answers, strict=False))

        results = []
        for position, (trial, text, answers) in enumerate(zip(trials, texts, all_answers, strict=True)):
            tried = Tried(trial, answers, len(text.source))
            results.append(tried)
            has_run = self._take_in(pool, tried, [answers, second_by_position.get(position, answers)])
            if has_run and not trial.origin.seed.is_direct:
                self.varied_from_outside |= tried.targets
        return results

    def _take_in(self, pool: _Pool, tried: Tried, runs: list[Answers]) -> bool:
        """Notes what a script has shown. Returns whether it says anything of the changes."""
        answers = tried.answers
        targets = tried.targets
        if answers.parent.is_void or answers.patch.is_void or not (targets or self._changed.others):
            return False
        self.compared_scripts += 1
        self.scripts_by_target.update(targets)
        for side in (PARENT, PATCH):
            for branch in sorted(tried.path[side], key=str):
                feature = (side, branch)
                pool.times_taken[feature] += 1
                if feature not in pool.shortest or _rank(tried) < _rank(pool.shortest[feature]):
                    pool.shortest[feature] = tried

        parent_answers = [run.parent for run in runs]
        contrast = contrast_of(parent_answers, [run.patch for run in runs], is_doubtful=tried.trial.is_doubtful)
        if contrast:
            self.candidates.append(Candidate(pool.host, tried, contrast))
        elif not answers.parent.raised:
            self.hosts_that_agree.add(pool.host)
        return True

    def _open_a_boundary(self, pool: _Pool, base: Tried, tried: Tried, number_at: Path) -> None:
        """Follows up a number whose change has turned a branch in a changed line, once for each such turn."""
        turned = {branch for branch in base.path[PATCH] ^ tried.path[PATCH] if self._is_changed(PATCH, branch)}
        key = (frozenset(turned), number_at)
        is_new = turned and key not in self._boundaries_seen
        if is_new and tried.targets and len(self._boundaries_seen) < thresholds.MOST_BOUNDARIES:
            self._boundaries_seen.add(key)
            near = node_at(base.trial.script, number_at).value
            far = node_at(tried.trial.script, number_at).value
            pool.boundaries.append(_OpenBoundary(base.trial, number_at, Boundary(near, far, base.path)))


def _rank(tried: Tried) -> tuple[bool, bool, int]:
    """A script that ends well is a better start than one that fails behind the branch."""
    return tried.trial.is_doubtful, bool(tried.answers.parent.raised), tried.length


def _says_the_same(first: Answers, second: Answers) -> bool:
    before = first.parent
    after = second.parent
    return (before.raised, before.result, before.variables) == (after.raised, after.result, after.variables)


def _callees_in(node: Node) -> frozenset[str]:
    names = {node.value} if node.kind == "call" else set()
    return frozenset(names.union(*map(_callees_in, node.children)))
