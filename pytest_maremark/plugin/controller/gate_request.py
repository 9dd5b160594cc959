"""Turns pytest's options into a request for the gate, and refuses those that the gate cannot honour.

A request serves a comparison of two trees (`--maremark-against`), or a *history* of commits (`--maremark-history`).
"""

from pathlib import Path

import pytest

from pytest_maremark.errors import MaremarkError
from pytest_maremark.gate.scoring import Scorer
from pytest_maremark.runner.comparison.request import Request
from pytest_maremark.runner.console import Progress
from pytest_maremark.runner.items import pytest_private
from pytest_maremark.runner.items.context import command_line, invocation_of, loop_of
from pytest_maremark.source.trees import git
from pytest_maremark.source.trees.checkouts import Source
from pytest_maremark.source.trees.secrets import censor_for
from pytest_maremark.system import cores

from .controlling import CONTROL

_UNSUPPORTED_OPTIONS = ("collectonly", "setuponly", "setupplan", "usepdb", "lf", "stepwise")
"""Under these options of pytest, tests are left out or wait for a person."""


def checked_source(config: pytest.Config) -> Source:
    """Returns the repository and the project's folder in it. Raises if the gate cannot run this command there."""
    root = config.rootpath.resolve()
    repository = git.top_level(root)
    if repository is None:
        git.run(root, "version")  # If git itself does not work, this raises the more helpful error.
        raise MaremarkError(f"--maremark-against compares two commits, and {root} is not in a git repository")
    _refuse_unsupported_options(config)
    _refuse_wrong_expressions(config)
    project_folder = root.relative_to(repository).as_posix().removesuffix(".")
    return Source(repository, project_folder)


def _refuse_unsupported_options(config: pytest.Config) -> None:
    typed_options = command_line(config)
    if any(getattr(typed_options, name, False) for name in _UNSUPPORTED_OPTIONS):
        raise MaremarkError(
            "--collect-only, --setup-only, --pdb, --lf and --stepwise do not work with --maremark-against"
        )


def _refuse_wrong_expressions(config: pytest.Config) -> None:
    """Checks `-k` and `-m`. pytest would do so while it collects, which the controller never does."""
    expressions = {"-k": config.option.keyword, "-m": config.option.markexpr}
    for flag, expression in expressions.items():
        problem = pytest_private.flaw_in_expression(expression)
        if problem:
            raise MaremarkError(f"wrong expression passed to {flag}: {expression}: {problem}")


def make_request(config: pytest.Config, source: Source, out: Path, scorer: Scorer, progress: Progress) -> Request:
    """Returns the part of a request that a comparison and a history share. `out` is the folder for the records."""
    project_plugins = config.stash[CONTROL].plugins
    arguments = [str(argument) for argument in config.invocation_params.args]
    return Request(
        source=source,
        invocation=invocation_of(config, lambda word: _looks_like_a_path(config, word)),
        invocation_with=lambda paths: invocation_of(config, lambda word: word in paths),
        with_hooks=project_plugins.loaded,
        out=out,
        contract=scorer.contract,
        progress=progress,
        censor=censor_for(source.repository, arguments),
        prints_accounts=_prints_whole_failures(config),
        parallel=_parallel_processes(config),
        measure=loop_of(config),
        listener=project_plugins.pass_on_event,
        debug=bool(config.option.debug),
    )


def _looks_like_a_path(config: pytest.Config, word: str) -> bool:
    """Guesses whether an argument names tests. It may also be the value of an option that a conftest.py declares."""
    path = word.partition("::")[0]
    return config.option.pyargs or path.endswith(".py") or (config.invocation_params.dir / path).exists()


def _prints_whole_failures(config: pytest.Config) -> bool:
    """Returns whether the user's run prints the traceback and the captured output of each failure."""
    shows_tracebacks = config.getoption("tbstyle", "no") not in ("no", "line")
    return shows_tracebacks and config.getoption("showcapture", "no") == "all"


def _parallel_processes(config: pytest.Config) -> int:
    """Returns how many processes may run tests at once, as pytest-xdist's options say."""
    gateways = getattr(config.option, "tx", None) or []
    if any("popen" not in gateway for gateway in gateways):
        raise MaremarkError("--maremark-against runs on this machine; use --maremark-shard to spread it over several")
    asked_for = getattr(config.option, "numprocesses", None) or len(gateways) or 1
    # `-n` also takes the words "auto" and "logical".
    count = asked_for if isinstance(asked_for, int) else cores.allowed()
    limit = getattr(config.option, "maxprocesses", None)
    return min(count, limit) if limit else count
