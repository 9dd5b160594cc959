"""Whether a patch may change a git-ignored file that was generated, so that one copy cannot serve both trees."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from ..record.decision import TICKET_FOLDER
from .ignored import Sources
from .locks.reading import only_pins
from .roles import is_auxiliary, is_configuration, is_document, is_native_product

# These say which commit was built, and do no work.
_VERSION_FILE = re.compile(r"_*(version|about|build_?info|git_?info)\w*\.py")
_WRITES = re.compile(r"""["'][wxa]b?\+?["']|\.write|\.dump\(|\.save|\.to_\w+\(|\.compile\(|subprocess|__main__""")
_SAYS_SO = re.compile(r"(?i)(#|\"\"\").*(generated|created by:)")
_WRITES_A_MODULE = re.compile(
    r"""\.py["']\)?(, *["'][wx]|\)?\.write_)|(>|-o|--out\w*=?) *\S+\.py\b|^\S+\.py *:""", re.M
)


def stale_product(
    products: Iterable[str], changed: Sequence[str], sources: Sources, packages: Sequence[str], *, is_built: bool
) -> tuple[str, str] | None:
    """The first such file, with the change that may bear on it. `changed` leaves out the spec.

    Without a build command, any change that we cannot place counts against a module that something generates.
    """
    inside = tuple(f"{place}/" for place in packages)
    changed = [path for path in changed if not _is_no_input(path)]
    if not changed:
        return None
    unplaced = [path for path in changed if not is_built and _could_feed_a_generator(path, sources, inside)]
    for product in products:
        if _is_used(product, sources, inside):
            is_module = product.endswith(".py")
            is_generated = is_module and _may_be_generated(product, sources)
            is_local = is_module and not is_generated and _is_optional(product, sources)
            suspects = (
                [] if is_local else [*_named_inputs(product, changed, sources), *(unplaced if is_generated else ())]
            )
            if suspects:
                return product, suspects[0]
    return None


def stale_caches(
    ignored: Iterable[str], changed: Sequence[str], sources: Sources, packages: Sequence[str]
) -> list[str]:
    """Files that the package writes for itself as it runs, and that the patch may change. Each tree makes its own."""
    inside = tuple(f"{place}/" for place in packages)
    changed = [path for path in changed if not _is_no_input(path)]
    found = []
    for path in ignored if changed else ():
        if _is_used(path, sources, inside) and not (path.endswith(".py") or is_native_product(path)):
            writers = {name: text for name, text in _generators(path, sources).items() if name.endswith(".py")}
            by_the_package = any(name.startswith(inside) and "__main__" not in text for name, text in writers.items())
            found += [path] if by_the_package and any(_named_inputs(path, changed, sources)) else []
    return found


def _may_be_generated(module: str, sources: Sources) -> bool:
    """Unlike a `local_settings.py`, which a person wrote: it says so, or something here writes modules."""
    if _SAYS_SO.search(sources.text(module)[:1000]) or _stem(module).endswith(("_pb2", "_grpc")):
        return True
    if any(
        name.endswith(".py") and _WRITES_A_MODULE.search(text) for name, text in _generators(module, sources).items()
    ):
        return True
    others = (text for path, text in sources.texts.items() if not _is_no_input(path))
    return not _is_optional(module, sources) and any(map(_WRITES_A_MODULE.search, others))


def _is_optional(module: str, sources: Sources) -> bool:
    optional = re.compile(rf"(try|suppress\(.*\)):\s+(from|import) .*\b{re.escape(_stem(module))}\b")
    return any(optional.search(text) for path, text in sources.texts.items() if path.endswith(".py"))


def _stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]


def _has_word(text: str, word: str) -> bool:
    return bool(word) and word in text and re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text) is not None


def _is_used(product: str, sources: Sources, packages: tuple[str, ...]) -> bool:
    if _VERSION_FILE.fullmatch(posixpath.basename(product)) or product.endswith((".log", ".o", ".pyi", ".c", ".html")):
        return False
    if product.startswith(packages):
        return True
    if is_auxiliary(posixpath.dirname(product)) or not (product.endswith(".py") or is_native_product(product)):
        return False
    return any(_has_word(text, _stem(product)) for path, text in sources.texts.items() if path.endswith(".py"))


def _could_feed_a_generator(path: str, sources: Sources, packages: tuple[str, ...]) -> bool:
    if path.endswith(".py"):
        return not path.startswith(packages) and bool(_WRITES.search(sources.text(path)))
    return not _is_a_setting(path)


def _generators(product: str, sources: Sources) -> dict[str, str]:
    """The files that name it, and may write it."""
    stem, name = _stem(product), posixpath.basename(product)
    spelled = re.compile(rf"""{re.escape(name)}|["'./]{re.escape(stem)}["']""")
    return {
        path: text
        for path, text in sources.texts.items()
        if stem in text and spelled.search(text) and not (_is_no_input(path) or _is_a_setting(path))
        if not path.endswith(".py") or _WRITES.search(text)
    }


def _named_inputs(product: str, changed: Sequence[str], sources: Sources) -> Iterator[str]:
    """Its generators, what those name in turn, and files of the product's own name."""
    stem, generators = _stem(product), _generators(product, sources)
    header = sources.text(product)[:500] if product.endswith(".py") else ""
    for path in changed:
        own_name = posixpath.basename(path)
        imported = rf"^\s*(from|import) .*\b{re.escape(_stem(path))}\b" if path.endswith(".py") else r"(?!)"
        if (
            path in generators
            or (not path.endswith((".py", ".pyi", ".example", ".sample")) and _stem(path) == stem.removesuffix("_pb2"))
            or _has_word(header, own_name)
            or any(_has_word(text, own_name) or re.search(imported, text, re.M) for text in generators.values())
        ):
            yield path


def _is_no_input(path: str) -> bool:
    return is_document(path) or path.endswith((".png", ".svg", ".jpg", ".gif")) or path.startswith(f"{TICKET_FOLDER}/")


def _is_a_setting(path: str) -> bool:
    return is_configuration(path) or only_pins(path) or path.endswith((".lock", ".typed", ".pyi")) or path[0] == "."
