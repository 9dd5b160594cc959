"""Keeping values that came from outside the project's own files out of the text that is stored.

No name tells whether a value is secret, so every one is masked that is long enough to be told from a word.
"""

import functools
import hashlib
import itertools
import os
import re
import urllib.parse
from collections.abc import Callable, Iterable, Iterator, Mapping

_SHORTEST = 6
"""A shorter value, such as `true` or `8080`, would be found in any text."""
_SHORTEST_WORD = 8
"""The same, for one without a digit."""
_SHORTEST_CUT_WORD = 12
_NOT_SECRET = re.compile(
    r"""
    PYTEST_(CURRENT_TEST|VERSION|XDIST_\w+) | MAREMARK_(PINS|CALLS|PADDING|OUT|AGAINST|TICKETS) | _ | (OLD)?PWD
    | CI_(COMMIT|MERGE_REQUEST|PIPELINE|PROJECT)_(?!.*TOKEN)\w+ | CI_JOB_(ID|NAME|NAME_SLUG|STAGE|STARTED_AT|URL)
    | GITHUB_(SHA|JOB|ACTOR|WORKFLOW|REPOSITORY|EVENT_NAME|RUN_\w+|(\w+_)?REF(_NAME)?)
    """,
    re.VERBOSE,
)
"""These are known to be public, and they change with each commit or job, which the id of a test must not."""
_DELIMITERS = re.compile(r"""[\s:@?&=,;"'{}\[\]()<>\\]+|//""")
_LOGIN = re.compile(r"(?<=://)[^/\s@<>:]*:([^/\s@<>]+)(?=@)")
_TEST_ID = re.compile(r"[^\s\[:]+\.\w+::[\w:]+")


def _is_long_enough(text: str, shortest_word: int = _SHORTEST_WORD) -> bool:
    return len(text) >= (_SHORTEST if re.search(r"\d", text) and not text.isdecimal() else shortest_word)


def _is_a_place(value: str) -> bool:
    """Of this machine, or a list of such, as `PATH` is."""
    if re.search("[?=@]", value):
        return False
    tops = (one.split(os.sep)[1] for one in value.split(os.pathsep) if one.startswith(os.sep))
    return any(top and os.path.exists(os.sep + top) for top in tops) or (os.path.isabs(value) and os.path.exists(value))


def _forms_of(value: str) -> Iterator[str]:
    """Itself, and the parts that code takes from it, such as the password of an address."""
    is_prose = len(value.split()) > 1 and not value.lstrip().startswith(("{", "["))
    for part in (value, *_DELIMITERS.split(value), *map(urllib.parse.unquote, _LOGIN.findall(value))):
        if _is_long_enough(part) and (part == value or not is_prose or re.search(r"\d", part) or len(part) > 30):
            yield from (
                part,
                repr(part)[1:-1],
                repr(part.encode(errors="replace"))[2:-1],
                urllib.parse.quote(part, safe="", errors="replace"),
            )


class Secrets:
    """Finds a value also where it was cut short, as pytest does with a long one."""

    def __init__(self, values: Iterable[tuple[str, str]], is_public: Callable[[str], bool] = lambda text: False):
        """`values` come with what stands in their place."""
        self._is_public = functools.cache(is_public)
        self._starts: dict[str, list[tuple[str, str, int]]] = {}
        """By any few letters in a row: each value that has them, its label, and where."""
        labels = {form: label for label, value in values if not _is_a_place(value) for form in _forms_of(value)}
        for form, label in labels.items():
            for start in range(1 if _DELIMITERS.search(form) else len(form) - _SHORTEST + 1):
                self._starts.setdefault(form[start : start + _SHORTEST], []).append((form, label, start))

    def mask(self, text: str) -> str:
        """The path and the name of a test are its own. Its parameters are not."""
        kept = done = place = name.end() if (name := _TEST_ID.match(text)) else 0
        if len(text) - kept < _SHORTEST:
            return text
        parts = [text[:kept]]
        while place <= len(text) - _SHORTEST:
            length, label = max(self._found_at(text, place, is_an_id=bool(name) or text[0] == "["), default=(0, ""))
            if length:
                parts += [text[done:place], label]
                done = place + length
            place += length or 1
        return _LOGIN.sub("<login>", "".join(parts) + text[done:])

    def _found_at(self, text: str, place: int, *, is_an_id: bool) -> Iterator[tuple[int, str]]:
        for form, label, start in self._starts.get(text[place : place + _SHORTEST], ())[:64]:
            pairs = zip(form[start:], text[place : place + len(form)], strict=False)
            shared = "".join(one for one, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
            is_cut = not _DELIMITERS.search(form) and _is_long_enough(shared, _SHORTEST_CUT_WORD)
            if (shared == form or is_cut) and not (self._is_public(form) or self._is_public(shared)):
                # Two ids must not become one, nor two parts of a value look alike.
                is_whole = label.startswith("$") and shared == os.environ.get(label[1:])
                mark = hashlib.sha256(shared.encode(errors="replace")).hexdigest()[:10]
                yield len(shared), f"<{label}>" if is_whole and not is_an_id else f"<{label} {mark}>"


def variables_of(environment: Mapping[str, str]) -> list[tuple[str, str]]:
    return sorted((f"${name}", value) for name, value in environment.items() if not _NOT_SECRET.fullmatch(name))


_INHERITED = set() if "PYTEST_XDIST_WORKER" in os.environ else set(variables_of(os.environ))
"""A worker also inherits what a conftest.py has set."""


def masked(text: str) -> str:
    """What this process has put into its own environment. The one that writes the record knows all the rest."""
    own = tuple(one for one in variables_of(os.environ) if one not in _INHERITED)
    return _secrets_among(own).mask(text) if own else text


@functools.lru_cache(maxsize=1)
def _secrets_among(values: tuple[tuple[str, str], ...]) -> Secrets:
    return Secrets(values)
