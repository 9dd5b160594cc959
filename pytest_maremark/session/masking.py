"""Masking known secrets: the values that came from outside the project's own files.

No name tells whether a value is secret, so every one is masked that is long enough to be told from a word.
It is also found in another case, cut short, escaped for JSON or an address, and inside base64 or hex.
This guards what pytest printed. All other text is also held to the stricter rule of `record/public.py`.
"""

import functools
import hashlib
import os
import re
import urllib.parse
from binascii import a2b_base64
from collections.abc import Callable, Iterable, Iterator, Mapping
from json.encoder import encode_basestring, encode_basestring_ascii
from typing import NamedTuple

_SHORTEST = 6
"""A shorter value, such as `true` or `8080`, would be found in any text."""
_SHORTEST_WORD = 8
"""The same, for one without a digit."""
_SHORTEST_CUT_WORD = 12
"""The same, for a part of a value where nothing says that the text was cut."""
_CUT = "..."
_MOST_CANDIDATES = 64
"""At one place of a text. A file of similar values would otherwise make masking take quadratic time."""
_REMEMBERED_TEXTS = 1000
"""The lines of one check follow each other, and repeat its id."""
_ENCODED = re.compile(r"[A-Za-z0-9+/_-]{8,}={0,2}")
"""What may be base64 or hex of the shortest value."""
_HEX = re.compile(r"[0-9a-fA-F]{12,}")
_FROM_URL_SAFE = str.maketrans("-_", "+/", "=")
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


def _parts_of(value: str) -> Iterator[str]:
    """Yields it, and the parts that code takes from it, such as the password of an address."""
    is_prose = len(value.split()) > 1 and not value.lstrip().startswith(("{", "["))
    passwords = map(urllib.parse.unquote, _LOGIN.findall(value))
    for part in (value, *_DELIMITERS.split(value), *passwords):
        is_a_word_of_prose = is_prose and part != value and not re.search(r"\d", part) and len(part) <= 30
        if _is_long_enough(part) and not is_a_word_of_prose:
            yield part


def _spellings_of(value: str) -> set[str]:
    """Returns it as Python, JSON and addresses write it."""
    as_json = encode_basestring_ascii(value)[1:-1]
    spellings = {value, as_json, as_json.replace("/", "\\/"), encode_basestring(value)[1:-1]}
    spellings |= {repr(spelling)[1:-1] for spelling in spellings}
    spellings.add(repr(value.encode(errors="replace"))[2:-1])
    spellings.add(urllib.parse.quote(value, safe="", errors="replace"))
    spellings.add(urllib.parse.quote(value, safe="/", errors="replace"))
    spellings.add(urllib.parse.quote_plus(value, errors="replace"))
    return spellings


def _decodings_of(run: str) -> Iterator[str]:
    """Yields what it would mean as base64 and as hex. It may have lost its start, so every alignment is tried."""
    letters = run.translate(_FROM_URL_SAFE)
    for start in range(4):
        rest = letters[start:]
        yield a2b_base64(rest + "A" * (-len(rest) % 4)).decode(errors="replace")
    for digits in _HEX.findall(run):
        for rest in (digits, digits[1:]):
            yield bytes.fromhex(rest[: len(rest) // 2 * 2]).decode(errors="replace")


def _lowered(text: str) -> str:
    """Each letter keeps its place. Only the dotted capital I would become two."""
    return text.replace("\u0130", "i").lower()


class _Window(NamedTuple):
    """A place in one spelling of a secret."""

    spelling: str
    start: int
    label: str


class _Found(NamedTuple):
    start: int
    end: int
    label: str


class Secrets:
    def __init__(self, values: Iterable[tuple[str, str]], is_public: Callable[[str], bool] = lambda text: False):
        """Each of `values` is a label, which stands in its place, and the value."""
        self._is_public = functools.cache(is_public)
        self._windows: dict[str, list[_Window]] = {}
        """By the few letters that follow there."""
        self._spellings: set[str] = set()
        self.mask = functools.lru_cache(maxsize=_REMEMBERED_TEXTS)(self._mask)
        self.add(values)

    def add(self, values: Iterable[tuple[str, str]]) -> None:
        """Of several new labels for one value, the last counts."""
        labels: dict[str, str] = {}
        for label, value in values:
            if not _is_a_place(value):
                for part in _parts_of(value):
                    labels |= dict.fromkeys(map(_lowered, _spellings_of(part)), label)
        for spelling in sorted(labels.keys() - self._spellings):
            for start in range(len(spelling) - _SHORTEST + 1):
                window = _Window(spelling, start, labels[spelling])
                self._windows.setdefault(spelling[start : start + _SHORTEST], []).append(window)
        self._spellings.update(labels)
        self.mask.cache_clear()

    def _mask(self, text: str) -> str:
        """The path and the name of a test are its own. Its parameters are not."""
        found = _TEST_ID.match(text)
        name = found[0] if found else ""
        is_an_id = bool(name) or text.startswith("[")
        rest = text.removeprefix(name)
        parts, done = [name], 0
        for start, end, label in sorted([*self._found_in(rest), *self._found_encoded_in(rest)]):
            if start >= done:
                parts += [rest[done:start], _stand_in_for(rest[start:end], label, is_an_id=is_an_id)]
            done = max(done, end)
        return _LOGIN.sub("<login>", "".join(parts) + rest[done:])

    def _found_encoded_in(self, text: str) -> Iterator[_Found]:
        """The whole run goes, since the letters at each end of a secret also hold bits of what stands beside it."""
        for run in _ENCODED.finditer(text):
            for decoded in _decodings_of(run[0]):
                found = next(self._found_in(decoded, is_decoded=True), None)
                if found:
                    yield _Found(run.start(), run.end(), found.label)
                    break

    def _found_in(self, text: str, *, is_decoded: bool = False) -> Iterator[_Found]:
        text, place = _lowered(text), 0
        while place <= len(text) - _SHORTEST:
            windows = self._windows.get(text[place : place + _SHORTEST])
            found = windows and self._longest_at(text, place, windows, is_decoded=is_decoded)
            if found:
                yield found
            place = found.end if found else place + 1

    def _longest_at(self, text: str, place: int, windows: list[_Window], *, is_decoded: bool) -> _Found | None:
        matches = []
        for spelling, start, label in windows[:_MOST_CANDIDATES]:
            if start and place and text[place - 1] == spelling[start - 1]:
                continue  # the rest of a longer match, which was found to be harmless
            shared = _common_start(spelling[start:], text[place : place + len(spelling)])
            end = place + len(shared)
            # Elsewhere a short part may be a word by chance, and a part of an address may be any address's.
            may_be_cut = is_decoded or text.endswith(_CUT, 0, place) or text.startswith(_CUT, end)
            is_telling = not _DELIMITERS.search(spelling) and _is_long_enough(shared, _SHORTEST_CUT_WORD)
            if shared != spelling and not (may_be_cut or is_telling):
                continue
            if not (self._is_public(spelling) or self._is_public(shared)):
                matches.append(_Found(place, end, label))
        return max(matches, default=None)


def _common_start(first: str, second: str) -> str:
    for place, (letter, other) in enumerate(zip(first, second, strict=False)):
        if letter != other:
            return first[:place]
    return first[: len(second)]


def _stand_in_for(text: str, label: str, *, is_an_id: bool) -> str:
    """Two ids must not become one, nor two parts of a value look alike."""
    is_the_whole_variable = label.startswith("$") and text == os.environ.get(label[1:])
    if is_the_whole_variable and not is_an_id:
        return f"<{label}>"
    mark = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:10]
    return f"<{label} {mark}>"


def variables_of(environment: Mapping[str, str]) -> list[tuple[str, str]]:
    return sorted((f"${name}", value) for name, value in environment.items() if not _NOT_SECRET.fullmatch(name))


_INHERITED = set() if "PYTEST_XDIST_WORKER" in os.environ else set(variables_of(os.environ))
"""A worker also inherits what a conftest.py has set."""


def own_variables() -> dict[str, str]:
    """Returns what this process has put into its own environment."""
    return {label[1:]: value for label, value in variables_of(os.environ) if (label, value) not in _INHERITED}


def masked(text: str) -> str:
    """Masks this process's own variables. The one that writes the record knows all the rest."""
    own = tuple(variables_of(own_variables()))
    return _secrets_among(own).mask(text) if own else text


@functools.lru_cache(maxsize=1)
def _secrets_among(values: tuple[tuple[str, str], ...]) -> Secrets:
    return Secrets(values)
