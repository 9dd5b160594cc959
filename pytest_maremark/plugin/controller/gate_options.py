"""`--maremark-freeze`, `--maremark-against` and `--maremark-history`, as pytest options."""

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
from pytest_maremark.errors import CannotRun, MaremarkError
from pytest_maremark.gate.compare import compare
from pytest_maremark.gate.scoring import Scorer
from pytest_maremark.record import documents
from pytest_maremark.record.recording import new_name
from pytest_maremark.record.text import printable
from pytest_maremark.runner.comparison.request import Request
from pytest_maremark.runner.console import Progress, say
from pytest_maremark.runner.items import pytest_private
from pytest_maremark.runner.items.context import command_line, invocation_of, loop_of, settings_of
from pytest_maremark.source.spec.configuration import read_gate_settings
from pytest_maremark.source.spec.layout import rules_of
from pytest_maremark.source.trees import git
from pytest_maremark.source.trees.checkouts import Source
from pytest_maremark.source.trees.objects import fetching
from pytest_maremark.source.trees.parents import find_parent, is_without_a_change
from pytest_maremark.source.trees.scratch import scratch
from pytest_maremark.source.trees.secrets import censor_for
from pytest_maremark.system import cores

from .controlling import CONTROL
from .user_run import UserRun


def _scoring(config: pytest.Config) -> tuple[Scorer, Outputs]:
    options, strict = config.option, "strict" in invocation_of(config).settings
    return Scorer(options.maremark_contract, options.maremark_ticket, strict=strict), Outputs(
        decision=options.maremark_decision,
        junitxml=getattr(options, "xmlpath", None),
        report=options.maremark_report,
        verbose=getattr(options, "verbose", 0) > 0,
    )


def freeze(config: pytest.Config) -> int:
    scorer, outputs = _scoring(config)
    return outputs.write(scorer.of_files(*config.option.maremark_freeze))


def against(config: pytest.Config) -> int:
    scorer, outputs = _scoring(config)
    source, progress = _source(config), Progress()
    revision = config.option.maremark_against
    parent = find_parent(source.repository, "HEAD" if revision is None else revision, os.environ)
    request = _request(config, source, Path(config.option.maremark_out or new_name(config.rootpath)), scorer, progress)
    user_run = UserRun(config)
    try:
        with system.signals_as_interrupts():
            scored = compare(
                parent,
                None,
                dataclasses.replace(
                    request,
                    user_run=user_run,
                    deadline=settings_of(config).deadline,
                    may_lack_a_patch=revision == "auto" and is_without_a_change(os.environ),
                ),
                scorer,
            )
    except KeyboardInterrupt:
        raise CannotRun("the run was interrupted") from None
    finally:
        progress.clear()
    shard = request.invocation.settings.get("shard")
    outputs.decision = outputs.decision or (None if shard else str(_from_here(request.out) / "decision.json"))
    outputs.follows_pytest, outputs.mask = user_run.has_run, request.censor.mask
    code = outputs.write(scored)
    if os.environ.get("GITHUB_ACTIONS") == "true":
        say(annotations(scored.decision, source.repository, source.project))
    if not scored.patch.partial:
        saved_runs.write_if_asked(config, scored.patch)
    say([f"records: {printable(str(_from_here(request.out)))}"])
    if shard:
        say([f"This is shard {shard} alone. Join all shards with cat, then --maremark-freeze."])
    return code


def history(config: pytest.Config) -> int:
    source = _source(config)
    with scratch(source.repository) as folder, fetching(source.repository, folder):
        return _history(config, source)


def _history(config: pytest.Config, source: Source) -> int:
    from pytest_maremark.history.commits import read_line
    from pytest_maremark.history.survey import survey
    from pytest_maremark.report.history import history_lines

    progress, report = Progress(), config.option.maremark_report
    line = read_line(source.repository, config.option.maremark_history)
    if report:
        reports.check_history_output(report)
    out = Path(config.option.maremark_out or new_name(config.rootpath).with_name("history"))
    documents.refuse_to_overwrite(out / "history.json", but="history")
    request, patterns = _request(config, source, out, Scorer(), progress), config.getini("python_files")
    # Every commit runs under today's settings.
    invocation = request.invocation._replace(
        arguments=[*request.invocation.arguments, "-o", f"python_files={shlex.join(patterns)}"],
        settings=read_gate_settings(config.inipath) | request.invocation.settings,
    )
    rules = rules_of(source.repository, config.rootpath.resolve(), patterns, settings_of(config).spec_paths)
    spec_from = git.entries(source.repository, line.sha(-1)), rules
    try:
        found = survey(line, dataclasses.replace(request, invocation=invocation, spec_from=spec_from))
    except KeyboardInterrupt:
        raise CannotRun("the history was interrupted; the same command goes on from there") from None
    finally:
        progress.clear()
    documents.write_text(out / "history.json", documents.as_json(found))
    say([*history_lines(found), f"records: {printable(str(_from_here(out)))}"])
    if report:
        reports.write_history(report, found)
    return found.exit_code


RUNS = {"maremark_freeze": freeze, "maremark_against": against, "maremark_history": history}


def _from_here(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _request(config: pytest.Config, source: Source, out: Path, scorer: Scorer, progress: Progress) -> Request:
    return Request(
        source=source,
        invocation=invocation_of(config, lambda word: _looks_like_a_path(config, word)),
        invocation_with=lambda paths: invocation_of(config, paths.__contains__),
        with_hooks=config.stash[CONTROL].plugins.loaded,
        out=out,
        contract=scorer.contract,
        progress=progress,
        censor=censor_for(source.repository, list(map(str, config.invocation_params.args))),
        prints_accounts=_prints_accounts(config),
        parallel=_parallel(config),
        measure=loop_of(config),
        listener=config.stash[CONTROL].plugins.hear,
        debug=bool(config.option.debug),
    )


def _prints_accounts(config: pytest.Config) -> bool:
    shows_tracebacks = config.getoption("tbstyle", "no") not in ("no", "line")
    return shows_tracebacks and config.getoption("showcapture", "no") == "all"


def _looks_like_a_path(config: pytest.Config, word: str) -> bool:
    path = word.partition("::")[0]
    return config.option.pyargs or path.endswith(".py") or (config.invocation_params.dir / path).exists()


def _source(config: pytest.Config) -> Source:
    root = config.rootpath.resolve()
    if (repository := git.top_level(root)) is None:
        git.run(root, "version")
        raise MaremarkError(f"--maremark-against compares two commits, and {root} is not in a git repository")
    for name in ("collectonly", "setuponly", "setupplan", "usepdb", "lf", "stepwise"):
        if getattr(command_line(config), name, False):
            raise MaremarkError(
                "--collect-only, --setup-only, --pdb, --lf and --stepwise do not work with --maremark-against"
            )
    for flag, expression in (("-k", config.option.keyword), ("-m", config.option.markexpr)):
        if problem := pytest_private.flaw_in_expression(expression):
            raise MaremarkError(f"wrong expression passed to {flag}: {expression}: {problem}")
    return Source(repository, root.relative_to(repository).as_posix().removesuffix("."))


def _parallel(config: pytest.Config) -> int:
    gateways = getattr(config.option, "tx", None) or []
    if any("popen" not in gateway for gateway in gateways):
        raise MaremarkError("--maremark-against runs on this machine; use --maremark-shard to spread it over several")
    wanted = getattr(config.option, "numprocesses", None) or len(gateways) or 1
    count = wanted if isinstance(wanted, int) else cores.allowed()
    return min(count, getattr(config.option, "maxprocesses", None) or count)
