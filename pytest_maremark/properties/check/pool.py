"""Writing the one pool of literals that Hypothesis draws from on both trees."""

from collections.abc import Collection

from pytest_maremark.record import documents
from pytest_maremark.runner.comparison.constants import PoolPlace
from pytest_maremark.source.spec.layout import Layout, SpecRules, code_sources
from pytest_maremark.source.trees.checkouts import Checkout


def write_pool(place: PoolPlace, trees: list[Checkout], rules: SpecRules, imported: Collection[str]) -> None:
    from pytest_maremark.properties.inside import constants  # Hypothesis

    files = (
        tree.folder / path
        for tree in trees
        for path in Layout(list(tree.entries), rules).code
        if path in imported or not place.is_large
    )
    sources = (file.read_bytes() for file in files if file.is_file() and not file.is_symlink())
    read = code_sources(trees[0].source.repository, rules, place.named_as) if place.is_given else sources
    documents.write_text(place.file, constants.as_text(constants.literals_in(read)), mode="x")
