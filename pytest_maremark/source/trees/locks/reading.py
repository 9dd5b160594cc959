"""Which files pin distributions, and who reads each."""

import configparser
import re
from collections.abc import Callable

from . import formats, projects
from .pins import Declared, PinFile
from .requirements import read_requirements

_REQUIREMENTS = re.compile(r"(.*/)?([^/]*(requirements|constraints)[^/]*|(requirements|constraints)/.*)\.(txt|in|lock)")
_PYLOCK = re.compile(r"(.*/)?pylock(\.[^./]+)?\.toml")
_LOCKS = {
    "uv.lock": formats.read_uv,
    "poetry.lock": formats.read_poetry,
    "pdm.lock": formats.read_pdm,
    "Pipfile.lock": formats.read_pipenv,
    "Pipfile": formats.read_pipenv,
}
_PROJECTS = {
    "pyproject.toml": projects.read_pyproject,
    "setup.cfg": projects.read_setup_cfg,
    "setup.py": projects.read_setup_py,
}


def only_pins(path: str) -> bool:
    return path.rpartition("/")[2] in _LOCKS or bool(_REQUIREMENTS.fullmatch(path) or _PYLOCK.fullmatch(path))


def may_pin(path: str) -> bool:
    return only_pins(path) or path.rpartition("/")[2] in _PROJECTS


def read_pins(file: PinFile) -> Declared:
    declared = Declared(file)
    otherwise: Callable[[Declared], None] = formats.read_pylock if _PYLOCK.fullmatch(file.path) else read_requirements
    try:
        (_LOCKS | _PROJECTS).get(file.name, otherwise)(declared)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        declared.wrong[repr(error.object)] = f"{file.path}:{line}: it is not UTF-8 text; save it as UTF-8"
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, configparser.Error) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        declared.wrong[repr((file.tree / file.path).read_bytes())] = f"{file.path}: its pins cannot be read: {cause}"
    return declared
