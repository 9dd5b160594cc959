"""The fixed pool of literals that Hypothesis draws from.

Left alone, it harvests them from whichever modules are imported, so that test order, the checkout's
path and any edit change what a seed draws. An empty pool would be repeatable, but blind to `x == 123457`.
"""

import contextlib
import json
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

from pytest_maremark.errors import MaremarkError
from pytest_maremark.record.protocol import ARTIFACT_VERSION
from pytest_maremark.record.small_files import check_version, read_bytes

from .hypothesis_private import Constant, constants_in

MAX_MODULE_BYTES = 512 * 1024  # as in Hypothesis
MAX_POOL_BYTES = 256 * 2**20


def literals_in(sources: Iterable[bytes]) -> list[Constant]:
    found = {}
    with warnings.catch_warnings(action="ignore"):
        for source in set(sources):
            if len(source) <= MAX_MODULE_BYTES:
                with contextlib.suppress(SyntaxError, ValueError, RecursionError):
                    found.update({(type(value), value): value for value in constants_in(source)})
    return list(found.values())


def as_text(values: Sequence[Constant]) -> str:
    """In hexadecimal, which holds an infinity, and an integer of any length."""
    kinds = {
        "integers": [hex(one) for one in values if type(one) is int],
        "floats": [one.hex() for one in values if type(one) is float],
        "bytes": [one.hex() for one in values if type(one) is bytes],
        "strings": [one for one in values if type(one) is str],
    }
    return json.dumps({"artifact_version": ARTIFACT_VERSION} | {kind: sorted(kinds[kind]) for kind in kinds}) + "\n"


def read_pool(path: Path | str) -> list[Constant]:
    try:
        kinds = json.loads(read_bytes(path, MAX_POOL_BYTES))
        check_version(path, kinds)
        return [
            *(int(text, 16) for text in kinds["integers"]),
            *map(float.fromhex, kinds["floats"]),
            *map(bytes.fromhex, kinds["bytes"]),
            *map(str, kinds["strings"]),
        ]
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
        raise MaremarkError(f"{path}: not the constants.json of a gate run: {error}") from None
