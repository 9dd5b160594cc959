"""The pool of literals that the properties of one pytest run draw from. It is read once, when it is first needed.

`constants.py` imports Hypothesis, so it too is imported only then.
"""

from typing import Any

import pytest

from pytest_maremark.record.text import digest
from pytest_maremark.runner.items.context import Context
from pytest_maremark.source.spec.layout import code_sources

_POOL = pytest.StashKey[list[Any]]()
_DIGEST = pytest.StashKey[str]()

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
        return read_pool(context.invocation.folder / named[0])
    working_tree = None
    revisions = named or [working_tree]
    return literals_in(code_sources(context.root, context.spec_rules, revisions))
