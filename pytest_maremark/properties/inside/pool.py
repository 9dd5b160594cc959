"""The pool of literals that the properties of one pytest run draw from. It is read once, when it is first needed.

`constants.py` imports Hypothesis, so it too is imported only then.
"""

from typing import Any

import pytest

from pytest_maremark.record.text import digest, printable
from pytest_maremark.runner.items.context import Context
from pytest_maremark.source.spec.layout import code_sources
from pytest_maremark.source.trees import git

_POOL = pytest.StashKey[list[Any]]()
_DIGEST = pytest.StashKey[str]()

_WORKING_TREE = None
"""`code_sources` takes this in place of a revision."""

_DIGEST_DIGITS = 8
"""A record names the pool by this many hexadecimal digits, which only have to tell two pools apart."""


def pool_of(context: Context) -> list[Any]:
    """Returns the run's literals. Every call returns the same list."""
    stash = context.config.stash
    if _POOL not in stash:
        stash[_POOL] = _read_pool(context)
    return stash[_POOL]


def digest_of_the_pool(context: Context) -> str:
    """Returns a short name for the pool. Draws from pools with different names cannot be compared."""
    from .constants import as_text

    stash = context.config.stash
    if _DIGEST not in stash:
        text = as_text(pool_of(context))
        stash[_DIGEST] = digest(text)[:_DIGEST_DIGITS]
    return stash[_DIGEST]


def _read_pool(context: Context) -> list[Any]:
    from .constants import literals_in, read_pool

    # A worker takes the pool that the gate has written for both trees.
    if context.pool_file is not None:
        return read_pool(context.pool_file) if context.pool_file else []

    # `--maremark-constants` names either the file of a run of the gate, or revisions.
    named = context.settings.constants
    if named and named[0].endswith(".json"):
        file = context.invocation.folder / named[0]
        if file.exists():
            return read_pool(file)
        _say_that_the_working_tree_stands_in(context, named[0])
        named = ()
    revisions = [_revision_or_working_tree(context, name) for name in named] or [_WORKING_TREE]
    return literals_in(code_sources(context.root, context.spec_rules, revisions))


def _revision_or_working_tree(context: Context, revision: str) -> str | None:
    """CI judges a pull request's merge commit, which the author lacks. Their branch has nearly the same literals."""
    if git.commit_of(context.root, revision):
        return revision
    _say_that_the_working_tree_stands_in(context, revision)
    return _WORKING_TREE


def _say_that_the_working_tree_stands_in(context: Context, missing: str) -> None:
    # This is no warning, since a project may turn those into errors.
    reporter = context.config.pluginmanager.get_plugin("terminalreporter")
    if reporter:
        reporter.write_line(
            f"maremark: this checkout lacks {printable(missing)}, so Hypothesis's literals come from the working tree. "
            "If they differ, a seed draws other inputs than it did in the gate."
        )
