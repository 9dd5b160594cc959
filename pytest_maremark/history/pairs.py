"""The gate's runs between commits of a history. Each has a folder that is only ever added, and is used again."""

import contextlib
import dataclasses
import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from pytest_maremark import system
from pytest_maremark.errors import CannotRun
from pytest_maremark.gate.compare import compare
from pytest_maremark.gate.scoring import Scorer
from pytest_maremark.record import documents, events
from pytest_maremark.record.text import digest
from pytest_maremark.runner.comparison.request import Request

from .commits import Line
from .readings import Question, Reading

_ASKED = "asked.json"
_GLANCE_PAIRS = 3


class _Asked(msgspec.Struct):
    """Written last, so only a finished run has it."""

    question: str
    specs: dict[str, str]
    """By check. The key "" stands for the whole selection."""


class Pairs:
    def __init__(self, line: Line, request: Request) -> None:
        self.line, self.request = line, request
        self.specs: dict[str, str] = {"": line.sha(-1)}
        self.measured = 0
        self._folder = request.out / "pairs"
        self._kept: dict[Path, _Asked] = {}
        for file in sorted(self._folder.glob(f"*/{_ASKED}")):
            with contextlib.suppress(msgspec.MsgspecError):  # torn by a kill
                self._kept[file.parent] = msgspec.json.decode(file.read_bytes(), type=_Asked)

    def answer(self, question: Question, checks: Sequence[str]) -> Mapping[str, Reading]:
        invocation, readings = self.request.invocation, dict[str, Reading]()
        shas = self.line.sha(question.old), self.line.sha(question.new)
        settings = {name: text for name, text in invocation.settings.items() if name not in ("out", "report")}
        key = digest([shas, (question.depth, question.seed), settings, invocation.options, platform.python_version()])
        specs = {
            check: self.specs[check] if check else digest([self.specs[""], invocation.selection]) for check in checks
        }
        for folder, asked in list(self._kept.items()):
            known = [one for one in checks if one not in readings and asked.specs.get(one) == specs[one]]
            if known and asked.question == key:
                scored = Scorer().of_files(folder / "parent.jsonl", folder / "patch.jsonl")
                if not (scored.parent.partial or scored.patch.partial):
                    readings |= dict.fromkeys(known, Reading(scored))
        if missing := [check for check in checks if check not in readings]:
            folder = self._folder / f"{shas[0][:8]}-{shas[1][:8]}-{question.depth}-{os.urandom(3).hex()}"
            readings |= dict.fromkeys(missing, reading := self._measure(question, missing, folder))
            if not reading.scored.patch.partial:  # a build or a download that failed is tried again
                self._kept[folder] = _Asked(key, {check: specs[check] for check in missing})
                documents.write_text(folder / _ASKED, documents.as_json(self._kept[folder]))
        return readings

    def _measure(self, question: Question, checks: list[str], folder: Path) -> Reading:
        old, new = self.line.sha(question.old), self.line.sha(question.new)
        self.measured += 1
        what = "every check" if checks == [""] else checks[0] if len(checks) == 1 else f"{len(checks)} checks"
        span = f"{old[:8]}..{new[:8]}, {question.new - question.old} of {len(self.line.commits) - 1} commits"
        self.request.progress.stage(f"{'confirming' if question.depth == 'explained' else 'comparing'} {span}: {what}")
        invocation = self.request.invocation
        settings = invocation.settings | {
            "constants": f"{self.line.sha(0)[:12]},{self.line.sha(-1)[:12]}",
            "strict": "off",
        }
        settings |= {} if question.depth == "explained" else {"explain": "off"}
        settings |= {} if question.depth == "costs" or checks == [""] else {"costs": "off"}
        settings |= {} if question.seed is None else {"seeds": str(question.seed)}
        invocation = invocation._replace(settings=settings)
        if checks != [""]:
            files = list(dict.fromkeys(str(invocation.root / check.partition("::")[0]) for check in checks))
            arguments = [*(one for one in invocation.arguments if one not in invocation.paths), *files]
            invocation = invocation._replace(arguments=arguments, paths=files)
        request = dataclasses.replace(
            self.request,
            invocation=invocation,
            out=folder,
            progress=_Silent(),
            only=None if checks == [""] else checks,
            glance_pairs=_GLANCE_PAIRS if question.depth == "glance" else None,
        )
        with system.signals_as_interrupts():
            reading = Reading(compare(old, new, request, Scorer()))
        if problem := next(_faults(reading), None):
            raise CannotRun(f"{problem}\nWhat was measured is kept, and the same command goes on from there.")
        return reading


def _faults(reading: Reading) -> Iterator[str]:
    """Those that are no commit's."""
    if not (reading.obstacle(0) or reading.obstacle(1)):
        for record in reading.scored[:2]:
            yield from (
                f"the history stopped: {one.reason}" for one in record.lines.all(events.Summary) if not one.complete
            )
            for audit in record.lines.all(events.Audit):
                yield from (f"the project was imported from outside its own tree: {one}" for one in audit.foreign)


class _Silent:
    current_stage = ""

    def stage(self, text: str) -> None: ...

    def clear(self) -> None: ...

    def advance(self, done: int, total: int, share: float | None = None) -> None: ...
