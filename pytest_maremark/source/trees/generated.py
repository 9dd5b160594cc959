"""Whether a git-ignored file is made from one that the patch changes, so that one copy cannot serve both trees.

The answer may stop a run, so it needs proof: the file's own header, a recipe in the project that writes it, or the
fixed naming of a compiler. Lying beside a changed file, or looking generated, is no proof.
"""

import ast
import fnmatch
import posixpath
import re
from collections.abc import Iterator, Sequence

from pytest_maremark.record.decision import TICKET_FOLDER
from pytest_maremark.source.trees.locks.reading import only_pins

from .ignored import Sources
from .recipes import Recipe, parse, recipes_in
from .roles import is_auxiliary, is_configuration, is_document, is_native_product

# A version file says which commit was built, and does no work. It is known by its name, or by all that it assigns.
_VERSION_FILE = re.compile(r"(?i)(\w*_)?(version(_?info)?|about|build_?info|git_?info)_*(\.\w+)?")
_VERSION_VARIABLE = re.compile(r"(?i)\w*(version|revision|commit)\w*")
_NEVER_LOADED = (".log", ".o", ".pyi", ".c", ".html")
_SAYS_IT_IS_GENERATED = re.compile(r"(?i)generated|created by:")
_HEADER = re.compile(r'''(?:\s*(?:(?:#|//).*|"""[\s\S]*?"""|/\*[\s\S]*?\*/))*''')
_COMPILED_FROM = {"_pb2.py": ".proto", "_pb2_grpc.py": ".proto", ".mo": ".po"}
"""By the ending of a product, that of its source."""
_GLOB = re.compile(r"[\w./-]*\*[\w./*-]*\.\w+")


class Origins:
    """Of the ignored files of one checkout. `changed` leaves out the spec."""

    def __init__(self, before: Sources, after: Sources, changed: Sequence[str], packages: Sequence[str]) -> None:
        self._before, self._after = before, after
        self._changed = [path for path in changed if not _is_no_input(path)]
        self._packages = tuple(f"{place}/" for place in packages)

    def changed_source(self, product: str) -> str | None:
        """A changed file from which this one is proven to be made."""
        if not (self._changed and self._does_work(product)):
            return None
        header, recipes = self._header(product), self._recipes(product)
        scripts = self._scripts_run_by(header, recipes)
        descriptions = [header, *(recipe.text for recipe in recipes), *scripts.values()]
        for path in self._changed:
            if path in scripts or _is_named_after(product, path, says_it_is_generated=bool(header)):
                return path
            if any(self._is_edited(recipe, product) for recipe in recipes if recipe.file == path):
                return path
            if any(_names(text, path) or _names_its_folder(text, path, product) for text in descriptions):
                return path
        return None

    def is_stale_cache(self, path: str) -> bool:
        """Whether the package writes it for itself as it runs, and the patch may change it. Each tree makes its own."""
        if path.endswith(".py") or is_native_product(path) or not self.changed_source(path):
            return False
        writers = [recipe for recipe in self._recipes(path) if recipe.file.endswith(".py")]
        return any(writer.file.startswith(self._packages) and "__main__" not in writer.text for writer in writers)

    def is_of_unknown_origin(self, product: str) -> bool:
        """Whether it says that it is generated, and the patch changes a file that could feed a generator."""
        has_candidate = any(not self._is_module(path) and not _is_a_setting(path) for path in self._changed)
        return has_candidate and self._does_work(product) and bool(self._header(product)) and not self._recipes(product)

    def is_used(self, product: str) -> bool:
        """Whether it lies in one of the project's packages, or is code that the project names."""
        if product.startswith(self._packages):
            return True
        is_native = is_native_product(product)
        if not is_native and (is_auxiliary(posixpath.dirname(product)) or not product.endswith(".py")):
            return False
        names = {_stem(product), _stem(product).removeprefix("lib")} if is_native else {_stem(product)}
        for path, text in self._after.texts.items():
            if path.endswith(".py") and any(_has_word(text, name) for name in names):
                return True
        return False

    def _is_module(self, path: str) -> bool:
        return path.endswith(".py") and path.startswith(self._packages)

    def _does_work(self, product: str) -> bool:
        return not product.endswith(_NEVER_LOADED) and self.is_used(product) and not self._is_version_file(product)

    def _is_version_file(self, product: str) -> bool:
        if _VERSION_FILE.fullmatch(posixpath.basename(product)):
            return True
        statements = parse(self._after.text(product)).body if product.endswith(".py") else []
        statements = [statement for statement in statements if not isinstance(statement, ast.Expr)]
        return bool(statements) and all(map(_assigns_a_version, statements))

    def _header(self, product: str) -> str:
        """The comments at its top, if they say that it is generated."""
        found = _HEADER.match(self._after.text(product))
        return found[0] if found and _SAYS_IT_IS_GENERATED.search(found[0]) else ""

    def _recipes(self, product: str) -> list[Recipe]:
        name, says_it_is_generated = posixpath.basename(product), bool(self._header(product))
        recipes = []
        for path, text in self._after.texts.items():
            # A computed name, such as f"pkg/{name}.py", would also fit a module that a person wrote.
            may_compute_it = says_it_is_generated and path.endswith(".py") and re.search(r"""\.py["']""", text)
            if name in text or may_compute_it:
                recipes += recipes_in(path, text, product)
        return recipes

    def _is_edited(self, recipe: Recipe, product: str) -> bool:
        return recipe not in recipes_in(recipe.file, self._before.text(recipe.file), product)

    def _scripts_run_by(self, header: str, recipes: Sequence[Recipe]) -> dict[str, str]:
        """The Python files that take part in making a product, each with its text."""
        modules = [path for path in self._after.paths if path.endswith(".py")]
        pending = [recipe.file for recipe in recipes if recipe.file.endswith(".py")]
        for command in (header, *(recipe.text for recipe in recipes if not recipe.file.endswith(".py"))):
            pending += [path for path in modules if _names(command, path)]
            for name in re.findall(r"-m +([\w.]+)", command):
                pending += _files_of(name, modules) + _files_of(f"{name}.__main__", modules)
        scripts: dict[str, str] = {}
        while pending:
            script = pending.pop()
            if script not in scripts:
                scripts[script] = self._after.text(script)
                for name in _imported_by(script, scripts[script]):
                    pending += _files_of(name, modules)
        return scripts


def _imported_by(script: str, text: str) -> Iterator[str]:
    for node in ast.walk(parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = script.split("/")[: -node.level] if node.level else []
            module = ".".join([*package, *filter(None, [node.module])])
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _files_of(module: str, paths: Sequence[str]) -> list[str]:
    """Not a package's `__init__.py`, which imports much that a generator has no use for."""
    ending = "/" + module.replace(".", "/") + ".py"
    return [path for path in paths if f"/{path}".endswith(ending)]


def _names(text: str, path: str) -> bool:
    """By its name, or by a pattern such as `templates/*.j2`."""
    if path.endswith("__init__.py"):
        return _has_word(text, path)
    if _has_word(text, posixpath.basename(path)):
        return True
    # A pattern for modules is far more often the search of a linter or a packager than an input.
    return not path.endswith(".py") and any(fnmatch.fnmatchcase(path, f"*{glob}") for glob in _GLOB.findall(text))


def _names_its_folder(text: str, source: str, product: str) -> bool:
    """As a generator does that reads all of `schemas/`. The product's own folder is named for another reason."""
    folder = posixpath.dirname(source)
    if not folder or source.endswith(".py") or product.startswith(f"{folder}/"):
        return False
    name = re.escape(posixpath.basename(folder))
    return bool(re.search(rf"""["'/]{name}/?["']|[ =]{re.escape(folder)}/(\s|$)""", text))


def _is_named_after(product: str, source: str, *, says_it_is_generated: bool) -> bool:
    for ending, ending_of_source in _COMPILED_FROM.items():
        if posixpath.basename(product) == _stem(source) + ending and source.endswith(ending_of_source):
            return True
    is_input = not source.endswith((".py", ".pyi", ".example", ".sample"))
    return says_it_is_generated and is_input and _stem(source).strip("_") == _stem(product).strip("_")


def _assigns_a_version(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.AnnAssign):
        return bool(_VERSION_VARIABLE.fullmatch(ast.unparse(statement.target)))
    return isinstance(statement, ast.Assign) and bool(_VERSION_VARIABLE.fullmatch(ast.unparse(statement.targets[0])))


def _stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]


def _has_word(text: str, word: str) -> bool:
    return bool(word) and word in text and re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text) is not None


def _is_no_input(path: str) -> bool:
    return is_document(path) or path.endswith((".png", ".svg", ".jpg", ".gif")) or path.startswith(f"{TICKET_FOLDER}/")


def _is_a_setting(path: str) -> bool:
    return is_configuration(path) or only_pins(path) or path.endswith((".lock", ".typed", ".pyi")) or path[0] == "."
