"""Settings, read from a tree's own pytest configuration.

The file is read here and not by pytest, because the parent's settings are needed before pytest can
start in the parent's tree.
"""

import configparser
import re
import shlex
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_maremark.errors import MaremarkError
from pytest_maremark.settings import OPTIONS

_SETTINGS = [name for name, option in OPTIONS.items() if option.parse is not str]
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
    r"|testpaths|norecursedirs|pythonpath|minversion|cache_dir|required_plugins|looponfailroots"
    r"|strict_(markers|config|parametrization_ids)"
)
_HARMLESS_OPTIONS = re.compile(
    r"(?s)-([vqsxl]+|[rnkm].*|p=?no:(cacheprovider|randomly|cov|sugar|benchmark))(=.*)?"
    r"|--(maremark|benchmark|codspeed|cov|no-cov|doctest|junit|durations|log|html|self-contained|strict-(markers|config)"
    r"|ignore|deselect|tb|color|verbos|quiet|show|no-header|no-summary|full-trace|code-highlight|capture|import-mode"
    r"|numprocesses|dist|max|exitfirst|cache|basetemp|disable-warnings|ff|nf|failed-first|new-first|reruns|pyargs"
    r"|hypothesis-(show|explain|verbosity)).*"
)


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
    found = {name: texts[f"maremark_{name}"].strip() for name in _SETTINGS if f"maremark_{name}" in texts}
    options = shlex.split(texts.get("addopts", ""))
    for option, following in zip(options, [*options[1:], ""], strict=False):
        flag, has_value, value = option.partition("=")
        name = flag.removeprefix("--maremark-").replace("-", "_")
        if flag.startswith("--maremark-") and name in _SETTINGS:
            found[name] = value if has_value else "true" if OPTIONS[name].metavar is None else following
    for name, text in found.items():
        try:
            OPTIONS[name].parse(text)
        except ValueError as error:
            raise MaremarkError(f"{_place(file, name)}: maremark_{name}: {error}; got {text[:100]!r}") from None
    return found


def read_list(file: Path | None, key: str) -> list[str]:
    value = ((_section(file) if file and file.is_file() else None) or {}).get(key, "")
    return list(map(str, value)) if isinstance(value, list) else shlex.split(str(value))


def read_whole_configuration(file: Path | None) -> str:
    """pytest's section, as text that only its content changes."""
    return repr(sorted(((_section(file) if file and file.is_file() else None) or {}).items()))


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
    # pytest has three names for it, and the narrower wins.
    strictness = [found.pop(key) for key in ("strict_xfail", "xfail_strict", "strict") if key in found]
    return found if strictness[:1] in ([], ["false"]) else found | {"xfail_strict": strictness[0]}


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
