"""A line as it may be stored: outlines without their values, commands without unknown values, and text masked."""

import functools
import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import Struct, structs

from .events import LAZY, Event, Outline, Part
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

    def __call__(self, event: Event) -> Event:
        stored: Event = self._stored(event, "")
        return stored

    def _stored(self, value: Any, field: str) -> Any:
        if isinstance(value, str):
            return value if field in _DIGESTS else self.mask(without_logins(value) if field == "diff" else value)
        if isinstance(value, Struct):
            fields = ((name, getattr(value, name)) for name in value.__struct_fields__ if name not in _OUR_OWN_WORDS)
            changed = {name: new for name, old in fields if old and (new := self._stored(old, name)) != old}
            return structs.replace(value, **changed) if changed else value
        if isinstance(value, dict):
            if isinstance(next(iter(value.values()), None), Part):
                return _without_values(value)
            return {
                self._stored(key, field): item if key == "time" and field == "provenance" else self._stored(item, field)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            kept = self._command(value) if field in _COMMANDS else value
            return type(value)(self._stored(one, field) for one in kept)
        return value

    def _command(self, words: Sequence[str]) -> Iterator[str]:
        for option, values in options_in(words):
            is_harmless = all(re.fullmatch(r"[\d.]{1,5}", one) or self.is_public(one) for one in values)
            has_ids = not option[0].startswith("-") or option[0] == "--maremark"
            if has_ids or (is_harmless and all("://" not in word and self.mask(word) == word for word in option)):
                yield from option
