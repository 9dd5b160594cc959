"""`--maremark-freeze` and `--maremark-against`, as pytest options."""

from pathlib import Path

import pytest

from .. import system
from ..cli.console import Progress, say
from ..cli.decisions import Outputs
from ..errors import CannotRun, MaremarkError
from ..gate.compare import compare
from ..gate.request import Request
from ..gate.scoring import Scorer
from ..record.recording import new_name
from ..record.text import printable
from ..trees import git
from ..trees.checkouts import Source
from .compat import saved_runs
from .context import command_line, invocation_of, listener_of
from .local_timing import loop_of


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
    parent = git.merge_base(source.repository, config.option.maremark_against)
    request = Request(
        source=source,
        invocation=invocation_of(config),
        out=Path(config.option.maremark_out or new_name(config.rootpath)),
        scorer=scorer,
        progress=progress,
        parallel=_parallel(config),
        measure=loop_of(config),
        listener=listener_of(config),
        debug=bool(config.option.debug),
    )
    try:
        with system.signals_as_interrupts():
            scored = compare(parent, None, request)
    except KeyboardInterrupt:
        raise CannotRun("the run was interrupted") from None
    finally:
        progress.clear()
    shard = request.invocation.settings.get("shard")
    outputs.decision = outputs.decision or (None if shard else str(request.out / "decision.json"))
    code = outputs.write(scored)
    if not scored.patch.partial:
        saved_runs.write_if_asked(config, scored.patch)
    say([f"records: {printable(str(request.out))}"])
    if shard:
        say([f"This is shard {shard} alone. Join all shards with cat, then --maremark-freeze."])
    return code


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
    return Source(repository, root.relative_to(repository).as_posix().removesuffix("."))


def _parallel(config: pytest.Config) -> int:
    gateways = getattr(config.option, "tx", None) or []
    if any("popen" not in gateway for gateway in gateways):
        raise MaremarkError("--maremark-against runs on this machine; use --maremark-shard to spread it over several")
    wanted = getattr(config.option, "numprocesses", None) or len(gateways) or 1
    count = wanted if isinstance(wanted, int) else len(system.usable_cores())
    return min(count, getattr(config.option, "maxprocesses", None) or count)
