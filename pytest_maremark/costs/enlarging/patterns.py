"""Texts on which a regular expression may backtrack: for each repeat in it, the way there and what it repeats."""

import contextlib
import importlib
import re
import warnings
from collections.abc import Iterator
from typing import Any

_parser: Any = importlib.import_module("re._parser")
_CATEGORIES = {"DIGIT": "0", "SPACE": " ", "WORD": "a", "NOT_DIGIT": "a", "NOT_SPACE": "a", "NOT_WORD": " "}
_MOST_CHARACTERS = 2000


def pumps_for(pattern: str, flags: int = 0) -> list[tuple[str, str]]:
    """Returns pairs of a beginning and a part to repeat after it. A text that is no pattern has none."""
    found: list[tuple[str, str]] = []
    if len(pattern) <= _MOST_CHARACTERS and re.search(r"[*+]|\{\d*,", pattern):
        with contextlib.suppress(re.error, RecursionError, OverflowError), warnings.catch_warnings(action="ignore"):
            found += _pumps(list(_parser.parse(pattern, flags & re.VERBOSE)), "")
    return list(dict.fromkeys(pair for pair in found if pair[1]))


def pumps_in_literal(text: str) -> list[tuple[str, str]]:
    """A string in the source may be a part of a pattern, or one that no test has compiled. Its flags are unknown."""
    return list(dict.fromkeys([*(pumps_for(text, re.VERBOSE) if "\n" in text else ()), *pumps_for(text)]))


def _pumps(nodes: list[Any], before: str) -> Iterator[tuple[str, str]]:
    for node in nodes:
        for inner in _parts_of(node):
            if "REPEAT" in node[0].name and node[1][1] > 10:
                for sample in _samples(inner):
                    yield before, sample
                    yield "", before + sample  # a search begins again at each place
                yield from (("", before + filler) for filler in (" ", "") if before)
            yield from _pumps(inner, before)
        before += _samples([node])[0]


def _parts_of(node: Any) -> list[list[Any]]:
    name, value = node[0].name, node[1]
    if name == "BRANCH":
        return list(map(list, value[1]))
    if name in ("SUBPATTERN", "ASSERT") or "REPEAT" in name:
        return [list(value[-1])]
    return [list(value)] if name == "ATOMIC_GROUP" else []


def _samples(nodes: list[Any]) -> list[str]:
    """Returns a few short texts that match. The first is the plainest."""
    options = [_options_for(node) for node in nodes]
    plainest = [own[0] for own in options]
    others = ([*plainest[:at], other, *plainest[at + 1 :]] for at, own in enumerate(options) for other in own[1:])
    return list(dict.fromkeys(map("".join, (plainest, *others))))[:6]


def _options_for(node: Any) -> list[str]:
    name, value = node[0].name, node[1]
    if name == "LITERAL":
        return [chr(value)]
    if name == "IN" and value[0][0].name != "NEGATE":
        return [option for item in value for option in _options_for(item)][:4]
    if name in ("ANY", "NOT_LITERAL", "IN"):
        barred = [option for item in value[1:] for option in _options_for(item)] if name == "IN" else [chr(value or 0)]
        return [letter for letter in "a \\0" if letter not in barred][:3] or ["~"]
    if name in ("RANGE", "CATEGORY"):
        return [chr(value[0])] if name == "RANGE" else [_CATEGORIES.get(value.name.removeprefix("CATEGORY_"), "a")]
    inner = [sample for part in _parts_of(node) for sample in _samples(part)] if name != "ASSERT" else []
    if "REPEAT" in name:
        return [sample * min(value[0], 50) for sample in inner] if value[0] else ["", *inner]
    return inner or [""]
