"""Carries out `--maremark-freeze`, `--maremark-against` and `--maremark-history`. Each returns its exit code.

The first judges two records that exist already, the second the working tree, and the third a range of commits. A
*record* is one side's file of events, and a `Scorer` works out the decision from two of them (`gate/scoring.py`).
"""

import dataclasses
import os
import shlex
from pathlib import Path

import pytest

from pytest_maremark import system
from pytest_maremark.benchmarks.compat import saved_runs
from pytest_maremark.cli import reports
from pytest_maremark.cli.annotations import annotations
from pytest_maremark.cli.decisions import Outputs
from pytest_maremark.errors import CannotRun
from pytest_maremark.gate.compare import compare
from pytest_maremark.gate.scoring import Scored, Scorer
from pytest_maremark.record import documents
from pytest_maremark.record.recording import new_name
from pytest_maremark.record.text import printable
from pytest_maremark.runner.comparison.request import Request
from pytest_maremark.runner.console import Progress, say
from pytest_maremark.runner.items.context import invocation_of, settings_of
from pytest_maremark.source.spec.configuration import read_gate_settings
from pytest_maremark.source.spec.layout import rules_of
from pytest_maremark.source.trees import git
from pytest_maremark.source.trees.checkouts import Source
from pytest_maremark.source.trees.objects import fetching
from pytest_maremark.source.trees.parents import find_parent, is_without_a_change
from pytest_maremark.source.trees.scratch import scratch

from .gate_request import checked_source, make_request
from .user_run import UserRun


def freeze(config: pytest.Config) -> int:
    """Scores two records that exist already."""
    scorer = _make_scorer(config)
    outputs = _make_outputs(config)
    parent_record, patch_record = config.option.maremark_freeze
    return outputs.write(scorer.of_files(parent_record, patch_record))


def against(config: pytest.Config) -> int:
    """Judges the working tree against its parent."""
    scorer = _make_scorer(config)
    outputs = _make_outputs(config)
    source = checked_source(config)
    progress = Progress()
    revision = config.option.maremark_against
    if revision is None:  # `--maremark-with` was given alone.
        revision = "HEAD"
    parent = find_parent(source.repository, revision, os.environ)
    out = Path(config.option.maremark_out or new_name(config.rootpath))
    request = make_request(config, source, out, scorer, progress)
    user_run = UserRun(config)
    try:
        with system.signals_as_interrupts():
            request_with_user_run = dataclasses.replace(
                request,
                user_run=user_run,
                deadline=settings_of(config).deadline,
                may_lack_a_patch=revision == "auto" and is_without_a_change(os.environ),
            )
            scored = compare(parent, None, request_with_user_run, scorer)
    except KeyboardInterrupt:
        raise CannotRun("the run was interrupted") from None
    finally:
        progress.clear()
    outputs.follows_pytest = user_run.has_run
    return _report_comparison(config, request, scored, outputs)


def _report_comparison(config: pytest.Config, request: Request, scored: Scored, outputs: Outputs) -> int:
    """Prints the decision, writes the files that were asked for, and returns the exit code."""
    shard = request.invocation.settings.get("shard")
    if not outputs.decision:
        # One shard cannot decide for the whole suite, so its decision is saved only on request.
        outputs.decision = None if shard else str(_shortened(request.out) / "decision.json")
    outputs.mask = request.censor.mask
    exit_code = outputs.write(scored)

    if os.environ.get("GITHUB_ACTIONS") == "true":
        say(annotations(scored.decision, request.source.repository, request.source.project))
    if not scored.patch.partial:
        saved_runs.write_if_asked(config, scored.patch)
    say([_line_about_records(request.out)])
    if shard:
        say([f"This is shard {shard} alone. Join all shards with cat, then --maremark-freeze."])
    return exit_code


def history(config: pytest.Config) -> int:
    """Finds the commits in a range that changed a time, or broke a check."""
    source = checked_source(config)
    with scratch(source.repository) as folder, fetching(source.repository, folder):
        return _survey_history(config, source)


def _survey_history(config: pytest.Config, source: Source) -> int:
    from pytest_maremark.history.commits import read_commit_range
    from pytest_maremark.history.survey import survey
    from pytest_maremark.report.history import history_lines

    progress = Progress()
    report_path = config.option.maremark_report
    commits = read_commit_range(source.repository, config.option.maremark_history)
    if report_path:
        reports.check_history_output(report_path)
    out = Path(config.option.maremark_out or new_name(config.rootpath).with_name("history"))
    history_file = out / "history.json"
    documents.refuse_to_overwrite(history_file, but="history")
    request = make_request(config, source, out, Scorer(), progress)
    request = _with_one_spec_for_all_commits(config, request, newest_commit=commits.sha(-1))
    try:
        surveyed = survey(commits, request)
    except KeyboardInterrupt:
        raise CannotRun("the history was interrupted; the same command goes on from there") from None
    finally:
        progress.clear()

    documents.write_text(history_file, documents.as_json(surveyed))
    say([*history_lines(surveyed), _line_about_records(out)])
    if report_path:
        reports.write_history(report_path, surveyed)
    return surveyed.exit_code


def _with_one_spec_for_all_commits(config: pytest.Config, request: Request, newest_commit: str) -> Request:
    """Returns a request under which every commit runs with the checkout's settings and the newest commit's spec."""
    repository = request.source.repository
    test_patterns = config.getini("python_files")
    invocation = request.invocation._replace(
        arguments=[*request.invocation.arguments, "-o", f"python_files={shlex.join(test_patterns)}"],
        settings=read_gate_settings(config.inipath) | request.invocation.settings,
    )
    spec_rules = rules_of(repository, config.rootpath.resolve(), test_patterns, settings_of(config).spec_paths)
    newest_files = git.entries(repository, newest_commit)
    return dataclasses.replace(request, invocation=invocation, spec_from=(newest_files, spec_rules))


COMMANDS = {"maremark_freeze": freeze, "maremark_against": against, "maremark_history": history}
"""The function that carries out each mode."""


def _make_scorer(config: pytest.Config) -> Scorer:
    is_strict = "strict" in invocation_of(config).settings
    return Scorer(config.option.maremark_contract, config.option.maremark_ticket, strict=is_strict)


def _make_outputs(config: pytest.Config) -> Outputs:
    options = config.option
    return Outputs(
        decision=options.maremark_decision,
        junitxml=getattr(options, "xmlpath", None),
        report=options.maremark_report,
        verbose=getattr(options, "verbose", 0) > 0,
    )


def _line_about_records(out: Path) -> str:
    return f"records: {printable(str(_shortened(out)))}"


def _shortened(path: Path) -> Path:
    """Returns the path relative to the working directory, if it lies inside that."""
    here = Path.cwd()
    return path.relative_to(here) if path.is_relative_to(here) else path
