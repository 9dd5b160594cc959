"""The fixed pool of literals that Hypothesis draws from, and the file that holds it.

Left alone, Hypothesis harvests literals from whichever modules are imported, so that the order of the tests, the
checkout's path and any edit change what a seed draws. An empty pool would be repeatable, but blind to `x == 123457`.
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

_MAX_MODULE_BYTES = 512 * 1024
"""A larger module gives no literals, as in Hypothesis itself."""

_MAX_POOL_BYTES = 256 * 2**20
"""A larger file is not read as a pool, so that a wrong one cannot fill the memory."""


def literals_in(sources: Iterable[bytes]) -> list[Constant]:
    """Returns each literal of these modules once. A module that does not parse gives none."""
    literals = {}
    with warnings.catch_warnings(action="ignore"):
        for source in set(sources):
            if len(source) > _MAX_MODULE_BYTES:
                continue
            with contextlib.suppress(SyntaxError, ValueError, RecursionError):
                for value in constants_in(source):
                    # The type is part of the key, since an integer and a float can be equal.
                    literals[type(value), value] = value
    return list(literals.values())


def as_text(values: Sequence[Constant]) -> str:
    """Returns the pool as JSON. Numbers are in hexadecimal, which holds an infinity and an integer of any length."""
    document = {
        "artifact_version": ARTIFACT_VERSION,
        "integers": sorted(hex(value) for value in values if type(value) is int),
        "floats": sorted(value.hex() for value in values if type(value) is float),
        "bytes": sorted(value.hex() for value in values if type(value) is bytes),
        "strings": sorted(value for value in values if type(value) is str),
    }
    return json.dumps(document) + "\n"


def read_pool(path: Path | str) -> list[Constant]:
    """Reads a file that `as_text` made, and raises `MaremarkError` for any other."""
    try:
        document = json.loads(read_bytes(path, _MAX_POOL_BYTES))
        check_version(path, document)
        integers = [int(text, 16) for text in document["integers"]]
        floats = [float.fromhex(text) for text in document["floats"]]
        byte_strings = [bytes.fromhex(text) for text in document["bytes"]]
        strings = [str(text) for text in document["strings"]]
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
        raise MaremarkError(f"{path}: not the constants.json of a gate run: {error}") from None
    return [*integers, *floats, *byte_strings, *strings]
