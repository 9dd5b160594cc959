"""`--maremark-freeze` and `--maremark-against`, as pytest options."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from types import FrameType

import pytest

from ..cli.console import Progress, say
from ..cli.scoring import Scoring
from ..errors import CannotRun, MaremarkError, own_faults_as_incomplete
from ..record.events import Plan
from ..record.reader import read_record
from ..record.text import printable
from ..trees import git
from ..trees.checkouts import Source
from ..trees.scratch import scratch
from ..trees.settings import Settings
from . import guest_json
from .context import command_line, given_settings
from .outputs import Recording, make_ignored_folder, new_name


def _scoring(config: pytest.Config) -> Scoring:
    options = config.option
    return Scoring(
        contract=options.maremark_contract,
        ticket=options.maremark_ticket,
        strict="strict" in given_settings(config),
        decision=options.maremark_decision,
        junitxml=getattr(options, "xmlpath", None),
        report=options.maremark_report,
        verbose=getattr(options, "verbose", 0) > 0,
    )


def freeze(config: pytest.Config) -> int:
    return _scoring(config).run(*config.option.maremark_freeze)


def against(config: pytest.Config) -> int:
    from .both_trees import GateRun

    scoring = _scoring(config)
    repository = git.top_level(config.rootpath)
    if repository is None:
        git.run(config.rootpath, "version")
        raise MaremarkError(
            f"--maremark-against compares two commits, and {config.rootpath} is not in a git repository"
        )
    for name in ("collectonly", "setuponly", "setupplan", "usepdb", "lf", "stepwise"):
        if getattr(command_line(config), name, False):
            raise MaremarkError(
                "--collect-only, --setup-only, --pdb, --lf and --stepwise do not work with --maremark-against"
            )
    parent = git.merge_base(repository, config.option.maremark_against)
    source = Source(repository, config.rootpath.resolve().relative_to(repository).as_posix().removesuffix("."))
    is_clean = git.digest_of(source.working) == git.digest_of(git.entries(repository, parent))
    if is_clean and parent == git.commit_of(repository, "HEAD"):
        raise MaremarkError(
            f"there is no patch: HEAD is already in {config.option.maremark_against}, and nothing is uncommitted. To "
            "judge the last commit, use --maremark-against=HEAD~1; on a push, name the commit that came before it"
        )
    folder = Path(config.option.maremark_out) if config.option.maremark_out else new_name(config)
    paths = folder / "parent.jsonl", folder / "patch.jsonl"
    if existing := [path for path in (*paths, folder / "constants.json") if path.exists()]:
        raise MaremarkError(f"{existing[0]} already exists, and a record is never overwritten")
    progress, settings, stopped_by = Progress(), Settings(), ""
    recordings: list[Recording] = []

    def open_records() -> None:
        make_ignored_folder(folder)
        recordings.extend(Recording(config, path) for path in paths[len(recordings) :])

    with _signals_as_interrupts():
        try:
            with own_faults_as_incomplete(show_traceback=bool(config.option.debug)), scratch() as space:
                run = GateRun(config, source, parent, space, folder, progress)
                settings = run.settings
                open_records()
                run.record(*recordings)
        except MaremarkError as error:
            if not recordings and not isinstance(error, CannotRun):
                raise
            stopped_by = str(error)
        except KeyboardInterrupt:
            stopped_by = "it was interrupted"
        finally:
            progress.clear()
        open_records()
        _close(recordings, settings, stopped_by)
    shard = settings.shard
    scoring.one_shard = shard.count > 1
    scoring.decision = scoring.decision or (None if scoring.one_shard else str(folder / "decision.json"))
    code = scoring.run(*paths)
    if not stopped_by:
        guest_json.write_if_asked(config, lambda: read_record(paths[1]))
    say(["Only properties and benchmarks were judged; ordinary tests need a run of their own."] * (code == 0))
    say([f"records: {printable(str(folder))}"])
    if scoring.one_shard:
        say([f"This is shard {shard.index}/{shard.count} alone. Join all shards with cat, then --maremark-freeze."])
    return code


def _close(recordings: list[Recording], settings: Settings, stopped_by: str) -> None:
    for recording in recordings:
        try:
            if recording.header is None:
                recording.begin(settings, plan=Plan())
            recording.end(stopped_by)
        except CannotRun as error:  # a full disk: the record stays open, and so scores as incomplete
            print(f"ERROR: {error}", file=sys.stderr)


@contextlib.contextmanager
def _signals_as_interrupts() -> Iterator[None]:
    """The first signal unwinds the run. Later ones are ignored, so that the cleaning up is finished."""
    names = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]

    def interrupt(number: int, frame: FrameType | None) -> None:
        for name in before:
            signal.signal(name, signal.SIG_IGN)
        raise KeyboardInterrupt

    on_main_thread = threading.current_thread() is threading.main_thread()
    before = {
        name: signal.getsignal(name) for name in names if on_main_thread and signal.getsignal(name) != signal.SIG_IGN
    }
    for name in before:
        signal.signal(name, interrupt)
    try:
        yield
    except KeyboardInterrupt:
        raise CannotRun("the run was interrupted") from None
    finally:
        for name, handler in before.items():
            signal.signal(name, handler)
