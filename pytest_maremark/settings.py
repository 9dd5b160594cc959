"""The one table of settings: for each its default, its parser, its help, and the modes that heed it.

This is loaded on every start of pytest, so it imports nothing heavy. PYTEST_DONT_REWRITE
"""

import dataclasses
import math
import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from .errors import MaremarkError

T = TypeVar("T")
Mode = Literal["maremark", "maremark_against", "maremark_freeze", "maremark_history"]
Outliers = Literal["report", "tukey", "mad"]
SpecReview = Literal["always", "old_spec_fails"]
MARGIN = 0.02
MARGIN_MEMORY = 0.10
MAX_SEEDS = 100_000
OUR_METRICS = ("time", "import", "queries", "requests", "processes", "memory", "leak", "growth")
_COMPARING: tuple[Mode, ...] = ("maremark_against", "maremark_history")
_RUNNING: tuple[Mode, ...] = ("maremark", *_COMPARING)
_SCORING: tuple[Mode, ...] = ("maremark_against", "maremark_freeze")


def parse_seeds(text: str) -> tuple[int, ...]:
    seeds: list[int] = []
    for part in re.sub(r"\s*-\s*", "-", text).replace(",", " ").split() or [""]:
        match = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", part)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise ValueError("expected whole numbers and ranges, such as 11,29 or 1-8")
        span = range(int(match[1]), int(match[2] or match[1]) + 1)
        if len(seeds) + len(span) > MAX_SEEDS:
            raise ValueError(f"there are more than {MAX_SEEDS:,} seeds")
        seeds += span
    if len(set(seeds)) < len(seeds):
        raise ValueError("a seed is given twice")
    return tuple(sorted(seeds))


def parse_margin(given: object) -> float:
    text = str(given).strip()
    try:
        margin = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        margin = -1
    if not 0 <= margin < (100 if text.endswith("%") else 1):
        raise ValueError("expected a percentage such as 5%, or a fraction below 1 such as 0.05")
    return margin


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,5})/(\d{1,5})", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= 10_000:
        raise ValueError("expected i/n with i from 1 to n, such as 1/4")
    return int(match[1]), int(match[2])


def _one_of(*choices: str) -> Callable[[str], Any]:
    def parse(text: str) -> str:
        if text not in choices:
            raise ValueError(f"expected one of {', '.join(choices)}")
        return text

    return parse


def _flag(text: str) -> bool:
    true, false = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
    return _one_of(*true, *false)(text.lower()) in true


def _seconds(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+", text) or not 0 < float(text) < math.inf:
        raise ValueError("expected a number of seconds above 0")
    return float(text)


def _seconds_or_off(text: str) -> float:
    return 0 if text in ("0", "off") else _seconds(text)


def _seconds_auto_or_off(text: str) -> float | None:
    return None if text == "auto" else _seconds_or_off(text)


Limit = tuple[str, float, float]
"""A metric's name, perhaps with `.listed`; a ratio, which is 0 for `off`; and an amount in µs, bytes or calls."""
_TIMES, _SIZES = {"us": 1, "µs": 1, "ms": 1e3, "s": 1e6}, {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9}
_UNITS: dict[str, Mapping[str, float]] = {"time": _TIMES, "import": _TIMES, "growth": _TIMES}
_UNITS |= {"memory": _SIZES, "leak": _SIZES}


def _cost_limits(text: str) -> tuple[Limit, ...]:
    limits = []
    for entry in filter(None, map(str.strip, re.split(r"[,;\n]", text.lower()))):
        name, _, value = map(str.strip, entry.partition("="))
        if (metric := name.removesuffix(".listed")) not in OUR_METRICS:
            raise ValueError(f"expected entries such as time=3x 1ms, for {', '.join(OUR_METRICS)}")
        units = _UNITS.get(metric, {"": 1})
        number = r"(\d{1,15}(?:\.\d+)?)"
        found = re.fullmatch(rf"(?:\+?{number} ?([x%]))? *(?:\+?{number} ?({'|'.join(units)}))?", value)
        if value == "off":
            limits.append((name, 0.0, 0.0))
        elif value and found and (ratio := 1 + float(found[1]) / 100 if found[2] == "%" else float(found[1] or 1)) >= 1:
            limits.append((name, ratio, float(found[3] or 0) * units.get(found[4] or "", 1)))
        else:
            raise ValueError(
                f"for {metric}, expected off, or a rise such as 3x or 50%, an amount such as 5{max(units)}, or both"
            )
    return tuple(limits)


def _hash_seed(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,10}", text) or int(text) >= 2**32:
        raise ValueError(f"expected a whole number from 0 to {2**32 - 1}")
    return int(text)


def _command(text: str) -> tuple[str, ...]:
    words = tuple(shlex.split(text))
    if {"&&", "||", "|", ";", ">"}.intersection(words):
        raise ValueError("this is one program with its arguments, not a shell line; put several steps in a script")
    return words


def _paths(text: str) -> tuple[str, ...]:
    return tuple(os.path.normpath(path).replace(os.sep, "/") for path in shlex.split(text))


def _lines(text: str) -> tuple[str, ...]:
    return tuple(text.splitlines())


def _revisions_or_file(text: str) -> tuple[str, ...]:
    return (text,) if text.endswith(".json") else tuple(text.split(","))


class Option(NamedTuple):
    """`--maremark-<name>`. Unless it is for one run only, it is also the configuration key `maremark_<name>`."""

    metavar: str | None
    """None for a flag."""
    help: str
    parse: Callable[[str], Any] = str
    modes: tuple[Mode, ...] = _RUNNING
    for_one_run: bool = False


def _setting(default: T, *option: Any, **more: Any) -> T:
    return dataclasses.field(default=default, metadata={"option": Option(*option, **more)})


def _file(text: str, modes: tuple[Mode, ...], metavar: str = "FILE") -> Any:
    return _setting(None, metavar, text, modes=modes, for_one_run=True)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    seeds: tuple[int, ...] = _setting(
        tuple(range(1, 9)), "SEEDS", "the seeds of every property, as 11,29 or 1-8 (the default)", parse_seeds
    )
    hash_seed: int = _setting(0, "N", "the PYTHONHASHSEED of properties (0)", _hash_seed)
    protocol: str = _setting(
        "default", "NAME", "how long to measure: quick, default or thorough", _one_of("quick", "default", "thorough")
    )
    margin: float = _setting(MARGIN, "PERCENT", "the smallest change that matters (2 percent)", parse_margin)
    memory: bool = _setting(False, None, "also record each call's peak allocation", _flag)
    memory_margin: float = _setting(
        MARGIN_MEMORY, "PERCENT", "how far the peak may grow (10 percent)", parse_margin, _COMPARING
    )
    outliers: Outliers = _setting("report", "POLICY", "report, tukey or mad", _one_of("report", "tukey", "mad"))
    processes: bool = _setting(False, None, "time each benchmark in many fresh processes", _flag)
    strict: bool = _setting(False, None, "whatever was not judged makes the decision incomplete", _flag, _SCORING)
    spec_review: SpecReview = _setting(
        "always",
        "WHEN",
        "when a changed property needs a person: always, or old_spec_fails",
        _one_of("always", "old_spec_fails"),
        ("maremark_against",),
    )
    all: bool = _setting(False, None, "also judge the checks that the patch cannot affect", _flag, _COMPARING)
    tests: bool = _setting(True, "on|off", "whether the gate runs ordinary tests (on)", _flag, _COMPARING)
    costs: float | None = _setting(
        None,
        "SECONDS",
        "at most, for weighing the tests' costs (auto: no limit); or off",
        _seconds_auto_or_off,
        _COMPARING,
    )
    cost_limits: tuple[Limit, ...] = _setting(
        (), "LIMITS", "from where a cost blocks or is listed, as time=3x 1ms, leak=off", _cost_limits, _COMPARING
    )
    rerun_budget: float = _setting(
        30, "SECONDS", "for running failed tests again on both trees (30)", _seconds, _COMPARING
    )
    explain: float = _setting(
        60, "SECONDS", "at most, for finding causes and smallest inputs (60); or off", _seconds_or_off, _COMPARING
    )
    profile: bool = _setting(False, None, "also record where each benchmark spends its time", _flag, ("maremark",))
    timeout: float = _setting(300, "SECONDS", "when an item in a worker process counts as hung (300)", _seconds)
    budget: float | None = _setting(None, "SECONDS", "of timed calls for each implementation (30)", _seconds)
    deadline: float | None = _setting(
        None, "SECONDS", "for the whole run; what is not settled by then is incomplete", _seconds, ("maremark_against",)
    )
    build: tuple[str, ...] = _setting((), "COMMAND", "to run in each of the gate's trees", _command, _COMPARING)
    spec_paths: tuple[str, ...] | None = _setting(
        None, "PATHS", "the spec, beside test modules and conftest.py", _paths
    )
    pins: tuple[str, ...] | None = _setting(None, "FILES", "the files whose pins count", _paths, _COMPARING)
    with_: tuple[str, ...] = _setting(
        (),
        "REQUIREMENT",
        "give the patch's side this requirement; may be repeated",
        _lines,
        ("maremark_against",),
        True,
    )
    constants: tuple[str, ...] = _setting(
        (), "REVISIONS", "draw Hypothesis's literals as a gate run did", _revisions_or_file, ("maremark",), True
    )
    shard: tuple[int, int] = _setting(
        (1, 1), "I/N", "run one part of the suite", _shard, ("maremark", "maremark_against"), True
    )
    out: str | None = _file("the new record; with --maremark-against or --maremark-history, a folder", _RUNNING, "PATH")
    report: str | None = _file("also write a report: .html, .md, .json or .svg", (*_RUNNING, "maremark_freeze"))
    decision: str | None = _file("write the decision as JSON", _SCORING)
    contract: str | None = _file("take the seeds and inputs from a contract", ("maremark", *_SCORING))
    ticket: str | None = _file("a signed ticket, or a folder of them", _SCORING, "PATH")


OPTIONS: dict[str, Option] = {one.name: one.metadata["option"] for one in dataclasses.fields(Settings)}


def flag_of(name: str) -> str:
    return f"--maremark-{name.rstrip('_').replace('_', '-')}"


def mode_of(options: Any) -> Mode | None:
    """From pytest's options. `--maremark-with` alone asks about the working tree."""
    if options.maremark_freeze:
        return "maremark_freeze"
    if options.maremark_history is not None:
        return "maremark_history"
    if options.maremark_against is not None or (options.maremark_with_ and not options.maremark):
        return "maremark_against"
    return "maremark" if options.maremark else None


def resolve(configured: Mapping[str, str], given: Mapping[str, str]) -> Settings:
    """What the command line gives wins over what the file says."""
    values = {}
    for name, text in {**configured, **given}.items():
        try:
            values[name] = OPTIONS[name].parse(text)
        except ValueError as error:
            source = flag_of(name) if name in given else f"maremark_{name}"
            raise MaremarkError(f"{source}: {error}; got {text[:100]!r}") from None
    return Settings(**values)


class Invocation(NamedTuple):
    """The user's pytest command, apart from what a tree's own configuration adds."""

    folder: Path
    root: Path
    arguments: list[str]
    paths: list[str]
    """The arguments that name files and tests."""
    settings: dict[str, str]
    selection: list[str]
    """Its paths and filters, as a record keeps them."""
    configuration: Path | None
    """Where it is named with `-c`."""
    hypothesis_profile: str | None
    folder_on_path: bool
    options: Sequence[str] = ()
    """Those that may bear on what a check does, and so go into the command that reproduces it."""
