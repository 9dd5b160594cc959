"""Translating the parts of the user's command, so that it does in a copy what it does in their checkout."""

import os
import shutil
from collections.abc import Collection
from importlib import metadata
from pathlib import Path

from pytest_maremark.settings import Invocation
from pytest_maremark.source.spec.configuration import find_configuration
from pytest_maremark.source.trees import copies
from pytest_maremark.source.trees.checkouts import Checkout

_UNICODE_TABLES = ".hypothesis/unicode_data"
"""A cache that takes Hypothesis seconds to make. It says nothing of the project, so each tree gets the user's."""


def configuration_of(checkout: Checkout, invocation: Invocation) -> Path | None:
    """Returns the file from which pytest takes its configuration in this tree, if there is one."""
    if invocation.configuration:
        return checkout.counterpart_of(invocation.configuration)
    return find_configuration(checkout.folder / checkout.project, checkout.folder)


def prepare_working_folder(checkout: Checkout, invocation: Invocation) -> Path:
    """Returns the tree's counterpart of the user's current folder, and creates it if need be.

    If the user's folder is outside the repository, pytest's root folder stands in for it.
    """
    is_in_the_repository = invocation.folder.resolve().is_relative_to(checkout.source.repository)
    folder = checkout.counterpart_of(invocation.folder if is_in_the_repository else invocation.root)
    if copies.is_free(checkout.folder, str(folder.relative_to(checkout.folder))):
        folder.mkdir(parents=True)
    users_tables = invocation.folder / _UNICODE_TABLES
    if users_tables.is_dir():
        shutil.copytree(users_tables, folder / _UNICODE_TABLES, dirs_exist_ok=True)
    return folder


def arguments_in(checkout: Checkout, invocation: Invocation) -> list[str]:
    """Returns the user's arguments, with each path into their checkout leading into this tree."""
    arguments = []
    for argument in invocation.arguments:
        path, separator, test_name = argument.partition("::")
        users_file = invocation.folder / path
        if argument in invocation.paths and users_file.exists():
            arguments.append(f"{checkout.counterpart_of(users_file)}{separator}{test_name}")
        else:
            arguments.append(checkout.with_own_paths(argument))
    return arguments


def arguments_to_disable_plugins(hidden_modules: Collection[str]) -> list[str]:
    """Returns the arguments that keep pytest from loading the installed plugins that a tree must do without."""
    if not hidden_modules:
        return []
    arguments = []
    for plugin in metadata.entry_points(group="pytest11"):
        top_level_module = plugin.module.partition(".")[0]
        if top_level_module in hidden_modules:
            arguments += ["-p", f"no:{plugin.name}"]
    return arguments


def variables_in(checkout: Checkout) -> dict[str, str]:
    """Returns the environment variables that lead into the user's checkout, with values that lead into this tree."""
    variables = {}
    for name, value in os.environ.items():
        value_in_the_tree = checkout.with_own_paths(value)
        if value_in_the_tree != value and not name.startswith(("GIT_", "PYTHON")):
            variables[name] = value_in_the_tree
    return variables
