"""Turns a line into the form in which it may be stored.

Every output is made from stored lines, so this is the one place that keeps the tests' values out of all of them.
`Censor` walks through a line, and treats each text by the name of the field that holds it:

    our own words, and digests    stay as they are
    ids and names                 stay whole, except that known secrets are masked
    commands                      lose each option whose value may be secret
    outlines                      lose their values, and keep their shapes
    all other fields              hold messages: known secrets are masked, and only public values show (`public.py`)

A field that is not listed here counts as a message, so a forgotten one hides too much, and never too little.

An *outline* (`events/outlines.py`) sums up a benchmark's input or result. It has a *part* for each *place* in that
value, such as `result[*].id`.
"""

import functools
import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec import Struct, structs

from .events import LAZY, Event, Outline, Part
from .public import PublicText
from .text import without_logins

_FIELDS_OF_OUR_OWN_WORDS = {
    "status", "kind", "actual_kind", "phase", "batch_sink", "oracle", "setup", "protocol", "stopped", "verdict",
    "side", "spec_review", "outliers", "artifact_version", "protocol_version", "signal", "replay_command", "counts",
    "tree", "semantic", "performance", "policy", "only_listed_since",
}  # fmt: skip
"""These fields are stored untouched, with all that is nested in them."""

_DIGEST_FIELDS = {
    "run_id", "pairing", "contract_hash", "suite_hash", "spec_hash", "fixture_hash", "code", "helpers", "trail",
    "pool", "inputs", "timed_spec", "fingerprints", "original_fingerprint", "minimal_fingerprint",
}  # fmt: skip
"""The texts in these fields are stored untouched, since a digest shows no value."""

_ID_FIELDS = {"id", "tests", "item", "case", "check", "property_id", "implementation", "implementations"}
"""pytest prints ids as it runs, so the texts in these fields become public, and later messages may quote them."""

_NAME_FIELDS = {
    # These name checks and their failures.
    "after", "also_in", "checks", "properties", "shown_by", "witness", "other_witnesses", "choices",
    # These name or quote the source and its dependencies.
    "function", "functions", "predicates", "caller", "callee", "where", "ran", "reached", "left_out", "part",
    "done", "gaps", "path", "file", "module", "root", "diff", "assertion", "assertions", "foreign", "borrowed_native",
    "package", "packages", "bumps", "calls_by_function",
    # These describe the run and its settings.
    "selection", "settings", "pytest_settings", "name", "provenance",
    # These hold what a benchmark or a tuning declares.
    "parameters", "scale", "versions", "timer", "max_ratio", "work", "metric", "unit",
    "default", "choice", "best", "candidate", "unexportable",
}  # fmt: skip
"""Lines are matched by the texts in these fields, so those must stay whole."""

_COMMAND_FIELDS = {"replay_arguments", "reproduce", "options"}
"""These fields hold the words of a command."""

_FIELDS_KEPT_WHOLE = _ID_FIELDS | _NAME_FIELDS | _COMMAND_FIELDS

_SHAPE = re.compile(rf"([\w (),]* )?\d+ (items|keys)|None|True|False|{LAZY}")
"""The texts in an outline that tell only a value's shape, and so may be stored."""

_FROM_THE_FIRST_KEY_ON = re.compile(r"\[(?![\d:*]*\]|#[0-9a-f]{8}\]$).*", re.DOTALL)
"""The rest of a place, from the first bracket that holds neither an index, a slice, `*`, nor a digest of ours."""

_KEY_DIGEST_DIGITS = 8
"""The digest that stands for the keys in a place has this many digits, which the pattern above expects too."""

_CACHED_PLACES = 10_000
"""The stored names of this many places are cached, since the outlines of every process have the same places."""

_OPTION_WITHOUT_SECRETS = re.compile(
    r"-[pWmc].*|--(maremark(?!-build)|import-mode|assert|capture|pythonwarnings"
    r"|hypothesis-|asyncio-mode|doctest-|dist).*"
)
"""The options of pytest and of well-known plugins whose values are no secrets."""

_SHORT_NUMBER = re.compile(r"[\d.]{1,5}")
"""A value such as a count or a timeout, which is too short to be a secret."""


@functools.lru_cache(maxsize=_CACHED_PLACES)
def stored_name(place: str) -> str:
    """Returns the name under which a part of an outline is stored.

    The keys of a mapping are values too, so `result['key'].size` becomes `result[#...]`, with a digest of the rest. A
    name that is already in that form stays as it is.
    """
    return _FROM_THE_FIRST_KEY_ON.sub(_digest_in_brackets, place)


def _digest_in_brackets(match: re.Match[str]) -> str:
    digest = hashlib.sha256(ascii(match[0]).encode()).hexdigest()
    return f"[#{digest[:_KEY_DIGEST_DIGITS]}]"


def _without_values(outline: Outline) -> Outline:
    """Returns an outline without the keys in its names, and without the texts that tell more than a shape."""
    stored = {}
    for place, part in outline.items():
        tells_only_a_shape = _SHAPE.fullmatch(part.text)
        stored[stored_name(place)] = part if tells_only_a_shape else structs.replace(part, text="")
    return stored


class CommandOption(NamedTuple):
    """One option of a command, or else the arguments that come before its first option."""

    words: list[str]
    """The flag, and all words that follow it up to the next flag."""
    doubtful_values: list[str]
    """The values in those words that may be secret."""


def options_in(words: Sequence[str]) -> Iterator[CommandOption]:
    """Yields the options of a command. Each word that begins with a dash begins a new one."""
    groups: list[list[str]] = []
    for word in words:
        if word.startswith("-") or not groups:
            groups.append([])
        groups[-1].append(word)
    for group in groups:
        yield CommandOption(group, _doubtful_values(group))


def _doubtful_values(option_words: list[str]) -> list[str]:
    """Returns the values of one option, unless that option is known to take no secrets."""
    flag, *following_words = option_words
    if not flag.startswith("-") or _OPTION_WITHOUT_SECRETS.fullmatch(flag):
        return []
    # A value may also be attached to the flag, as in `--name=value` and `-nvalue`.
    attached_value = flag.partition("=")[2] if flag.startswith("--") else flag[2:]
    return [value for value in (attached_value, *following_words) if value]


@dataclass
class Censor:
    """Is called with a line, and returns that line as it may be stored."""

    mask: Callable[[str], str]
    """Returns a text with each known secret replaced by its origin."""
    is_public: Callable[[str], bool]
    """Returns whether the project's own files hold this value of an option, or are named by it."""
    public: PublicText = field(default_factory=PublicText)
    add_variables: Callable[[Mapping[str, str]], None] = lambda variables: None
    """Makes the values of these environment variables known to `mask`."""

    def __call__(self, event: Event) -> Event:
        stored: Event = self._stored(event, field_name="")
        return stored

    def note_printed(self, *texts: str) -> None:
        """Makes texts public that the user has seen in pytest's own output, except for the known secrets in them."""
        masked_texts = [self.mask(text) for text in texts]
        self.public.add(*masked_texts)

    def _stored(self, value: Any, field_name: str) -> Any:
        """Returns any value as it may be stored. `field_name` is that of the innermost field that the value is in."""
        if isinstance(value, str):
            return self._stored_text(value, field_name)
        if isinstance(value, Struct):
            return self._stored_struct(value)
        if isinstance(value, dict):
            return self._stored_mapping(value, field_name)
        if isinstance(value, list | tuple):
            items = self._harmless_words(value) if field_name in _COMMAND_FIELDS else value
            return type(value)(self._stored(item, field_name) for item in items)
        return value

    def _stored_text(self, text: str, field_name: str) -> str:
        if field_name in _DIGEST_FIELDS:
            return text
        if field_name == "diff":
            text = without_logins(text)
        text = self.mask(text)
        if field_name in _ID_FIELDS:
            self.public.add(text)
        if field_name in _FIELDS_KEPT_WHOLE:
            return text
        return self.public.shown(text)

    def _stored_struct(self, struct: Struct) -> Struct:
        """Returns a copy with the fields that must change, or the struct itself if none must."""
        changed_fields = {}
        for field_name in struct.__struct_fields__:
            value = getattr(struct, field_name)
            if value and field_name not in _FIELDS_OF_OUR_OWN_WORDS:
                stored_value = self._stored(value, field_name)
                if stored_value != value:
                    changed_fields[field_name] = stored_value
        return structs.replace(struct, **changed_fields) if changed_fields else struct

    def _stored_mapping(self, mapping: dict[str, Any], field_name: str) -> dict[str, Any]:
        first_value = next(iter(mapping.values()), None)
        is_an_outline = isinstance(first_value, Part)
        if is_an_outline:
            return _without_values(mapping)
        stored = {}
        for key, value in mapping.items():
            is_the_time_of_the_run = field_name == "provenance" and key == "time"
            stored_value = value if is_the_time_of_the_run else self._stored(value, field_name)
            stored[self._stored(key, field_name)] = stored_value
        return stored

    def _harmless_words(self, command: Sequence[str]) -> Iterator[str]:
        """Yields the words of a command, without each option that may hold a secret."""
        for option in options_in(command):
            has_harmless_values = all(self._is_a_harmless_value(value) for value in option.doubtful_values)
            first_word = option.words[0]
            # The ids of tests come first or follow `--maremark`, and without them the command would run other tests.
            holds_ids = not first_word.startswith("-") or first_word == "--maremark"
            if holds_ids or (has_harmless_values and self._has_no_address_or_known_secret(option.words)):
                yield from option.words

    def _is_a_harmless_value(self, value: str) -> bool:
        return bool(_SHORT_NUMBER.fullmatch(value)) or self.is_public(value)

    def _has_no_address_or_known_secret(self, words: list[str]) -> bool:
        """Returns whether no word is a URL, which may hold a login, or has anything that `mask` would replace."""
        return all("://" not in word and self.mask(word) == word for word in words)
