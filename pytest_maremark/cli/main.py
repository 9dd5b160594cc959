"""The `maremark` command. Each subcommand is a function that takes the parsed options and returns the exit code."""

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
from pytest_maremark.record.decision import MAX_TICKET_DAYS, TICKET_FOLDER, USUAL_TICKET_DAYS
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

# These are the exit codes that a shell gives to a process which SIGINT or SIGPIPE has ended.
_EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    try:
        options = _build_parser().parse_args(argv)
        with own_faults_as_incomplete():
            return int(options.run(options))
    except MaremarkError as error:
        lines = [printable(line) for line in str(error).splitlines()]
        print("maremark: error:", "\n".join(lines), file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output as it exits, which would fail on the closed pipe once more.
        null_device = os.open(os.devnull, os.O_WRONLY)
        os.dup2(null_device, sys.stdout.fileno())
        return _EXIT_BROKEN_PIPE


class _Parser(argparse.ArgumentParser):
    """Raises on wrong use, so that it ends with the same message and exit code as any other mistake."""

    def error(self, message: str) -> NoReturn:
        raise MaremarkError(f"{message}\n{self.format_usage().strip()}")


def _build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="maremark", description="Score, show and replay the records of pytest --maremark.")
    commands = parser.add_subparsers(dest="command", required=True)
    _define_freeze(commands.add_parser("freeze", help="score two records"))
    _define_report(commands.add_parser("report", help="write a record as .html, .md, .json or .svg"))
    _define_replay(commands.add_parser("replay", help="show or run the commands that reproduce a record's failures"))
    _define_policy(commands.add_parser("policy", help="export a tuning's policy, for load_policy"))
    _define_contract(commands.add_parser("contract", help="write a contract for two revisions"))
    _define_sign(commands.add_parser("sign", help="sign a ticket for a decision"))
    _define_tickets(commands.add_parser("tickets", help="list tickets, and fail on an expired one"))
    return parser


def _define_freeze(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("parent")
    parser.add_argument("patch")
    parser.add_argument("--decision", "--maremark-decision", metavar="FILE", help="write the decision as JSON")
    parser.add_argument("--junitxml", metavar="FILE", help="write one JUnit case for each check")
    parser.add_argument("-v", "--verbose", action="store_true", help="list every check")
    _add_scoring_options(parser)
    parser.set_defaults(run=_freeze)


def _define_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("record", help="or a history.json, or its folder; - is standard input")
    parser.add_argument("out", help="- is HTML on standard output")
    parser.add_argument("--parent", metavar="FILE", help="the parent's record, for a gate report")
    _add_scoring_options(parser)
    parser.set_defaults(run=_report)


def _add_scoring_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--contract", "--maremark-contract", metavar="FILE", help="the records' contract")
    parser.add_argument("--ticket", "--maremark-ticket", metavar="FILE", help="a ticket, or a folder of them")
    parser.add_argument("--strict", "--maremark-strict", action="store_true", help="unjudged speed is incomplete")


def _define_replay(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("record")
    consent = parser.add_mutually_exclusive_group()
    consent.add_argument("--dry-run", action="store_true", help="only show them")
    consent.add_argument("--yes", action="store_true", help="run them; exit 1 if a failure comes back")
    parser.set_defaults(run=_replay)


def _define_policy(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("record")
    parser.add_argument("--case", metavar="ID", help="which tuning, if the record holds several")
    parser.add_argument("-o", "--output", required=True, metavar="FILE")
    parser.set_defaults(run=_policy)


def _define_contract(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("parent")
    parser.add_argument("patch")
    parser.add_argument("-o", "--output", default="differential-contract.yaml", metavar="FILE")
    parser.add_argument("--seeds", help="as 11,29 or 1-8; by default the project's maremark_seeds")
    parser.set_defaults(run=_contract)


def _define_sign(parser: argparse.ArgumentParser) -> None:
    expiry_help = f"YYYY-MM-DD; in {USUAL_TICKET_DAYS} days, and at most {MAX_TICKET_DAYS}"
    parser.add_argument("decision", nargs="?", help="by default, the latest under .maremark/")
    parser.add_argument("--by", metavar="NAME", help="by default, git's user.name")
    parser.add_argument("--reason", default="reviewed", metavar="CODE", help="a word for why; by default, reviewed")
    parser.add_argument("--expires", metavar="DATE", help=expiry_help)
    parser.add_argument("--max-ratio", type=float, metavar="RATIO", help="the ceiling for a slowdown")
    parser.add_argument("-o", "--output", metavar="TICKET", help=f"by default, a new file in {TICKET_FOLDER}/")
    parser.set_defaults(run=signing.sign)


def _define_tickets(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--prune", action="store_true", help="delete the expired ones")
    parser.set_defaults(run=signing.list_tickets)


def _read_file_or_stdin(path: str) -> Record:
    if path == "-":
        return read_stream(sys.stdin.buffer, "<stdin>")
    return read_record(path)


def _freeze(options: argparse.Namespace) -> int:
    outputs = Outputs(decision=options.decision, junitxml=options.junitxml, verbose=options.verbose)
    scorer = Scorer(options.contract, options.ticket, strict=options.strict)
    return outputs.write(scorer.of_files(options.parent, options.patch))


def _report(options: argparse.Namespace) -> int:
    """Writes the report of a history, of a single record, or of the gate's two records."""
    # A wrong name for the report is refused before anything is read.
    format_of(options.out)
    has_scoring_options = options.contract or options.ticket or options.strict
    history_file = _history_file(options.record)
    if history_file is not None:
        if options.parent or has_scoring_options:
            raise MaremarkError("--parent, --contract, --ticket and --strict are not for a history")
        write_history(options.out, documents.read_history(history_file))
    elif options.parent is None:
        if has_scoring_options:
            raise MaremarkError("--contract, --ticket and --strict are for a gate report, which needs --parent")
        record = require_readable(_read_file_or_stdin(options.record))
        write_report(options.out, record)
    else:
        _write_gate_report(options)
    return 0


def _history_file(argument: str) -> Path | None:
    """Returns the history that an argument names by its file or its folder, or None if it names something else."""
    path = Path(argument, "history.json") if os.path.isdir(argument) else Path(argument)
    if path.name == "history.json" or documents.kind_of(path) == "history":
        return path
    return None


def _write_gate_report(options: argparse.Namespace) -> None:
    scorer = Scorer(options.contract, options.ticket, strict=options.strict)
    parent = read_record(options.parent)
    patch = _read_file_or_stdin(options.record)
    # The gate leaves its decision beside the records. If it is there, the report can give the command that signs it.
    decision_file = Path(options.parent).with_name("decision.json")
    decision = scorer.of_records(parent, patch).decision
    saved_as = str(decision_file) if decision_file.is_file() else None
    write_report(options.out, patch, parent, decision, saved_as)


def _replay(options: argparse.Namespace) -> int:
    record = require_readable(_read_file_or_stdin(options.record))
    exit_code = replay(record, run=options.yes)
    if not options.yes and not options.dry_run:
        raise MaremarkError("nothing was run. Read the commands above, then pass --yes; or pass --dry-run")
    return exit_code


def _policy(options: argparse.Namespace) -> int:
    tuning = _chosen_tuning(options)
    if tuning.unexportable:
        parameter = tuning.unexportable[0]
        raise MaremarkError(
            f"JSON cannot hold the values of {parameter!r}; tune over numbers or names that stand for them"
        )
    policy = tuning.policy
    documents.refuse_to_overwrite(options.output)
    documents.write_text(options.output, documents.as_json(policy))
    say([printable(f"wrote the {policy.kind} policy to {options.output}: {policy.reason}")])
    return 0


def _chosen_tuning(options: argparse.Namespace) -> Tuning:
    """Returns the finished tuning that --case names, with or without its file; or else the record's only one."""
    record = require_readable(_read_file_or_stdin(options.record))
    finished: dict[str, Tuning] = {}
    for case in record.cases.values():
        tuning = case.one(Tuning)
        if tuning and case.status == "pass":
            finished[case.id] = tuning
    if not finished:
        raise MaremarkError(f"{options.record}: it holds no finished tuning")

    matches = []
    for case_id, tuning in finished.items():
        _, _, id_without_file = case_id.partition("::")
        if options.case is None or options.case in (case_id, id_without_file):
            matches.append(tuning)
    if len(matches) != 1:
        raise MaremarkError(f"{options.record}: name one with --case: {', '.join(finished)}")
    return matches[0]


def _contract(options: argparse.Namespace) -> int:
    root = git.top_level(Path.cwd())
    if root is None:
        raise MaremarkError("a contract names two commits, so run this inside their git repository")
    configured = read_gate_settings(find_configuration(Path.cwd(), root))
    overrides = {"seeds": options.seeds} if options.seeds else {}
    settings = resolve(configured, overrides)
    contract = make_contract(root, options.parent, options.patch, settings.seeds, settings.hash_seed)
    documents.refuse_to_overwrite(options.output)
    documents.write_text(options.output, documents.as_yaml(contract))
    say([f"wrote contract {contract.hash} to {printable(options.output)}"])
    return 0
