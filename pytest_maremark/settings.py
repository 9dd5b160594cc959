"""The one table of settings, which gives for each its default, its parser, its help, and the modes that heed it.

The table is the class `Settings`: each of its fields carries an `Option`, from which `plugin/entry.py` makes a flag and
a key of pytest's configuration. Every value arrives as text, and `resolve` passes it through its parser. A parser
refuses a text with a `ValueError`, whose message the user sees.

This module is loaded on every start of pytest, so it imports nothing heavy. PYTEST_DONT_REWRITE
"""

import dataclasses
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from pytest_maremark import system

from .errors import MaremarkError

T = TypeVar("T")

Mode = Literal["maremark", "maremark_against", "maremark_freeze", "maremark_history"]
"""What the plugin is asked to do. Each mode has the name under which pytest keeps the flag that chooses it."""
Outliers = Literal["report", "tukey", "mad"]
"""Whether outlying times are only reported, or else the rule by which they are left out of the analysis."""
SpecReview = Literal["always", "old_spec_fails"]
"""When a person must review a changed property."""
Limit = tuple[str, float, float]
"""One entry of `cost_limits`, as a name, a ratio and an amount.

The name is that of a metric, followed by `.listed` if the limit decides what is listed and not what blocks. A ratio of
0 stands for `off`. The amount is in microseconds, bytes or calls.
"""

MARGIN = 0.02
"""By default, a change of a benchmark's time matters only if it is larger than this fraction."""
MARGIN_MEMORY = 0.10
"""By default, a benchmark's peak allocation may grow by this fraction."""
MAX_SEEDS = 100_000
"""A run has at most this many seeds, so that a mistyped range is refused before it fills the memory."""
OUR_METRICS = ("time", "import", "queries", "requests", "processes", "rows", "stall", "memory", "leak", "growth")
"""The names of the built-in metrics of costs."""

_MAX_MARGIN = 100
"""A margin that is written as a percentage must stay below this fraction, since a record holds no larger one."""
_MAX_SHARDS = 10_000
"""A run has at most this many shards, which is also the most that a record holds."""
_MAX_HASH_SEED = 2**32 - 1
"""Python takes no larger PYTHONHASHSEED."""
_MAX_QUOTED_CHARACTERS = 100
"""An error quotes at most this much of a value that it refuses."""

_TRUE_WORDS = ("true", "yes", "on", "1")
_FALSE_WORDS = ("false", "no", "off", "0")
_SHELL_OPERATORS = {"&&", "||", "|", ";", ">"}

_MICROSECONDS_BY_UNIT = {"us": 1, "µs": 1, "ms": 1e3, "s": 1e6}
_BYTES_BY_UNIT = {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9}
_NO_UNIT = {"": 1}
_UNITS_BY_METRIC: dict[str, Mapping[str, float]] = {
    "time": _MICROSECONDS_BY_UNIT,
    "import": _MICROSECONDS_BY_UNIT,
    "stall": _MICROSECONDS_BY_UNIT,
    "growth": _MICROSECONDS_BY_UNIT,
    "memory": _BYTES_BY_UNIT,
    "leak": _BYTES_BY_UNIT,
}
"""The units that a limit's amount may have. The other metrics count calls, and have no unit."""

_COMPARING_MODES: tuple[Mode, ...] = ("maremark_against", "maremark_history")
"""These modes run two trees against each other."""
_RUNNING_MODES: tuple[Mode, ...] = ("maremark", *_COMPARING_MODES)
"""These modes run checks."""
_SCORING_MODES: tuple[Mode, ...] = ("maremark_against", "maremark_freeze")
"""These modes end in a decision."""


def _parse_seeds(text: str) -> tuple[int, ...]:
    """Parses numbers and ranges, such as `11,29` or `1-8`, into sorted seeds."""
    with_tight_ranges = re.sub(r"\s*-\s*", "-", text)
    parts = with_tight_ranges.replace(",", " ").split()
    seeds: list[int] = []
    for part in parts or [""]:  # An empty text is refused like any other part that is no number.
        span = _parse_range_of_seeds(part)
        if len(seeds) + len(span) > MAX_SEEDS:
            raise ValueError(f"there are more than {MAX_SEEDS:,} seeds")
        seeds += span
    if len(set(seeds)) < len(seeds):
        raise ValueError("a seed is given twice")
    return tuple(sorted(seeds))


def _parse_range_of_seeds(text: str) -> range:
    """Parses one number, or one range that includes both of its ends. Any number of 18 digits fits into 63 bits."""
    match = re.fullmatch(r"(?P<first>[0-9]{1,18})(?:-(?P<last>[0-9]{1,18}))?", text)
    if match:
        first = int(match["first"])
        last = int(match["last"] or match["first"])
        if first <= last:
            return range(first, last + 1)
    raise ValueError("expected whole numbers and ranges, such as 11,29 or 1-8")


def parse_margin(given: object) -> float:
    """Parses a percentage or a fraction into a fraction. A marker may give a number in place of a text.

    A fraction must be below 1, since `5` is more likely to mean 5% than 500%.
    """
    expected = "expected a percentage such as 5%, or a fraction below 1 such as 0.05"
    text = str(given).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        raise ValueError(expected) from None
    is_percentage = text.endswith("%")
    margin = number / 100 if is_percentage else number
    upper_bound = _MAX_MARGIN if is_percentage else 1
    if not 0 <= margin < upper_bound:
        raise ValueError(expected)
    return margin


def _parse_shard(text: str) -> tuple[int, int]:
    """Parses `i/n` into the shard's index, counted from 1, and the number of shards."""
    match = re.fullmatch(r"(?P<index>\d{1,5})/(?P<count>\d{1,5})", text.strip())
    if match:
        index = int(match["index"])
        count = int(match["count"])
        if 1 <= index <= count <= _MAX_SHARDS:
            return index, count
    raise ValueError("expected i/n with i from 1 to n, such as 1/4")


def _choice_parser(*choices: str) -> Callable[[str], Any]:
    """Returns a parser that accepts only these words."""

    def parse(text: str) -> str:
        if text not in choices:
            raise ValueError(f"expected one of {', '.join(choices)}")
        return text

    return parse


def _parse_flag(text: str) -> bool:
    parse_word = _choice_parser(*_TRUE_WORDS, *_FALSE_WORDS)
    return parse_word(text.lower()) in _TRUE_WORDS


def _parse_seconds(text: str) -> float:
    is_decimal = re.fullmatch(r"\d*\.?\d+", text)
    if not is_decimal or not 0 < float(text) < math.inf:
        raise ValueError("expected a number of seconds above 0")
    return float(text)


def _parse_seconds_or_off(text: str) -> float:
    """Parses seconds, and returns 0 for `off`."""
    return 0 if text in ("0", "off") else _parse_seconds(text)


def _parse_seconds_auto_or_off(text: str) -> float | None:
    """Parses seconds, and returns None for `auto` and 0 for `off`."""
    return None if text == "auto" else _parse_seconds_or_off(text)


def _parse_cost_limits(text: str) -> tuple[Limit, ...]:
    """Parses entries such as `time=3x 1ms, leak=off`, between which stand commas, semicolons or line breaks."""
    entries = re.split(r"[,;\n]", text.lower())
    return tuple(_parse_cost_limit(entry) for entry in entries if entry.strip())


def _parse_cost_limit(entry: str) -> Limit:
    name, _, value = map(str.strip, entry.partition("="))
    metric = name.removesuffix(".listed")
    if metric not in OUR_METRICS:
        raise ValueError(f"expected entries such as time=3x 1ms, for {', '.join(OUR_METRICS)}")
    if value == "off":
        return name, 0.0, 0.0
    units = _UNITS_BY_METRIC.get(metric, _NO_UNIT)
    rise = _parse_rise(value, units)
    if rise is None:
        example_unit = max(units)  # The last by the alphabet is `µs` or `mb`.
        raise ValueError(
            f"for {metric}, expected off, or a rise such as 3x or 50%, an amount such as 5{example_unit}, or both"
        )
    ratio, amount = rise
    return name, ratio, amount


def _parse_rise(text: str, units: Mapping[str, float]) -> tuple[float, float] | None:
    """Parses a ratio such as `3x` or `+50%`, an amount such as `1ms`, or both. Returns None if the text is neither.

    A part that is left out sets no bound: the ratio is then 1, or the amount 0.
    """
    number = r"\d{1,15}(?:\.\d+)?"
    ratio_pattern = rf"\+?(?P<ratio>{number}) ?(?P<ratio_unit>[x%])"
    amount_pattern = rf"\+?(?P<amount>{number}) ?(?P<amount_unit>{'|'.join(units)})"
    match = re.fullmatch(rf"(?:{ratio_pattern})? *(?:{amount_pattern})?", text)
    if not text or not match:
        return None
    ratio = float(match["ratio"] or 1)
    if match["ratio_unit"] == "%":
        ratio = 1 + ratio / 100
    if ratio < 1:
        return None
    amount = 0.0
    if match["amount"]:
        amount = float(match["amount"]) * units[match["amount_unit"]]
    return ratio, amount


def _parse_hash_seed(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,10}", text) or int(text) > _MAX_HASH_SEED:
        raise ValueError(f"expected a whole number from 0 to {_MAX_HASH_SEED}")
    return int(text)


def _parse_command(text: str) -> tuple[str, ...]:
    """Splits a command into words as a shell would. No shell runs it, so a shell's operators are refused."""
    words = tuple(system.split_words(text))
    if _SHELL_OPERATORS.intersection(words):
        raise ValueError("this is one program with its arguments, not a shell line; put several steps in a script")
    return words


def _parse_paths(text: str) -> tuple[str, ...]:
    """Splits a text into paths as a shell would, and writes each as git does, with forward slashes."""
    return tuple(os.path.normpath(path).replace(os.sep, "/") for path in system.split_words(text))


def _parse_lines(text: str) -> tuple[str, ...]:
    """Parses the values of a flag that may be repeated, which arrive one on a line."""
    return tuple(text.splitlines())


def _parse_revisions_or_file(text: str) -> tuple[str, ...]:
    """Parses revisions with commas between them, or the name of one JSON file, which may itself hold a comma."""
    return (text,) if text.endswith(".json") else tuple(text.split(","))


def _parse_choices(text: str) -> str:
    """Checks the form of a property's input: the number of its `@given`, a colon, and Hypothesis's blob in base64."""
    if not re.fullmatch(r"\d+:[A-Za-z0-9+/]+=*", text):
        raise ValueError("this is no input of a property; copy the whole command from the gate's verdict")
    return text


class Option(NamedTuple):
    """How the user gives one setting: as the flag `--maremark-<name>`, or the configuration key `maremark_<name>`."""

    metavar: str | None
    """What `--help` shows in place of the value. It is None for a flag that takes no value."""
    help: str
    parse: Callable[[str], Any] = str
    modes: tuple[Mode, ...] = _RUNNING_MODES
    """The modes that heed the setting. In any other, its flag is a usage error."""
    for_one_run: bool = False
    """The setting has only a flag, and no configuration key."""


def _setting(default: T, **option: Any) -> T:
    """Declares a field of `Settings`. The keywords are the fields of its `Option`."""
    return dataclasses.field(default=default, metadata={"option": Option(**option)})


def _path_setting(*, help: str, modes: tuple[Mode, ...], metavar: str = "FILE") -> Any:
    """Declares a field of `Settings` that may name a file or a folder for one run."""
    return _setting(None, metavar=metavar, help=help, modes=modes, for_one_run=True)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """The value of every setting in one run. docs/options.md describes them for users."""

    seeds: tuple[int, ...] = _setting(
        tuple(range(1, 9)),
        metavar="SEEDS",
        help="the seeds of every property, as 11,29 or 1-8 (the default)",
        parse=_parse_seeds,
    )
    hash_seed: int = _setting(
        0,
        metavar="N",
        help="the PYTHONHASHSEED of properties (0)",
        parse=_parse_hash_seed,
    )
    protocol: str = _setting(
        "default",
        metavar="NAME",
        help="how long to measure: quick, default or thorough",
        parse=_choice_parser("quick", "default", "thorough"),
    )
    margin: float = _setting(
        MARGIN,
        metavar="PERCENT",
        help="the smallest change that matters (2 percent)",
        parse=parse_margin,
    )
    memory: bool = _setting(
        False,
        metavar=None,
        help="also record each call's peak allocation",
        parse=_parse_flag,
    )
    memory_margin: float = _setting(
        MARGIN_MEMORY,
        metavar="PERCENT",
        help="how far the peak may grow (10 percent)",
        parse=parse_margin,
        modes=_COMPARING_MODES,
    )
    outliers: Outliers = _setting(
        "report",
        metavar="POLICY",
        help="report, tukey or mad",
        parse=_choice_parser("report", "tukey", "mad"),
    )
    processes: bool = _setting(
        False,
        metavar=None,
        help="time each benchmark in many fresh processes",
        parse=_parse_flag,
    )
    strict: bool = _setting(
        False,
        metavar=None,
        help="whatever was not judged makes the decision incomplete",
        parse=_parse_flag,
        modes=_SCORING_MODES,
    )
    spec_review: SpecReview = _setting(
        "always",
        metavar="WHEN",
        help="when a changed property needs a person: always, or old_spec_fails",
        parse=_choice_parser("always", "old_spec_fails"),
        modes=("maremark_against",),
    )
    all: bool = _setting(
        False,
        metavar=None,
        help="also judge the checks that the patch cannot affect",
        parse=_parse_flag,
        modes=_COMPARING_MODES,
    )
    tests: bool = _setting(
        True,
        metavar="on|off",
        help="whether the gate runs ordinary tests (on)",
        parse=_parse_flag,
        modes=_COMPARING_MODES,
    )
    costs: float | None = _setting(
        None,
        metavar="SECONDS",
        help="at most, for weighing the tests' costs (auto: no limit); or off",
        parse=_parse_seconds_auto_or_off,
        modes=_COMPARING_MODES,
    )
    cost_limits: tuple[Limit, ...] = _setting(
        (),
        metavar="LIMITS",
        help="from where a cost blocks or is listed, as time=3x 1ms, leak=off",
        parse=_parse_cost_limits,
        modes=_COMPARING_MODES,
    )
    differences: bool = _setting(
        True,
        metavar="on|off",
        help="whether changed code is called with varied arguments on both trees (on)",
        parse=_parse_flag,
        modes=_COMPARING_MODES,
    )
    refactoring: bool = _setting(
        False,
        metavar=None,
        help="the patch is to change no behaviour, so any difference rejects",
        parse=_parse_flag,
        modes=_COMPARING_MODES,
        for_one_run=True,
    )
    rerun_budget: float = _setting(
        30,
        metavar="SECONDS",
        help="for running failed tests again on both trees (30)",
        parse=_parse_seconds,
        modes=_COMPARING_MODES,
    )
    explain: float = _setting(
        60,
        metavar="SECONDS",
        help="at most, for finding causes and smallest inputs (60); or off",
        parse=_parse_seconds_or_off,
        modes=_COMPARING_MODES,
    )
    profile: bool = _setting(
        False,
        metavar=None,
        help="also record where each benchmark spends its time",
        parse=_parse_flag,
        modes=("maremark",),
    )
    timeout: float = _setting(
        300,
        metavar="SECONDS",
        help="when an item in a worker process counts as hung (300)",
        parse=_parse_seconds,
    )
    budget: float | None = _setting(
        None,  # The protocol's own budget applies.
        metavar="SECONDS",
        help="of timed calls for each implementation (30)",
        parse=_parse_seconds,
    )
    deadline: float | None = _setting(
        None,
        metavar="SECONDS",
        help="for the whole run; what is not settled by then is incomplete",
        parse=_parse_seconds,
        modes=("maremark_against",),
    )
    build: tuple[str, ...] = _setting(
        (),
        metavar="COMMAND",
        help="to run in each of the gate's trees",
        parse=_parse_command,
        modes=_COMPARING_MODES,
    )
    spec_paths: tuple[str, ...] | None = _setting(
        None,
        metavar="PATHS",
        help="the spec, beside test modules and conftest.py",
        parse=_parse_paths,
    )
    pins: tuple[str, ...] | None = _setting(
        None,
        metavar="FILES",
        help="the files whose pins count",
        parse=_parse_paths,
        modes=_COMPARING_MODES,
    )
    with_: tuple[str, ...] = _setting(
        (),
        metavar="REQUIREMENT",
        help="give the patch's side this requirement; may be repeated",
        parse=_parse_lines,
        modes=("maremark_against",),
        for_one_run=True,
    )
    constants: tuple[str, ...] = _setting(
        (),
        metavar="REVISIONS",
        help="draw Hypothesis's literals as a gate run did",
        parse=_parse_revisions_or_file,
        modes=("maremark",),
        for_one_run=True,
    )
    input: str = _setting(
        "",
        metavar="CHOICES",
        help="try first the input on which a property failed in a gate run",
        parse=_parse_choices,
        modes=("maremark",),
        for_one_run=True,
    )
    shard: tuple[int, int] = _setting(
        (1, 1),
        metavar="I/N",
        help="run one part of the suite",
        parse=_parse_shard,
        modes=("maremark", "maremark_against"),
        for_one_run=True,
    )
    out: str | None = _path_setting(
        metavar="PATH",
        help="the new record; with --maremark-against or --maremark-history, a folder",
        modes=_RUNNING_MODES,
    )
    report: str | None = _path_setting(
        help="also write a report: .html, .md, .json or .svg",
        modes=(*_RUNNING_MODES, "maremark_freeze"),
    )
    decision: str | None = _path_setting(
        help="write the decision as JSON",
        modes=_SCORING_MODES,
    )
    contract: str | None = _path_setting(
        help="take the seeds and inputs from a contract",
        modes=("maremark", *_SCORING_MODES),
    )
    ticket: str | None = _path_setting(
        metavar="PATH",
        help="a signed ticket, or a folder of them",
        modes=_SCORING_MODES,
    )


OPTIONS: dict[str, Option] = {field.name: field.metadata["option"] for field in dataclasses.fields(Settings)}
"""The option of each setting, by the name of its field."""


def flag_of(name: str) -> str:
    """Returns the flag of a setting: `--maremark-hash-seed` for `hash_seed`, and `--maremark-with` for `with_`."""
    return f"--maremark-{name.rstrip('_').replace('_', '-')}"


def mode_of(options: Any) -> Mode | None:
    """Returns the mode that pytest's parsed options ask for, or None if the plugin is unused."""
    if options.maremark_freeze:
        return "maremark_freeze"
    if options.maremark_history is not None:
        return "maremark_history"
    if options.maremark_against is not None:
        return "maremark_against"
    if options.maremark_with_ and not options.maremark:  # Alone, `--maremark-with` asks about the working tree.
        return "maremark_against"
    return "maremark" if options.maremark else None


def resolve(configured: Mapping[str, str], given: Mapping[str, str]) -> Settings:
    """Parses the texts of the configuration file and of the command line, each by the name of its setting.

    What is `given` on the command line wins over what is `configured` in the file.
    """
    values = {}
    for name, text in {**configured, **given}.items():
        try:
            values[name] = OPTIONS[name].parse(text)
        except ValueError as error:
            source = flag_of(name) if name in given else f"maremark_{name}"
            raise MaremarkError(f"{source}: {error}; got {text[:_MAX_QUOTED_CHARACTERS]!r}") from None
    settings = Settings(**values)
    if settings.refactoring and not (settings.differences and settings.tests):
        needed = "maremark_tests" if settings.differences else "maremark_differences"
        raise MaremarkError(f"--maremark-refactoring needs {needed}, which is off")
    return settings


class Invocation(NamedTuple):
    """The user's pytest command, apart from what a tree's own configuration adds."""

    folder: Path
    """The folder in which pytest was started."""
    root: Path
    """pytest's root folder, from which the ids of tests start."""
    arguments: list[str]
    """All arguments of the command."""
    paths: list[str]
    """The arguments that name files and tests."""
    settings: dict[str, str]
    """The texts of our settings that the command gives, by their names."""
    selection: list[str]
    """The command's paths and filters, in the form that a record keeps."""
    configuration: Path | None
    """The configuration file, if the command names one with `-c`."""
    hypothesis_profile: str | None
    folder_on_path: bool
    """Whether `folder` is on `sys.path`, as it is under `python -m pytest`."""
    options: Sequence[str] = ()
    """The options that may affect what a check does, and so go into the command that reproduces it."""
