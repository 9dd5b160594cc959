"""Decides whether a git-ignored file is made from one that the patch changes, so that one copy cannot serve both trees.

The ignored file is called the *product* here. The answer may stop a run, so it needs proof: the product's own header,
a recipe in the project that writes it, or the fixed naming of a compiler. Lying beside a changed file, or looking
generated, is no proof.

A *recipe* (`recipes.py`) is a script, a rule of a Makefile or a command that writes the product.
"""

import ast
import fnmatch
import posixpath
import re
from collections.abc import Sequence

from pytest_maremark.record.decision import TICKET_FOLDER
from pytest_maremark.source.trees.locks.reading import only_pins

from .recipes import Recipe, recipes_in
from .roles import is_auxiliary, is_configuration, is_document, is_native_product
from .scripts import imported_modules, parse
from .source_texts import SourceTexts

# A version file says which commit was built, and does no work. It is known by its name, or by all that it assigns.
_VERSION_FILE = re.compile(r"(?i)(\w*_)?(version(_?info)?|about|build_?info|git_?info)_*(\.\w+)?")
_VERSION_VARIABLE = re.compile(r"(?i)\w*(version|revision|commit)\w*")

_SUFFIXES_NEVER_LOADED = (".log", ".o", ".pyi", ".c", ".html")
_CATALOG_OF_TRANSLATIONS = ".mo"
"""It only changes wording. A test that a new translation breaks fails on both trees, which blocks too."""

# The header of a file is the run of comments and docstrings at its top, in the syntax of Python or of C.
_HEADER = re.compile(r'''(?:\s*(?:(?:#|//).*|"""[\s\S]*?"""|/\*[\s\S]*?\*/))*''')
_SAYS_IT_IS_GENERATED = re.compile(r"(?i)generated|created by:")

# protoc names a product after its source. This maps the ending of the product to that of the source.
_COMPILED_FROM = {"_pb2.py": ".proto", "_pb2_grpc.py": ".proto"}

_GLOB = re.compile(r"[\w./-]*\*[\w./*-]*\.\w+")
_END_OF_A_QUOTED_MODULE_PATH = re.compile(r"""\.py["']""")
_MODULE_RUN_BY_A_COMMAND = re.compile(r"-m +([\w.]+)")


class Origins:
    """Answers where the ignored files of one checkout come from.

    `before` and `after` are the files of the parent and of the checkout. `changed` holds the paths that the patch
    changes outside the spec, and `packages` the paths of the project's packages.
    """

    def __init__(
        self, before: SourceTexts, after: SourceTexts, changed: Sequence[str], packages: Sequence[str]
    ) -> None:
        self._before = before
        self._after = after
        self._changed = [path for path in changed if not _is_never_an_input(path)]
        self._package_prefixes = tuple(f"{package}/" for package in packages)

    def changed_source(self, product: str) -> str | None:
        """Returns a changed file from which the product is proven to be made, or None if there is no such proof."""
        if not self._changed or not self._does_work(product):
            return None
        header = self._generated_header(product)
        recipes = self._recipes_for(product)
        scripts = self._generating_scripts(header, recipes)
        descriptions = [header, *(recipe.text for recipe in recipes), *scripts.values()]

        for path in self._changed:
            if path in scripts:
                return path
            if _is_named_after(product, path, says_it_is_generated=bool(header)):
                return path
            for recipe in recipes:
                if recipe.file == path and self._is_edited(recipe, product):
                    return path
            for description in descriptions:
                if _names_the_file(description, path) or _names_its_folder(description, path, product):
                    return path
        return None

    def is_stale_cache(self, path: str) -> bool:
        """Returns whether the package writes this file for itself as it runs, and the patch may change what it holds.

        Such a file is not copied, so each tree makes its own.
        """
        if path.endswith(".py") or is_native_product(path) or not self.changed_source(path):
            return False
        writing_modules = [recipe for recipe in self._recipes_for(path) if self._is_module(recipe.file)]
        # A module that can be run as a program is a generator, which somebody has to start.
        return any("__main__" not in module.text for module in writing_modules)

    def is_of_unknown_origin(self, product: str) -> bool:
        """Returns whether the product may be out of date, although there is no proof.

        That is so if it says that it is generated, has no recipe, and the patch changes a file that could feed a
        generator.
        """
        if not any(self._could_feed_a_generator(path) for path in self._changed):
            return False
        if not self._does_work(product) or not self._generated_header(product):
            return False
        return not self._recipes_for(product)

    def is_used(self, product: str) -> bool:
        """Returns whether the product lies in one of the project's packages, or is code that the project names."""
        if product.startswith(self._package_prefixes):
            return True

        stem = _stem(product)
        if is_native_product(product):
            names = {stem, stem.removeprefix("lib")}
        elif product.endswith(".py") and not is_auxiliary(posixpath.dirname(product)):
            names = {stem}
        else:
            return False

        for path, text in self._after.texts.items():
            if path.endswith(".py") and any(_has_word(text, name) for name in names):
                return True
        return False

    def _is_module(self, path: str) -> bool:
        """Returns whether a file is a module in one of the project's packages."""
        return path.endswith(".py") and path.startswith(self._package_prefixes)

    def _could_feed_a_generator(self, path: str) -> bool:
        return not self._is_module(path) and not _is_a_setting(path)

    def _does_work(self, product: str) -> bool:
        """Returns whether a wrong version of the product could change what the project's code does."""
        if product.endswith((*_SUFFIXES_NEVER_LOADED, _CATALOG_OF_TRANSLATIONS)):
            return False
        return self.is_used(product) and not self._is_version_file(product)

    def _is_version_file(self, product: str) -> bool:
        if _VERSION_FILE.fullmatch(posixpath.basename(product)):
            return True
        if not product.endswith(".py"):
            return False
        module = parse(self._after.text(product))
        # A bare expression, such as a docstring, is passed over.
        statements = [statement for statement in module.body if not isinstance(statement, ast.Expr)]
        return bool(statements) and all(_assigns_a_version(statement) for statement in statements)

    def _generated_header(self, product: str) -> str:
        """Returns the comments at the top of the product if they say that it is generated, or else an empty text."""
        match = _HEADER.match(self._after.text(product))
        header = match[0] if match else ""
        return header if _SAYS_IT_IS_GENERATED.search(header) else ""

    def _recipes_for(self, product: str) -> list[Recipe]:
        """Returns the recipes in the patch that write the product."""
        name = posixpath.basename(product)
        says_it_is_generated = bool(self._generated_header(product))
        recipes = []
        for path, text in self._after.texts.items():
            # A computed name, such as f"pkg/{name}.py", would also fit a module that a person wrote. So it counts only
            # for a product that says that it is generated.
            may_compute_the_name = says_it_is_generated and _may_write_modules(path, text)
            if name in text or may_compute_the_name:
                recipes += recipes_in(path, text, product)
        return recipes

    def _is_edited(self, recipe: Recipe, product: str) -> bool:
        """Returns whether the patch changes the recipe itself, and not only another part of its file."""
        parents_recipes = recipes_in(recipe.file, self._before.text(recipe.file), product)
        return recipe not in parents_recipes

    def _generating_scripts(self, header: str, recipes: Sequence[Recipe]) -> dict[str, str]:
        """Returns the Python files that take part in making a product, each with its text.

        They are the recipes that are scripts, the scripts that the header or a command names, and all that they import.
        """
        python_files = [path for path in self._after.paths if path.endswith(".py")]
        pending = [recipe.file for recipe in recipes if recipe.file.endswith(".py")]
        commands = [recipe.text for recipe in recipes if not recipe.file.endswith(".py")]
        for command in (header, *commands):
            pending += _scripts_run_by(command, python_files)

        scripts: dict[str, str] = {}
        while pending:
            script = pending.pop()
            if script in scripts:
                continue
            scripts[script] = self._after.text(script)
            for module in imported_modules(script, scripts[script]):
                pending += _files_of_module(module, python_files)
        return scripts


def _may_write_modules(path: str, text: str) -> bool:
    """Returns whether a file is a script in which some quoted text ends in `.py`."""
    return path.endswith(".py") and bool(_END_OF_A_QUOTED_MODULE_PATH.search(text))


def _scripts_run_by(command: str, python_files: Sequence[str]) -> list[str]:
    """Returns the files that a command names, by their path or after `-m`."""
    scripts = [path for path in python_files if _names_the_file(command, path)]
    for module in _MODULE_RUN_BY_A_COMMAND.findall(command):
        scripts += _files_of_module(module, python_files)
        scripts += _files_of_module(f"{module}.__main__", python_files)
    return scripts


def _files_of_module(module: str, python_files: Sequence[str]) -> list[str]:
    """Returns the files that may be the module of this name.

    A package's `__init__.py` is not among them, since it imports much that a generator has no use for.
    """
    ending = "/" + module.replace(".", "/") + ".py"
    return [path for path in python_files if f"/{path}".endswith(ending)]


def _names_the_file(text: str, path: str) -> bool:
    """Returns whether a text has the name of a file, or a pattern for it such as `templates/*.j2`."""
    if path.endswith("__init__.py"):
        return _has_word(text, path)  # Every package has a file of this name, so only the whole path counts.
    if _has_word(text, posixpath.basename(path)):
        return True
    if path.endswith(".py"):
        return False  # A pattern for modules is far more often the search of a linter or a packager than an input.
    return any(fnmatch.fnmatchcase(path, f"*{glob}") for glob in _GLOB.findall(text))


def _names_its_folder(text: str, source: str, product: str) -> bool:
    """Returns whether a text names the folder of `source`, as a generator does that reads all of `schemas/`.

    A folder that holds the product does not count, since the generator names that one for another reason.
    """
    folder = posixpath.dirname(source)
    if not folder or source.endswith(".py") or product.startswith(f"{folder}/"):
        return False
    in_quotes = rf"""["'/]{re.escape(posixpath.basename(folder))}/?["']"""
    in_a_command = rf"[ =]{re.escape(folder)}/(\s|$)"
    return bool(re.search(f"{in_quotes}|{in_a_command}", text))


def _is_named_after(product: str, source: str, *, says_it_is_generated: bool) -> bool:
    """Returns whether the product's name shows that it is made from `source`.

    A compiler's fixed naming is enough. Otherwise the two must share a stem, and the product must say that it is
    generated.
    """
    for product_ending, source_ending in _COMPILED_FROM.items():
        if source.endswith(source_ending) and posixpath.basename(product) == _stem(source) + product_ending:
            return True
    if not says_it_is_generated or source.endswith((".py", ".pyi", ".example", ".sample")):
        return False
    return _stem(source).strip("_") == _stem(product).strip("_")


def _assigns_a_version(statement: ast.stmt) -> bool:
    match statement:
        case ast.AnnAssign(target=target) | ast.Assign(targets=[target, *_]):
            return bool(_VERSION_VARIABLE.fullmatch(ast.unparse(target)))
    return False


def _stem(path: str) -> str:
    """Returns a file's name up to its first dot."""
    return posixpath.basename(path).partition(".")[0]


def _has_word(text: str, word: str) -> bool:
    # The plain search is quick, and rules out most texts.
    if not word or word not in text:
        return False
    return bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text))


def _is_never_an_input(path: str) -> bool:
    """Returns whether a file is a document, a picture or a ticket, from none of which code is generated."""
    is_a_picture = path.endswith((".png", ".svg", ".jpg", ".gif"))
    is_a_ticket = path.startswith(f"{TICKET_FOLDER}/")
    return is_document(path) or is_a_picture or is_a_ticket


def _is_a_setting(path: str) -> bool:
    """Returns whether a file is meant for a tool, such as an installer or a type checker."""
    if is_configuration(path) or only_pins(path):
        return True
    return path.endswith((".lock", ".typed", ".pyi")) or path.startswith(".")
