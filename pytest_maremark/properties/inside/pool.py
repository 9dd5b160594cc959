"""The pool of literals that the properties of one pytest run draw from. It is read once, when first needed."""

from typing import Any

import pytest

from pytest_maremark.record.text import digest
from pytest_maremark.runner.items.context import Context
from pytest_maremark.source.spec.layout import code_sources

_POOL = pytest.StashKey[list[Any]]()
_DIGEST = pytest.StashKey[str]()


def pool_of(context: Context) -> list[Any]:
    stash = context.config.stash
    if _POOL not in stash:
        stash[_POOL] = _read_pool(context)
    return stash[_POOL]


def _read_pool(context: Context) -> list[Any]:
    from .constants import literals_in, read_pool  # Hypothesis

    named = context.settings.constants
    if context.pool_file is not None:
        return read_pool(context.pool_file) if context.pool_file else []
    if named and named[0].endswith(".json"):
        return read_pool(context.invocation.folder / named[0])
    return literals_in(code_sources(context.root, context.spec_rules, named or [None]))


def digest_of_the_pool(context: Context) -> str:
    from .constants import as_text

    stash = context.config.stash
    if _DIGEST not in stash:
        stash[_DIGEST] = digest(as_text(pool_of(context)))[:8]
    return stash[_DIGEST]
