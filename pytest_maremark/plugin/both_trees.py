"""The run behind `--maremark-against`: survey both trees, run their properties, time their benchmarks."""

import contextlib
import os
import re
import secrets
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
import pytest

from .. import system
from ..analysis.gate.benchmarks import error_rate_for, margin_for
from ..analysis.gate.properties import changed_draws, seeds_drawn_differently
from ..analysis.gate.sides import Side, renames
from ..analysis.stopping import Tracker, share_done
from ..cli.console import Progress
from ..errors import CannotRun, MaremarkError
from ..record import events
from ..record.contents import CaseRecord, Record
from ..record.events import TIMED_STATUSES, Event, Plan, Shard
from ..record.text import clip, digest
from ..trees import builds, constants, copies, documents, git, identity, native, overlay
from ..trees.checkouts import Checkout, Source, check_out
from ..trees.contract import read_contract, side_under
from ..trees.layout import Layout, SpecRules
from ..trees.messages import Assignment, Collected
from ..trees.pairs import Replication
from ..trees.settings import find_configuration
from ..trees.untimed import lost_benchmark, lost_seed, run_items, seeded_id, split_seed
from ..trees.workers import Launcher, StartFailed, WorkerLost, merged
from .context import Context, command_line, settings_for
from .launcher import PROGRAM
from .local_timing import loop_of
from .outputs import Recording
from .planning import plan_hash
from .startup import under_contract

_NO_CHANGE = "the working tree equals its parent. To judge the last commit, use --maremark-against=HEAD~1"


class GateRun:
    def __init__(
        self, config: pytest.Config, source: Source, parent: str, space: Path, out: Path, progress: Progress
    ) -> None:
        """Everything that can be refused as wrong use happens here, before a record is begun."""
        self.config, self.repository, self.out, self.progress = config, source.repository, out, progress
        self.parallel = _parallel(config)
        progress.stage(f"checking out the parent, {parent[:12]}, and the working tree")
        self.parent = check_out(source, parent, "parent", space / "a")
        self.patch = check_out(source, None, "patch", space / "b")
        settings = settings_for(config, self._configuration(self.parent))
        self.contract = None
        if path := config.option.maremark_contract:
            self.contract = read_contract(path)
            settings = under_contract(config, settings, path)
            for checkout in (self.parent, self.patch):
                if side_under(self.contract, self.repository, checkout.tree) != checkout.side:
                    raise MaremarkError(f"the {checkout.side} of this run is not the contract's {checkout.side}")
        # The patch that brings the first build command has no parent's to go by.
        settings.build = settings.build or settings_for(config, config.inipath).build
        self.settings = settings
        if settings.build:
            progress.stage("building both trees")
        builds.complete(self.parent, self.patch, settings.build)
        self.launcher = Launcher(PROGRAM, space, settings.timeout)
        self._assignments: dict[Path, Assignment] = {}
        self._mixed: dict[str, Checkout] = {}
        self._pool_file = ""

    def _moved(self, path: Path, checkout: Checkout) -> Path:
        # Not resolved to the end, since a link in the checkout may lead out of it.
        path = Path(os.path.abspath(path))
        path = path if path.is_relative_to(self.repository) else path.resolve()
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
            if copies.is_free(checkout.folder, str(folder.relative_to(checkout.folder))):
                folder.mkdir(parents=True)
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
            self._assignments[checkout.folder] = Assignment(
                folder=str(folder),
                arguments=arguments,
                pins=checkout.pins(),
                settings={},
                tolerant=checkout is not self.patch,
                folder_on_path=str(here) in sys.path,
            )
        return msgspec.structs.replace(self._assignments[checkout.folder], settings=msgspec.to_builtins(self.settings))

    def record(self, parent: Recording, patch: Recording) -> None:
        self.progress.stage("collecting")
        before, after = self._survey()
        self.launcher.preload = [name for name in before.preload if name in after.preload]
        self._spec = self._changed_spec(before, after)
        old = {one.id: one for one in before.plan.benchmarks}
        code_changed = set(self.parent.differing(self.patch)) - set(self._spec)
        for one in after.plan.benchmarks:
            one.old_version = bool(code_changed) and one.id in old and old[one.id].hashes != one.hashes
        plans = _shard(before.plan, after.plan, self.settings.shard)
        pairing = secrets.token_hex(8)
        for recording, checkout, seen, plan in zip(
            (parent, patch), (self.parent, self.patch), (before, after), plans, strict=True
        ):
            recording.begin(
                self.settings,
                hash_seed=self.settings.hash_seed,
                settings=seen.settings,
                pytest_settings=seen.pytest_settings,
                contract_hash=self.contract.hash if self.contract else None,
                side=checkout.side,
                pairing=pairing,
                suite_hash=digest([plan_hash(before.plan), plan_hash(after.plan)]),
                suite_benchmarks=sum(1 + one.old_version for one in seen.plan.benchmarks),
                environment=seen.environment,
                tree=checkout.tree,
                plan=plan,
            )
            for error in seen.errors:
                recording.emit(error)
        if self.parent.tree.content == self.patch.tree.content:
            patch.emit(events.Note(text=_NO_CHANGE))
        if any(plan.properties for plan in plans):
            self._fix_constants(after.spec_rules)
        results = self._properties(plans, parent, patch)
        self._draw_again(plans, results, parent)
        self._old_specs(plans, patch)
        self._benchmarks(plans, parent, patch)
        for recording, own in ((parent, self.parent), (patch, self.patch)):
            if failure := self.launcher.failed_sessions.get(str(own.folder)):
                recording.emit(events.SessionFailure(message=failure))
            trees = [str(one.folder) for one in (own, *self._mixed.values()) if one.side == own.side]
            recording.emit(merged([self.launcher.audits.get(tree, events.Audit()) for tree in trees]))

    def _survey(self) -> list[Collected]:
        """A tree in which pytest does not start has a module that does not collect, if it starts in the other."""
        checkouts = (self.parent, self.patch)
        assignments = [self._assignment(one) for one in checkouts]
        try:
            with self.launcher.group(assignments, self.settings.hash_seed) as workers:
                return [worker.collected for worker in workers]
        except StartFailed as error:
            failure = error
        try:
            with self.launcher.group([assignments[1 - failure.index]], self.settings.hash_seed) as (worker,):
                sound = worker.collected
        except StartFailed as error:
            raise CannotRun(f"on both trees, {error}") from None
        problem = events.CollectionError(module="pytest's start", message=_cause(failure, checkouts[failure.index]))
        broken = msgspec.structs.replace(sound, errors=[problem], plan=Plan())
        # Nothing was removed from a patch that does not start.
        return [msgspec.structs.replace(sound, plan=Plan()), broken] if failure.index else [broken, sound]

    def _changed_spec(self, before: Collected, after: Collected) -> list[str]:
        """The files that are laid over the other tree."""
        modules = {*before.modules, *after.modules}
        layout = Layout([*(self.parent.entries | self.patch.entries)], before.spec_rules, collected=modules)
        # A file of benchmarks that was named on the command line is spec, whatever `python_files` says.
        named = {path for path in modules if "bench" in path.rpartition("/")[2]}
        for checkout in (self.parent, self.patch):
            if (file := self._configuration(checkout)) and file.is_relative_to(checkout.folder):
                named.add(file.relative_to(checkout.folder).as_posix())
        return [path for path in self.parent.differing(self.patch) if layout.is_spec(path) or path in named]

    def _fix_constants(self, rules: SpecRules) -> None:
        """Read the literals of both trees once, and keep those of an uncommitted patch beside the records."""
        committed = git.entries(self.repository, self.patch.tree.revision)
        edited = any(path.endswith(".py") for path, _ in committed.items() ^ self.patch.entries.items())
        revisions = (self.parent.tree.revision[:12], self.patch.tree.revision[:12])
        text = constants.as_text(
            constants.pool(self.repository, rules, [revisions[0], None if edited else revisions[1]])
        )
        self._pool_file = str(self.launcher.folder / "constants.json")
        documents.write_text(self._pool_file, text)
        if edited:
            kept, here = self.out.absolute() / "constants.json", self.config.invocation_params.dir
            documents.write_text(kept, text, mode="x")
        self.settings.constants = (
            (str(kept.relative_to(here) if kept.is_relative_to(here) else kept),) if edited else revisions
        )

    def _run(
        self,
        checkout: Checkout,
        items: Sequence[str],
        emit: Callable[[Event], None],
        parallel: int = 1,
        *,
        traces: bool = False,
    ) -> None:
        def on_lost(item: str, lost: WorkerLost) -> Event:
            if seeded := split_seed(item):
                replay = Context(self.config, self.settings).replay(item)
                return lost_seed(*seeded, lost.cause, timed_out=lost.timed_out, replay=replay)
            return lost_benchmark(item, lost)

        run_items(
            self.launcher,
            msgspec.structs.replace(self._assignment(checkout), pool_file=self._pool_file),
            items,
            hash_seed=self.settings.hash_seed,
            parallel=parallel,
            on_lost=on_lost,
            emit=emit,
            traces_spec=traces,
        )

    def _items(self, planned: Sequence[events.PlannedProperty]) -> list[str]:
        return [seeded_id(one.id, seed) for one in planned for seed in one.seeds or self.settings.seeds]

    def _properties(self, plans: tuple[Plan, Plan], parent: Recording, patch: Recording) -> list[Record]:
        items = [self._items(plan.properties) for plan in plans]
        total, done = sum(map(len, items)), 0
        if total:
            self.progress.stage("running properties")
        results = []
        for checkout, recording, own in zip((self.parent, self.patch), (parent, patch), items, strict=True):
            results.append(Record())
            assert recording.header is not None
            results[-1].emit(recording.header)

            def emit(event: Event, recording: Recording = recording) -> None:
                nonlocal done
                recording.emit(event)
                results[-1].emit(event)
                done += isinstance(event, events.Property | events.Skip)
                self.progress.advance(done, total)

            self._run(checkout, own, emit, self.parallel)
        return results

    def _draw_again(self, plans: tuple[Plan, Plan], results: list[Record], parent: Recording) -> None:
        """Where the sides drew differently, ask whether the parent repeats its own draws."""
        before, after = Side("parent", results[0]), Side("patch", results[1])
        old_names, items = renames(plans[0].properties, plans[1].properties), []
        for name, new in after.properties.items():
            old = before.properties.get(old_names.get(name, name))
            if old and not new.failures and old.plan.spec_hash == new.plan.spec_hash and changed_draws(old, new):
                seeds = {self.settings.seeds[0], *seeds_drawn_differently(old, new)[:3]}
                items += [seeded_id(old.plan.id, seed) for seed in sorted(seeds)]
        again = Record()
        self._run(self.parent, items, again.emit, self.parallel)
        values = {(line.property_id, line.seed): line.values for line in again.lines.all(events.Drawn)}
        for line in again.lines.all(events.Property):
            own = values.get((line.property_id, line.seed), {})
            parent.emit(
                events.Drawn(property_id=line.property_id, seed=line.seed, inputs=line.inputs, values=own, again=True)
            )

    def _with_spec(self, code: Checkout, spec: Checkout, items: list[str]) -> Checkout:
        """One tree's code under the other's spec, and with the data files that only the other has."""
        added = [path for path in spec.entries.keys() - code.entries.keys() if _is_data(path)]
        if not (paths := sorted({*self._spec, *added})):
            return code
        letter = "cdef"[len(self._mixed)]
        mixed = self._mixed[letter] = code.with_files_of(spec, paths, letter)
        trial = msgspec.structs.replace(self._assignment(mixed), only=items)
        with (
            contextlib.suppress(StartFailed),
            self.launcher.group([trial], self.settings.hash_seed) as (worker,),
        ):
            if not worker.collected.errors:
                return mixed
        for path in self._spec:
            if path.endswith(".py") and path in spec.entries:
                overlay.tolerate_missing_code(mixed.folder / path)
        return mixed

    def _old_specs(self, plans: tuple[Plan, Plan], patch: Recording) -> None:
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
            self._run(self._with_spec(self.patch, self.parent, items), items, keep, self.parallel)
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

    def _benchmarks(self, plans: tuple[Plan, Plan], parent: Recording, patch: Recording) -> None:
        """Each tree times its own version. One that is new or changed is laid over the other tree."""
        old, new = ({one.id: one for one in plan.benchmarks} for plan in plans)
        for name in old.keys() - new.keys():
            parent.emit(events.Benchmark(case=name, status="absent"))
        if not new:
            return
        self.progress.stage("timing benchmarks")
        rewritten = [name for name in new if name in old and old[name].hashes != new[name].hashes]
        kept = [name for name in new if name in old and name not in rewritten]
        adds_data = any(map(_is_data, self.patch.entries.keys() - self.parent.entries.keys()))
        # The parent may lack a file that its own version needs to run.
        before = self._validated(self.parent, rewritten + kept * adds_data)
        after = self._validated(self.patch, rewritten)
        own_versions = {
            name
            for name in rewritten
            if before[name].status in TIMED_STATUSES and after[name].status in TIMED_STATUSES
            if before[name].description.timed_spec != after[name].description.timed_spec
        }
        laid_over = [
            name
            for name in new
            if name not in own_versions and (name not in kept or (adds_data and before[name].status != "pass"))
        ]
        old_versions = [name for name in new if new[name].old_version]

        def trackers(names: Sequence[str], *, is_old_version: bool = False) -> list[Tracker]:
            assert parent.header is not None and patch.header is not None
            return [
                Tracker(
                    name,
                    2,
                    margin_for(parent.header, old.get(name)),
                    error_rate_for(patch.header, 1),
                    self.settings.protocol_named(old.get(name, new[name]).protocol),
                    self.settings.outliers,
                    is_old_version,
                )
                for name in names
            ]

        groups = (
            trackers([name for name in new if name not in laid_over]),
            trackers(laid_over),
            trackers(old_versions, is_old_version=True),
        )
        every = [tracker for group in groups for tracker in group]
        self._time(self.parent, self.patch, groups[0], every, parent, patch)
        if laid_over:
            on_parent = self._with_spec(self.parent, self.patch, laid_over)
            self._time(on_parent, self.patch, groups[1], every, parent, patch)
        if old_versions:
            on_patch = self._with_spec(self.patch, self.parent, old_versions)
            self._time(self.parent, on_patch, groups[2], every, parent, patch)
        closings = {tracker.item: tracker.closing[1] for tracker in groups[2]}
        for name in rewritten:
            case = before[name]
            valid = case.declared("valid") - case.declared("unsupported") - case.declared("expected_difference")
            line = events.Declared(case=name, implementations=sorted(valid), own_versions=name in own_versions)
            if case.status == "pass" and name in closings and closings[name].status != "pass":
                line.fails_on_patch = closings[name].reason or closings[name].status
            parent.emit(line)

    def _time(
        self,
        old: Checkout,
        new: Checkout,
        trackers: list[Tracker],
        every: list[Tracker],
        parent: Recording,
        patch: Recording,
    ) -> None:
        assert patch.header is not None
        try:
            Replication(
                self.launcher,
                [self._assignment(old), self._assignment(new)],
                [parent.emit, patch.emit],
                self.settings.seeds[0],
                patch.header.suite_benchmarks,
                loop_of(self.config),
                lambda: self.progress.advance(*share_done(every)),
                native.share_identical(old.folder, new.folder) if trackers else (),
            ).run(trackers)
        except StartFailed as failure:
            if (old, new) == (self.parent, self.patch) or any(tracker.visits for tracker in trackers):
                raise CannotRun(f"while benchmarks were timed, {failure}") from None
            # Both trees started in the survey, so it is the mixture that cannot. That is for a reviewer.
            reason = f"one tree's spec does not start on the other's code: {_cause(failure, old)}"
            for tracker in trackers:
                tracker.closing = [events.Benchmark(case=tracker.id, status="fail", reason=reason)] * 2
                for recording in (parent,) if new is self.patch else (parent, patch):
                    recording.emit(tracker.closing[0])
            if new is self.patch:
                self._run(self.patch, [tracker.item for tracker in trackers], patch.emit)

    def _validated(self, checkout: Checkout, names: list[str]) -> dict[str, CaseRecord]:
        lines = Record()
        self._run(checkout, names, lines.emit, traces=True)
        return lines.cases


def _is_data(path: str) -> bool:
    return not path.endswith((".py", ".pyi", ".md", ".rst")) and not identity.is_native_source(path)


def _cause(failure: StartFailed, checkout: Checkout) -> str:
    lines = [line.removeprefix("INTERNALERROR>").removeprefix("E ").strip() for line in str(failure).splitlines()]
    named = [line for line in lines if "while loading conftest" in line][:1]
    last = next((line for line in reversed(lines) if re.match(r"[\w.]+: ", line)), lines[-1])
    return clip(" ".join([*named, last]).replace(f"{checkout.folder}{os.sep}", ""), 300)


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
