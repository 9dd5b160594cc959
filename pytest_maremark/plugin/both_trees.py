"""The run behind `--maremark-against`: survey both trees, run their properties, time their benchmarks."""

import contextlib
import os
import secrets
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
import pytest

from .. import system
from ..analysis.gate.benchmarks import error_rate_for, margin_for
from ..analysis.gate.sides import renames
from ..cli.console import Progress
from ..errors import CannotRun, MaremarkError
from ..record import events
from ..record.contents import CaseRecord
from ..record.events import Event, Plan, Shard
from ..record.protocol import PROTOCOLS
from ..record.text import clip, digest
from ..trees import native, overlay
from ..trees.checkouts import Checkout, check_out, supply_built_files
from ..trees.contract import read_contract, side_under
from ..trees.messages import Assignment, Collected
from ..trees.pairs import Replication
from ..trees.settings import find_configuration
from ..trees.stopping import Tracker, share_done
from ..trees.untimed import lost_benchmark, lost_seed, run_items, seeded_id, split_seed
from ..trees.workers import Launcher, StartFailed, WorkerLost, merged
from ..trees.worktrees import Scratch
from .context import Context, command_line, settings_for
from .launcher import PROGRAM
from .local_timing import loop_of
from .outputs import Recording
from .planning import plan_hash
from .startup import under_contract

_NO_CHANGE = "the working tree equals its parent. To judge the last commit, use --maremark-against=HEAD~1"


class GateRun:
    def __init__(
        self, config: pytest.Config, repository: Path, parent: str, space: Scratch, progress: Progress
    ) -> None:
        """Everything that can be refused as wrong use happens here, before a record is begun."""
        self.config, self.repository, self.progress = config, repository, progress
        self.parallel = _parallel(config)
        progress.stage(f"checking out the parent, {parent[:12]}, and the working tree")
        project = config.rootpath.resolve().relative_to(repository).as_posix().removesuffix(".")
        self.parent, self.patch = check_out(space, repository, parent, project)
        settings = settings_for(config, self._configuration(self.parent))
        self.contract = None
        if path := config.option.maremark_contract:
            self.contract = read_contract(path)
            settings = under_contract(config, settings, path)
            for checkout in (self.parent, self.patch):
                if side_under(self.contract, repository, checkout.tree) != checkout.side:
                    raise MaremarkError(f"the {checkout.side} of this run is not the contract's {checkout.side}")
        else:
            settings.constants = (self.parent.commit[:12], self.patch.commit[:12])
        # The patch that brings the first build command has no parent's to go by.
        settings.build = settings.build or settings_for(config, config.inipath).build
        self.settings = settings
        if settings.build:
            progress.stage("building both trees")
        supply_built_files(repository, self.parent, self.patch, settings.build)
        self.launcher = Launcher(PROGRAM, space.folder, settings.timeout)
        self._assignments: dict[Path, Assignment] = {}

    def _moved(self, path: Path, checkout: Checkout) -> Path:
        path = path.resolve()
        return checkout.folder / path.relative_to(self.repository) if path.is_relative_to(self.repository) else path

    def _configuration(self, checkout: Checkout) -> Path | None:
        if self.config.inipath and command_line(self.config).inifilename:
            return self._moved(self.config.inipath, checkout)
        return find_configuration(checkout.folder / checkout.project, checkout.folder)

    def _assignment(self, checkout: Checkout) -> Assignment:
        """The user's own command, as if typed in this tree."""
        if checkout.folder not in self._assignments:
            here = self.config.invocation_params.dir
            folder = self._moved(
                here if here.resolve().is_relative_to(self.repository) else self.config.rootpath, checkout
            )
            folder.mkdir(parents=True, exist_ok=True)
            paths = command_line(self.config).file_or_dir
            arguments = []
            for argument in map(str, self.config.invocation_params.args):
                path, separator, name = argument.partition("::")
                if argument in paths and (here / path).exists():
                    arguments.append(f"{self._moved(here / path, checkout)}{separator}{name}")
                else:
                    arguments.append(argument.replace(f"{self.repository}{os.sep}", f"{checkout.folder}{os.sep}"))
            # Node ids are relative to the root folder, so both sides must have the same one.
            arguments.append(f"--rootdir={checkout.folder / checkout.project}")
            (checkout.folder / checkout.project).mkdir(parents=True, exist_ok=True)
            self._assignments[checkout.folder] = Assignment(
                folder=str(folder),
                arguments=arguments,
                pins=checkout.pins(),
                settings=msgspec.to_builtins(self.settings),
                tolerant=checkout is not self.patch,
                folder_on_path=str(here) in sys.path,
            )
        return self._assignments[checkout.folder]

    def record(self, parent: Recording, patch: Recording) -> None:
        self.progress.stage("collecting")
        before, after = self._survey()
        self.launcher.preload = [name for name in before.preload if name in after.preload]
        plans = _shard(before.plan, after.plan, self.settings.shard)
        pairing = secrets.token_hex(8)
        for recording, checkout, seen, plan in zip(
            (parent, patch), (self.parent, self.patch), (before, after), plans, strict=True
        ):
            recording.begin(
                self.settings,
                hash_seed=self.settings.hash_seed,
                settings=seen.settings,
                contract_hash=self.contract.hash if self.contract else None,
                side=checkout.side,
                pairing=pairing,
                suite_hash=digest([plan_hash(before.plan), plan_hash(after.plan)]),
                suite_benchmarks=len(seen.plan.benchmarks),
                environment=seen.environment,
                tree=checkout.tree,
                plan=plan,
            )
            for error in seen.errors:
                recording.emit(error)
        if self.parent.tree.content == self.patch.tree.content:
            patch.emit(events.Note(text=_NO_CHANGE))
        configuration = [self._configuration(checkout) for checkout in (self.parent, self.patch)]
        spec = {*before.spec, *after.spec}
        spec |= {
            file.relative_to(checkout.folder).as_posix()
            for file, checkout in zip(configuration, (self.parent, self.patch), strict=True)
            if file and file.is_relative_to(checkout.folder)
        }
        changed = overlay.differing(self.parent.folder, self.patch.folder, spec)
        self._properties(plans, parent, patch)
        self._old_specs(plans, changed, patch)
        on_parent = self._benchmarks(plans, after, changed, parent, patch)
        for recording, checkouts in ((parent, (self.parent, on_parent)), (patch, (self.patch,))):
            recording.emit(merged([self.launcher.audits[str(checkout.folder)] for checkout in checkouts]))

    def _survey(self) -> list[Collected]:
        checkouts = (self.parent, self.patch)
        try:
            with self.launcher.group([self._assignment(one) for one in checkouts], self.settings.hash_seed) as workers:
                return [worker.collected for worker in workers]
        except StartFailed as failure:
            raise CannotRun(f"on the {checkouts[failure.index].side}, {failure}") from None

    def _run(self, checkout: Checkout, items: Sequence[str], emit: Callable[[Event], None], parallel: int = 1) -> None:
        def on_lost(item: str, lost: WorkerLost) -> Event:
            if seeded := split_seed(item):
                replay = Context(self.config, self.settings).replay(item)
                return lost_seed(*seeded, lost.cause, timed_out=lost.timed_out, replay=replay)
            return lost_benchmark(item, lost)

        run_items(
            self.launcher,
            self._assignment(checkout),
            items,
            hash_seed=self.settings.hash_seed,
            parallel=parallel,
            on_lost=on_lost,
            emit=emit,
        )

    def _items(self, planned: Sequence[events.PlannedProperty]) -> list[str]:
        return [seeded_id(one.id, seed) for one in planned for seed in one.seeds or self.settings.seeds]

    def _properties(self, plans: tuple[Plan, Plan], parent: Recording, patch: Recording) -> None:
        items = [self._items(plan.properties) for plan in plans]
        total, done = sum(map(len, items)), 0
        if total:
            self.progress.stage("running properties")
        for checkout, recording, own in zip((self.parent, self.patch), (parent, patch), items, strict=True):

            def emit(event: Event, recording: Recording = recording) -> None:
                nonlocal done
                recording.emit(event)
                done += isinstance(event, events.Property | events.Skip)
                self.progress.advance(done, total)

            self._run(checkout, own, emit, self.parallel)

    def _with_spec(self, code: Checkout, spec: Checkout, changed: list[str], letter: str, items: list[str]) -> Checkout:
        """One tree's code under the other's spec."""
        if not changed:
            return code
        mixed = code.with_spec_of(spec, changed, letter)
        trial = msgspec.structs.replace(self._assignment(mixed), only=items)
        with (
            contextlib.suppress(StartFailed),
            self.launcher.group([trial], self.settings.hash_seed) as (worker,),
        ):
            if not worker.collected.errors:
                return mixed
        for path in changed:
            if path.endswith(".py"):
                overlay.tolerate_missing_code(mixed.folder / path)
        return mixed

    def _old_specs(self, plans: tuple[Plan, Plan], changed: list[str], patch: Recording) -> None:
        """Tell the reviewer whether the oracles that the patch changed or removed still hold."""
        now = {(one.spec_hash, one.fixture_hash, one.id) for one in plans[1].properties}
        old_names = renames(plans[0].properties, plans[1].properties)
        now |= {(spec, fixtures, old_names.get(name, name)) for spec, fixtures, name in now}
        stale = [one for one in plans[0].properties if (one.spec_hash, one.fixture_hash, one.id) not in now]
        if not stale:
            return
        self.progress.stage("running the parent's version of changed properties on the patch")
        lines: dict[str, list[events.Property]] = defaultdict(list)

        def keep(event: Event) -> None:
            if isinstance(event, events.Property):
                lines[event.property_id].append(event)

        items = self._items(stale)
        with contextlib.suppress(StartFailed):
            self._run(self._with_spec(self.patch, self.parent, changed, "d", items), items, keep, self.parallel)
        for one in stale:
            failures = [line.failure for line in lines[one.id] if line.failure]
            detail = (
                failures[0].message.partition("\n")[0]
                if failures
                else ""
                if lines[one.id]
                else "it was not collected, or was skipped"
            )
            passed = len(lines[one.id]) - len(failures)
            patch.emit(events.OldSpec(property_id=one.id, passed=passed, failed=len(failures), detail=detail))

    def _benchmarks(
        self,
        plans: tuple[Plan, Plan],
        after: Collected,
        changed: list[str],
        parent: Recording,
        patch: Recording,
    ) -> Checkout:
        """Returns the tree in which the parent's code was timed."""
        old, new = ({one.id: one for one in plan.benchmarks} for plan in plans)
        for name in old.keys() - new.keys():
            parent.emit(events.Benchmark(case=name, status="absent"))
        if not new:
            return self.parent
        assert parent.header is not None and patch.header is not None
        self.progress.stage("timing benchmarks")
        on_parent = self._with_spec(self.parent, self.patch, changed, "c", list(new))
        trackers = [
            Tracker(
                name,
                2,
                margin_for(parent.header, old.get(name)),
                error_rate_for(patch.header, 1),
                PROTOCOLS[after.protocols.get(name, self.settings.protocol)],
                self.settings.outliers,
            )
            for name in new
        ]
        try:
            Replication(
                self.launcher,
                [self._assignment(on_parent), self._assignment(self.patch)],
                [parent.emit, patch.emit],
                self.settings.seeds[0],
                patch.header.suite_benchmarks,
                loop_of(self.config),
                lambda: self.progress.advance(*share_done(trackers)),
                native.share_identical(on_parent.folder, self.patch.folder),
            ).run(trackers)
        except StartFailed as failure:
            if not changed or any(tracker.visits for tracker in trackers):
                raise CannotRun(f"with the patch's benchmarks, {failure}") from None
            # Both trees started in the survey, so it is the mixture that cannot. That is for a reviewer.
            reason = clip(f"the patch's spec does not start on its code: {str(failure).splitlines()[-1]}", 300)
            for name in new:
                parent.emit(events.Benchmark(case=name, status="fail", reason=reason))
            self._run(self.patch, list(new), patch.emit)
            return self.parent
        if changed:
            skipped = {tracker.id for tracker in trackers if tracker.closing[1].status == "skipped"}
            self._declare(
                [name for name in old if name in new and (name in skipped or old[name] != new[name])], changed, parent
            )
        return on_parent

    def _validated(self, checkout: Checkout, names: list[str]) -> dict[str, CaseRecord]:
        cases = {name: CaseRecord(name) for name in names}
        self._run(
            checkout, names, lambda line: cases[line.case].add(line) if isinstance(line, events.CaseEvent) else None
        )
        return cases

    def _declare(self, names: list[str], changed: list[str], parent: Recording) -> None:
        """Run the parent's own versions, so that a new skip, a dropped implementation or a dropped oracle shows."""
        own = self._validated(self.parent, names)
        passing = [name for name, case in own.items() if case.status == "pass"]
        on_patch = {
            name: CaseRecord(name, [events.Benchmark(status="fail", reason="pytest did not start")]) for name in passing
        }
        if passing:
            with contextlib.suppress(StartFailed):
                on_patch = self._validated(self._with_spec(self.patch, self.parent, changed, "e", passing), passing)
        for name, case in own.items():
            valid = case.declared("valid") - case.declared("unsupported") - case.declared("expected_difference")
            line = events.Declared(case=name, implementations=sorted(valid))
            if name in on_patch and (closing := on_patch[name].one(events.Benchmark)) and closing.status != "pass":
                line.fails_on_patch = closing.reason or closing.status
            parent.emit(line)


def _parallel(config: pytest.Config) -> int:
    gateways = getattr(config.option, "tx", None) or []
    if any("popen" not in gateway for gateway in gateways):
        raise MaremarkError("--maremark-against runs on this machine; use --maremark-shard to spread it over several")
    wanted = getattr(config.option, "numprocesses", None) or len(gateways) or 1
    count = wanted if isinstance(wanted, int) else len(system.usable_cores())
    return min(count, getattr(config.option, "maxprocesses", None) or count)


def _shard(parent: Plan, patch: Plan, shard: Shard) -> tuple[Plan, Plan]:
    """Both sides of a benchmark, and of a property under either of its names, go to one shard."""
    old_names = renames(parent.properties, patch.properties)
    benchmarks = sorted({one.id for plan in (parent, patch) for one in plan.benchmarks})
    properties = sorted({old_names.get(one.id, one.id) for plan in (parent, patch) for one in plan.properties})
    mine = set((benchmarks + properties)[shard.index - 1 :: shard.count])
    before, after = (
        Plan(
            properties=[one for one in plan.properties if old_names.get(one.id, one.id) in mine],
            benchmarks=[one for one in plan.benchmarks if one.id in mine],
        )
        for plan in (parent, patch)
    )
    return before, after
