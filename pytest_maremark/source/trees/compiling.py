"""Decides whether a changed file can affect the project's compiled code.

A name alone does not show that. A `setup.py` may change only in its version, and a C file may be a mere sample.
"""

import ast
import posixpath
import re
from collections.abc import Sequence

from .roles import is_native_build_file, is_native_source
from .scripts import parse
from .source_texts import SourceTexts

_FOLDER_OF_SAMPLES_OR_TESTS = re.compile(r"(docs?|examples?|samples?|tests?|testing|benchmarks?)/")

# These arguments of `setup()` describe a distribution, and no compiler sees them.
_METADATA_ARGUMENT = re.compile(
    r"version|(long_)?description\w*|(author|maintainer)\w*|\w*urls?|license\w*|keywords|classifiers"
    r"|(install|python)_requires|(extras|tests)_require|entry_points|scripts"
)


def affects_compiled_code(path: str, before: SourceTexts, after: SourceTexts, compiled: Sequence[str]) -> bool:
    """Returns whether the change to `path` may affect `compiled`, the compiled files that the project uses."""
    if not is_native_source(path):
        return False
    is_setup_script = posixpath.basename(path) == "setup.py"
    if is_setup_script and _without_metadata(before, path) == _without_metadata(after, path):
        return False

    match = _FOLDER_OF_SAMPLES_OR_TESTS.match(path)
    if not match:
        return True
    # A sample in the manual, or a test's data, counts only if a compiled file lies in its folder or a build names that.
    folder = match[1]
    if any(product.startswith(f"{folder}/") for product in compiled):
        return True
    return _is_named_by_a_build(folder, after)


def _is_named_by_a_build(folder: str, sources: SourceTexts) -> bool:
    """Returns whether a build file outside this top-level folder has the folder's name in it."""
    folder_name = re.compile(rf"\b{folder}\b")
    for path, text in sources.texts.items():
        if not is_native_build_file(path) or path.startswith(f"{folder}/"):
            continue
        build_text = _without_metadata(sources, path) if path.endswith(".py") else text
        if folder_name.search(build_text):
            return True
    return False


def _without_metadata(sources: SourceTexts, path: str) -> str:
    """Returns a setup script without its comments and the metadata in `setup()`, or as it is if it does not parse."""
    script = parse(sources.text(path))
    for node in ast.walk(script):
        if not isinstance(node, ast.Call):
            continue
        function_name = ast.unparse(node.func).rpartition(".")[2]
        if function_name == "setup":
            node.keywords = [
                keyword for keyword in node.keywords if not _METADATA_ARGUMENT.fullmatch(keyword.arg or "")
            ]
    return ast.unparse(script) or sources.text(path)
