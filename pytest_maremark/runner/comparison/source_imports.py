"""What a tree's source imports, judged by its text, and which installed distributions have those modules."""

import re
import sys
from collections.abc import Iterable, Iterator

from pytest_maremark.source.spec.layout import Layout
from pytest_maremark.source.trees.checkouts import Checkout
from pytest_maremark.source.trees.environment import owners
from pytest_maremark.source.trees.imports import startup_helpers
from pytest_maremark.source.trees.roles import is_auxiliary

_IMPORT_STATEMENT = re.compile(rb"(?m)(?:^|[;:])[ \t]*(?:from +(\w+)[\w.]* +import|import +([\w., ]+))")
"""Its first group is the `a` of `from a.b import c`, and its second the list of `import a.b, c as d`."""
_TOP_LEVEL_NAME_IN_A_LIST = re.compile(rb"(?:^|,) *(\w+)")


def sources_of(tree: Checkout, layout: Layout) -> Iterator[tuple[str, bytes]]:
    """Yields the path and the text of each module of the code and the spec, but not of scripts and documents."""
    for path in tree.entries:
        folder = path.rpartition("/")[0]
        is_code_or_spec = layout.is_spec(path) or not is_auxiliary(folder)
        file = tree.folder / path
        if path.endswith(".py") and is_code_or_spec and file.is_file():
            yield path, file.read_bytes()


def imports_of(tree: Checkout, layout: Layout) -> set[str]:
    """Returns the top-level modules that the code and the spec import, without the project's own."""
    modules = set()
    for _, source in sources_of(tree, layout):
        for from_module, module_list in _IMPORT_STATEMENT.findall(source):
            for name in _TOP_LEVEL_NAME_IN_A_LIST.findall(from_module or module_list):
                modules.add(name.decode())
    return modules - tree.import_pins().packages.keys()


def words_of(tree: Checkout, layout: Layout) -> set[str]:
    """Returns every word of the code and the spec. Any of them may name a module that is imported in some other way."""
    words: set[bytes] = set()
    for _, source in sources_of(tree, layout):
        words.update(re.findall(rb"\w+", source))
    return {word.decode() for word in words}


def top_level_names(modules: Iterable[str]) -> set[str]:
    return {module.partition(".")[0] for module in modules}


def distributions_of(modules: set[str]) -> set[str]:
    """Returns the installed distributions that have these top-level modules, apart from helpers of Python's start."""
    distributions: set[str] = set()
    for module in modules - startup_helpers(sys.path):
        distributions.update(owners().get(module, ()))
    return distributions
