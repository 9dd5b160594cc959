"""Finds the folder in which a project keeps its benchmarks for asv (airspeed velocity)."""

from pathlib import Path

from pytest_maremark.errors import MaremarkError
from pytest_maremark.record.small_files import read_bytes

_MAX_CONFIGURATION_BYTES = 2**20
"""A larger file is refused, so that one which only has the name of asv's settings is never read whole."""


def asv_folder(project: Path) -> Path | None:
    """Returns the folder of benchmarks that the project's asv configuration names, or None if it has none."""
    file = _find_configuration(project)
    if file is None:
        return None
    import json5  # asv allows comments in its JSON.

    try:
        text = read_bytes(file, _MAX_CONFIGURATION_BYTES).decode("utf-8-sig")
        settings = json5.loads(text)
        folder = settings.get("benchmark_dir", "benchmarks").replace("\\", "/")
        return Path(file.parent, folder).resolve()
    except UnicodeDecodeError:
        raise MaremarkError(f"{file}:1: it is not UTF-8 text; save it as UTF-8") from None
    except ValueError as error:
        # json5 begins its message with "<string>:" and the number of the line.
        line_and_problem = str(error).removeprefix("<string>:")
        raise MaremarkError(f"{file}:{line_and_problem}") from None
    except (AttributeError, RecursionError):
        raise MaremarkError(f"{file}:1: it is not asv's settings") from None


def _find_configuration(project: Path) -> Path | None:
    """Looks in the project's folder first, and then in the folders directly inside it."""
    for pattern in ("asv.conf.json*", "*/asv.conf.json*"):
        for file in sorted(project.glob(pattern)):
            if file.suffix in (".json", ".jsonc"):
                return file
    return None
