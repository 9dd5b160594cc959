"""The `maremark` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from pytest_maremark.errors import MaremarkError, own_faults_as_incomplete
from pytest_maremark.gate.scoring import Scorer
from pytest_maremark.record import documents
from pytest_maremark.record.contents import Record
from pytest_maremark.record.decision import TICKET_FOLDER, USUAL_TICKET_DAYS
from pytest_maremark.record.events import Tuning
from pytest_maremark.record.reader import read_record, read_stream, require_readable
from pytest_maremark.record.text import printable
from pytest_maremark.runner.console import say
from pytest_maremark.settings import resolve
from pytest_maremark.source.spec.configuration import find_configuration, read_gate_settings
from pytest_maremark.source.spec.contract import make_contract
from pytest_maremark.source.trees import git

from . import signing
from .decisions import Outputs
from .replay import replay
from .reports import format_of, write_history, write_report


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise MaremarkError(f"{message}\n{self.format_usage().strip()}")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="maremark", description="Score, show and replay the records of pytest --maremark.")
    commands = parser.add_subparsers(dest="command", required=True)

    freeze = commands.add_parser("freeze", help="score two records")
    freeze.add_argument("parent")
    freeze.add_argument("patch")
    freeze.add_argument("--decision", "--maremark-decision", metavar="FILE", help="write the decision as JSON")
    freeze.add_argument("--junitxml", metavar="FILE", help="write one JUnit case for each check")
    freeze.add_argument("-v", "--verbose", action="store_true", help="list every check")
    freeze.set_defaults(run=_freeze)

    report = commands.add_parser("report", help="write a record as .html, .md, .json or .svg")
    report.add_argument("record", help="or a history.json, or its folder; - is standard input")
    report.add_argument("out", help="- is HTML on standard output")
    report.add_argument("--parent", metavar="FILE", help="the parent's record, for a gate report")
    report.set_defaults(run=_report)

    for scorer in (freeze, report):
        scorer.add_argument("--contract", "--maremark-contract", metavar="FILE", help="the records' contract")
        scorer.add_argument("--ticket", "--maremark-ticket", metavar="FILE", help="a ticket, or a folder of them")
        scorer.add_argument("--strict", "--maremark-strict", action="store_true", help="unjudged speed is incomplete")

    again = commands.add_parser("replay", help="show or run the commands that reproduce a record's failures")
    again.add_argument("record")
    consent = again.add_mutually_exclusive_group()
    consent.add_argument("--dry-run", action="store_true", help="only show them")
    consent.add_argument("--yes", action="store_true", help="run them; exit 1 if a failure comes back")
    again.set_defaults(run=_replay)

    policy = commands.add_parser("policy", help="export a tuning's policy, for load_policy")
    policy.add_argument("record")
    policy.add_argument("--case", metavar="ID", help="which tuning, if the record holds several")
    policy.add_argument("-o", "--output", required=True, metavar="FILE")
    policy.set_defaults(run=_policy)

    contract = commands.add_parser("contract", help="write a contract for two revisions")
    contract.add_argument("parent")
    contract.add_argument("patch")
    contract.add_argument("-o", "--output", default="differential-contract.yaml", metavar="FILE")
    contract.add_argument("--seeds", help="as 11,29 or 1-8; by default the project's maremark_seeds")
    contract.set_defaults(run=_contract)

    sign = commands.add_parser("sign", help="sign a ticket for a decision")
    sign.add_argument("decision", nargs="?", help="by default, the latest under .maremark/")
    sign.add_argument("--by", metavar="NAME", help="by default, git's user.name")
    sign.add_argument("--reason", default="reviewed", metavar="CODE", help="a word for why; by default, reviewed")
    sign.add_argument("--expires", metavar="DATE", help=f"YYYY-MM-DD; in {USUAL_TICKET_DAYS} days, and at most 30")
    sign.add_argument("--max-ratio", type=float, metavar="RATIO", help="the ceiling for a slowdown")
    sign.add_argument("-o", "--output", metavar="TICKET", help=f"by default, a new file in {TICKET_FOLDER}/")
    sign.set_defaults(run=signing.sign)

    listing = commands.add_parser("tickets", help="list tickets, and fail on an expired one")
    listing.add_argument("--prune", action="store_true", help="delete the expired ones")
    listing.set_defaults(run=signing.list_tickets)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    try:
        options = _parser().parse_args(argv)
        with own_faults_as_incomplete():
            return int(options.run(options))
    except MaremarkError as error:
        print("maremark: error:", "\n".join(map(printable, str(error).splitlines())), file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _read(path: str) -> Record:
    return read_stream(sys.stdin.buffer, "<stdin>") if path == "-" else read_record(path)


def _freeze(options: argparse.Namespace) -> int:
    outputs = Outputs(decision=options.decision, junitxml=options.junitxml, verbose=options.verbose)
    scorer = Scorer(options.contract, options.ticket, strict=options.strict)
    return outputs.write(scorer.of_files(options.parent, options.patch))


def _report(options: argparse.Namespace) -> int:
    format_of(options.out)
    history = Path(options.record, "history.json") if os.path.isdir(options.record) else Path(options.record)
    if history.name == "history.json" or documents.kind_of(history) == "history":
        if options.parent or options.contract or options.ticket or options.strict:
            raise MaremarkError("--parent, --contract, --ticket and --strict are not for a history")
        write_history(options.out, documents.read_history(history))
    elif options.parent is None:
        if options.contract or options.ticket or options.strict:
            raise MaremarkError("--contract, --ticket and --strict are for a gate report, which needs --parent")
        write_report(options.out, require_readable(_read(options.record)))
    else:
        scorer = Scorer(options.contract, options.ticket, strict=options.strict)
        parent, patch = read_record(options.parent), _read(options.record)
        beside = Path(options.parent).with_name("decision.json")
        decision = scorer.of_records(parent, patch).decision
        write_report(options.out, patch, parent, decision, str(beside) if beside.is_file() else None)
    return 0


def _replay(options: argparse.Namespace) -> int:
    code = replay(require_readable(_read(options.record)), run=options.yes)
    if not options.yes and not options.dry_run:
        raise MaremarkError("nothing was run. Read the commands above, then pass --yes; or pass --dry-run")
    return code


def _policy(options: argparse.Namespace) -> int:
    cases = require_readable(_read(options.record)).cases.values()
    tunings = {case.id: tuning for case in cases if case.status == "pass" and (tuning := case.one(Tuning))}
    named = [name for name in tunings if options.case in (None, name, name.partition("::")[2])]
    if len(named) != 1:
        advice = f"name one with --case: {', '.join(tunings)}" if tunings else "it holds no finished tuning"
        raise MaremarkError(f"{options.record}: {advice}")
    policy = tunings[named[0]].policy
    if lost := tunings[named[0]].unexportable:
        raise MaremarkError(
            f"JSON cannot hold the values of {lost[0]!r}; tune over numbers or names that stand for them"
        )
    documents.refuse_to_overwrite(options.output)
    documents.write_text(options.output, documents.as_json(policy))
    say([printable(f"wrote the {policy.kind} policy to {options.output}: {policy.reason}")])
    return 0


def _contract(options: argparse.Namespace) -> int:
    root = git.top_level(Path.cwd())
    if root is None:
        raise MaremarkError("a contract names two commits, so run this inside their git repository")
    configured = read_gate_settings(find_configuration(Path.cwd(), root))
    settings = resolve(configured, {"seeds": options.seeds} if options.seeds else {})
    contract = make_contract(root, options.parent, options.patch, settings.seeds, settings.hash_seed)
    documents.refuse_to_overwrite(options.output)
    documents.write_text(options.output, documents.as_yaml(contract))
    say([f"wrote contract {contract.hash} to {printable(options.output)}"])
    return 0
