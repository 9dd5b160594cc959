"""Where a project keeps its asv benchmarks."""

from pathlib import Path

from pytest_maremark.errors import MaremarkError
from pytest_maremark.record.small_files import read_bytes

_MAX_BYTES = 2**20


def find_asv_configuration(project: Path) -> Path | None:
    found = (file for pattern in ("asv.conf.json*", "*/asv.conf.json*") for file in sorted(project.glob(pattern)))
    return next((file for file in found if file.suffix in (".json", ".jsonc")), None)


def asv_folder(project: Path) -> Path | None:
    if (file := find_asv_configuration(project)) is None:
        return None
    import json5  # as asv reads it, with comments

    try:
        settings = json5.loads(read_bytes(file, _MAX_BYTES).decode("utf-8-sig"))
        return Path(file.parent, settings.get("benchmark_dir", "benchmarks").replace("\\", "/")).resolve()
    except UnicodeDecodeError:
        raise MaremarkError(f"{file}:1: it is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, AttributeError, RecursionError) as error:
        problem = (
            str(error).removeprefix("<string>:") if isinstance(error, ValueError) else "1 it is not asv's settings"
        )
        raise MaremarkError(f"{file}:{problem}") from None
