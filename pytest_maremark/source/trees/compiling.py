"""Whether a changed file can bear on the project's compiled code. A name such as `setup.py` does not show that."""

import ast
import posixpath
import re
from collections.abc import Sequence

from .ignored import Sources
from .recipes import parse
from .roles import is_native_build_file, is_native_source

_SHOWS_OR_TESTS = re.compile(r"(docs?|examples?|samples?|tests?|testing|benchmarks?)/")
# The arguments of `setup()` that describe a distribution, and that no compiler sees.
_METADATA = re.compile(
    r"version|(long_)?description\w*|(author|maintainer)\w*|\w*urls?|license\w*|keywords|classifiers"
    r"|(install|python)_requires|(extras|tests)_require|entry_points|scripts"
)


def bears_on_compiled_code(path: str, before: Sources, after: Sources, compiled: Sequence[str]) -> bool:
    """`compiled` are the compiled files that the project uses."""
    if not is_native_source(path):
        return False
    if posixpath.basename(path) == "setup.py" and _without_metadata(before, path) == _without_metadata(after, path):
        return False
    folder = _SHOWS_OR_TESTS.match(path)
    if not folder or any(product.startswith(folder[0]) for product in compiled):
        return True
    # A sample in the manual, or a test's data, counts only if a build names its folder.
    named = re.compile(rf"\b{folder[1]}\b")
    for file, text in after.texts.items():
        is_a_build = is_native_build_file(file) and not file.startswith(folder[0])
        if is_a_build and named.search(_without_metadata(after, file) if file.endswith(".py") else text):
            return True
    return False


def _without_metadata(sources: Sources, path: str) -> str:
    script = parse(sources.text(path))
    for call in ast.walk(script):
        if isinstance(call, ast.Call) and ast.unparse(call.func).rpartition(".")[2] == "setup":
            call.keywords = [keyword for keyword in call.keywords if not _METADATA.fullmatch(keyword.arg or "")]
    return ast.unparse(script) or sources.text(path)
