"""Texts on which a regular expression may backtrack, read from its structure.

A *pump* is a prefix that leads to one of the pattern's repeats, with a short text that this repeat matches. The prefix,
followed by many copies of that text, is the usual form of an input on which a pattern is slow.

The pattern is parsed by `re._parser`, which gives a list of nodes. Each node is an opcode with an argument.
"""

import contextlib
import importlib
import re
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from pytest_maremark.costs import thresholds

_parser: Any = importlib.import_module("re._parser")
_SAMPLE_BY_CATEGORY = {"DIGIT": "0", "SPACE": " ", "WORD": "a", "NOT_DIGIT": "a", "NOT_SPACE": "a", "NOT_WORD": " "}
_COMMON_CHARACTERS = ("a", " ", "\\", "0")
"""These are tried where a pattern takes any character but a few."""

_Node = tuple[Any, Any]


class Pump(NamedTuple):
    prefix: str
    repeated: str


def pumps_for(pattern: str, flags: int = 0) -> list[Pump]:
    """Returns the pumps of a pattern. A text that is no pattern, or has no repeat, has none."""
    if len(pattern) > thresholds.MOST_CHARACTERS_OF_A_PATTERN or not re.search(r"[*+]|\{\d*,", pattern):
        return []
    pumps: list[Pump] = []
    with contextlib.suppress(re.error, RecursionError, OverflowError), warnings.catch_warnings(action="ignore"):
        nodes = list(_parser.parse(pattern, flags & re.VERBOSE))
        pumps.extend(_pumps_in(nodes, ""))  # It keeps those that were found before an error.
    return list(dict.fromkeys(pump for pump in pumps if pump.repeated))


def pumps_in_literal(text: str) -> list[Pump]:
    """Returns the pumps of a string in the source, which may be a part of a pattern, or one that no test has compiled.

    Its flags are unknown, so a string of several lines is read both as a verbose pattern and as a plain one.
    """
    pumps = pumps_for(text, re.VERBOSE) if "\n" in text else []
    return list(dict.fromkeys(pumps + pumps_for(text)))


def samples_of_a_pattern(pattern: str) -> list[str]:
    """Returns a few short texts that the pattern, or one of its parts, matches. A text that is no pattern has none."""
    if len(pattern) > thresholds.MOST_CHARACTERS_OF_A_PATTERN:
        return []
    samples = []
    with contextlib.suppress(re.error, RecursionError, OverflowError), warnings.catch_warnings(action="ignore"):
        nodes = list(_parser.parse(pattern, re.VERBOSE if "\n" in pattern else 0))
        samples += _samples_of(nodes)
        for node in nodes:
            if node[0].name != "LITERAL":
                samples += _options_for(node)
    return [sample for sample in dict.fromkeys(samples) if sample]


def _pumps_in(nodes: list[_Node], prefix: str) -> Iterator[Pump]:
    """Yields the pumps of a sequence of nodes, which a match comes to after this prefix."""
    for node in nodes:
        for inner_nodes in _sequences_inside(node):
            if _is_a_long_repeat(node):
                for sample in _samples_of(inner_nodes):
                    yield Pump(prefix, sample)
                    yield Pump("", prefix + sample)  # A search begins again at each place.
                if prefix:
                    yield Pump("", prefix + " ")
                    yield Pump("", prefix)
            yield from _pumps_in(inner_nodes, prefix)
        plainest_sample = _samples_of([node])[0]
        prefix += plainest_sample


def _is_a_long_repeat(node: _Node) -> bool:
    opcode, argument = node
    if "REPEAT" not in opcode.name:
        return False
    _, most_repeats, _ = argument
    return bool(most_repeats > thresholds.MOST_HARMLESS_REPEATS)


def _sequences_inside(node: _Node) -> list[list[_Node]]:
    """Returns the alternatives of a branch, or the one body of a group, an assertion or a repeat."""
    opcode, argument = node
    if opcode.name == "BRANCH":
        _, alternatives = argument
        return [list(alternative) for alternative in alternatives]
    if opcode.name in ("SUBPATTERN", "ASSERT", "ASSERT_NOT") or "REPEAT" in opcode.name:
        body = argument[-1]
        return [list(body)]
    if opcode.name == "ATOMIC_GROUP":
        return [list(argument)]
    return []


def _samples_of(nodes: list[_Node]) -> list[str]:
    """Returns a few short texts that match a sequence. The first is the plainest, and the others differ in one node."""
    options_by_node = [_options_for(node) for node in nodes]
    plainest = [options[0] for options in options_by_node]
    samples = ["".join(plainest)]
    for position, options in enumerate(options_by_node):
        for option in options[1:]:
            samples.append("".join([*plainest[:position], option, *plainest[position + 1 :]]))
    return list(dict.fromkeys(samples))[: thresholds.MOST_SAMPLES_OF_A_SEQUENCE]


def _options_for(node: _Node) -> list[str]:
    """Returns at least one text that matches this node, the plainest first."""
    opcode, argument = node
    if opcode.name == "LITERAL":
        return [chr(argument)]
    if opcode.name == "IN":
        return _options_for_a_set(argument)
    if opcode.name in ("ANY", "NOT_LITERAL"):
        return _characters_other_than([chr(argument or 0)])
    if opcode.name == "RANGE":
        lowest, _ = argument
        return [chr(lowest)]
    if opcode.name == "CATEGORY":
        return [_SAMPLE_BY_CATEGORY.get(argument.name.removeprefix("CATEGORY_"), "a")]
    if opcode.name in ("ASSERT", "ASSERT_NOT"):  # It matches no characters.
        return [""]

    samples = []
    for inner_nodes in _sequences_inside(node):
        samples += _samples_of(inner_nodes)
    if "REPEAT" not in opcode.name:
        return samples or [""]
    least_repeats, _, _ = argument
    if not least_repeats:
        return ["", *samples]
    return [sample * min(least_repeats, thresholds.MOST_REPEATS_IN_A_SAMPLE) for sample in samples]


def _options_for_a_set(members: list[_Node]) -> list[str]:
    """Returns characters that match a set such as `[a-z_]` or `[^,]`."""
    first_opcode, _ = members[0]
    is_negated = first_opcode.name == "NEGATE"
    if is_negated:
        members = members[1:]
    characters = []
    for member in members:
        characters += _options_for(member)
    if is_negated:
        return _characters_other_than(characters)
    return characters[: thresholds.MOST_SAMPLES_OF_A_SET]


def _characters_other_than(barred: list[str]) -> list[str]:
    allowed = [character for character in _COMMON_CHARACTERS if character not in barred]
    return allowed[: thresholds.MOST_SAMPLES_OF_A_NEGATED_SET] or ["~"]
