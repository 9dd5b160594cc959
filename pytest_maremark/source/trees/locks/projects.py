"""Reads a project's own ranges in `pyproject.toml`, `setup.cfg` and `setup.py`, with their sources.

Each entry becomes a `Pin`, the version, range or address that it asks for, in a *list* of the file's `Declared`
(`pins.py`). Each extra or group has its own list. A pin's *source* is the indexes in which it is looked up.
"""

import configparser
import tomllib
from collections.abc import Iterable

from . import pdm_files, poetry_files, setup_script, uv_files
from .entries import Table, add_lists, tool_table
from .pins import ANYWHERE, MAIN_LIST, Declared


def read_pyproject(declared: Declared) -> None:
    """Reads the standard tables of a `pyproject.toml`, and those of uv, Poetry and PDM."""
    text = declared.file.text()
    pyproject = tomllib.loads(text)
    uv_settings = tool_table(pyproject, "uv")
    poetry_settings = tool_table(pyproject, "poetry")

    add_lists(declared, _lists_of_requirements(pyproject, uv_settings), text)
    poetry_files.add_dependencies(declared, poetry_settings)
    uv_files.apply_settings(declared, uv_settings, text)

    # A pin that names no index of its own is looked up in those that Poetry or PDM has for the whole project.
    for pins in declared.lists.values():
        for name, pin in pins.items():
            if pin.source != ANYWHERE:
                continue
            if poetry_settings.get("source"):
                source = poetry_files.general_source(poetry_settings)
            else:
                source = pdm_files.source_of(name, pyproject, declared.file)
            pins[name] = pin._replace(source=source)


def _lists_of_requirements(pyproject: Table, uv_settings: Table) -> dict[str, Iterable[object]]:
    """Returns the lists that are written in the standard syntax, by label.

    An extra and a group may have the same name, so the label of each is its kind, a space, and its name.
    """
    project = pyproject.get("project", {})
    lists = {
        MAIN_LIST: project.get("dependencies", ()),
        "uv's": uv_settings.get("dev-dependencies", ()),
    }
    named_lists_by_kind = {
        "extra": project.get("optional-dependencies"),
        "group": pyproject.get("dependency-groups"),
        "pdm": tool_table(pyproject, "pdm").get("dev-dependencies"),
    }
    for kind, named_lists in named_lists_by_kind.items():
        if named_lists:
            for name, requirements in named_lists.items():
                lists[f"{kind} {name}"] = requirements
    return lists


def read_setup_cfg(declared: Declared) -> None:
    """Reads the requirements and the extras in a `setup.cfg`."""
    text = declared.file.text()
    parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=["#"])
    parser.read_string(text)

    values_by_label = {MAIN_LIST: parser.get("options", "install_requires", fallback="")}
    if parser.has_section("options.extras_require"):
        values_by_label.update(parser["options.extras_require"])

    lists = {}
    for label, value in values_by_label.items():
        # A line such as `file: requirements.txt` or `%(test)s` refers to a list that stands elsewhere.
        lists[label] = [line for line in value.splitlines() if line and not line.startswith(("file:", "%"))]
    add_lists(declared, lists, text)


def read_setup_py(declared: Declared) -> None:
    """Reads the requirements that stand as text in a `setup.py`."""
    path = declared.file.path
    text = declared.file.text()
    try:
        requirements, requirements_of_extras = setup_script.requirements_in(text)
    except SyntaxError as error:
        # The key is the path and not the text, so that a patch may edit a template which never was Python.
        declared.wrong[path] = f"{path}:{error.lineno or 1}: {error.msg}"
        return

    # It is not known which extra a requirement belongs to, so each gets a list of its own.
    lists = {MAIN_LIST: requirements}
    for requirement in requirements_of_extras:
        lists[requirement] = [requirement]

    # A text that is no requirement may be half of one that the script puts together. So the pins go into `declared`,
    # and the mistakes into a stand-in that is thrown away.
    stand_in = Declared(declared.file, lists=declared.lists)
    add_lists(stand_in, lists, text)
