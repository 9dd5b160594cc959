"""Making sure that a difference is the patch's doing, and not that of chance or of a process's past.

The script runs in forks of its own, each with another seed for the random generators, and once with every set in
another order and under other callers. Those forks share what their session drew or read as it started: its hash seed,
its temporary folder, a time at import. So new sessions then run the script too, at its own place in its own test. The
parent must give the same answer throughout.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field

from pytest_maremark.session.job import module_of

from . import thresholds
from .answers import Contrast, contrast_of
from .exploring import Candidate
from .hosts import Answers, Host, host_of
from .inside.describing import Showing
from .inside.running import Text


@dataclass(eq=False)
class Confirmation:
    """A candidate, with all its runs so far."""

    candidate: Candidate
    host: Host
    """The latest one in which it ran."""
    runs: list[Answers] = field(default_factory=list)
    contrast: Contrast | None = None
    """It is None once the difference has failed to repeat."""

    @property
    def text(self) -> Text:
        trial = self.candidate.tried.trial
        return trial.origin.text_of(trial.script)

    def run_in(
        self, host: Host | None, count: int, *, patch_may_agree: bool = False, is_displaced: bool = False
    ) -> None:
        """With `patch_may_agree`, only the parent's new answers count: the patch's may depend on the order of a set."""
        self.contrast = None
        if host is None:
            return
        self.host = host
        for _ in range(count):
            runs = host.run([self.text], random_seed=len(self.runs), is_displaced=is_displaced)
            if not runs:
                return
            self.runs.append(runs[0]._replace(patch=self.runs[0].patch) if patch_may_agree else runs[0])
        parent_answers = [run.parent for run in self.runs]
        patch_answers = [run.patch for run in self.runs]
        contrast = contrast_of(parent_answers, patch_answers, is_doubtful=self.candidate.tried.trial.is_doubtful)
        self.contrast = contrast if self.candidate.contrast.is_like(contrast) else None


def at_its_own_place(candidate: Candidate) -> Candidate | None:
    """Moves a candidate out of a host that it has shared, since its own test may give it other answers.

    If it has none that differ there, it stays, and counts as a call of the host's test if that has its names.
    """
    trial = candidate.tried.trial
    origin = trial.origin
    hosts_origin = candidate.host.origin
    if hosts_origin is None or (hosts_origin.test, hosts_origin.seed.place) == (origin.test, origin.seed.place):
        return candidate
    host = host_of(origin)
    texts = [origin.text_of(trial.script)]
    runs = host.run(texts) if host else []
    if host and runs:
        (contrast,), _ = host.contrasts_of(texts, runs, [trial.is_doubtful])
        if contrast:
            return Candidate(host, candidate.tried._replace(answers=runs[0]), contrast)
    if module_of(hosts_origin.test) != module_of(origin.test):
        return None
    moved = dataclasses.replace(
        origin, test=hosts_origin.test, seed=origin.seed._replace(place=hosts_origin.seed.place)
    )
    return candidate._replace(tried=candidate.tried._replace(trial=trial._replace(origin=moved)))


def in_forks_of_its_own(candidate: Candidate) -> Confirmation | None:
    confirmation = Confirmation(candidate, candidate.host)
    confirmation.run_in(candidate.host, 1)
    if confirmation.contrast:
        confirmation.run_in(candidate.host, 1, patch_may_agree=True, is_displaced=True)
    if confirmation.contrast:
        confirmation.run_in(candidate.host, thresholds.RUNS_TO_CONFIRM - 1)
    return confirmation if confirmation.contrast else None


def in_new_sessions(confirmations: Sequence[Confirmation]) -> list[Confirmation]:
    """Returns those that hold. One from a test that runs only once has no other session, and is taken as it is."""
    repeatable = [entry for entry in confirmations if entry.candidate.tried.trial.origin.sessions]
    reordered = [entry for entry in repeatable if _differs_only_in_order(entry)]
    for number in range(thresholds.SESSIONS_TO_CONFIRM_AN_ORDER):
        waiting = [entry for entry in (reordered if number else repeatable) if entry.contrast]
        origins = [entry.candidate.tried.trial.origin for entry in waiting]
        for sessions in dict.fromkeys(origin.sessions for origin in origins):
            assert sessions is not None
            sessions.renew()
        for entry, origin in zip(waiting, origins, strict=True):
            first_host = entry.host
            host = host_of(origin)
            entry.run_in(host, 1, patch_may_agree=entry in reordered)
            if entry in reordered:
                entry.host = first_host  # There the answers are known to differ, so it can put them into words.
    return [entry for entry in confirmations if entry.contrast]


def _differs_only_in_order(confirmation: Confirmation) -> bool:
    shown = confirmation.host.ask(Showing(confirmation.text))
    if shown is None:
        return False
    parent, patch = shown
    return parent.text != patch.text and sorted(parent.text) == sorted(patch.text)
