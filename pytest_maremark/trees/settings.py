"""The gate's settings, read from a tree's own pytest configuration.

The file is read here and not by pytest, because the parent's settings are needed before pytest can
start in the parent's tree.
"""

import configparser
import math
import os
import re
import shlex
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec

from ..errors import MaremarkError
from ..record.events import Shard
from ..record.protocol import MARGIN, MARGIN_MEMORY, PROTOCOLS, Protocol
from .contract import MAX_SEEDS

_FILES = {
    "pytest.toml": "pytest",
    ".pytest.toml": "pytest",
    "pytest.ini": "pytest",
    ".pytest.ini": "pytest",
    "pyproject.toml": "tool.pytest",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}

# These shape output, only ever fail more, or choose tests, whose loss the decision's tables show.
_HARMLESS_KEYS = re.compile(
    r"(maremark|log|junit|verbosity|doctest|python|truncation|faulthandler|tmp_path|console|benchmark)_\w+|markers"
    r"|testpaths|norecursedirs|pythonpath|minversion|cache_dir|required_plugins|strict_(markers|config)|looponfailroots"
)
_HARMLESS_OPTIONS = re.compile(
    r"(?s)-([vqsxl]+|[rnkm].*|p=?no:(cacheprovider|randomly|cov|sugar|benchmark))(=.*)?"
    r"|--(maremark|benchmark|codspeed|cov|no-cov|doctest|junit|durations|log|html|self-contained|strict-(markers|config)"
    r"|ignore|deselect|tb|color|verbos|quiet|show|no-header|no-summary|full-trace|code-highlight|capture|import-mode"
    r"|numprocesses|dist|max|exitfirst|cache|basetemp|disable-warnings|ff|nf|failed-first|new-first|reruns|pyargs"
    r"|hypothesis-(show|explain|verbosity)).*"
)


class Settings(msgspec.Struct, kw_only=True):
    seeds: tuple[int, ...] = tuple(range(1, 9))
    hash_seed: int = 0
    protocol: str = "default"
    margin: float = MARGIN
    memory: bool = False
    memory_margin: float = MARGIN_MEMORY
    outliers: Literal["report", "tukey", "mad"] = "report"
    processes: bool = False
    strict: bool = False
    timeout: float = 300
    budget: float | None = None
    build: tuple[str, ...] = ()
    spec_paths: tuple[str, ...] | None = None
    constants: tuple[str, ...] = ()
    """The revisions whose literals Hypothesis draws from, or a file of them; by default the tree's own."""
    shard: Shard = Shard()

    def protocol_named(self, name: str | None = None) -> Protocol:
        protocol = PROTOCOLS[name or self.protocol]
        return msgspec.structs.replace(protocol, pair_budget_s=self.budget or protocol.pair_budget_s)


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


def _shard(text: str) -> Shard:
    match = re.fullmatch(r"(\d{1,5})/(\d{1,5})", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= 10_000:
        raise ValueError("expected i/n with i from 1 to n, such as 1/4")
    return Shard(int(match[1]), int(match[2]))


def _one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in choices:
            raise ValueError(f"expected one of {', '.join(choices)}")
        return text

    return parse


def _flag(text: str) -> bool:
    return _one_of("true", "false", "yes", "no", "on", "off", "1", "0")(text.lower()) in (
        "true",
        "yes",
        "on",
        "1",
    )


def _seconds(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+", text) or not 0 < float(text) < math.inf:
        raise ValueError("expected a number of seconds above 0")
    return float(text)


def _hash_seed(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,10}", text) or int(text) >= 2**32:
        raise ValueError(f"expected a whole number from 0 to {2**32 - 1}")
    return int(text)


def _command(text: str) -> tuple[str, ...]:
    words = tuple(shlex.split(text))
    if {"&&", "||", "|", ";", ">"}.intersection(words):
        raise ValueError("this is one program with its arguments, not a shell line; put several steps in a script")
    return words


PARSERS: dict[str, Callable[[str], Any]] = {
    "seeds": parse_seeds,
    "hash_seed": _hash_seed,
    "protocol": _one_of(*PROTOCOLS),
    "margin": parse_margin,
    "memory": _flag,
    "memory_margin": parse_margin,
    "outliers": _one_of("report", "tukey", "mad"),
    "processes": _flag,
    "strict": _flag,
    "timeout": _seconds,
    "budget": _seconds,
    "build": _command,
    "spec_paths": lambda text: tuple(os.path.normpath(path).replace(os.sep, "/") for path in shlex.split(text)),
    "constants": lambda text: (text,) if text.endswith(".json") else tuple(text.split(",")),
    "shard": _shard,
}


def resolve(configured: Mapping[str, str], given: Mapping[str, str]) -> Settings:
    """What the command line gives wins over what the file says."""
    values = {}
    for name, text in {**configured, **given}.items():
        try:
            values[name] = PARSERS[name](text)
        except ValueError as error:
            source = f"--maremark-{name.replace('_', '-')}" if name in given else f"maremark_{name}"
            raise MaremarkError(f"{source}: {error}; got {text[:100]!r}") from None
    return Settings(**values)


def find_configuration(start: Path, top: Path) -> Path | None:
    for folder in (start, *start.parents):
        for name in _FILES:
            if (folder / name).is_file() and _section(folder / name) is not None:
                return folder / name
        if folder == top:
            break
    return None


def read_gate_settings(file: Path | None) -> dict[str, str]:
    """The file's `maremark_*` keys, and the options of ours in its `addopts`."""
    section = (_section(file) if file and file.is_file() else None) or {}
    texts = {
        key: shlex.join(map(str, value)) if isinstance(value, list) else str(value) for key, value in section.items()
    }
    found = {name: texts[f"maremark_{name}"].strip() for name in PARSERS if f"maremark_{name}" in texts}
    options = shlex.split(texts.get("addopts", ""))
    for option, following in zip(options, [*options[1:], ""], strict=False):
        flag, has_value, value = option.partition("=")
        name = flag.removeprefix("--maremark-").replace("-", "_")
        if flag.startswith("--maremark-") and name in PARSERS:
            found[name] = value if has_value else "true" if PARSERS[name] is _flag else following
    for name, text in found.items():
        try:
            PARSERS[name](text)
        except ValueError as error:
            raise MaremarkError(f"{_place(file, name)}: maremark_{name}: {error}; got {text[:100]!r}") from None
    return found


def read_deciding_settings(file: Path | None) -> dict[str, str]:
    """pytest's and its plugins' own settings, without those that cannot turn a failure into a pass."""
    found = {}
    for key, value in ((_section(file) if file and file.is_file() else None) or {}).items():
        lines = list(map(str, value)) if isinstance(value, list) else str(value).strip().splitlines()
        if key == "addopts":
            words = lines if isinstance(value, list) else shlex.split(" ".join(lines))
            lines = sorted(_deciding_options(words))
        if not _HARMLESS_KEYS.fullmatch(key) and (text := "\n".join(filter(None, map(str.strip, lines)))):
            found[key] = text.lower() if text.lower() in ("true", "false") else text
    return found


def _deciding_options(words: list[str]) -> Iterator[str]:
    options: list[str] = []
    for word in words:
        options += [word] if word.startswith("-") or not options else [f"{options.pop()}={word}"]
    return (one for one in options if one.startswith("-") and not _HARMLESS_OPTIONS.fullmatch(one))


def _place(file: Path | None, name: str) -> str:
    assert file is not None
    lines = file.read_text(encoding="utf-8-sig").replace("-", "_").splitlines()
    return f"{file}:{next((n for n, line in enumerate(lines, start=1) if f'maremark_{name}' in line), 1)}"


def _section(file: Path) -> dict[str, Any] | None:
    name = _FILES.get(file.name) or {".toml": "tool.pytest", ".cfg": "tool:pytest"}.get(file.suffix, "pytest")
    try:
        text = file.read_text(encoding="utf-8-sig")
        if file.suffix != ".toml":
            parser = configparser.ConfigParser(interpolation=None, strict=False)
            parser.read_string(text)
            return dict(parser[name]) if parser.has_section(name) else None
        table: Any = tomllib.loads(text)
    except (OSError, ValueError, configparser.Error) as error:
        raise MaremarkError(f"{file}: {error}") from None
    for key in name.split("."):
        table = table.get(key) if isinstance(table, dict) else None
    return table.get("ini_options", table) if isinstance(table, dict) else None
