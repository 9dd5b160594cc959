"""Writing the one pool of literals that Hypothesis draws from on both trees.

Hypothesis mixes a project's own numbers and strings into its inputs. With one fixed pool, an edit to those does not
change what a seed draws. `runner/comparison/constants.py` decides where the file goes.
"""

from collections.abc import Collection, Iterator

from pytest_maremark.record import documents
from pytest_maremark.runner.comparison.constants import PoolPlace
from pytest_maremark.source.spec.layout import Layout, SpecRules, code_sources
from pytest_maremark.source.trees.checkouts import Checkout


def write_pool(place: PoolPlace, trees: list[Checkout], rules: SpecRules, imported_files: Collection[str]) -> None:
    """Writes the literals in the code of these trees to the pool's file, or those of the commits that were named."""
    # This import brings in Hypothesis, which a run without properties does not need.
    from pytest_maremark.properties.inside import constants

    if place.is_given:
        sources = code_sources(trees[0].source.repository, rules, place.named_as)
    else:
        sources = _sources_in(trees, rules, only=imported_files if place.is_large else None)
    literals = constants.literals_in(sources)
    documents.write_text(place.file, constants.as_text(literals), mode="x")


def _sources_in(trees: list[Checkout], rules: SpecRules, *, only: Collection[str] | None) -> Iterator[bytes]:
    """Yields the source of each module of the code in these trees. `only` limits that to some paths."""
    for tree in trees:
        for path in Layout(list(tree.entries), rules).code:
            if only is not None and path not in only:
                continue
            file = tree.folder / path
            if file.is_file() and not file.is_symlink():
                yield file.read_bytes()
