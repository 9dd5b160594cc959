"""Reads settings from a tree's own pytest configuration.

The file is read here and not by pytest, because the parent's settings are needed before pytest can start in the
parent's tree. Each `read_` function takes None, or a file that does not exist, for an empty configuration.
"""

import configparser
import re
import shlex
import tomllib
from pathlib import Path
from typing import Any

from pytest_maremark.errors import MaremarkError
from pytest_maremark.settings import OPTIONS

_GATE_SETTINGS = [name for name, option in OPTIONS.items() if option.parse is not str]
"""The options of ours that are read here. Those whose value is plain text, such as a file's name, are left out."""
_SECTION_BY_FILE_NAME = {
    "pytest.toml": "pytest",
    ".pytest.toml": "pytest",
    "pytest.ini": "pytest",
    ".pytest.ini": "pytest",
    "pyproject.toml": "tool.pytest",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}
"""The files that may configure pytest, in the order in which it tries them, each with the name of its section."""
_SECTION_BY_SUFFIX = {".toml": "tool.pytest", ".cfg": "tool:pytest"}
"""The section in a file of any other name, as `pytest -c` may give one."""
_MAX_QUOTED_LENGTH = 100
"""An error quotes this many characters of a wrong value, so that its message stays short."""

# These keys and options shape the output, only ever fail more, or choose tests, whose loss the decision's tables show.
_HARMLESS_KEYS = re.compile(
    r"(maremark|log|junit|verbosity|doctest|python|truncation|faulthandler|tmp_path|console|benchmark)_\w+|markers"
    r"|testpaths|norecursedirs|pythonpath|minversion|cache_dir|required_plugins|looponfailroots"
    r"|strict_(markers|config|parametrization_ids)"
)
_HARMLESS_OPTIONS = re.compile(
    r"(?s)-([vqsxl]+|[rnkm].*|p=?no:(cacheprovider|randomly|cov|sugar|benchmark))(=.*)?"
    r"|--(maremark|benchmark|codspeed|cov|no-cov|doctest|junit|durations|log|html|self-contained"
    r"|strict-(markers|config)"
    r"|ignore|deselect|tb|color|verbos|quiet|show|no-header|no-summary|full-trace|code-highlight|capture|import-mode"
    r"|numprocesses|dist|max|exitfirst|cache|basetemp|disable-warnings|ff|nf|failed-first|new-first|reruns|pyargs"
    r"|hypothesis-(show|explain|verbosity)).*"
)
_STRICT_XFAIL_KEYS = ("strict_xfail", "xfail_strict", "strict")
"""pytest has three keys that make an unexpected pass fail. An earlier one here wins, the last being the broadest."""


def find_configuration(start: Path, top: Path) -> Path | None:
    """Returns the nearest file with a section for pytest, in `start` or in a folder above it as far as `top`."""
    for folder in (start, *start.parents):
        for file_name in _SECTION_BY_FILE_NAME:
            file = folder / file_name
            if file.is_file() and _parse_section(file) is not None:
                return file
        if folder == top:
            break
    return None


def read_list(file: Path | None, key: str) -> list[str]:
    """Returns a setting that holds several words, such as `python_files`."""
    value = _read_section(file).get(key, "")
    if isinstance(value, list):
        return [str(element) for element in value]
    return shlex.split(str(value))


def read_whole_configuration(file: Path | None) -> str:
    """Returns pytest's section as a text that depends on its content, and not on its comments or the order of keys."""
    return repr(sorted(_read_section(file).items()))


# Our own settings


def read_gate_settings(file: Path | None) -> dict[str, str]:
    """Returns the text of each setting of ours, by its name without the prefix. It raises if one is not valid.

    A setting may be a `maremark_*` key, or a `--maremark-*` option in `addopts`, which wins.
    """
    section = {key: _as_text(value) for key, value in _read_section(file).items()}
    settings = {}
    for name in _GATE_SETTINGS:
        key = f"maremark_{name}"
        if key in section:
            settings[name] = section[key].strip()
    settings.update(_gate_settings_among(shlex.split(section.get("addopts", ""))))

    for name, text in settings.items():
        try:
            OPTIONS[name].parse(text)
        except ValueError as error:
            assert file is not None
            place = f"{file}:{_line_of_setting(file, name)}"
            raise MaremarkError(f"{place}: maremark_{name}: {error}; got {text[:_MAX_QUOTED_LENGTH]!r}") from None
    return settings


def _as_text(value: object) -> str:
    """Returns a value of a TOML file as an INI file would hold it."""
    if isinstance(value, list):
        return shlex.join(str(element) for element in value)
    return str(value)


def _gate_settings_among(words: list[str]) -> dict[str, str]:
    """Returns the settings that the `--maremark-*` options among these words of a command line give."""
    settings = {}
    for index, word in enumerate(words):
        flag, equals_sign, value = word.partition("=")
        name = flag.removeprefix("--maremark-").replace("-", "_")
        if not flag.startswith("--maremark-") or name not in _GATE_SETTINGS:
            continue
        takes_no_value = OPTIONS[name].metavar is None
        if equals_sign:
            settings[name] = value
        elif takes_no_value:
            settings[name] = "true"
        elif index + 1 < len(words):
            settings[name] = words[index + 1]
        else:
            settings[name] = ""
    return settings


def _line_of_setting(file: Path, name: str) -> int:
    """Returns the number of the first line that mentions the setting, as a key or as an option, or else 1."""
    text = file.read_text(encoding="utf-8-sig").replace("-", "_")
    for number, line in enumerate(text.splitlines(), start=1):
        if f"maremark_{name}" in line:
            return number
    return 1


# The settings of pytest and of other plugins


def read_deciding_settings(file: Path | None) -> dict[str, str]:
    """Returns the settings of pytest and its plugins that could turn a failure into a pass.

    They are in a normal form, so that two trees' settings differ only where their meaning may.
    """
    settings = {}
    for key, value in _read_section(file).items():
        if _HARMLESS_KEYS.fullmatch(key):
            continue
        text = _normal_text(key, value)
        if text:
            settings[key] = text

    strictness = []
    for key in _STRICT_XFAIL_KEYS:
        if key in settings:
            strictness.append(settings.pop(key))
    if strictness and strictness[0] != "false":
        settings["xfail_strict"] = strictness[0]
    return settings


def _normal_text(key: str, value: object) -> str:
    """Returns a setting's value with one entry on each line. Of `addopts`, only the deciding options are kept."""
    is_a_list = isinstance(value, list)
    lines = [str(element) for element in value] if isinstance(value, list) else str(value).strip().splitlines()
    if key == "addopts":
        words = lines if is_a_list else shlex.split(" ".join(lines))
        lines = sorted(_deciding_options(words))
    text = "\n".join(line.strip() for line in lines if line.strip())
    is_a_boolean = text.lower() in ("true", "false")
    return text.lower() if is_a_boolean else text


def _deciding_options(words: list[str]) -> list[str]:
    """Returns the options that are not known to be harmless, each joined to its values: `-W error` as `-W=error`."""
    options: list[str] = []
    for word in words:
        if word.startswith("-"):
            options.append(word)
        elif options:
            options[-1] += f"={word}"
    return [option for option in options if not _HARMLESS_OPTIONS.fullmatch(option)]


# Reading the file


def _read_section(file: Path | None) -> dict[str, Any]:
    """Returns pytest's section, which is empty if there is no such file or section."""
    if file is None or not file.is_file():
        return {}
    return _parse_section(file) or {}


def _parse_section(file: Path) -> dict[str, Any] | None:
    """Returns pytest's section of an INI or TOML file, or None if it has none."""
    section_name = _SECTION_BY_FILE_NAME.get(file.name) or _SECTION_BY_SUFFIX.get(file.suffix, "pytest")
    try:
        text = file.read_text(encoding="utf-8-sig")
        if file.suffix == ".toml":
            return _toml_section(text, section_name)
        return _ini_section(text, section_name)
    except (OSError, ValueError, configparser.Error) as error:
        raise MaremarkError(f"{file}: {error}") from None


def _ini_section(text: str, name: str) -> dict[str, Any] | None:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    return dict(parser[name]) if parser.has_section(name) else None


def _toml_section(text: str, dotted_name: str) -> dict[str, Any] | None:
    """pytest's settings may stand in the named table itself, or in its `ini_options`."""
    table: Any = tomllib.loads(text)
    for key in dotted_name.split("."):
        table = table.get(key)
        if not isinstance(table, dict):
            return None
    section: dict[str, Any] = table.get("ini_options", table)
    return section
