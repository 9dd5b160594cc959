"""Finds the *recipes* for a generated file: the scripts, rules of a Makefile, and commands that write it.

Nothing here runs the project. A file that only mentions another, or that writes something else, is no recipe for it.

The generated file is called the *product*. `generated.py` asks for its recipes, to tell whether the patch changes what
it is made from.
"""

import fnmatch
import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .scripts import OUTPUT_OF_A_COMMAND, written_paths

_MAKE_VARIABLE = re.compile(r"^(\w+) *[:?]?= *(.*)$", re.MULTILINE)

# A rule is the line with its targets, and the indented commands under it.
_MAKE_RULE = re.compile(r"^(?P<targets>[^\s:#=][^:=\n]*):(?!=).*(?:\n\t.*)*", re.MULTILINE)


class Recipe(NamedTuple):
    """A script, a rule of a Makefile or a command that writes the product."""

    file: str
    """The path of the file in which the recipe stands."""
    text: str
    """The part of that file which makes the product, and so names its inputs. For a script, it is the whole text."""


def recipes_in(file: str, text: str, product: str) -> list[Recipe]:
    """Returns the recipes for `product` in one file of the project, whose path and text are given."""
    if not file.endswith(".py"):
        return [Recipe(file, command) for command in _commands_that_write(file, text, product)]
    if _is_among_targets(product, written_paths(text)):
        return [Recipe(file, text)]
    return []


def _commands_that_write(file: str, text: str, product: str) -> Iterator[str]:
    """Yields the rules of a Makefile, and the lines of any file, that write the product."""
    text = text.replace("\\\n", " ")  # A continued line counts as one.
    if posixpath.basename(file).lower().endswith(("makefile", ".mk")):
        text = _expand_make_variables(text)
        for rule in _MAKE_RULE.finditer(text):
            if _is_among_targets(product, rule["targets"].split()):
                yield rule[0]
    for line in text.splitlines():
        if _is_among_targets(product, OUTPUT_OF_A_COMMAND.findall(line)):
            yield line


def _expand_make_variables(makefile: str) -> str:
    # The last variable goes first, since its value may use the ones before it.
    for name, value in reversed(_MAKE_VARIABLE.findall(makefile)):
        makefile = makefile.replace(f"$({name})", value)
        makefile = makefile.replace(f"${{{name}}}", value)
    return makefile


def _is_among_targets(product: str, targets: Iterable[str]) -> bool:
    return any(_is_path_of(target, product) for target in targets)


def _is_path_of(target: str, product: str) -> bool:
    """Returns whether `target`, the end of a path with `*` for any part that is computed, stands for the product."""
    parts = [part for part in target.split("/") if part not in ("", ".", "..")]
    if not parts:
        return False
    ending = "/".join(parts)

    # A target such as `out/*` or `*.json` proves nothing about one file.
    fits_any_file_of_a_folder = parts[-1] == "*"
    without_suffix = posixpath.splitext(ending)[0]
    fits_any_file_of_a_kind = not without_suffix.strip("*/")
    if fits_any_file_of_a_folder or fits_any_file_of_a_kind:
        return False

    return fnmatch.fnmatchcase(f"/{product}", f"*/{ending.removeprefix('*/')}")
