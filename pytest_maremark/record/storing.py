"""A line as it may be stored. Every output is made from stored lines, so this is where values are kept out of all.

Known secrets are masked in every text. Beyond that, a field holds a message unless it is listed here, and a message
shows only public values (`public.py`). Outlines lose their values, and commands their unknown ones.
"""

import functools
import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct, structs

from .events import LAZY, Event, Outline, Part
from .public import PublicText
from .text import without_logins

_OUR_OWN_WORDS = {
    *("status", "kind", "actual_kind", "phase", "batch_sink", "oracle", "setup", "protocol", "stopped", "verdict"),
    *("side", "spec_review", "outliers", "artifact_version", "protocol_version", "signal", "replay_command", "counts"),
    *("tree", "semantic", "performance", "policy"),
}
_DIGESTS = {
    *("run_id", "pairing", "contract_hash", "suite_hash", "spec_hash", "fixture_hash", "code", "helpers", "trail"),
    *("pool", "inputs", "timed_spec", "fingerprints", "original_fingerprint", "minimal_fingerprint"),
}
_IDS = {"id", "tests", "item", "case", "check", "property_id", "implementation", "implementations"}
"""pytest prints these as it runs, and messages may quote them."""
_NAMES = {
    # Of checks, and of their failures
    *("after", "also_in", "checks", "properties", "shown_by", "witness", "other_witnesses", "choices"),
    # Of the source
    *("function", "functions", "predicates", "caller", "callee", "where", "ran", "reached", "left_out", "part"),
    *("done", "gaps"),
    *("path", "file", "module", "root", "diff", "assertion", "assertions", "foreign", "borrowed_native"),
    *("package", "packages", "bumps"),
    # Of the run and its settings
    *("selection", "settings", "pytest_settings", "name", "provenance"),
    # Of what a benchmark or a tuning declares
    *("parameters", "scale", "versions", "timer", "max_ratio", "work", "metric", "unit"),
    *("default", "choice", "best", "candidate", "unexportable"),
}
"""Lines are matched by these, so they must stay whole."""
_COMMANDS = {"replay_arguments", "reproduce", "options"}
_SHAPE = re.compile(rf"([\w (),]* )?\d+ (items|keys)|None|True|False|{LAZY}")
_FROM_A_KEY_ON = re.compile(r"\[(?![\d:*]*\]|#[0-9a-f]{8}\]$).*", re.DOTALL)
_PYTESTS_OWN = re.compile(
    r"-[pWmc].*|--(maremark(?!-build)|import-mode|assert|capture|pythonwarnings|hypothesis-|asyncio-mode|doctest-|dist).*"
)


@functools.lru_cache(maxsize=10_000)
def stored_name(place: str) -> str:
    """Of a part of an outline. The keys of a mapping are values too."""
    return _FROM_A_KEY_ON.sub(lambda keys: f"[#{hashlib.sha256(ascii(keys[0]).encode()).hexdigest()[:8]}]", place)


def _without_values(outline: Outline) -> Outline:
    return {
        stored_name(place): part if _SHAPE.fullmatch(part.text) else structs.replace(part, text="")
        for place, part in outline.items()
    }


def options_in(words: Sequence[str]) -> Iterator[tuple[list[str], list[str]]]:
    """The words of each option, and those of its values that may be secret."""
    options: list[list[str]] = []
    for word in words:
        if word.startswith("-") or not options:
            options.append([])
        options[-1].append(word)
    for first, *rest in options:
        attached = first.partition("=")[2] if first.startswith("--") else first[2:]
        is_known = not first.startswith("-") or _PYTESTS_OWN.fullmatch(first)
        yield [first, *rest], [] if is_known else list(filter(None, (attached, *rest)))


@dataclass
class Censor:
    mask: Callable[[str], str]
    is_public: Callable[[str], bool]
    """Whether the project's own files hold this text, or are named by it."""
    public: PublicText = field(default_factory=PublicText)
    add_variables: Callable[[Mapping[str, str]], None] = lambda variables: None
    """From now on, `mask` knows these too."""

    def __call__(self, event: Event) -> Event:
        stored: Event = self._stored(event, "")
        return stored

    def note_printed(self, *texts: str) -> None:
        """The user has seen these in pytest's own output."""
        self.public.add(*map(self.mask, texts))

    def _stored(self, value: Any, name: str) -> Any:
        if isinstance(value, str):
            return self._text(value, name)
        if isinstance(value, Struct):
            return self._struct(value)
        if isinstance(value, dict):
            return self._mapping(value, name)
        if isinstance(value, list | tuple):
            kept = self._command(value) if name in _COMMANDS else value
            return type(value)(self._stored(item, name) for item in kept)
        return value

    def _text(self, text: str, name: str) -> str:
        if name in _DIGESTS:
            return text
        text = self.mask(without_logins(text) if name == "diff" else text)
        if name in _IDS:
            self.public.add(text)
        if name in _IDS or name in _NAMES or name in _COMMANDS:
            return text
        return self.public.shown(text)

    def _struct(self, struct: Struct) -> Struct:
        changed = {}
        for name in struct.__struct_fields__:
            old = getattr(struct, name)
            if old and name not in _OUR_OWN_WORDS:
                new = self._stored(old, name)
                if new != old:
                    changed[name] = new
        return structs.replace(struct, **changed) if changed else struct

    def _mapping(self, mapping: dict[str, Any], name: str) -> dict[str, Any]:
        if isinstance(next(iter(mapping.values()), None), Part):
            return _without_values(mapping)
        stored = {}
        for key, item in mapping.items():
            is_the_runs_time = (name, key) == ("provenance", "time")
            stored[self._stored(key, name)] = item if is_the_runs_time else self._stored(item, name)
        return stored

    def _command(self, words: Sequence[str]) -> Iterator[str]:
        for option, values in options_in(words):
            is_harmless = all(re.fullmatch(r"[\d.]{1,5}", one) or self.is_public(one) for one in values)
            has_ids = not option[0].startswith("-") or option[0] == "--maremark"
            if has_ids or (is_harmless and all("://" not in word and self.mask(word) == word for word in option)):
                yield from option
