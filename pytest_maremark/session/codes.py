"""Finding code objects."""

import gc
from collections.abc import Iterator
from types import CodeType, FunctionType


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """Itself, and all that is defined inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def live_functions() -> list[tuple[FunctionType, CodeType]]:
    """Every function of this process, with its code."""
    return [(found, found.__code__) for found in gc.get_objects() if type(found) is FunctionType]
